//! Answers the node's own users, who may all ask.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use smm_api::{MAX_CLOCK_SKEW, MAX_OPEN_REQUESTS, clone_fault};
use smm_client::terminal::count;
use smm_client::terminal::lifetime::roughly;
use smm_model::Time;
use smm_model::check::{Check, Verdict};
use smm_model::mesh::HANDSHAKE_LIFE;
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use super::board::Board;
use super::local_user::LocalUser;
use super::session::Session;
use super::{access, requests};
use crate::local::{FOLDER, Line, Links, MAX_QUESTION, PATIENCE, Question, SOCKET, Status};

const MAX_CALLERS: usize = MAX_OPEN_REQUESTS + 64;

/// The file is a lock, which keeps a second agent out.
pub fn listen() -> Result<(File, UnixListener)> {
    let listen = || {
        // The usual 1,024 files are fewer than there may be callers.
        let (files, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let needed = most.min(2 * MAX_CALLERS as u64);
        if files < needed {
            setrlimit(Resource::RLIMIT_NOFILE, needed, most)?;
        }
        fs::DirBuilder::new().recursive(true).mode(0o755).create(FOLDER)?;
        let lock = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(Path::new(FOLDER).join("lock"))?;
        ensure!(lock.try_lock().is_ok(), "another `smm-agent run` is running");
        smm_daemon::file::remove(Path::new(SOCKET))?;
        let listener = UnixListener::bind(SOCKET)?;
        fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
        Ok((lock, listener))
    };
    listen().with_context(|| format!("cannot listen on {SOCKET}"))
}

pub async fn serve(listener: UnixListener, board: Rc<RefCell<Board>>) {
    let seats = Arc::new(Semaphore::new(MAX_CALLERS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let board = board.clone();
        tokio::task::spawn_local(async move {
            let (_seat, mut line) = (seat, Line::new(stream));
            let question = tokio::time::timeout(PATIENCE, line.receive(MAX_QUESTION)).await??;
            let session = board.borrow().session.clone();
            let answer = match question {
                Question::Status => serde_json::to_value(status(&board.borrow(), Time::now()))?,
                Question::Links => serde_json::to_value(links(&board.borrow()))?,
                Question::Access(wish) => return access::attend(session, &mut line, wish).await,
                Question::Requests => serde_json::to_value(requests::list(session).await)?,
                Question::Cancel { id } => {
                    let user = LocalUser::of(line.stream())?;
                    serde_json::to_value(requests::cancel(session, &user, id).await)?
                }
            };
            line.send(&answer).await
        });
    }
}

/// For systemd's `STATUS=`: the first fault, or who this node is.
pub fn headline(board: &Board, now: Time) -> String {
    let checks = status(board, now).checks;
    let worst = checks.iter().find(|check| check.verdict == Verdict::Fault).or(checks.first());
    worst.map(|check| check.detail.clone()).unwrap_or_default()
}

fn links(board: &Board) -> Option<Links> {
    let session = board.session.as_ref()?;
    Some(Links {
        outbound: session.view.borrow().as_ref()?.outbound.clone(),
        inbound: session.view.borrow().as_ref()?.inbound.clone(),
        now: session.hub_time(),
        is_current: session.troubles.borrow().hub.current().is_none(),
        public_key: Some(session.public_key),
    })
}

fn status(board: &Board, now: Time) -> Status {
    let rejoin = "sudo smm-agent leave, and join with a code from `smm node replace NAME`";
    let damage = board.state.current().map(|cause| Check::fault("node", cause, rejoin));
    let Some(session) = &board.session else {
        let fix = "run `smm node add NAME` on the hub, and `sudo smm-agent join` here";
        let check = damage.unwrap_or_else(|| Check::fault("node", "not joined to a hub", fix));
        return Status { node_id: None, address: None, checks: vec![check] };
    };
    let (member, troubles) = (session.member.borrow(), session.troubles.borrow());
    let who = format!("joined as {}, {}", member.node_id, member.address);
    let mut checks = vec![
        damage.unwrap_or(Check::ok("node", who)),
        tunnel(board, session, now),
        hub(session, now),
    ];
    checks.extend(session.hubs.check(&member.roster));
    checks.extend(session.view.borrow().as_ref().map(|view| {
        let open = view.outbound.iter().filter(|link| link.is_open()).count();
        let release = format!("on the hub: smm node release {}", view.node_id);
        match view.quarantined {
            true => Check::warning("links", "this node is in quarantine", release),
            false => Check::ok("links", format!("{} open from here", count(open, "Link"))),
        }
    }));
    checks.extend(session.is_cloned.get().then(|| clone_fault(&member.node_id, &[])));
    let skew = Duration::from_millis(session.skew.get().unsigned_abs());
    checks.extend((skew > MAX_CLOCK_SKEW).then(|| {
        let detail = format!("this machine's clock and the hub's are {} apart", roughly(skew));
        Check::fault("clock", detail, "sudo timedatectl set-ntp true, here and on the hub")
    }));
    for (name, trouble, fix) in [
        ("dns", &troubles.dns, "check this machine's resolver, and the hub's DNS record"),
        ("names", &board.names, "make the file writable, or set Agent__ManageHosts=false"),
        (
            "endpoint",
            &troubles.endpoint,
            "check the --endpoint and the ports that `smm-control init` was last given",
        ),
        ("disk", &troubles.disk, "free some space in /var/lib"),
        ("buffer", &troubles.buffer, "free some space in /var/lib"),
    ] {
        checks.extend(trouble.current().map(|cause| Check::fault(name, cause, fix)));
    }
    checks.extend(crate::direct::check(&session.lease));
    Status { node_id: Some(member.node_id.clone()), address: Some(member.address), checks }
}

fn tunnel(board: &Board, session: &Session, now: Time) -> Check {
    if let Some(cause) = board.tunnel.current() {
        return Check::fault(
            "tunnel",
            cause,
            "the agent needs CAP_NET_ADMIN, xfrm, WireGuard in the kernel or wireguard-go, and the mesh's addresses to itself",
        );
    }
    let mesh = &session.member.borrow().mesh;
    let (hub, liveness) = (&mesh.endpoint, session.liveness.borrow());
    // The last round may have come just before the first handshake.
    let age = liveness.handshake_age(Instant::now()).or_else(|| {
        let live = smm_daemon::wireguard::device::read().ok()??;
        Some(now.since(live.peers.get(&mesh.hub_public_key)?.last_handshake?))
    });
    let fix = format!(
        "let UDP port {} in on the hub; `sudo smm-agent doctor` looks for other causes",
        hub.port()
    );
    match (age, liveness.silence(Instant::now())) {
        (Some(_), Some(silence)) => {
            Check::fault("tunnel", format!("{hub} has not answered for {}", roughly(silence)), fix)
        }
        (Some(age), None) if age < HANDSHAKE_LIFE => {
            Check::ok("tunnel", format!("handshake with {hub} {}", ago(age)))
        }
        (Some(age), None) => {
            Check::fault("tunnel", format!("the last handshake with {hub} was {}", ago(age)), fix)
        }
        (None, _) => Check::fault("tunnel", format!("no handshake with {hub} yet"), fix),
    }
}

fn hub(session: &Session, now: Time) -> Check {
    let (troubles, url) = (session.troubles.borrow(), &session.member.borrow().credentials.url);
    match (troubles.hub.current(), session.last_report.get()) {
        (Some(cause), _) => {
            let usual = format!("check that smm-control is running, and that {url} can be reached");
            Check::fault("hub", cause, troubles.advice.clone().unwrap_or(usual))
        }
        (None, Some(at)) => {
            let through =
                session.client.borrow().proxy().map(|it| format!(", through the proxy {it}"));
            let (ago, through) = (ago(now.since(at)), through.unwrap_or_default());
            Check::ok("hub", format!("reported to {url} {ago}{through}"))
        }
        (None, None) => Check::warning(
            "hub",
            format!("the first report to {url} is on its way"),
            "ask again in a moment",
        ),
    }
}

fn ago(age: Duration) -> String {
    if age < Duration::from_secs(1) { "just now".into() } else { format!("{} ago", roughly(age)) }
}
