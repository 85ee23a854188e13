//! The examples of docs/tasks/managed-database.md.

use anyhow::Result;
use smm_lab::{Node, eventually};

use super::super::guide::blocks;
use super::scene::*;

const PAGE: &str = include_str!("../../../../../docs/tasks/managed-database.md");

#[test]
fn the_guide_leads_to_a_database() -> Result<()> {
    let examples = blocks(PAGE, "sh");
    let [allow, add, check, docker, close] = &examples[..] else { panic!("{examples:#?}") };
    let mut scene = Scene::without_resource("")?;
    let (_app_agent, web) = scene.lab.add_agent("web")?;
    let (hub, gate) = (scene.lab.hub.host.clone(), scene.gate.host.clone());

    // The lab has no systemd, so the restart is done here.
    gate.sh(&format!("mkdir -p /etc/smm; sudo() {{ \"$@\"; }}; systemctl() {{ :; }}\n{allow}"))?;
    scene.agent.start()?;
    hub.sh(add)?;
    eventually("rds.smm has an address", || Ok(web.host.resolve("rds.smm")?.is_some()))?;
    let rds = Node { address: web.host.resolve("rds.smm")?.unwrap(), ..scene.db.clone() };
    connect(&web, &rds, PORT)?;

    let listener = scene.db.host.bind(|| std::net::TcpListener::bind((FIRST, PORT)))?;
    scene.expect_shown(&FIRST.to_string())?;
    assert!(hub.sh(check)?.contains(&FIRST.to_string()));
    drop(listener);

    gate.write("/tmp/docker.rules", include_str!("../../doctor/docker.rules"))?;
    gate.run("iptables-restore /tmp/docker.rules")?;
    assert!(!syn_arrives(&web, &rds, PORT)?);
    gate.sh(docker)?;
    let live = connect(&web, &rds, PORT)?;

    hub.sh(close)?;
    live.expect_cut()
}
