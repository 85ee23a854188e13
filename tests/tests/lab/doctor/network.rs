//! `smm-agent doctor` names what is wrong between a node and the hub.

use std::process::Stdio;

use anyhow::Result;
use smm_lab::probe::{expect_open, ping};
use smm_lab::{Agent, Host, Lab, Node, eventually};

use super::{NODE, apply_fix, checks, expect_well, fix_for};

/// A node behind a router, on which all is well.
fn scene() -> Result<(Lab, Agent, Node)> {
    let mut lab = Lab::named(&[])?;
    let (agent, a) = lab.add_agent_behind_nat("a")?;
    eventually("all is well", || Ok(expect_well(&a.host, NODE).is_ok()))?;
    Ok((lab, agent, a))
}

fn on_the_way(lab: &Lab, rule: &str) -> Result<()> {
    lab.router()?.run(&format!("nft insert rule ip router through {rule}")).map(drop)
}

fn expect_named(node: &Node, says: &str) -> Result<()> {
    fix_for(&node.host, NODE, says).map(drop)
}

#[test]
fn blocked_udp_is_told_from_a_hub_that_is_away() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    on_the_way(&lab, "meta l4proto udp drop")?;
    expect_named(&a, "UDP to 192.0.2.1:51820 is blocked")
}

#[test]
fn blocked_tcp_is_named_while_the_tunnel_works() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    on_the_way(&lab, "meta l4proto tcp drop")?;
    assert!(ping(&a, &lab.hub.node)?);
    expect_named(&a, "TCP to 192.0.2.1:7443 is blocked")
}

#[test]
fn a_stopped_control_is_told_from_blocked_tcp() -> Result<()> {
    let (mut lab, _agent, a) = scene()?;
    lab.hub.kill_control();
    expect_named(&a, "smm-control is stopped")
}

#[test]
fn the_nodes_own_firewall_is_named() -> Result<()> {
    let (_lab, _agent, a) = scene()?;
    a.host.sh("nft 'table ip f { chain c { type filter hook output priority 0; udp dport 51820 drop; }; }'")?;
    expect_named(&a, "own firewall drops UDP")
}

#[test]
fn a_path_that_swallows_large_tcp_packets_is_named() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    on_the_way(&lab, "meta l4proto tcp ip length > 500 drop")?;
    expect_named(&a, "connects and then stalls")
}

#[test]
fn loss_is_measured_and_not_taken_for_a_small_mtu() -> Result<()> {
    let (lab, agent, _) = scene()?;
    on_the_way(&lab, "udp dport 51820 numgen inc mod 4 0 drop")?;
    let checks = checks(&agent.host.attempt(NODE)?)?;
    let says = |text| checks.iter().any(|check| check.detail.contains(text));
    assert!(says("of 40 pings") && says("1420 bytes reach the hub"), "{checks:#?}");
    Ok(())
}

#[test]
fn a_proxy_that_inspects_tls_is_named() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    let router = lab.router()?;
    router.sh("cd /tmp; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                   -subj /CN=proxy -keyout key.pem -out cert.pem 2>/dev/null
               nft flush chain ip router unasked; nft add rule ip router unasked accept
               nft 'table ip proxy { chain c { type nat hook prerouting priority -100; tcp dport 7443 redirect; }; }'")?;
    let mut serve = Host::command("openssl");
    serve.args("s_server -www -accept 7443 -key /tmp/key.pem -cert /tmp/cert.pem".split(' '));
    let mut proxy = router.spawn(serve.stdout(Stdio::null()).stderr(Stdio::null()))?;
    let named =
        eventually("it is named", || Ok(expect_named(&a, "a proxy that inspects TLS").is_ok()));
    proxy.kill()?;
    proxy.wait()?;
    named.map(drop)
}

#[test]
fn a_captive_portal_is_named() -> Result<()> {
    use std::io::{Read, Write};
    let (lab, _agent, a) = scene()?;
    let portal = a.host.bind(|| std::net::TcpListener::bind("127.0.0.1:7443"))?;
    std::thread::spawn(move || {
        for mut visitor in portal.incoming().flatten() {
            let _ = visitor.read(&mut [0; 4096]);
            let _ = visitor.write_all(b"HTTP/1.1 302 Found\r\nLocation: /login\r\n\r\n");
        }
    });
    a.host.sh("nft 'table ip p { chain c { type nat hook output priority -100; tcp dport 7443 redirect; }; }'")?;
    assert!(ping(&a, &lab.hub.node)?);
    expect_named(&a, "a captive portal")
}

#[test]
fn another_vpns_rule_is_named_and_the_fix_outranks_it() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    eventually("the tunnel is up", || ping(&a, &lab.hub.node))?;
    a.host.sh("ip link add vpn0 up type bridge; ip route add 10.0.0.0/8 dev vpn0 table 52
               ip rule add lookup 52 priority 5270")?;
    assert!(!ping(&a, &lab.hub.node)?);
    expect_named(&a, "by table 52 and vpn0, takes the route")?;
    let checks = checks(&a.host.attempt(NODE)?)?;
    let fix = checks.iter().find(|check| check.name == "route").and_then(|it| it.fix.clone());
    a.host.sh(fix.unwrap_or_default().trim_start_matches("sudo "))?;
    eventually("the tunnel is back", || ping(&a, &lab.hub.node)).map(drop)
}

#[test]
fn a_docker_network_over_one_peer_is_named() -> Result<()> {
    let (mut lab, agent, a) = scene()?;
    let b = lab.join("b")?;
    lab.hub.smm("link add a b 22")?;
    eventually("a knows of it", || Ok(agent.attempt("links")?.stdout.contains("b.smm")))?;
    expect_open(&[a.tcp(&b, 22)])?;
    a.host.sh(&format!("ip link add br-1 up type bridge; ip route add {} dev br-1", b.address))?;
    assert!(!a.tcp(&b, 22).delivers()?);
    expect_named(&a, "10.77.0.3/32 on br-1 takes the route")
}

#[test]
fn a_missing_or_looping_route_to_the_hub_is_named() -> Result<()> {
    let (_lab, _agent, a) = scene()?;
    a.host.run("ip route delete default")?;
    expect_named(&a, "no route to the hub at 192.0.2.1")?;
    a.host.run("ip route add default dev smm0")?;
    expect_named(&a, "is routed into the tunnel")
}

#[test]
fn strict_rp_filter_beside_another_vpn_is_named() -> Result<()> {
    let (lab, _agent, a) = scene()?;
    a.host.tune("ipv4/conf/eth0/rp_filter", 1)?;
    eventually("the tunnel is up", || ping(&a, &lab.hub.node))?;
    a.host.sh("ip link add vpn0 up type bridge; ip route add 192.0.2.0/24 dev vpn0 table 9
               wg set smm0 fwmark 9; ip rule add not fwmark 9 lookup 9")?;
    assert!(!ping(&a, &lab.hub.node)?);
    apply_fix(&a.host, NODE, "rp_filter drops")?;
    eventually("the tunnel is back", || ping(&a, &lab.hub.node)).map(drop)
}

#[test]
fn a_clock_that_is_too_far_out_for_tls_is_named() -> Result<()> {
    let (_lab, mut agent, _) = scene()?;
    for days in [-365, 365] {
        agent.shift_clock(days * 24 * 60 * 60);
        let doctor = agent.attempt("doctor")?;
        assert!(!doctor.succeeded() && doctor.stdout.contains("the clock of this"), "{doctor:?}");
    }
    Ok(())
}

/// The lab cannot step WireGuard's own clock, so the router drops what the hub would refuse.
#[test]
fn a_clock_that_went_back_is_named_when_the_tunnel_is_silent() -> Result<()> {
    let (lab, mut agent, _) = scene()?;
    on_the_way(&lab, "meta l4proto udp drop")?;
    agent.shift_clock(-240);
    let doctor = agent.attempt("doctor")?;
    assert!(doctor.stdout.contains("clock has gone back"), "{doctor:?}");
    Ok(())
}
