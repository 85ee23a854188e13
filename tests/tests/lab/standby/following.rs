//! Agents go to the active hub, and to no other.

use std::net::TcpStream;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use smm_lab::probe::{Stream, expect_open};
use smm_lab::{Agent, Underlay, eventually};

use super::scene::{FIRST, SECOND, Scene};

const MEMBERSHIP: &str = "/var/lib/smm/agent/membership.json";

#[track_caller]
fn expect_said(agent: &Agent, text: &str) -> Result<()> {
    let mut said = String::new();
    let waited = eventually(&format!("its status says {text:?}"), || {
        said = agent.attempt("status")?.stdout;
        Ok(said.contains(text))
    });
    waited.context(said).map(drop)
}

fn points_at(agent: &Agent, interface: &str, port: u8) -> Result<bool> {
    let endpoints = agent.host.run(&format!("wg show {interface} endpoints"))?;
    Ok(endpoints.contains(&format!("{}:51820", Underlay::address(port))))
}

#[test]
fn an_agent_behind_nat_follows_and_so_do_one_that_was_down_a_code_and_a_key() -> Result<()> {
    let mut scene = Scene::new()?;
    let (hidden, a) = scene.lab.add_agent_behind_nat("a")?;
    let (mut stopped, b) = scene.lab.add_agent("b")?;
    let path = [b.tcp(&a, 22)];
    scene.lab.hub.allow(&path)?;
    let stream = Stream::open(&path[0])?;
    let codes = [("c", "node add c"), ("d", "key add fleet --tag web")]
        .map(|(name, command)| scene.lab.hub.smm(command).map(|code| (name, code)));
    expect_said(&hidden, "uses hub-1, at epoch 1, and would follow to hub-2")?;
    stopped.terminate()?;

    scene.fail_over()?;
    expect_said(&hidden, "uses hub-2, at epoch 2; it could not follow to hub-1")?;
    scene.second.expect_report("a")?;
    stopped.start()?;
    stream.expect_flowing()?;
    for code in codes {
        let (name, code) = code?;
        let mut late = Agent::install(scene.lab.add_host(name)?)?;
        late.host.feed(&mut late.command(&format!("join --name {name}")), &code)?.success()?;
        late.connect(&scene.second)?;
    }
    assert!(hidden.attempt("doctor")?.stdout.contains("uses hub-2"));
    Ok(())
}

#[test]
fn an_agent_that_never_heard_of_the_standby_finds_it_and_stays_once_it_is_the_only_hub()
-> Result<()> {
    let mut scene = Scene::before_joining(&[])?;
    let ([mut unaware, _other], [a, b]) = scene.agents()?;
    let path = [a.tcp(&b, 22)];
    scene.lab.hub.allow(&path)?;
    assert!(!unaware.attempt("status")?.stdout.contains("epoch"));
    unaware.terminate()?;
    scene.lab.hub.add_standby(&mut scene.second, SECOND)?;
    scene.lab.hub.smm("hub promote hub-2")?;
    unaware.start()?;
    expect_said(&unaware, "uses hub-2, at epoch 2, and would follow to hub-1")?;
    expect_open(&path)?;

    scene.second.smm("hub remove hub-1 --yes")?;
    let standby = format!("ss -Htn state established dst {}", Underlay::address(FIRST));
    eventually("it has let go of hub-1", || Ok(unaware.host.run(&standby)?.is_empty()))?;
    unaware.start()?;
    scene.second.expect_report("a")?;
    expect_open(&path)
}

#[test]
fn an_agent_that_missed_two_takeovers_takes_the_new_epoch_of_its_old_hub() -> Result<()> {
    let mut scene = Scene::new()?;
    let ([frozen, _other], [a, b]) = scene.agents()?;
    scene.lab.hub.allow(&[a.tcp(&b, 22)])?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    let thaw = frozen.freeze()?;
    scene.lab.hub.smm("hub promote hub-2")?;
    scene.second.expect_hub("hub-1", "ready")?;
    scene.second.smm("hub promote hub-1")?;
    drop(thaw);
    expect_said(&frozen, "uses hub-1, at epoch 3")?;
    stream.expect_flowing()?;
    scene.lab.hub.expect_report("a")
}

#[test]
fn a_hub_with_an_older_epoch_is_not_followed() -> Result<()> {
    let mut scene = Scene::new()?;
    let (mut agent, a) = scene.lab.add_agent("a")?;
    expect_said(&agent, "would follow to hub-2")?;
    // To a node that has seen epoch 3, both hubs are from the past.
    agent.terminate()?;
    let stored = agent.host.read(MEMBERSHIP)?;
    assert!(stored.contains(r#""epoch":1"#));
    agent.host.write(MEMBERSHIP, &stored.replace(r#""epoch":1"#, r#""epoch":3"#))?;
    agent.host.run("rm /var/lib/smm/agent/view.json")?;
    agent.start()?;
    expect_said(&agent, "hub-1 is at epoch 1, and this node has already seen 3")?;
    scene.lab.hub.smm("hub promote hub-2")?;
    agent.start()?;
    expect_said(&agent, "uses hub-1, at epoch 3, and would follow to hub-2")?;
    assert!(points_at(&agent, "smm0", FIRST)?);

    // As when that hub shakes hands with the node.
    let hub = Underlay::address(SECOND);
    agent.host.sh(&format!("wg set smm0 peer $(wg show smm0 peers) endpoint {hub}:51820"))?;
    eventually("the tunnel is turned back", || Ok(agent.log().contains("has drawn the tunnel")))?;
    eventually("it points at hub-1", || points_at(&agent, "smm0", FIRST))?;

    for (from, to) in [(&scene.second, "hub-1"), (&scene.lab.hub, "hub-2")] {
        from.expect_hub(to, "ready")?;
        from.smm(&format!("hub promote {to}"))?;
    }
    expect_said(&agent, "uses hub-2, at epoch 4")?;
    eventually("it pings the hub", || smm_lab::probe::ping(&a, &scene.second.node)).map(drop)
}

#[test]
fn strangers_do_not_crowd_a_waiting_agent_out_of_a_standby() -> Result<()> {
    const MORE_THAN_A_HUB_KEEPS: usize = 2600;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let mut scene = Scene::new()?;
    let (agent, _) = scene.lab.add_agent("a")?;
    expect_said(&agent, "would follow to hub-2")?;
    let standby = Underlay::address(SECOND);
    let connected = || {
        let listed = agent.host.run(&format!("ss -Htn state established dst {standby}"))?;
        anyhow::Ok(Vec::from_iter(
            listed.lines().filter_map(|it| it.split_whitespace().nth(2).map(String::from)),
        ))
    };
    eventually("one request waits", || Ok(connected()?.len() == 1))?;
    let waiting = connected()?.remove(0);
    // From the agent's own address, as behind one NAT. The oldest of them lose their places.
    let connect = |_| TcpStream::connect((standby, 7443));
    let _strangers: Vec<_> =
        agent.host.enter(|| (0..MORE_THAN_A_HUB_KEEPS).map(connect).collect())?;
    eventually("some are closed", || Ok(connected()?.len() < MORE_THAN_A_HUB_KEEPS))?;
    assert!(connected()?.contains(&waiting));
    Ok(())
}

#[test]
fn a_direct_link_is_leased_and_ended_by_the_new_hub() -> Result<()> {
    let mut scene = Scene::new()?;
    let (agents, [a, b]) = scene.agents()?;
    let path = a.tcp(&b, 22);
    let is_direct = |hub: &smm_lab::Hub| Ok(hub.policy(&path)?["path"]["way"] == "direct");
    scene.lab.hub.smm(&format!("link add {path} --direct"))?;
    eventually("the path is direct", || is_direct(&scene.lab.hub))?;
    let stream = Stream::open(&path)?;
    scene.lab.hub.smm("hub promote hub-2")?;
    eventually("hub-2 knows that it is direct", || is_direct(&scene.second))?;
    for agent in &agents {
        let key = agent.host.run("wg show smm1 public-key")?;
        eventually("hub-2 sees where smm1 is", || {
            let shaken = scene.second.host.run("wg show smm0 latest-handshakes")?;
            Ok(shaken.lines().any(|it| it.starts_with(key.trim()) && !it.ends_with("\t0")))
        })?;
    }
    stream.expect_flowing()?;
    scene.second.smm(&format!("link disable {path}"))?;
    stream.expect_cut_since(std::time::Instant::now())
}
