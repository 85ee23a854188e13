//! What the hub says of itself, with no call to the helper.

use std::collections::BTreeMap;

use smm_api::{Firewall, LinkFilter, Status};
use smm_daemon::barriers;
use smm_daemon::wireguard::port;
use smm_model::ActualState;
use smm_model::check::Check;

use super::Hub;
use crate::error::Result;
use crate::nodes::view;
use crate::reconcile::Stage;

impl Hub {
    pub async fn status(&self) -> Result<Status> {
        self.run(|hub| {
            let (health, links) = (hub.reconciler.health(), hub.link_counts()?);
            let mut status = Status {
                version: env!("CARGO_PKG_VERSION").into(),
                mesh: hub.mesh(),
                firewall: if hub.folder.is_disabled() {
                    Firewall::Disabled
                } else {
                    health.firewall
                },
                reconcile_requested: hub.folder.marker().is_some(),
                last_pass: health.last_pass,
                nodes: Default::default(),
                faults: hub.faults().into_iter().map(|fault| fault.detail).collect(),
                links,
                blocks: hub.folder.barriers().blocks,
            };
            for node in &hub.store.read(|db| db.nodes())? {
                *status.nodes.entry(view::status(node)).or_default() += 1;
            }
            Ok(status)
        })
        .await
    }

    /// Those that are active or drifted.
    pub fn link_counts(&self) -> Result<BTreeMap<ActualState, usize>> {
        if self.waiting_cuts() == 0 && self.reconciler.health().store_failure.is_none() {
            return self.store.read(|db| db.open_link_counts());
        }
        let mut links = self.store.read(|db| db.open_links(LinkFilter::default()))?;
        self.show_barriers(&mut links);
        let mut counts = BTreeMap::new();
        for link in links.iter().filter(|link| link.actual_state != ActualState::Disabled) {
            *counts.entry(link.actual_state).or_default() += 1;
        }
        Ok(counts)
    }

    /// Of the WireGuard port, the database, and the Links that it wants.
    pub fn faults(&self) -> Vec<Check> {
        let counts = self.store.read(|db| db.open_link_counts());
        let unread = counts.as_ref().err().map(ToString::to_string);
        let fix = "df -h /var/lib/smm  # if there is room, and no program locks it: sudo smm-control restore FILE";
        let store = unread.or(self.reconciler.health().store_failure);
        let waiting = Some(self.waiting_cuts()).filter(|count| *count > 0).map(|count| {
            let detail = format!("cuts that are in force, and not yet in the database: {count}");
            Check::fault("cuts", detail, fix)
        });
        let links = [
            (ActualState::Failed, "failed to open"),
            (ActualState::Partial, "are not confirmed closed"),
        ];
        let links = links.into_iter().filter_map(|(state, how)| {
            let detail = format!("Links that {how}: {}", counts.as_ref().ok()?.get(&state)?);
            Some(Check::fault("links", detail, "smm link list  # shows the causes"))
        });
        let store = store.map(|cause| Check::fault("database", cause, fix));
        let blocks = barriers::read(&self.folder.0).err().map(|error| {
            Check::fault(
                "blocks",
                format!("no Link can open: {error:#}"),
                "sudo smm-firewall status",
            )
        });
        self.port_fault()
            .into_iter()
            .chain(blocks)
            .chain(store)
            .chain(waiting)
            .chain(links)
            .collect()
    }

    fn port_fault(&self) -> Option<Check> {
        let port = self.mesh().endpoint.port();
        match port::is_taken(port) {
            Ok(false) => None,
            Ok(true) => Some(Check::fault("port", port::taken_fault(port), port::taken_fix(port))),
            Err(error) => Some(Check::warning(
                "port",
                format!("port {port} is unchecked: {error:#}"),
                "ss -aunp",
            )),
        }
    }

    fn waiting_cuts(&self) -> usize {
        self.reconciler.cuts.all().iter().filter(|(_, stage)| *stage != Stage::UnderWay).count()
    }
}
