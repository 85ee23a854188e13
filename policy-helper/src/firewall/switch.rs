//! Brings the mesh up and takes it down, and says which of the two root wants.

use anyhow::Result;
use smm_model::mesh::{Mesh, files};

use super::tunnel::Tunnel;
use super::{egress, guard};
use crate::table::base::{self, Links};
use crate::table::nft;
use crate::{cut, folder};

/// Anything but a clear "no such file" counts as disabled.
pub fn is_disabled() -> bool {
    folder::path(files::DISABLED).try_exists().unwrap_or(true)
}

/// What closes the mesh comes before what carries it. Hold the lock.
pub fn set_up(mesh: &Mesh, tunnel: &mut Tunnel) -> Result<()> {
    nft::require()?;
    // No saved ruleset holds the guard or the interface, so without them this is a cold start.
    let warm = tunnel.exists()? && !guard::is_absent(mesh.network)?;
    guard::mend(mesh.network)?;
    base::load(mesh, if warm { Links::Keep } else { Links::Discard })?;
    tunnel.mend(mesh)?;
    // The mesh works without these, and `status` reports them.
    let rest = [folder::reserve(), cut::enforce_barriers(), egress::mend(mesh.network).map(drop)];
    rest.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error:#}"));
    Ok(())
}

/// The guard stays: it costs nothing, and holds if somebody else makes an `smm0`. Hold the lock.
pub fn take_down(tunnel: &Tunnel) -> Result<()> {
    tunnel.remove()?;
    base::unload()
}
