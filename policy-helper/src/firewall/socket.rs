//! The daemon's sockets in the mesh folder. Only root and control's group can reach them.

use std::fs::Permissions;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::folder;

pub const RETRY: Duration = Duration::from_secs(1);

pub fn bind(name: &str) -> Result<UnixListener> {
    let path = folder::path(name);
    let _ = std::fs::remove_file(&path);
    let listener =
        UnixListener::bind(&path).with_context(|| format!("cannot make {}", path.display()))?;
    std::fs::set_permissions(&path, Permissions::from_mode(0o660))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Until one of them is readable.
pub fn wait<'a>(all: impl IntoIterator<Item = BorrowedFd<'a>>, longest: Option<Duration>) {
    let mut all = Vec::from_iter(all.into_iter().map(|it| PollFd::new(it, PollFlags::POLLIN)));
    let longest = longest.and_then(|it| it.try_into().ok()).unwrap_or(PollTimeout::NONE);
    if poll(&mut all, longest).is_err_and(|error| error != Errno::EINTR) {
        std::thread::sleep(RETRY);
    }
}
