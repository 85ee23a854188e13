//! A first packet does not walk the Links' rules, and yet passes only where it would if it did.

use anyhow::{Context, Result};
use smm_lab::probe::{Path, expect_closed, expect_open, ping};
use smm_lab::{Hub, Lab, TABLE, eventually};

#[test]
fn first_packets_pass_ahead_of_the_rules_and_are_counted() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    lab.hub.smm("link add a b ping")?;
    expect_open(&paths)?;
    eventually("a ping passes", || ping(&a, &b))?;
    let chain = lab.hub.nft(&format!("list chain {TABLE} links"))?;
    assert_eq!(chain.matches("counter packets 0 ").count(), 3, "{chain}");
    for link in lab.hub.list("link list")? {
        assert!(link["usage"]["connections"].as_u64() > Some(0), "{link}");
    }
    Ok(())
}

#[test]
fn a_foreign_rule_at_the_head_narrows_with_every_daemon_dead() -> Result<()> {
    let (mut lab, paths) = two_links()?;
    lab.hub.kill_daemons();
    lab.hub.nft(&format!("insert rule {TABLE} links tcp dport 22 drop"))?;
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])
}

#[test]
fn a_foreign_rule_among_the_links_narrows_just_those_behind_it() -> Result<()> {
    let (lab, paths) = two_links()?;
    let second = handle(&lab.hub, &paths[1])?;
    lab.hub.nft(&format!("insert rule {TABLE} links position {second} tcp dport 22-23 drop"))?;
    eventually("the jump is behind the foreign rule", || {
        let chain = lab.hub.nft(&format!("list chain {TABLE} links"))?;
        Ok(chain.find("jump shortcut") > chain.find(" drop"))
    })?;
    expect_closed(&paths[1..])?;
    expect_open(&paths[..1])
}

#[test]
fn a_link_whose_rule_is_removed_takes_no_connection() -> Result<()> {
    let (mut lab, paths) = two_links()?;
    lab.hub.kill_control();
    lab.hub.nft(&format!("delete rule {TABLE} links handle {}", handle(&lab.hub, &paths[0])?))?;
    eventually("smm-firewall has seen it", || Ok(lab.hub.marker().is_some()))?;
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])
}

#[test]
fn a_disable_removes_a_rule_that_moved_while_nobody_watched() -> Result<()> {
    let (mut lab, paths) = two_links()?;
    lab.hub.kill_firewall();
    let old = handle(&lab.hub, &paths[0])?;
    lab.hub.nft(&format!("delete rule {TABLE} links handle {old}; {}", paths[0].add_rule()))?;
    lab.hub.disable(&paths[..1])?;
    assert_eq!(lab.hub.rules(&paths[0])?, [""; 0]);
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])
}

#[test]
fn a_disable_removes_a_rule_that_was_copied_while_nobody_watched() -> Result<()> {
    let (mut lab, paths) = two_links()?;
    lab.hub.kill_firewall();
    lab.hub.nft(&paths[0].add_rule())?;
    assert_eq!(lab.hub.rules(&paths[0])?.len(), 2);
    lab.hub.disable(&paths[..1])?;
    assert_eq!(lab.hub.rules(&paths[0])?, [""; 0]);
    expect_closed(&paths[..1])
}

#[test]
fn a_disable_spares_a_foreign_rule_that_has_taken_the_place_of_its_own() -> Result<()> {
    let (mut lab, paths) = two_links()?;
    lab.hub.kill_firewall();
    let own = handle(&lab.hub, &paths[0])?;
    lab.hub.nft(&format!("replace rule {TABLE} links handle {own} udp dport 9 drop"))?;
    lab.hub.disable(&paths[..1])?;
    assert!(lab.hub.nft(&format!("list chain {TABLE} links"))?.contains("udp dport 9 drop"));
    expect_closed(&paths[..1])
}

/// Both are open, and port 22 has the earlier rule.
fn two_links() -> Result<(Lab, [Path; 2])> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 23)];
    lab.hub.allow(&paths)?;
    expect_open(&paths).map(|()| (lab, paths))
}

fn handle(hub: &Hub, path: &Path) -> Result<u64> {
    let rule = hub.rules(path)?.pop().context("it has no rule")?;
    Ok(rule.rsplit(' ').next().unwrap_or_default().parse()?)
}
