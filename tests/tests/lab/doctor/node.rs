//! `smm-agent doctor`

use std::net::{TcpListener, UdpSocket};

use anyhow::Result;
use serde_json::Value;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Agent, Daemon, Host, Lab, eventually};

use super::{NODE, apply_fix, expect_well, fix_for};

#[test]
fn a_nodes_firewall_and_listeners_are_checked_for_each_inbound_link() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let (agent, b) = lab.add_agent("b")?;
    let (host, paths) = (&b.host, a.tcp_and_udp(&b, 8080));
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    eventually("b knows", || Ok(fix_for(host, NODE, "nothing listens on 8080/udp").is_ok()))?;
    fix_for(host, NODE, "nothing listens on 8080/tcp, for a")?;

    host.run("ufw --force enable")?;
    expect_closed(&paths)?;
    apply_fix(host, NODE, "8080/tcp from a: blocked by ufw")?;
    apply_fix(host, NODE, "8080/udp from a: blocked by ufw")?;
    expect_open(&paths)?;

    let _udp = host.bind(|| UdpSocket::bind("0.0.0.0:8080"))?;
    let loopback = host.bind(|| TcpListener::bind("127.0.0.1:8080"))?;
    fix_for(host, NODE, "8080/tcp is served only on 127.0.0.1")?;
    let _tcp = host.bind(|| TcpListener::bind((b.address, 8080)))?;
    drop(loopback);
    expect_well(host, NODE)?;
    agent.close();
    lab.close();
    Ok(())
}

#[test]
fn a_path_that_loses_large_packets_is_found_and_the_advised_mtu_works() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let (mut agent, b) = lab.add_agent("b")?;
    eventually("b is well", || Ok(expect_well(&b.host, NODE).is_ok()))?;
    lab.hub.nft(
        "table inet narrow { chain c { type filter hook input priority 0; udp length > 1380 drop; }; }",
    )?;
    let fix = fix_for(&b.host, NODE, "packets of 1420 bytes are lost")?;
    assert!(fix.starts_with("set Agent__Mtu=1320 in /etc/smm/agent.env"), "{fix}");
    b.host.sh("mkdir -p /etc/smm; echo Agent__Mtu=1320 >/etc/smm/agent.env")?;
    agent.start()?;
    eventually("b is well again", || Ok(expect_well(&b.host, NODE).is_ok()))?;
    let (path, data) = (b.tcp(&a, 22), vec![7; 100_000]);
    lab.hub.allow(std::slice::from_ref(&path))?;
    assert!(path.transfer(&data)? == data);
    agent.close();
    lab.close();
    Ok(())
}

#[test]
fn legacy_iptables_that_the_agent_may_not_read_is_a_doubt() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    let (mut agent, b) = lab.add_agent("b")?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    b.host.run("iptables-legacy -A INPUT -p tcp --dport 22 -j DROP")?;
    expect_closed(&paths)?;

    // As its unit runs it.
    agent.kill();
    b.host
        .sh("mkdir -p /run/wireguard; chown -R 5000 /var/lib/smm /run/smm-agent /run/wireguard")?;
    let mut run = Host::command("setpriv");
    run.args(["--reuid=5000", "--regid=5000", "--clear-groups"]);
    run.args(["--inh-caps=+net_admin", "--ambient-caps=+net_admin"]);
    let _agent = Daemon::start(&b.host, "smm-agent", run.args(["smm-agent", "run", "--no-hosts"]))?;
    let step = firewall_step(&lab)?;
    assert!(step["verdict"] == "warning" && step.to_string().contains("legacy iptables"), "{step}");
    fix_for(&b.host, NODE, "22/tcp from a: blocked by").map(drop)
}

#[test]
fn a_node_without_nft_is_guarded_and_its_firewall_is_a_doubt() -> Result<()> {
    let (mut lab, [_a]) = Lab::with_nodes(["a"])?;
    let mut agent = Agent::install(lab.add_host("b")?)?;
    agent.host.sh("mkdir /tmp/upper /tmp/work
        mount -t overlay -o lowerdir=/usr/sbin,upperdir=/tmp/upper,workdir=/tmp/work none /usr/sbin
        rm /usr/sbin/nft")?;
    agent.enlist(&lab.hub)?;
    lab.hub.smm("link add a b 22")?;
    let step = firewall_step(&lab)?;
    assert!(step["verdict"] == "warning" && step.to_string().contains("not installed"), "{step}");
    assert!(agent.attempt("doctor")?.stdout.contains("reachable through the mesh alone"));
    Ok(())
}

fn firewall_step(lab: &Lab) -> Result<Value> {
    let mut step = None;
    eventually("the agent answers `why`", || {
        let why = lab.hub.host.attempt("smm why a b 22 --json")?.json()?;
        let mut steps = why["steps"].as_array().into_iter().flatten();
        step = steps.find(|step| step["name"] == "target firewall").cloned();
        Ok(step.is_some())
    })?;
    Ok(step.unwrap_or_default())
}
