//! The lanes on which the hub resets the connections that it does not know.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use smm_model::direct::Lane;
use smm_model::helper::Path;
use smm_model::{LinkKey, Service};

use super::batch::Until;
use super::host::Host;
use crate::table::{Flow, LINKS_PER_COMMIT, Origin, REFUSING, Slot, Transaction};

pub struct Added {
    pub changed: bool,
    /// What the set holds besides, for [`remove`].
    pub surplus: Vec<Slot>,
}

/// The lanes that were to be in the set and are not.
#[derive(Default)]
pub struct Exposed(BTreeMap<Path, Vec<Service>>);

pub fn add(host: &mut impl Host, lanes: &[Lane], origin: Origin) -> Result<Added> {
    ensure!(lanes.iter().all(|it| it.protocol.has_ports()), "a lane is one TCP or UDP port");
    let (wanted, held) = (BTreeSet::from_iter(lanes.iter().map(slot)), host.refusing()?);
    let lacking = Vec::from_iter(wanted.difference(&held).copied());
    for slots in lacking.chunks(LINKS_PER_COMMIT) {
        let change = Transaction { add_refusing: slots.into(), ..Transaction::default() };
        host.commit(&change.by(origin)).with_context(|| format!("cannot add to {REFUSING}"))?;
    }
    let changed = !lacking.is_empty();
    ensure!(
        !changed || host.refusing()?.is_superset(&wanted),
        "nftables took the change, but {REFUSING} lacks a lane"
    );
    Ok(Added { changed, surplus: held.difference(&wanted).copied().collect() })
}

/// True if there was any.
pub fn remove(host: &mut impl Host, surplus: &[Slot], origin: Origin) -> Result<bool> {
    for slots in surplus.chunks(LINKS_PER_COMMIT) {
        let change = Transaction { delete_refusing: slots.into(), ..Transaction::default() };
        host.commit(&change.by(origin))
            .with_context(|| format!("cannot delete from {REFUSING}"))?;
    }
    Ok(!surplus.is_empty())
}

impl Exposed {
    pub fn note(&mut self, host: &mut impl Host, lanes: &[Lane]) {
        let held = host.refusing().unwrap_or_default();
        for lane in lanes.iter().filter(|lane| !held.contains(&slot(lane))) {
            let services = self.0.entry(Flow::of_lane(lane).path).or_default();
            services.extend(Service::new(lane.protocol, lane.port).ok());
        }
    }

    /// Takes out of the entries what would open such a lane, and gives their places. A wide Link
    /// stays in without those ports, because its entry may close others.
    pub fn hold_back(
        &self,
        host: &mut impl Host,
        opening: &mut Vec<(usize, &LinkKey, Until)>,
    ) -> Vec<usize> {
        let mut places = Vec::new();
        if self.0.is_empty() {
            return places;
        }
        let nodes = host.nodes().ok();
        opening.retain_mut(|(index, key, until)| {
            let flow = nodes.as_ref().and_then(|nodes| Flow::of_nodes(key, nodes).ok());
            let holes = match flow {
                Some(flow) => self.0.get(&flow.path).cloned().unwrap_or_default(),
                None => self.0.values().flatten().copied().collect(),
            };
            let is_hit = |service: Service| holes.iter().any(|it| it.overlap(service).is_some());
            match until {
                Until::Open(..) if is_hit(key.service()) => {
                    places.push(*index);
                    return false;
                }
                Until::Wide(pieces, _) if pieces.iter().any(|it| is_hit(it.service)) => {
                    places.push(*index);
                    *pieces = pieces.drain(..).flat_map(|it| it.without(holes.clone())).collect();
                }
                _ => {}
            }
            true
        });
        places
    }
}

fn slot(lane: &Lane) -> Slot {
    Slot::Flow(Flow::of_lane(lane))
}
