//! Keeps the kernel equal to the lease and its terms.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use smm_api::DirectStanding;
use smm_daemon::clock::Reading;
use smm_daemon::service::FailureLog;
use smm_daemon::wireguard::Interface;
use smm_host_firewall::DIRECT_TABLE;
use smm_model::Time;
use smm_model::direct::{DIRECT_INTERFACE, Lane};
use tokio::sync::Notify;

use super::lease::{Lease, Terms};
use super::peers::Peers;
use super::side::Place;
use super::{connections, guard, sets, table};
use crate::settings::Settings;
use smm_daemon::nftables::{self, Table};

/// How often a table that only keeps connections cut is checked for being of no more use.
const TIDYING: Duration = Duration::from_mins(1);

pub struct Direct {
    peers: Peers,
    is_allowed: bool,
    /// `None` while the table is not known to be as it was written.
    written: Option<Written>,
    /// Whether this kernel may have anything of direct paths.
    is_touched: bool,
    /// The lanes whose connections were last left uncut.
    open: Option<BTreeSet<Lane>>,
    tidied_at: Option<Instant>,
    /// After a fault: when to try again, and the pause until then.
    retry: Option<(Instant, Duration)>,
    failures: [FailureLog; 2],
}

struct Written {
    place: Place,
    fingerprint: Vec<u64>,
    /// The lease's end since boot, and by the wall clock.
    end: (Duration, Time),
}

/// Whether an earlier run has left anything.
pub fn has_leftovers() -> bool {
    nix::net::if_::if_nametoindex(DIRECT_INTERFACE).is_ok()
        || nftables::fingerprint(DIRECT_TABLE).is_ok_and(|it| !it.is_empty())
}

/// Undoes it all. True if there was anything.
pub async fn remove(interface: &Interface) -> Result<bool> {
    let had_tunnel = interface.other(DIRECT_INTERFACE).remove().await?;
    Ok(had_tunnel | guard::remove()? | nftables::remove(DIRECT_TABLE)?)
}

impl Direct {
    pub fn new(interface: &Interface, settings: &Settings) -> Self {
        Self {
            peers: Peers::new(interface, settings),
            is_allowed: settings.direct,
            written: None,
            is_touched: has_leftovers(),
            open: None,
            tidied_at: None,
            retry: None,
            failures: Default::default(),
        }
    }

    /// Whether [`Self::mend`] should be called again within a second.
    pub fn is_searching(&self) -> bool {
        self.peers.is_searching
    }

    /// Notified when it should be called at once.
    pub fn changes(&self) -> Arc<Notify> {
        self.peers.changes.clone()
    }

    /// A hub that has just taken over has no session with `smm1`, and so does not see where it is.
    pub fn greet_hub_afresh(&mut self) {
        self.peers.is_hub_new = true;
    }

    /// Until the hub has given terms, the kernel stays as it is, and its lease runs out by itself.
    pub async fn mend(&mut self, lease: &Lease, place: Place) {
        let Some(terms) = lease.terms.borrow().clone() else { return };
        let mut standing = DirectStanding::default();
        if terms.content.is_wanted {
            // The first knock is under way, and the lease of an earlier run may still be in use.
            if lease.end().is_zero() && !lease.is_tunnel_down.get() {
                return;
            }
            if self.retry.is_none_or(|(at, _)| at <= Instant::now()) {
                let carried = self.carry(&terms, place, lease.end()).await;
                let pause = self
                    .retry
                    .map_or(Duration::from_secs(1), |(_, pause)| (2 * pause).min(TIDYING));
                self.retry = carried.is_err().then(|| (Instant::now() + pause, pause));
                standing = self.failures[0].note("carry direct Links", carried).unwrap_or_default();
            }
            standing.fault = self.failures[0].current().map(String::from);
            standing.is_tunnel_down = lease.is_tunnel_down.get();
        }
        let is_new = lease.installed.get() != Some(terms.version);
        let closed = self.close(&terms, place, standing.offer.is_some(), is_new).await;
        let is_installed = self.failures[1].note("close direct Links", closed).is_some();
        lease.installed.set(is_installed.then_some(terms.version));
        if lease.standing.replace(standing.clone()) != standing || is_new == is_installed {
            lease.ask_due.notify_one();
        }
    }

    /// What closes comes before what carries.
    async fn carry(
        &mut self,
        terms: &Terms,
        place: Place,
        end: Duration,
    ) -> Result<DirectStanding> {
        ensure!(self.is_allowed, "Agent__Direct is false");
        self.mend_table(terms, place, end)?;
        guard::mend(place)?;
        let (offer, paths) = self.peers.mend(place, &terms.content).await?;
        Ok(DirectStanding { offer: Some(offer), paths, ..DirectStanding::default() })
    }

    /// Ends what the terms no longer allow. A node that cannot carry all of them carries nothing.
    async fn close(
        &mut self,
        terms: &Terms,
        place: Place,
        is_carrying: bool,
        is_new: bool,
    ) -> Result<()> {
        // Marked connections can outlast the table. A kernel that cannot list any has none.
        self.is_touched |=
            is_new && !self.is_touched && connections::are_any_left().unwrap_or(false);
        if !self.is_touched {
            return Ok(());
        }
        if !is_carrying {
            // The traffic leaves the tunnel before that goes. If this fails, the tunnel must go all the more.
            let _ = self.mend_table(terms, place, Duration::ZERO);
            if self.peers.remove().await? || is_new {
                guard::remove()?;
            }
        }
        if is_new {
            let lanes =
                terms.content.links.iter().map(|link| &link.lane).chain(&terms.content.spared);
            let open = lanes.copied().collect();
            // Listing the connections is slow on a busy machine.
            if self.open.take().is_none_or(|before| !before.is_subset(&open)) {
                connections::cut_others(place.own, &open)?;
            }
            (self.open, self.tidied_at) = (Some(open), None);
        }
        if is_carrying {
            return Ok(());
        }
        if self.tidied_at.is_none_or(|at| at.elapsed() >= TIDYING) {
            self.tidied_at = Some(Instant::now());
            if !connections::are_any_left()? {
                nftables::remove(DIRECT_TABLE)?;
                (self.is_touched, self.tidied_at) = (false, None);
                return Ok(());
            }
        }
        self.mend_table(terms, place, Duration::ZERO)
    }

    /// The Links change ahead of the lease, which must not lengthen any that has gone.
    fn mend_table(&mut self, terms: &Terms, place: Place, end: Duration) -> Result<()> {
        let fingerprint = nftables::fingerprint(DIRECT_TABLE)?;
        let known =
            self.written.take().filter(|it| it.place == place && it.fingerprint == fingerprint);
        let is_new = known.is_none();
        let mut change = if is_new { table::build(place) } else { Table::change(DIRECT_TABLE) };
        if is_new {
            sets::carry_paths_over(&mut change);
        }
        sets::put_links(&mut change, is_new, place, terms)?;
        let now = Reading::now();
        let mut end = (end, now.booted_at() + end);
        // After a step of the wall clock, the same lease is written again.
        match known
            .map(|it| it.end)
            .filter(|it| it.0 == end.0 && it.1.distance(end.1) < Duration::from_millis(100))
        {
            Some(written) => end = written,
            None => {
                sets::put_lease(&mut change, end.0.saturating_sub(now.uptime));
                table::limit_by_wall_clock(&mut change, end.1);
            }
        }
        // Last, as there may be more of them than one transaction holds.
        if is_new {
            sets::carry_counts_over(&mut change);
        }
        let is_same = change.is_empty();
        change.write()?;
        self.is_touched = true;
        if is_new {
            connections::mark_picked_up(place.mesh)?;
        }
        let fingerprint = if is_same { fingerprint } else { nftables::fingerprint(DIRECT_TABLE)? };
        self.written = Some(Written { place, fingerprint, end });
        Ok(())
    }
}
