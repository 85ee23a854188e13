//! Accepts connections, and tells the API who is on each.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::unistd::{Group, User};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;

use crate::api::Caller;

const ADMIN_GROUP: &str = "smm-admin";
/// How long a request's head may take to arrive, and a connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 16 * 1024;
/// Accepting fails while descriptors or memory are short; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The socket's permissions are its access control: the service's user, root, and `smm-admin`.
pub fn bind_socket(path: &Path) -> Result<UnixListener> {
    // It gets its name only once it has its permissions.
    let draft = path.with_extension("new");
    let bind = || -> Result<UnixListener> {
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        smm_daemon::file::remove(&draft)?;
        let listener = UnixListener::bind(&draft)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        if let Some(group) = Group::from_name(ADMIN_GROUP)? {
            match chown(&draft, None, Some(group.gid.as_raw())) {
                Ok(()) => fs::set_permissions(&draft, Permissions::from_mode(0o660))?,
                Err(error) => {
                    tracing::warn!("the group {ADMIN_GROUP} cannot be given the socket: {error}")
                }
            }
        }
        fs::rename(&draft, path)?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

pub async fn serve_socket(listener: UnixListener, router: Router) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let router = router.clone();
        tokio::spawn(async move {
            let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { return };
            let user = tokio::task::spawn_blocking(move || User::from_uid(uid.into())).await;
            let name = user.ok().and_then(Result::ok).flatten().map(|user| user.name);
            serve_connection(
                stream,
                router,
                Caller { actor: name.unwrap_or(format!("uid:{uid}")) },
            )
            .await;
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    caller: Caller,
) {
    let service = TowerToHyperService::new(router.layer(Extension(caller)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD);
    // A client that breaks off or talks nonsense is its own affair.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
