//! A node learns that the mesh is up from the hub's reset.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{HELPER, Host, Lab, Node, eventually, slowed};
use smm_model::Time;
use smm_model::direct::PROBE_PORT;

#[test]
fn the_hub_resets_a_knock_and_records_nothing_of_it() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    hub.smm("link add b hub 7000-8000")?;
    expect_reset(&a, &hub.node)?;
    expect_reset(&b, &hub.node)?;
    expect_closed(&[a.tcp(&hub.node, PROBE_PORT), a.tcp(&hub.node, 7445)])?;
    expect_open(&[b.tcp(&hub.node, 7445)])?;

    let denied = hub.list("denied")?;
    assert_eq!((denied.len(), &denied[0]["port"]), (1, &7445.into()), "{denied:?}");
    let flows = hub.json("flows")?["flows"].take();
    assert_eq!((flows.as_array().map(Vec::len), &flows[0]["port"]), (Some(1), &7445.into()));
    Ok(())
}

#[test]
fn a_knock_at_another_node_gets_no_answer() -> Result<()> {
    let (_lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    assert!(!is_reset(&a, &b)?);
    Ok(())
}

#[test]
fn a_link_to_the_port_reaches_its_listener_until_it_drains() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let paths = [a.tcp(&lab.hub.node, PROBE_PORT)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.kill_control();
    let key = json!({"source": "a", "target": "hub", "protocol": "tcp", "port": PROBE_PORT});
    let drain = json!({"drain": {"key": key, "deadline": Time::now() + Duration::from_hours(1)}});
    let document = json!({"version": 1, "changes": [drain]}).to_string();
    lab.hub.host.feed(Host::command(HELPER).arg("link-apply"), &document)?.success()?;
    assert!(lab.hub.element(&paths[0])?.is_some());
    expect_closed(&paths)?;
    expect_reset(&a, &lab.hub.node)
}

#[test]
fn a_disabled_mesh_answers_no_knock() -> Result<()> {
    let (lab, [a]) = Lab::with_nodes(["a"])?;
    expect_reset(&a, &lab.hub.node)?;
    lab.hub.host.run("smm-firewall disable")?;
    assert!(!is_reset(&a, &lab.hub.node)?);
    Ok(())
}

#[track_caller]
fn expect_reset(node: &Node, target: &Node) -> Result<()> {
    eventually("the knock is reset", || is_reset(node, target)).map(drop)
}

fn is_reset(node: &Node, target: &Node) -> Result<bool> {
    let (door, wait) = ((target.address, PROBE_PORT).into(), slowed(Duration::from_millis(300)));
    let answer = node.host.enter(|| Ok(TcpStream::connect_timeout(&door, wait)))?;
    Ok(answer.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}
