//! Carries local users' requests to the hub, and renews a lease for as long as its job is connected.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::libc;
use nix::unistd::{Gid, Group, User, getgrouplist};
use smm_api::{AccessRequest, AskAccess, RenewRequests, Renewed};
use smm_client::{Client, Error};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::hub::call;
use super::session::Session;
use crate::local::{Line, PATIENCE, Progress, Wish};

const RETRY: Duration = Duration::from_secs(1);
const REST_PER_LEASE: Duration = Duration::from_millis(2);
const MAX_GROUPS: usize = 1024;

/// Ends when the request does, or when the user hangs up, which gives a lease up.
pub async fn attend(session: Option<Rc<Session>>, line: &mut Line, wish: Wish) -> Result<()> {
    let Some(session) = session else {
        let hint = Some("`smm-agent status` says what to do".into());
        return line
            .send(&Progress::Refused { detail: "this machine has not joined a hub".into(), hint })
            .await;
    };
    let (id, lease) = (wish.id, wish.lease);
    ensure!(!session.holds.borrow().contains_key(&id), "this request is attended already");
    let ask = on_behalf(line.stream(), wish)?;
    let asked = in_turn(&session, async |client| {
        client.post::<AccessRequest>("/api/v1/agent/requests", &ask).await
    });
    let request = match asked.await {
        Ok(request) => request,
        Err(error) if is_refusal(&error) => {
            let hint = error.hint().map(String::from);
            return line.send(&Progress::Refused { detail: error.to_string(), hint }).await;
        }
        Err(error) => return line.send(&Progress::HubAway { detail: error.to_string() }).await,
    };
    let (news, mut state) = watch::channel(request);
    session.holds.borrow_mut().insert(id, news);
    session.renewal_due.notify_one();
    loop {
        let request = state.borrow_and_update().clone();
        let is_open = request.state.is_open();
        if line.send(&Progress::State(request.into())).await.is_err() || !is_open {
            break;
        }
        tokio::select! {
            // The agent has let go of it, not the user, who asks again and so learns why.
            changed = state.changed() => changed?,
            () = line.hangs_up() => break,
        }
    }
    session.holds.borrow_mut().remove(&id);
    if lease {
        // If this fails, the lease ends for want of renewal.
        let route = format!("/api/v1/agent/requests/{id}/release");
        let release =
            in_turn(&session, async |client| client.post_empty::<AccessRequest>(&route).await);
        line.send(&Progress::State(release.await?.into())).await?;
    }
    Ok(())
}

/// However many jobs start or end at once, only a few calls are under way. Those that wait behind
/// one which the hub left unanswered give up with it.
async fn in_turn<T>(
    session: &Session,
    ask: impl AsyncFn(&Client) -> Result<T, Error>,
) -> Result<T, Error> {
    let came = Some(Instant::now());
    let _turn = session.turns.acquire().await;
    if session.timed_out.get() > came {
        return Err(Error::TimedOut);
    }
    let answer = async {
        match call(session, &ask).await {
            Err(Error::Broken(_)) => call(session, &ask).await,
            answer => answer,
        }
    };
    let answer = timeout(3 * PATIENCE, answer).await.unwrap_or(Err(Error::TimedOut));
    if matches!(answer, Err(Error::TimedOut)) {
        session.timed_out.set(Some(Instant::now()));
    }
    answer
}

/// One call renews them all, and tells each how it stands. A change of the view brings it forward.
pub async fn renew(session: Rc<Session>) {
    let mut pause = RETRY;
    loop {
        let ids: Vec<Uuid> = session.holds.borrow().keys().copied().collect();
        if ids.is_empty() {
            session.renewal_due.notified().await;
            continue;
        }
        let body = RenewRequests { ids };
        let renewed = call(&session, async |client| {
            client.post::<Renewed>("/api/v1/agent/requests/renew", &body).await
        });
        pause = match timeout(pause.max(PATIENCE), renewed).await {
            Ok(Ok(Renewed { requests, lease_seconds })) => {
                let mut holds = session.holds.borrow_mut();
                // One that the hub has forgotten, as after a restore, is asked for afresh by its user.
                holds.retain(|id, _| {
                    !body.ids.contains(id) || requests.iter().any(|request| request.id == *id)
                });
                for request in requests {
                    holds
                        .get(&request.id)
                        .filter(|news| *news.borrow() != request)
                        .map(|news| news.send_replace(request));
                }
                Duration::from_secs(lease_seconds.max(3)) / 3
            }
            Ok(Err(error)) if is_refusal(&error) => {
                session.holds.borrow_mut().retain(|id, _| !body.ids.contains(id));
                RETRY
            }
            _ => {
                // Nobody is kept waiting for an absent hub past the end of their request.
                let now = session.hub_time();
                session.holds.borrow_mut().retain(|_, news| news.borrow().ends_at > now);
                RETRY
            }
        };
        // Each job that starts or ends asks for a renewal of all, so a crowd's are gathered.
        let rest = (REST_PER_LEASE * body.ids.len() as u32).min(pause);
        sleep(rest).await;
        let _ = timeout(pause - rest, session.renewal_due.notified()).await;
    }
}

/// Whether asking again is of no use.
fn is_refusal(error: &Error) -> bool {
    error.problem().is_some_and(|p| p.status < 500 && p.status != 408)
        && !error.is("certificate-expired")
}

/// The kernel says who is asking. Both their process's groups and their account's count.
fn on_behalf(stream: &UnixStream, wish: Wish) -> Result<AskAccess> {
    let peer = stream.peer_cred()?;
    let user = User::from_uid(peer.uid().into())?;
    let mut ids: BTreeSet<u32> = process_groups(stream).into_iter().chain([peer.gid()]).collect();
    if let Some(user) = &user {
        ids.extend(
            getgrouplist(&std::ffi::CString::new(&*user.name)?, user.gid)?
                .into_iter()
                .map(Gid::as_raw),
        );
    }
    let names = ids.into_iter().filter_map(|id| Some(Group::from_gid(id.into()).ok()??.name));
    Ok(AskAccess {
        id: wish.id,
        target_node_id: wish.target,
        protocol: wish.protocol,
        port: wish.port,
        ttl_seconds: wish.seconds,
        reason: wish.reason,
        lease: wish.lease,
        local_user: user.map_or(format!("uid={}", peer.uid()), |user| user.name),
        local_groups: names.collect(),
        is_root: peer.uid() == 0,
    })
}

#[allow(unsafe_code, reason = "no crate here wraps SO_PEERGROUPS")]
fn process_groups(stream: &UnixStream) -> Vec<u32> {
    let mut groups = vec![0_u32; MAX_GROUPS];
    let mut length = size_of_val(&*groups) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `groups`.
    let status = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERGROUPS,
            groups.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    groups.truncate(if status == 0 { length as usize / size_of::<u32>() } else { 0 });
    groups
}
