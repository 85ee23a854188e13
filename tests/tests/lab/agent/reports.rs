//! Health reports, through outages of the hub and of the node's disk.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use smm_lab::probe::expect_open;
use smm_lab::{Agent, Lab, eventually};
use smm_model::Time;

const BUFFER: &str = "/var/lib/smm/agent/samples";

#[test]
fn a_node_reports_its_health_and_its_silence_is_an_event() -> Result<()> {
    let mut lab = Lab::named(&[("Control__NodeOfflineSeconds", "3")])?;
    let (mut agent, _) = lab.add_agent("a")?;
    lab.hub.expect_report("a")?;
    lab.hub.expect_report("a")?;
    let point = serde_json::to_value(lab.hub.metrics("a")?.pop())?;
    for field in [
        "cpuPercent",
        "load1",
        "memoryPercent",
        "diskPercent",
        "sentBytes",
        "uptimeSeconds",
        "handshakeAgeSeconds",
    ] {
        assert!(point[field].is_number(), "no {field} in {point}");
    }
    let list = lab.hub.smm("node list")?;
    assert!(list.contains("online") && list.contains('%'), "{list}");

    agent.kill();
    lab.hub.expect_status("a", "offline")?;
    eventually("it is an event", || Ok(lab.hub.count_events("node.offline")? == 1))?;
    agent.start()?;
    lab.hub.expect_status("a", "online")?;
    assert_eq!(lab.hub.count_events("node.online")?, 2);
    Ok(())
}

#[test]
fn samples_taken_while_the_hub_is_away_arrive_once_each() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, _) = lab.add_agent("a")?;
    lab.hub.expect_report("a")?;
    lab.hub.kill_control();
    wait_for_buffered(&agent, 2)?;
    agent.start()?;
    let taken = wait_for_buffered(&agent, 4)?;
    agent.kill();
    agent.host.run(&format!("cp -a {BUFFER} /tmp/samples"))?;

    lab.hub.start_control()?;
    for _ in ["delivered", "delivered again, as if the answer had been lost"] {
        agent.host.run(&format!("cp -a /tmp/samples {BUFFER}"))?;
        agent.start()?;
        lab.hub.expect_report("a")?;
        agent.kill();
        expect_once_each(&lab, &taken)?;
    }

    // An agent that runs through the outage finds the hub again by itself.
    agent.start()?;
    lab.hub.expect_report("a")?;
    lab.hub.kill_control();
    let taken = wait_for_buffered(&agent, 3)?;
    lab.hub.start_control()?;
    lab.hub.expect_report("a")?;
    expect_once_each(&lab, &taken)
}

#[test]
fn a_damaged_buffer_loses_only_what_is_damaged() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, _) = lab.add_agent("a")?;
    lab.hub.kill_control();
    wait_for_buffered(&agent, 4)?;
    agent.kill();
    let taken = buffered(&agent)?;
    agent
        .host
        .sh(&format!("sed -i '2s/.*/\\x00\\xff junk/' {BUFFER}; truncate -s -20 {BUFFER}"))?;
    let mut whole = taken[..taken.len() - 1].to_vec();
    whole.remove(1);

    lab.hub.start_control()?;
    agent.start()?;
    lab.hub.expect_report("a")?;
    expect_once_each(&lab, &whole)?;

    agent.kill();
    agent.host.sh(&format!("head -c 300000 /run/lab/bin/smm-agent >{BUFFER}"))?;
    agent.start()?;
    lab.hub.expect_report("a")
}

#[test]
fn a_full_disk_stops_neither_the_tunnel_nor_the_reports() -> Result<()> {
    let mut lab = Lab::named(&[("Control__CertificateSeconds", "6")])?;
    let b = lab.join("b")?;
    let (mut agent, a) = lab.add_agent("a")?;
    let hosts = a.host.read("/etc/hosts")?;
    // `/run` holds the host's changes to `/etc`, and the log.
    a.host.sh("for disk in /var/lib /run; do
                   mount -o remount,size=$(($(df --output=used $disk | tail -1) + 64))k $disk
                   if head -c 1000000 /dev/zero >$disk/ballast; then exit 1; fi
               done")?;

    lab.hub.smm("link add a b 22")?;
    for _ in 0..3 {
        lab.hub.expect_report("a")?;
    }
    expect_open(&[a.tcp(&b, 22)])?;
    eventually("the status names the disk", || {
        Ok(agent.attempt("status")?.stdout.contains("No space left"))
    })?;
    let now = a.host.read("/etc/hosts")?;
    assert!(hosts.lines().all(|line| now.contains(line)), "{now}");
    a.host.run("rm /run/ballast")?;
    agent.start()?;
    lab.hub.expect_report("a")?;

    a.host.run("rm /var/lib/ballast")?;
    eventually("b.smm resolves", || Ok(a.host.resolve("b.smm")? == Some(b.address)))?;
    agent.start()?;
    lab.hub.expect_report("a")
}

/// When each sample in the buffer was taken.
fn buffered(agent: &Agent) -> Result<Vec<Time>> {
    let text = agent.host.read(BUFFER).unwrap_or_default();
    let times = text.split("\"takenAt\":\"").skip(1).filter_map(|rest| rest.split_once('"'));
    times.map(|(time, _)| serde_json::from_value(time.into()).context("no time")).collect()
}

fn wait_for_buffered(agent: &Agent, count: usize) -> Result<Vec<Time>> {
    eventually(&format!("{count} samples are buffered"), || Ok(buffered(agent)?.len() >= count))?;
    buffered(agent)
}

/// Fails unless the hub's history of that stretch of time is exactly these samples.
fn expect_once_each(lab: &Lab, taken: &[Time]) -> Result<()> {
    let stretch = taken[0]..=taken[taken.len() - 1];
    let history: Vec<Time> = lab.hub.metrics("a")?.iter().map(|point| point.taken_at).collect();
    assert_eq!(history.iter().collect::<BTreeSet<_>>().len(), history.len());
    let arrived: Vec<Time> = history.into_iter().filter(|time| stretch.contains(time)).collect();
    assert_eq!(arrived, taken);
    Ok(())
}
