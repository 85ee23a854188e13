//! The Unix socket, where the caller's user is the actor.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use anyhow::{Context, Result};
use axum::Router;
use nix::unistd::{Group, Uid, User, getgrouplist};
use tokio::net::UnixListener;

use super::{ACCEPT_PAUSE, Connection, serve};
use crate::identity::Proof;

const ADMIN_GROUP: &str = "smm-admin";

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

/// Root and the service's own user need no group to reach the socket.
pub fn is_owner(user: &str) -> bool {
    [Uid::from_raw(0), Uid::effective()].into_iter().any(|uid| name_of(uid) == user)
}

fn name_of(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(format!("uid={uid}"), |user| user.name)
}

/// Whether the system's databases have this user in the group now.
pub fn is_admin(user: &str) -> bool {
    let (Ok(Some(group)), Ok(Some(user))) = (Group::from_name(ADMIN_GROUP), User::from_name(user))
    else {
        return false;
    };
    let groups = CString::new(user.name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    groups.is_some_and(|groups| groups.contains(&group.gid))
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
