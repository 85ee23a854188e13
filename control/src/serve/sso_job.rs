//! Asks the provider again about each login by single sign-on.
//!
//! Nothing depends on this for safety: a login that is not confirmed in time ends by itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use smm_daemon::service::FailureLog;
use uuid::Uuid;

use crate::commands::Ask;
use crate::commands::sso::people;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::sso;
use crate::lock::lock;
use crate::store::{Author, SsoLogin};

const ACTOR: &str = "smm:sso";
const AT_ONCE: usize = 8;
/// A browser's login is stored just before its session opens.
const SESSION_GRACE: Duration = Duration::from_secs(3);

/// The logins whose last check failed, with when to try again and why it failed.
type Failed = BTreeMap<Uuid, (Instant, String)>;

pub async fn run(hub: Hub) {
    let (mut failed, mut of_store, mut of_provider) =
        (Failed::new(), FailureLog::default(), FailureLog::default());
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        of_store
            .note("look after single sign-on", step(&hub, &mut failed).await.map_err(Into::into));
        let cause = failed.values().next().map(|(_, cause)| cause.clone());
        of_provider
            .note("confirm a login", cause.clone().map_or(Ok(()), |it| Err(anyhow::anyhow!(it))));
        *lock(&hub.sso_failure) = cause;
    }
}

async fn step(hub: &Hub, failed: &mut Failed) -> Result<()> {
    let (provider, logins, now) =
        hub.read(|db| Ok((db.sso_provider()?, db.sso_logins()?, db.now))).await?;
    let recheck = Duration::from_secs(provider.map_or(0, |it| it.settings.recheck_seconds));
    let (signed_out, mut due): (Vec<SsoLogin>, Vec<_>) = logins.into_iter().partition(|it| {
        it.is_in_browser
            && now.since(it.created_at) > SESSION_GRACE
            && !hub.sessions.holds(it.enrolment, now)
    });
    if !signed_out.is_empty() {
        let by = Author { reason: "its console session is over".into(), ..Author::named(ACTOR) };
        let ended = Ask::by(by).run(hub, move |_, change| {
            signed_out.iter().try_for_each(|login| people::end_login(change, login.enrolment))
        });
        ended.await?;
    }
    // From half the time on, so that a short outage of the provider disturbs nobody.
    due.retain(|it| it.can_be_confirmed && it.confirmed_until.since(now) <= recheck / 2);
    failed.retain(|enrolment, _| due.iter().any(|it| it.enrolment == *enrolment));
    due.retain(|it| failed.get(&it.enrolment).is_none_or(|(next, _)| *next <= Instant::now()));
    let checks = Vec::from_iter(due.into_iter().map(|SsoLogin { enrolment, .. }| async move {
        (enrolment, confirm(hub, enrolment).await)
    }));
    let mut checks = stream::iter(checks).buffer_unordered(AT_ONCE);
    while let Some((enrolment, outcome)) = checks.next().await {
        match outcome {
            Ok(()) => failed.remove(&enrolment),
            Err(error) => failed.insert(enrolment, (Instant::now() + recheck / 60, error.detail)),
        };
    }
    Ok(())
}

async fn confirm(hub: &Hub, enrolment: Uuid) -> Result<()> {
    let read = hub.read(move |db| Ok((db.sso_provider()?, db.refresh_token(enrolment)?, db.now)));
    let (Some(provider), Some(token), asked_at) = read.await? else { return Ok(()) };
    let mut vouched = None;
    if let Some(mut tokens) = sso::refresh(&provider, &token).await? {
        // The old token may be spent now, whatever comes of the rest.
        if let Some(next) = tokens.refresh_token.take().filter(|next| *next != token) {
            let kept = Ask::by(Author::named(ACTOR))
                .run(hub, move |_, change| change.keep_refresh_token(enrolment, &next));
            kept.await?;
        }
        vouched = Some(sso::vouch(&hub.issuers, &provider, &tokens).await?);
    }
    let ask = Ask::by(Author::named(ACTOR));
    ask.run(hub, move |_, change| people::confirm(change, enrolment, vouched, asked_at))
        .await
        .map(drop)
}
