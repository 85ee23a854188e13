//! The Unix socket, where the caller's user is the actor.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use anyhow::{Context, Result};
use axum::Router;
use nix::unistd::Group;
use tokio::net::UnixListener;

use super::http::{ACCEPT_PAUSE, serve};
use crate::api::Connection;
use crate::identity::caller::Proof;
use crate::identity::local_users::{ADMIN_GROUP, name_of};

/// The socket's permissions are its access control: the service's user, root, and `smm-admin`.
pub fn bind(path: &Path) -> Result<UnixListener> {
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

pub async fn server(listener: UnixListener, router: Router) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let router = router.clone();
        tokio::spawn(async move {
            let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { return };
            let name = tokio::task::spawn_blocking(move || name_of(uid.into())).await;
            let proof = Proof::Local(name.unwrap_or(format!("uid={uid}")));
            serve(stream, router, Connection { proof, origin: None, urgent: true }).await;
        });
    }
}
