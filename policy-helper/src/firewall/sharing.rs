//! Root's commands on a hub that is one of several. Control carries them to the others.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use smm_daemon::{copies, reserved_file};
use smm_model::barrier::Blocked;
use smm_model::copies::{OrderId, Receipts};
use smm_model::mesh::files;
use smm_model::{NodeId, Time};

use crate::folder;
use crate::table::fence::is_fenced;

const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Fails unless every other hub soon has the order.
pub fn confirm(id: &OrderId) -> Result<()> {
    let began = Instant::now();
    while is_fenced() {
        let receipts: Receipts = reserved_file::read(&folder::path(files::COPIED))?;
        match receipts.into_iter().find(|(known, _)| known == id).map(|(_, lacking)| lacking) {
            Some(lacking) if lacking.is_empty() => {
                println!("Every other hub has a copy.");
                break;
            }
            _ if began.elapsed() < PATIENCE => std::thread::sleep(LOOK_AGAIN),
            Some(lacking) => bail!(
                "it holds on this hub, but not yet on {}, where a failover would undo it\n  \
                 it is copied as soon as it can be, and the same command there cuts at once",
                names(&lacking)
            ),
            None => bail!(
                "it holds on this hub alone, since smm-control does not answer to copy it\n  \
                 run the same command on the other hubs, or start smm-control"
            ),
        }
    }
    Ok(())
}

/// As [`confirm`]. A disable whose copies were lifted is given anew.
pub fn confirm_disable() -> Result<()> {
    let own = || copies::own_disable(folder::root()).context("the mesh was enabled meanwhile");
    if !is_fenced() {
        return Ok(());
    }
    let id = own()?;
    if is_lifted(&id) {
        // Some file systems count in seconds.
        let later = Time::now().max(id.at + Duration::from_secs(1));
        let later = std::time::UNIX_EPOCH + later.since(Time::from_millis(0));
        let flag = File::open(folder::path(files::DISABLED))?;
        flag.set_modified(later).and_then(|()| flag.sync_all())?;
    }
    confirm(&own()?)
}

/// Whether root on another hub has lifted its copies.
pub fn is_lifted(id: &OrderId) -> bool {
    copies::read(folder::root()).is_ok_and(|copies| copies.is_lifted(id))
}

/// Lifts the copies of this hub's `own` order, and those that it has of others on the same subject.
/// Gives the hubs that those came from. Hold the gate's lock.
pub fn lift(subject: Option<&Blocked>, own: Option<OrderId>) -> Result<Vec<NodeId>> {
    let mut origins = Vec::new();
    if is_fenced() || folder::path(files::COPIES).exists() {
        copies::edit(folder::root(), |copies| {
            let meant = copies.orders.iter().filter(|order| order.id.subject.as_ref() == subject);
            let (ids, hubs): (Vec<_>, _) = meant.map(|it| (it.id.clone(), it.hub.clone())).unzip();
            origins = hubs;
            own.into_iter().chain(ids).for_each(|id| copies.lift(id, Time::now()));
            Ok(())
        })?;
    }
    origins.sort();
    origins.dedup();
    Ok(origins)
}

pub fn tell_of_origins(origins: &[NodeId]) {
    for hub in origins {
        eprintln!(
            "warning: that lifted a copy from {hub}, which keeps its own until root lifts it there"
        );
    }
}

fn names(hubs: &[NodeId]) -> String {
    Vec::from_iter(hubs.iter().map(NodeId::as_str)).join(" and ")
}
