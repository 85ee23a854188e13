//! Keeps the records behind `smm access` and `smm flows` up to date.

use std::time::Duration;

use smm_daemon::service::FailureLog;

use crate::error::Result;
use crate::hub::Hub;
use crate::store::Closure;

const TICK: Duration = Duration::from_secs(2);

pub fn start(hub: &Hub) {
    tokio::spawn(keep_access_history(hub.clone()));
}

async fn keep_access_history(hub: Hub) {
    let mut failures = FailureLog::default();
    loop {
        let caught_up = hub.run(|hub| hub.store.catch_up_access_history()).await;
        if failures
            .note("bring the history of access up to date", caught_up.map_err(Into::into))
            .is_some()
        {
            break;
        }
        tokio::time::sleep(TICK).await;
    }
    loop {
        let noted = hub.run(note_lapsed_nodes).await;
        failures.note("note which nodes have lapsed", noted.map_err(Into::into));
        tokio::time::sleep(TICK).await;
    }
}

fn note_lapsed_nodes(hub: &Hub) -> Result<()> {
    let lapsed = hub.store.read(|db| db.lapsed_nodes(hub.settings.certificate_grace))?;
    hub.store.keep_closures(
        |it| !it.is_roots(),
        &Vec::from_iter(lapsed.into_iter().map(Closure::Lapsed)),
    )
}
