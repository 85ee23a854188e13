//! `smm-agent doctor`

use std::net::{TcpListener, UdpSocket};

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Lab, eventually};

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
