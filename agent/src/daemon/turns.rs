//! Calls to the hub on behalf of local users.

use std::time::{Duration, Instant};

use smm_client::{Client, Error};
use tokio::time::timeout;

use super::hub::call;
use super::session::Session;
use crate::local::PATIENCE;

/// Time for a standby to take over.
const TAKEOVER: Duration = Duration::from_secs(8);

/// However many jobs start or end at once, only a few calls are under way. Those that wait behind
/// one which the hub left unanswered give up with it.
pub async fn in_turn<T>(
    session: &Session,
    ask: impl AsyncFn(&Client) -> Result<T, Error>,
) -> Result<T, Error> {
    let came = Some(Instant::now());
    let _turn = session.turns.acquire().await;
    if session.timed_out.get() > came {
        return Err(Error::TimedOut);
    }
    let answer = async {
        let (mut moves, mut is_first) = (session.hubs.moves.subscribe(), true);
        loop {
            let error = match call(session, &ask).await {
                Err(error) => error,
                answer => return answer,
            };
            if std::mem::take(&mut is_first) && matches!(error, Error::Broken(_)) {
                continue;
            }
            if !error.is_hub_away() || session.member.borrow().roster.hubs.len() < 2 {
                return Err(error);
            }
            if timeout(TAKEOVER, moves.changed()).await.is_err() {
                session.timed_out.set(Some(Instant::now()));
                return Err(error);
            }
        }
    };
    let answer = timeout(3 * PATIENCE, answer).await.unwrap_or(Err(Error::TimedOut));
    if matches!(answer, Err(Error::TimedOut)) {
        session.timed_out.set(Some(Instant::now()));
    }
    answer
}

/// Whether asking again is of no use.
pub fn is_refusal(error: &Error) -> bool {
    error.problem().is_some_and(|p| p.status < 500 && !matches!(p.status, 408 | 421))
        && !error.is("certificate-expired")
}
