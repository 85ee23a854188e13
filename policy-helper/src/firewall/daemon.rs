//! `smm-firewall run`. Stopping it changes nothing in the kernel, so it needs no shutdown.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use smm_daemon::service::{self, FailureLog};
use smm_model::mesh::{Mesh, files};

use super::switch::{is_disabled, set_up, take_down};
use super::tunnel::Tunnel;
use super::{egress, fence, flows, guard, handover};
use crate::table::base::{self, Links};
use crate::table::fence::is_fenced;
use crate::table::shortcut;
use crate::table::watch::{Drift, Watch};
use crate::{cut, folder};

/// The guard, the settings and the interface announce few of their changes, so they are polled.
const ROUND: Duration = Duration::from_millis(500);
const RUN_LOCK: &str = "firewall.lock";

struct Daemon {
    mesh: Mesh,
    tunnel: Tunnel,
    /// Drift that is heard of and not yet answered.
    owed: Option<Drift>,
    /// No pass looks at the shortcut, so a failure to mend it is tried again each round.
    is_shortcut_sound: bool,
    troubles: [FailureLog; 7],
}

pub fn run() -> Result<()> {
    service::abort_on_panic();
    let mesh = folder::mesh()?;
    let _only_one = claim()?;
    // Listening starts first, so that nothing slips in between the set-up and the loop.
    let mut watch = Watch::open()?;
    let (tunnel, troubles) = (Tunnel::open()?, Default::default());
    let mut daemon = Daemon { mesh, tunnel, owed: None, is_shortcut_sound: false, troubles };
    daemon.start()?;
    fence::start()?;
    flows::start(daemon.mesh.network)?;
    handover::start()?;
    service::ready();
    let mut next_round = Instant::now() + ROUND;
    loop {
        let heard = watch.wait(next_round.saturating_duration_since(Instant::now()))?;
        daemon.owed = daemon.owed.max(heard);
        if heard.is_some() || next_round <= Instant::now() {
            daemon.round();
            next_round = Instant::now() + ROUND;
        }
    }
}

pub fn is_running() -> Result<bool> {
    Ok(folder::lock_file(RUN_LOCK)?.try_lock_shared().is_err())
}

fn claim() -> Result<File> {
    let lock = folder::lock_file(RUN_LOCK)?;
    ensure!(service::take_lock(&lock), "another `smm-firewall run` is running");
    Ok(lock)
}

impl Daemon {
    fn start(&mut self) -> Result<()> {
        let _lock = folder::lock()?;
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        if let Err(error) =
            boot.map_err(Into::into).and_then(|id| folder::note(files::BOOT_ID, &id))
        {
            tracing::warn!("cannot tell control of this boot: {error:#}");
        }
        if is_disabled() {
            tracing::warn!("the mesh is disabled; `smm-firewall enable` brings it back");
            self.troubles[4].note("reserve room for cuts", folder::reserve());
            guard::mend(self.mesh.network)?;
            return take_down(&self.tunnel);
        }
        set_up(&self.mesh, &mut self.tunnel)?;
        tracing::info!(network = %self.mesh.network, "the mesh is up");
        // If the marker could not be written, the first round tries again.
        self.owed = folder::request_pass().is_err().then_some(Drift::Links);
        Ok(())
    }

    /// Each part is mended whatever happens to the others, but the tunnel only behind a closed door.
    fn round(&mut self) {
        // A new endpoint or key from `init` or a restore takes effect; a damaged file changes nothing.
        if let Ok(mesh) = folder::mesh() {
            if mesh.bound_port() != self.mesh.bound_port() {
                self.owed = self.owed.max(Some(Drift::Base));
            }
            self.mesh = mesh;
        }
        let guarded = self.troubles[0].note("mend the guard", guard::mend(self.mesh.network));
        if guarded == Some(true) {
            tracing::warn!("mended the guard");
            self.owed = self.owed.max(Some(Drift::Links));
        }
        let table = self.mend_table();
        if self.troubles[1].note("mend the table", table).is_some() || guarded.is_some() {
            let tunnel = self.mend_tunnel();
            self.troubles[2].note("mend the tunnel", tunnel);
        }
        if !self.is_shortcut_sound
            && let Ok(_lock) = folder::lock()
        {
            self.mend_shortcut();
        }
        self.troubles[3].note("guard the hub's own packets", egress::mend(self.mesh.network));
        if !folder::is_reserved() {
            self.troubles[4].note("reserve room for cuts", folder::reserve());
        }
        let trouble = self.troubles.iter().find_map(FailureLog::current);
        let state = if is_disabled() { "The mesh is disabled" } else { "Guarding the mesh" };
        service::alive(trouble.unwrap_or(state));
    }

    fn mend_table(&mut self) -> Result<()> {
        let marker_is_damaged = folder::read_marker(&folder::path(files::MARKER)).is_err();
        let Some(drift) = self.owed.or(marker_is_damaged.then_some(Drift::Links)) else {
            return Ok(());
        };
        let _lock = folder::lock()?;
        if is_disabled() {
            // A saved ruleset may have brought the table back, and control would take it for open.
            base::unload()?;
        } else if drift > Drift::Links {
            let links = if drift == Drift::Table { Links::Discard } else { Links::Keep };
            base::load(&self.mesh, links)?;
            tracing::warn!(?drift, "mended the base chains");
            self.owed = Some(Drift::Links);
        }
        if !is_disabled() {
            self.troubles[5].note("keep blocked Links closed", cut::enforce_barriers());
        }
        self.mend_shortcut();
        folder::request_pass()?;
        self.owed = None;
        Ok(())
    }

    /// Hold the lock.
    fn mend_shortcut(&mut self) {
        let mended = if is_disabled() { Ok(()) } else { shortcut::mend() };
        self.is_shortcut_sound = self.troubles[6].note("mend the shortcut", mended).is_some();
    }

    fn mend_tunnel(&mut self) -> Result<()> {
        let has_work = match is_disabled() {
            true => {
                self.tunnel.forget_sightings();
                self.tunnel.exists()?
            }
            false => self.tunnel.needs_mending(&self.mesh)?,
        };
        if !has_work {
            return Ok(());
        }
        let _lock = folder::lock()?;
        if is_disabled() {
            return take_down(&self.tunnel);
        }
        if !base::faults()?.is_empty() {
            // As after `enable` on another hub. WireGuard must not speak before the fence stands.
            if is_fenced() && !self.tunnel.exists()? {
                self.owed = self.owed.max(Some(Drift::Links));
                return set_up(&self.mesh, &mut self.tunnel);
            }
            self.owed = self.owed.max(Some(Drift::Base));
        }
        let faults = self.tunnel.mend(&self.mesh)?;
        if !faults.is_empty() {
            tracing::warn!("mending the tunnel: {}", faults.join("; "));
        }
        Ok(())
    }
}
