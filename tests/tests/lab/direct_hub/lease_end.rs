//! Root's cuts say how long direct Links can outlast them.

use std::time::Duration;

use anyhow::{Context, Result};
use smm_lab::{Hub, eventually};
use smm_model::Time;
use smm_model::direct::LeaseFile;

use super::{LEASES, without_traffic, write_leases};

const CUTS: [&str; 4] = ["block a --dry-run", "disable --dry-run", "block a", "disable"];
const LEASE: Duration = Duration::from_secs(30);

#[test]
fn each_cut_says_when_the_last_lease_ends() -> Result<()> {
    let lab = without_traffic()?;
    write_leases(&lab.hub, &LeaseFile { seconds: LEASE.as_secs(), ..LeaseFile::default() })?;
    for cut in CUTS {
        let before = Time::now();
        let end = stated_end(&lab.hub, cut)?.context(cut)?;
        assert!(before + LEASE <= end, "{cut}: {end}");
        assert!(end <= Time::now() + LEASE + Duration::from_secs(1), "{cut}: {end}");
    }
    Ok(())
}

#[test]
fn nothing_is_said_where_no_lease_runs() -> Result<()> {
    let lab = without_traffic()?;
    write_leases(&lab.hub, &LeaseFile { earlier_end: Some(Time::now()), ..LeaseFile::default() })?;
    for command in CUTS.into_iter().chain(["status"]) {
        let said = lab.hub.host.attempt(&format!("smm-firewall {command}"))?;
        assert!(!(said.stdout + &said.stderr).contains("lease"), "{command}");
    }
    Ok(())
}

#[test]
fn a_longer_lease_from_before_counts_and_is_rounded_up() -> Result<()> {
    let lab = without_traffic()?;
    let earlier_end = Some("2090-01-31T12:00:29.001Z".parse()?);
    write_leases(&lab.hub, &LeaseFile { seconds: 5, earlier_end, ..LeaseFile::default() })?;
    assert_eq!(stated_end(&lab.hub, "disable")?, Some("2090-01-31T12:00:30Z".parse()?));
    Ok(())
}

#[test]
fn status_repeats_the_end_until_it_has_come() -> Result<()> {
    let lab = without_traffic()?;
    let (hub, seconds) = (&lab.hub, smm_lab::slowed(Duration::from_secs(2)).as_secs());
    write_leases(hub, &LeaseFile { seconds, ..LeaseFile::default() })?;
    assert_eq!(stated_end(hub, "status")?, None);
    let end = stated_end(hub, "block a")?.context("no end")?;
    assert_eq!(stated_end(hub, "status")?, Some(end));
    std::thread::sleep(end.since(Time::now()));
    eventually("status is silent", || Ok(stated_end(hub, "status")?.is_none())).map(drop)
}

#[test]
fn a_damaged_file_stops_no_cut_and_is_not_taken_for_no_lease() -> Result<()> {
    let lab = without_traffic()?;
    lab.hub.host.write(LEASES, "rubbish")?;
    let disabled = lab.hub.host.attempt("smm-firewall disable")?;
    assert!(disabled.succeeded() && disabled.stderr.contains("cannot be read"), "{disabled:?}");
    Ok(())
}

fn stated_end(hub: &Hub, command: &str) -> Result<Option<Time>> {
    let said = hub.host.attempt(&format!("smm-firewall {command}"))?.stdout;
    let end = said.split_once("their leases end, at ").and_then(|(_, it)| it.split(' ').next());
    Ok(end.map(str::parse).transpose()?)
}
