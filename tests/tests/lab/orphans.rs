//! A rule that no active policy asks for is removed, and the removal is recorded.

use std::net::Ipv4Addr;

use anyhow::Result;
use smm_lab::probe::{Path, expect_closed, expect_open};
use smm_lab::{HELPER, Host, Hub, Lab, Node, eventually};

#[test]
fn the_rules_of_a_finished_policy_are_removed() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    lab.hub.disable(&paths)?;
    let policy = lab.hub.policy(&paths[0])?;
    assert!(policy["desiredState"] == "Disabled" && policy["actualState"] == "Disabled");

    lab.hub.kill_firewall();
    lab.hub.plant(&paths[0])?;
    lab.hub.nft(&paths[0].add_rule())?;
    expect_open(&paths)?;
    assert_eq!(lab.hub.json("reconcile")?["changed"], 1);
    expect_closed(&paths)?;
    expect_removed_and_recorded(&lab.hub, &paths[0])
}

#[test]
fn a_rule_with_no_policy_is_removed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.udp(&b, 53)];
    let frozen = lab.hub.freeze_firewall()?;
    lab.hub.plant(&paths[0])?;
    expect_open(&paths)?;
    drop(frozen);
    expect_removed_and_recorded(&lab.hub, &paths[0])?;
    expect_closed(&paths)
}

#[test]
fn a_rule_whose_nodes_do_not_exist_is_removed() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let ghost = Node { host: Host::boot("ghost")?, address: Ipv4Addr::new(10, 77, 0, 8) };
    let spook = Node { host: Host::boot("spook")?, address: Ipv4Addr::new(10, 77, 0, 9) };
    let path = ghost.tcp(&spook, 22);
    lab.hub.plant(&path)?;
    expect_removed_and_recorded(&lab.hub, &path)
}

#[test]
fn a_link_connected_by_hand_is_removed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = a.tcp(&b, 22);
    lab.hub.host.run(&format!("{HELPER} link-connect {} 0", path.helper_operands()))?;
    expect_removed_and_recorded(&lab.hub, &path)?;
    expect_closed(&[path])
}

#[test]
fn a_catch_all_element_is_removed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let linked = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&linked)?;
    lab.hub.nft(&format!("add element {} live {{ * }}", smm_lab::TABLE))?;
    eventually("only the Links' elements are left", || Ok(lab.hub.elements()?.len() == 2))?;
    expect_open(&linked)?;
    expect_closed(&a.tcp_and_udp(&b, 23))
}

fn expect_removed_and_recorded(hub: &Hub, path: &Path) -> Result<()> {
    eventually("the removal is an event", || Ok(hub.count_events("link.orphan-removed")? > 0))?;
    hub.settle()?;
    assert!(hub.rules(path)?.is_empty() && hub.element(path)?.is_none());
    assert_eq!(hub.count_events("link.orphan-removed")?, 1);
    let audit = hub.list("audit")?;
    assert_eq!(audit.iter().filter(|record| record["action"] == "link.orphan-removed").count(), 1);
    Ok(())
}
