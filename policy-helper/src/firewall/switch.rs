//! Brings the mesh up and takes it down, and says which of the two root wants.

use anyhow::{Context, Result};
use smm_daemon::copies;
use smm_model::mesh::{Mesh, files};

use super::tunnel::Tunnel;
use super::{egress, guard};
use crate::table::base::{self, Links};
use crate::table::{nft, shortcut};
use crate::{conntrack, cut, folder};

/// By root on this hub or on another. Anything but a clear "no such file" counts as disabled.
pub fn is_disabled() -> bool {
    folder::path(files::DISABLED).try_exists().unwrap_or(true)
        || copies::disabled_at(folder::root()).is_some()
}

/// `keep` stores that the mesh is disabled. True if it was up.
pub fn disable(keep: impl FnOnce() -> Result<()>) -> Result<bool> {
    let tunnel = Tunnel::open()?;
    // Neither a failure to store it nor a helper call that holds the lock may delay the cut.
    let kept = keep();
    let was_up = tunnel.remove()?;
    kept.context(
        "the mesh is down, but that could not be stored: stop smm-firewall to keep it so",
    )?;
    let _lock = folder::lock()?;
    take_down(&tunnel)?;
    let ended = folder::mesh().and_then(|mesh| conntrack::end(mesh.network, |_| true));
    ended.context("the mesh is disabled, but its connections may go on after `enable`")?;
    folder::request_pass().context("the mesh is disabled, but control could not be told")?;
    Ok(was_up)
}

/// What closes the mesh comes before what carries it. Hold the lock.
pub fn set_up(mesh: &Mesh, tunnel: &mut Tunnel) -> Result<()> {
    nft::require()?;
    // No saved ruleset holds the guard or the interface, so without them this is a cold start.
    let warm = tunnel.exists()? && !guard::is_absent(mesh.network)?;
    guard::mend(mesh.network)?;
    base::load(mesh, if warm { Links::Keep } else { Links::Discard })?;
    tunnel.mend(mesh)?;
    // The mesh works without these, and the daemon tries them again.
    let rest = [
        folder::reserve(),
        cut::enforce_barriers(),
        shortcut::mend(),
        egress::mend(mesh.network).map(drop),
    ];
    rest.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error:#}"));
    Ok(())
}

/// The guard stays: it costs nothing, and holds if somebody else makes an `smm0`. Hold the lock.
pub fn take_down(tunnel: &Tunnel) -> Result<()> {
    tunnel.remove()?;
    base::unload()
}
