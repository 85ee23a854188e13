//! P1, P4 and P7: what a Link opens, what holds when part of the firewall is lost, and what smm
//! leaves alone.

use anyhow::Result;
use smm_lab::probe::{Connection, End, expect_closed, expect_open, ping};
use smm_lab::{Lab, TABLE, eventually};

#[test]
fn a_link_opens_one_protocol() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let linked = [a.tcp(&b, 1), a.udp(&b, 65535)];
    lab.hub.allow(&linked)?;
    expect_open(&linked)?;
    expect_closed(&[a.udp(&b, 1), a.tcp(&b, 65535)])
}

#[test]
fn the_hub_reaches_any_node() -> Result<()> {
    let (lab, [a]) = Lab::with_nodes(["a"])?;
    expect_open(&lab.hub.node.tcp_and_udp(&a, 22))?;
    expect_closed(&a.tcp_and_udp(&lab.hub.node, 22))
}

#[test]
fn two_names_of_56_characters_work() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes([&"a".repeat(56), &"b".repeat(56)])?;
    let paths = a.tcp_and_udp(&b, 65535);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    assert_eq!(lab.hub.json("reconcile")?["changed"], 0);
    lab.hub.disable(&paths)?;
    expect_closed(&paths)
}

#[test]
fn a_megabyte_crosses_to_a_node_with_a_smaller_mtu() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = a.tcp(&b, 873);
    lab.hub.smm(&format!("link add {path}"))?;
    let data: Vec<u8> = (0..=250).cycle().take(1 << 20).collect();

    // Neither end knows of this narrow stretch, so the hub's ICMP error has to get through.
    lab.hub.host.run(&format!("ip route add {} dev smm0 mtu lock 1200", b.address))?;
    assert!(path.transfer(&data)? == data);
    assert!(a.host.run(&format!("ip route get {}", b.address))?.contains("mtu 1200"));

    b.host.run("ip link set smm0 mtu 1000")?;
    assert!(path.transfer(&data)? == data);
    Ok(())
}

#[test]
fn the_table_holds_without_the_guard() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let linked = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&linked)?;
    lab.hub.kill_daemons();
    lab.hub.host.run("ip xfrm policy flush")?;
    expect_open(&linked)?;
    expect_closed(&[b.tcp_and_udp(&a, 22), a.tcp_and_udp(&lab.hub.node, 22)].concat())
}

#[test]
fn a_foreign_rule_narrows_access_and_never_widens_it() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (kept, narrowed) = (a.tcp_and_udp(&b, 22), a.tcp_and_udp(&b, 23));
    lab.hub.allow(&[kept.clone(), narrowed.clone()].concat())?;
    expect_open(&narrowed)?;
    lab.hub.nft(&format!("insert rule {TABLE} links accept"))?;
    lab.hub.nft(&format!("insert rule {TABLE} links th dport 23 drop"))?;
    lab.hub.smm("reconcile")?;
    expect_open(&kept)?;
    expect_closed(&[narrowed, a.tcp_and_udp(&b, 24), a.tcp_and_udp(&lab.hub.node, 22)].concat())
}

#[test]
fn foreign_rules_and_tables_are_never_changed() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let foreign_rules = [
        "ip saddr { 203.0.113.1, 203.0.113.8/29 } tcp dport 1-9 drop",
        "ip saddr 203.0.113.2 limit rate 3/minute log prefix \"odd \" reject",
        "ip saddr 203.0.113.3 numgen random mod 2 vmap { 0 : drop, 1 : continue }",
        "ip saddr 203.0.113.4 meta length < 100 ct mark set 7 comment \"not smm:a:b:tcp:22\"",
        "ip6 saddr 2001:db8::1 @th,16,16 0x16 quota 5 mbytes accept",
        "ip saddr 203.0.113.5 drop comment \"smm:forged\"",
    ];
    for rule in foreign_rules {
        lab.hub.nft(&format!("add rule {TABLE} links {rule}"))?;
    }
    lab.hub.nft(
        "table inet other { chain links { tcp dport 9 accept comment \"smm:a:b:tcp:9\"; }; }",
    )?;
    let host = lab.hub.host.clone();
    // smm moves its own jump behind the foreign rules.
    let listing = format!("nft -a list chain {TABLE} links | grep -v 'jump shortcut'");
    let foreign_state = || host.sh(&format!("{listing}; nft -a list table inet other"));
    let before = foreign_state()?;

    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    lab.hub.plant(&b.tcp(&a, 22))?;
    lab.hub.nft(&format!("flush chain {TABLE} transit"))?;
    eventually("the base chain is mended", || {
        Ok(host.attempt("smm-firewall status")?.succeeded())
    })?;
    host.run("smm-firewall restore")?;
    lab.hub.start()?;
    expect_open(&paths)?;
    let pass = lab.hub.json("reconcile")?;
    assert!(pass["examined"] == 2 && pass["changed"] == 0, "{pass}");
    lab.hub.disable(&paths)?;
    assert_eq!(foreign_state()?, before);
    Ok(())
}

#[test]
fn the_hubs_mesh_address_is_out_of_its_lans_reach() -> Result<()> {
    for defence in ["ip xfrm policy flush", "nft flush ruleset"] {
        let (mut lab, [a]) = Lab::with_nodes(["a"])?;
        let ((printer, gateway), hub) = (lab.add_lan(&a)?, lab.hub.node.clone());
        let from_lan = printer.tcp_and_udp(&hub, 22);
        expect_open(&[printer.tcp_and_udp(&gateway, 22), hub.tcp_and_udp(&hub, 23)].concat())?;
        lab.hub.kill_daemons();

        // The table and the guard each hold alone, and without both the path is there.
        lab.hub.host.run(defence)?;
        expect_closed(&from_lan)?;
        assert!(!ping(&printer, &hub)?);
        lab.hub.host.sh("ip xfrm policy flush; nft flush ruleset")?;
        expect_open(&from_lan)?;
    }
    Ok(())
}

#[test]
fn with_no_table_the_hubs_answers_on_a_closed_link_stay_in() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let paths = a.tcp_and_udp(&lab.hub.node, 22);
    lab.hub.allow(&paths)?;
    let connections = [Connection::open(&paths[0])?, Connection::open(&paths[1])?];
    lab.hub.disable(&paths)?;
    lab.hub.kill_daemons();
    lab.hub.nft("flush ruleset")?;
    connections.iter().try_for_each(|connection| connection.expect_unheard(End::Server))?;

    lab.hub.host.run("tc qdisc delete dev smm0 clsact")?;
    connections[1].expect_heard(End::Server)
}
