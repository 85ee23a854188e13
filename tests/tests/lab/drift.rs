//! P5: whatever is done to the kernel behind smm's back is undone, with nobody asking.

use std::time::Duration;

use anyhow::{Context, Result};
use smm_lab::probe::{Path, expect_closed, expect_open};
use smm_lab::{Hub, Lab, NODES_FILE, TABLE, eventually, slowed};

#[test]
fn damage_to_links_heals() -> Result<()> {
    heals(|tcp, udp| {
        let wrong_body = tcp.add_rule().replace("dport 22", "dport 23");
        vec![
            format!("flush chain {TABLE} links"),
            format!("flush set {TABLE} live"),
            udp.delete_element(),
            format!("{0}; {0}", tcp.add_rule()),
            format!("flush chain {TABLE} links; {wrong_body}; {}", udp.add_rule()),
            format!("{}; {}", tcp.delete_element(), tcp.add_element().replace(". 22", ". 23")),
            format!("add element {TABLE} live {{ 10.77.0.2 . 10.77.0.3 . udp . 23 }}"),
            format!("add element {TABLE} admitted {{ 10.77.0.2 . 10.77.0.3 . udp . 23 }}"),
            format!("flush set {TABLE} admitted; add rule {TABLE} links jump shortcut"),
        ]
    })
}

#[test]
fn damage_to_the_table_heals() -> Result<()> {
    heals(|_, _| {
        vec![
            "flush ruleset".to_owned(),
            format!("delete table {TABLE}"),
            format!("flush table {TABLE}"),
            format!("flush chain {TABLE} gate; delete chain {TABLE} gate"),
            format!("insert rule {TABLE} transit accept"),
            format!("add chain {TABLE} from_hub {{ policy drop; }}"),
            format!("add table {TABLE} {{ flags dormant; }}"),
        ]
    })
}

#[test]
fn the_guard_and_the_interface_heal() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let host = lab.hub.host.clone();
    let state = || {
        host.sh("ip -o xfrm policy | sort
             tc filter show dev smm0 egress || true
             cd /proc/sys/net/ipv4/conf
             cat all/disable_policy smm0/disable_policy smm0/forwarding || true
             ip -4 -br address show up dev smm0 || true")
    };
    let healthy = state()?;
    for damage in [
        "ip xfrm policy flush",
        "ip xfrm policy delete dir fwd src 10.77.0.0/20",
        "echo 1 >/proc/sys/net/ipv4/conf/smm0/disable_policy",
        "echo 1 >/proc/sys/net/ipv4/conf/all/disable_policy",
        "echo 0 >/proc/sys/net/ipv4/conf/smm0/forwarding",
        "tc filter delete dev smm0 egress",
        "tc qdisc delete dev smm0 clsact",
        "ip address flush dev smm0",
        "ip link delete smm0",
    ] {
        host.sh(damage)?;
        eventually(&format!("`{damage}` is undone"), || Ok(state()? == healthy))?;
    }
    eventually("the hub is healthy", || Ok(host.attempt("smm-firewall status")?.succeeded()))?;
    lab.reconnect_nodes()?;
    expect_open(&paths)?;

    lab.hub.kill_daemons();
    lab.hub.nft("flush ruleset")?;
    expect_closed(&paths)
}

#[test]
fn a_stripped_deadline_is_put_back() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = a.tcp(&b, 22);
    lab.hub.smm(&format!("link add {path} --for 10m"))?;
    let far_off = path.add_element().replace(" comment", " timeout 1d comment");
    for element in [path.add_element(), far_off] {
        lab.hub.nft(&format!("{}; {element}", path.delete_element()))?;
        eventually("the deadline is the policy's", || {
            let left = lab.hub.element(&path)?.and_then(|element| element["expires"].as_u64());
            Ok(matches!(left, Some(540..=600)))
        })?;
    }
    expect_open(&[path])
}

#[test]
fn a_lost_node_file_is_rebuilt_from_the_database() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("node add later")?;
    let before = lab.hub.host.read(NODES_FILE)?;
    for damage in [format!("rm {NODES_FILE}"), format!("sed -i 's/10.77.0.2/junk/' {NODES_FILE}")] {
        lab.hub.host.sh(&damage)?;
        lab.hub.smm("reconcile")?;
        assert_eq!(sorted_lines(&lab.hub.host.read(NODES_FILE)?), sorted_lines(&before));
    }
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    lab.reconnect_nodes()?;
    expect_open(&paths)
}

/// Makes each of the nft transactions in turn on a hub with two Links on port 22.
fn heals(damages: impl Fn(&Path, &Path) -> Vec<String>) -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    let healthy = table(&lab.hub)?;
    let mut times = Vec::new();
    for damage in damages(&paths[0], &paths[1]) {
        lab.hub.nft(&damage)?;
        times.push(eventually(&format!("`{damage}` is undone"), || {
            Ok(table(&lab.hub)? == healthy)
        })?);
        expect_open(&paths).with_context(|| damage.clone())?;
        lab.hub.settle()?;
    }
    expect_closed(&[a.tcp_and_udp(&b, 23), b.tcp_and_udp(&a, 22)].concat())?;
    assert!(lab.hub.count_events("link.reapplied")? > 0);

    // The median, so that one stall of a busy machine cannot fail the test.
    times.sort();
    assert!(times[times.len() / 2] < slowed(Duration::from_secs(2)), "healing took {times:?}");
    Ok(())
}

/// The table without its counters, and in an order that does not depend on its history.
fn table(hub: &Hub) -> Result<Vec<String>> {
    let listing = hub.host.attempt(&format!("nft --stateless list table {TABLE}"))?.stdout;
    // nft 0.9.8 lists an element's counter all the same.
    let is_figure = |pair: &[&str]| ["packets", "bytes"].contains(&pair[0]);
    let words = Vec::from_iter(listing.split(' '));
    let listing =
        Vec::from_iter(words.windows(2).filter(|it| !is_figure(it)).map(|it| it[1])).join(" ");
    Ok(sorted_lines(&listing.replace("elements = {", "").replace([',', '}'], "")))
}

fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(|line| line.trim().to_owned()).collect();
    lines.sort();
    lines
}
