//! Seeded random changes, one after another.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use rusqlite::Connection;
use smm_daemon::wireguard::PrivateKey;

use crate::journal::{Change, Facts};
use crate::mesh::{
    BLOCKED, Mesh, QUARANTINED, REASON, SPARE, SUSPECT, is_barred, link_fact, link_on,
};

const DATABASE: &str = "/var/lib/smm/control/control.db";

/// Ends only by failing, or with the power.
pub fn make(mesh: &Mesh, mut facts: Facts, seed: u64, journal: &Path) -> Result<()> {
    let (host, mut rng, mut lock) = (&mesh.lab.hub.host, Rng::with_seed(seed), None);
    for number in 0.. {
        // While another program has locked the database, a disable has to wait in the file of cuts.
        let has_links = facts.iter().any(|fact| fact.starts_with("link "));
        let locks = has_links && rng.u8(..4) < if lock.is_some() { 2 } else { 1 };
        lock = host.enter(|| hold_lock(lock.take(), locks).map_err(io::Error::other))?;

        let label = format!("{seed}-{number}");
        let change = loop {
            if let Some(change) = pick(mesh, &facts, &mut rng, &label, locks) {
                break change;
            }
        };
        change.record(journal, || {
            let said = host.attempt(&change.command)?;
            let waits = locks && change.command.starts_with("smm link disable");
            ensure!(waits == said.stderr.contains("the cut holds"), "{said:?}");
            said.success().map(drop)
        })?;
        facts = change.applied_to(&facts);
    }
    Ok(())
}

fn hold_lock(held: Option<Connection>, is_wanted: bool) -> rusqlite::Result<Option<Connection>> {
    if held.is_some() || !is_wanted {
        return Ok(held.filter(|_| is_wanted));
    }
    let lock = Connection::open(DATABASE)?;
    lock.execute_batch("BEGIN IMMEDIATE").map(|()| Some(lock))
}

/// `None` if the dice chose what cannot be done now.
fn pick(mesh: &Mesh, facts: &Facts, rng: &mut Rng, label: &str, is_locked: bool) -> Option<Change> {
    let path = rng.choice(&mesh.paths)?;
    let (link, is_free) = (link_on(path, facts), !is_barred(path, facts));
    let (days, spare) = (rng.u32(1..=30), facts.iter().find(|fact| fact.starts_with(SPARE)));
    let [lasting, timed] = [None, Some(days)].map(|days| link_fact(&path.helper_operands(), days));
    let plain = |command: String, adds: Option<&str>, removes: Option<&str>| Change {
        command,
        adds: adds.into_iter().map(Into::into).collect(),
        removes: removes.into_iter().map(Into::into).collect(),
    };
    // The reason stays in the audit, so two lost changes cannot cancel out.
    let audited = |command: String, adds, removes| {
        let mut change = plain(format!("smm {command} --reason {REASON}{label}"), adds, removes);
        change.adds.insert(format!("{REASON}{label}"));
        change
    };
    Some(match (rng.u8(..14), link.map(String::as_str)) {
        (0..3, link @ Some(_)) => audited(format!("link disable {path}"), None, link),
        (3, _) if facts.contains(BLOCKED) => {
            plain(format!("smm-firewall unblock {SUSPECT}"), None, Some(BLOCKED))
        }
        (3, _) => plain(format!("smm-firewall block {SUSPECT}"), Some(BLOCKED), None),
        _ if is_locked => return None,
        (4..7, None) if is_free => audited(format!("link add {path}"), Some(&lasting), None),
        (7..11, None) if is_free => {
            audited(format!("link add {path} --for {days}d"), Some(&timed), None)
        }
        (7..11, link @ Some(_)) if is_free => {
            audited(format!("link extend {path} --for {days}d"), Some(&timed), link)
        }
        (11, _) if facts.contains(QUARANTINED) => {
            audited(format!("node release {SUSPECT}"), None, Some(QUARANTINED))
        }
        (11, _) => audited(format!("node quarantine {SUSPECT}"), Some(QUARANTINED), None),
        (12, _) => {
            let (name, key) = (format!("{SPARE}{label}"), PrivateKey::generate().public());
            plain(format!("smm node add {name} --public-key {key}"), Some(&name), None)
        }
        (13, _) => audited(format!("node remove {} --yes", spare?), None, Some(spare?)),
        _ => return None,
    })
}
