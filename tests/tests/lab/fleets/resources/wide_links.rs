//! What an agent makes of wide Links and ping.

use std::net::TcpListener;

use anyhow::Result;
use smm_lab::{Lab, eventually};

use crate::orders::scene::Scene;

#[test]
fn doctor_judges_a_wide_link_by_the_ports_in_use() -> Result<()> {
    let (mut lab, [_a]) = Lab::with_nodes(["a"])?;
    let (agent, b) = lab.add_agent("b")?;
    lab.hub.smm("link add a b ping")?;
    lab.hub.smm("link add a b 30000-32767")?;
    b.host.sh("nft 'table ip mine { chain a {
        type filter hook input priority 0; tcp dport { 22, 31000 } drop; }; }'")?;
    eventually("doctor knows both", || Ok(agent.attempt("doctor")?.stdout.contains("2 more")))?;
    agent.attempt("doctor")?.success()?;
    let _listener = b.host.bind(|| TcpListener::bind((b.address, 31000)))?;
    let said = agent.attempt("doctor")?.stdout;
    assert!(said.contains("31000/tcp from a: blocked by nftables"), "{said}");
    Ok(())
}

#[test]
fn the_targets_of_wide_links_and_ping_have_names() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (_agent, c) = lab.add_agent("c")?;
    for (target, service) in [(a, "ping"), (b, "all")] {
        lab.hub.smm(&format!("link add c {} {service}", target.name()))?;
        let name = format!("{}.smm", target.name());
        eventually("it has a name", || Ok(c.host.resolve(&name)? == Some(target.address)))?;
    }
    Ok(())
}

#[test]
fn an_orders_check_finds_its_target_under_a_wide_link() -> Result<()> {
    let scene = Scene::new(["web"])?;
    scene.lab.hub.smm("link add web peer 30000-32767")?;
    let _listener = scene.peer.host.bind(|| TcpListener::bind((scene.peer.address, 31000)))?;
    let template =
        "stages: [{task: restart}, {task: check-port, target: peer, port: 31000, timeout: 5s}]";
    scene.lab.hub.host.write("/tmp/template.yaml", template)?;
    scene.lab.hub.smm("rollout restart app --nodes web --template /tmp/template.yaml --yes")?;
    let log = scene.lab.hub.smm("change log 1")?;
    assert!(log.contains("31000") && log.contains("answers"), "{log}");
    scene.close()
}
