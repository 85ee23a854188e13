//! What control does as logins and keys grow old.

use std::time::Duration;

use smm_daemon::service::FailureLog;
use smm_model::Time;

use crate::commands::Ask;
use crate::hub::Hub;
use crate::identity::expiry::unannounced;
use crate::store::Author;

pub fn start(hub: &Hub) {
    tokio::spawn(end_streams(hub.in_background()));
    tokio::spawn(announce_expiries(hub.in_background()));
}

/// A stream checks its caller when it wakes, and no event tells it that a login's time is up.
async fn end_streams(hub: Hub) {
    let mut since = Time::now();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let read = hub.read(move |db| Ok((db.now, db.has_login_ended_since(since)?)));
        if let Ok((now, has_ended)) = read.await {
            since = now;
            if has_ended {
                hub.store.wake_streams();
            }
        }
    }
}

async fn announce_expiries(hub: Hub) {
    let (life, mut failures) = (hub.settings.certificate_life, FailureLog::default());
    loop {
        tokio::time::sleep((life / 6).min(Duration::from_secs(30))).await;
        let announced = async {
            if !hub.read(move |db| unannounced(db, life)).await?.is_empty() {
                let told = Ask::by(Author::named("smm:expiry")).run(&hub, move |_, change| {
                    unannounced(change, life)?.iter().try_for_each(|it| it.announce(change))
                });
                told.await?;
            }
            Ok(())
        };
        failures.note("warn of logins and keys that end soon", announced.await);
    }
}
