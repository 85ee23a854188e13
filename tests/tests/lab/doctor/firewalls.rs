//! Another firewall on the hub.

use std::slice::from_ref;

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};
use smm_model::check::Verdict;

use super::{HUB, apply_fix, checks, expect_well, fix_for};

/// The Link is open, then closed by `script`, named, and open again after the printed fix.
fn blocks_until_fixed(script: &str, says: &str) -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (&lab.hub.host, a.tcp_and_udp(&b, 22));
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    host.write("/tmp/docker.rules", include_str!("docker.rules"))?;
    host.sh(script)?;
    expect_closed(&paths)?;

    let fix = fix_for(host, HUB, says)?;
    let added = host.attempt("smm link add a b 80")?;
    assert!(added.succeeded() && added.stderr.contains(&fix), "{added:?}");
    host.sh(&fix)?;
    expect_open(&paths)?;
    expect_closed(&[b.tcp(&a, 22), a.tcp(&b, 23)])?;
    expect_well(host, HUB)?;
    assert_eq!(host.attempt("smm link add a b 81")?.stderr, "");
    lab.close();
    Ok(())
}

#[test]
fn ufw_blocks_forwarded_links() -> Result<()> {
    blocks_until_fixed(
        "ufw limit 7443/tcp; ufw allow 51820/udp; ufw --force enable",
        "blocked by ufw (table ip filter, chain FORWARD, policy drop)",
    )
}

#[test]
fn dockers_forward_policy_blocks_links() -> Result<()> {
    blocks_until_fixed("iptables-restore /tmp/docker.rules", "blocked by Docker")
}

#[test]
fn legacy_iptables_block_links() -> Result<()> {
    blocks_until_fixed(
        "iptables-legacy -A FORWARD -s 10.0.0.0/8 -m comment --comment '-j ACCEPT' -j REJECT",
        "chain FORWARD, rule `-A FORWARD -s 10.0.0.0/8",
    )
}

#[test]
fn two_firewalls_at_once_get_one_fix() -> Result<()> {
    blocks_until_fixed(
        "iptables -t raw -A PREROUTING -i smm+ -j DROP
         nft 'add table inet mine; add chain inet mine pass { type filter hook forward priority 5; policy drop; }'
         nft add rule inet mine pass ct state vmap '{ established : accept, invalid : drop }'",
        "nftables (table inet mine, chain pass, policy drop) and iptables (table ip raw",
    )
}

#[test]
fn firewalld_is_named_with_its_own_command() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, paths) = (&lab.hub.host, [a.tcp(&b, 22)]);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.nft(include_str!("firewalld.nft"))?;
    expect_closed(&paths)?;
    let fix = fix_for(host, HUB, "firewalld (table inet firewalld, chain filter_FWD_public")?;
    assert!(fix.contains("--permanent --zone=trusted --change-interface=smm0"), "{fix}");

    // The rule that firewalld writes for an interface in that zone.
    lab.hub.nft(
        "insert rule inet firewalld filter_FORWARD_ZONES iifname smm0 goto filter_FWD_trusted",
    )?;
    expect_open(&paths)?;
    expect_well(host, HUB)?;
    lab.close();
    Ok(())
}

#[test]
fn ufw_blocks_the_hubs_own_ports_and_links_to_it() -> Result<()> {
    let mut lab = Lab::boot()?;
    let host = lab.hub.host.clone();
    host.sh("ufw deny 22/tcp; ufw --force enable")?;
    let init = host.attempt("smm-control init --endpoint 192.0.2.1")?;
    for fix in ["ufw allow 51820/udp", "ufw allow 7443/tcp", "ufw route allow in on smm0"] {
        assert!(init.succeeded() && init.stderr.contains(fix), "{init:?}");
    }
    lab.hub.start()?;
    let outsider = lab.add_host("outsider")?;
    let knock = || {
        let api = "192.0.2.1:7443".parse().expect("an address");
        let patience = std::time::Duration::from_millis(500);
        outsider.enter(|| std::net::TcpStream::connect_timeout(&api, patience)).is_ok()
    };
    assert!(!knock());
    for says in ["API port 7443/tcp", "WireGuard port 51820/udp", "Links between nodes"] {
        apply_fix(&host, HUB, says)?;
    }
    assert!(knock());

    let path = lab.add_agent("a").map(|(agent, a)| (agent.close(), a))?.1.tcp(&lab.hub.node, 22);
    lab.hub.allow(from_ref(&path))?;
    expect_closed(from_ref(&path))?;
    apply_fix(
        &host,
        HUB,
        "a -> hub 22/tcp: blocked by ufw (table ip filter, chain ufw-user-input",
    )?;
    expect_open(&[path])?;
    expect_well(&host, HUB)?;
    lab.close();
    Ok(())
}

/// The packets judge each ruleset, and the doctor must agree, or say that it cannot tell.
#[test]
fn the_verdict_agrees_with_the_packets() -> Result<()> {
    use Verdict::{Fault, Ok as Passes, Warning};
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (host, path) = (&lab.hub.host, a.tcp(&b, 22));
    lab.hub.allow(from_ref(&path))?;
    expect_open(from_ref(&path))?;
    let nft = [
        ("udp dport != 53 drop; ip6 saddr != ::1 drop", Passes),
        ("ip saddr @banned drop; ct state invalid drop", Passes),
        ("ip saddr != @banned drop", Fault),
        ("tcp flags & (fin|syn|rst|ack) != syn ct state new drop", Passes),
        ("tcp flags syn limit rate over 50/second drop", Passes),
        ("tcp dport 20-25 accept; drop", Fault),
        ("ct state established,related accept; tcp dport 20-25 accept; drop", Passes),
        ("ip daddr . tcp dport { 10.77.0.3 . 22 } reject", Fault),
        ("iifname vmap { \"eth0\" : drop, \"smm0\" : return }; drop", Passes),
        ("iifname \"sm*\" goto empty; drop", Passes),
        ("jump empty; oif smm0 drop", Fault),
        ("meta mark & 0x8000 == 0x8000 drop", Passes),
        ("ip ttl 1 drop", Warning),
        ("ip ttl 1 accept", Passes),
    ];
    let nft = nft.map(|(rules, verdict)| {
        let table = format!(
            "table inet t {{ set banned {{ type ipv4_addr; flags interval; elements = {{ 10.9.0.0/16 }}; }}; \
             chain empty {{ }}; chain c {{ type filter hook forward priority 1; {rules}; }}; }}"
        );
        (format!("nft '{table}'"), verdict)
    });
    let iptables = [
        ("-p tcp ! --syn -m state --state NEW -j DROP", Passes),
        ("-p tcp --tcp-flags ALL NONE -j DROP", Passes),
        ("-p tcp -m multiport --dports 21:23,80 -j DROP", Fault),
        ("-p tcp --sport 22 -j DROP", Fault),
        ("! -i smm0 -j DROP", Passes),
        ("-m addrtype --dst-type LOCAL -j DROP", Passes),
        ("-m iprange --src-range 10.77.0.2-10.77.0.2 -j DROP", Fault),
        ("-m length --length 9000 -j DROP", Warning),
    ];
    let iptables = iptables.map(|(rule, verdict)| (format!("iptables -A FORWARD {rule}"), verdict));
    for (script, expected) in nft.into_iter().chain(iptables) {
        host.sh(&script)?;
        let checks = checks(&host.attempt(HUB)?)?;
        let found = checks.iter().filter(|c| c.name == "firewalls").map(|c| c.verdict).max();
        assert_eq!(found, Some(expected), "{script}: {checks:#?}");
        match expected {
            Fault => assert!(!path.is_open()?, "{script}"),
            _ => expect_open(from_ref(&path))?,
        }
        host.sh("nft 'add table inet t; delete table inet t'; iptables -F")?;
    }
    lab.close();
    Ok(())
}
