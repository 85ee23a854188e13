//! Replacing, quarantining and leaving, judged by packets.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open, ping};
use smm_lab::{Agent, Lab, eventually, sleep_until, slowed};

#[test]
fn a_replaced_node_keeps_its_address_and_permanent_links_and_its_old_keys_are_dead() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let a = lab.join("a")?;
    let (old_agent, old) = lab.add_agent("b")?;
    lab.hub.smm("link add a b 22 --udp")?;
    lab.hub.smm("link add a b 23 --for 1h")?;
    expect_open(&[a.tcp(&old, 23)])?;
    let stream = Stream::open(&a.udp(&old, 22))?;

    let code = lab.hub.smm("node replace b --yes")?;
    stream.expect_cut_since(Instant::now())?;
    eventually("the old agent knows", || {
        let status = old_agent.attempt("status")?;
        Ok(!status.succeeded() && (status.stdout + &status.stderr).contains("revoked"))
    })?;

    let mut agent = Agent::install(lab.add_host("b")?)?;
    agent.join(&code)?.success()?;
    let new = agent.connect(&lab.hub)?;
    assert_eq!(new.address, old.address);
    expect_open(&[a.udp(&new, 22)])?;
    expect_closed(&[a.tcp(&new, 23), a.udp(&old, 22)])?;
    assert!(!ping(&old, &lab.hub.node)?);
    Ok(())
}

#[test]
fn quarantine_suspends_links_and_release_brings_back_the_unexpired() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let [a, admin] = lab.join_all(["a", "admin"])?;
    let (_agent, sick) = lab.add_agent("sick")?;
    let barred = [a.udp(&sick, 1), sick.tcp(&a, 2), sick.udp(&admin, 3)];
    let spared = [admin.udp(&sick, 4), a.udp(&admin, 5)];
    lab.hub.allow(&barred)?;
    lab.hub.allow(&spared)?;
    let (doomed, bystanders) = (Stream::open_all(&barred)?, Stream::open_all(&spared)?);
    let timed = [a.tcp(&sick, 6)];
    let life = slowed(Duration::from_secs(5));
    lab.hub.smm(&format!("link add a sick 6 --for {}s", life.as_secs()))?;
    let expiry = Instant::now() + life;
    expect_open(&timed)?;

    lab.hub.smm("node quarantine sick --except-from admin")?;
    let returned = Instant::now();
    doomed.iter().try_for_each(|stream| stream.expect_cut_since(returned))?;
    drop(doomed);
    lab.hub.expect_status("sick", "quarantined")?;
    assert_eq!(lab.hub.policy(&barred[0])?["actualState"], "Suspended");
    lab.hub.host.attempt("smm link add sick a 7")?.refusal("quarantine")?;
    lab.hub.smm("link add admin sick 22")?;
    expect_open(&[admin.tcp(&sick, 22)])?;
    lab.hub.smm("reconcile")?;
    expect_closed(&barred)?;

    sleep_until(expiry);
    lab.hub.smm("node release sick")?;
    expect_open(&barred)?;
    expect_closed(&[timed[0].clone(), sick.tcp(&a, 7)])?;
    bystanders.into_iter().try_for_each(Stream::expect_no_loss)
}

#[test]
fn leaving_undoes_everything_and_the_node_can_join_again() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let b = lab.join("b")?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    let host = agent.host.clone();
    let machine =
        || host.sh("cat /etc/hosts; ip -o link | cut -d: -f2; ip route; find /var/lib -type f");
    let before = machine()?;
    let a = agent.enlist(&lab.hub)?;
    lab.hub.smm("link add a b 22")?;
    eventually("b.smm resolves", || Ok(host.resolve("b.smm")? == Some(b.address)))?;

    agent.attempt("leave --yes")?.success()?;
    lab.hub.expect_status("a", "reserved")?;
    assert_eq!(lab.hub.host.run("wg show smm0 peers")?.lines().count(), 1);
    assert_eq!(machine()?, before);
    agent.attempt("leave --yes")?.success()?;

    // The agent has run all along, and notices the new join by itself.
    host.write("/tmp/code", &format!("\u{feff}{}\r\n", lab.hub.smm("node add a")?))?;
    agent.attempt("join --code-file /tmp/code")?.success()?;
    lab.hub.expect_report("a")?;
    expect_open(&[a.tcp(&b, 22)])
}
