//! The tunnel needs neither control nor a living agent, and follows the hub.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_open, ping};
use smm_lab::{Agent, HUB_NAME, Lab, eventually};

#[test]
fn the_tunnel_outlives_the_agent_and_its_drift_is_mended() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let b = lab.join("b")?;
    let (mut agent, a) = lab.add_agent("a")?;
    let paths = [a.udp(&b, 7)];
    lab.hub.allow(&paths)?;
    let stream = Stream::open(&paths[0])?;
    agent.terminate()?;
    stream.expect_flowing()?;
    for _ in ["after SIGTERM", "after SIGKILL"] {
        agent.start()?;
        lab.hub.expect_report("a")?;
    }
    stream.expect_no_loss()?;

    a.host.sh("mkdir -p /etc/smm; echo Agent__Mtu=1300 >/etc/smm/agent.env")?;
    agent.start()?;
    assert_eq!(a.host.read("/sys/class/net/smm0/mtu")?, "1300\n");

    let state = "ip -br -4 address show smm0; ip route show dev smm0; wg show smm0 allowed-ips";
    let healthy = a.host.sh(state)?;
    for damage in [
        "ip address flush dev smm0",
        "ip route flush dev smm0",
        "ip link set smm0 down",
        "wg set smm0 peer $(wg show smm0 peers) remove",
        "ip link delete smm0",
    ] {
        a.host.sh(damage)?;
        eventually(&format!("`{damage}` is undone"), || {
            Ok(a.host.sh(state).is_ok_and(|now| now == healthy))
        })?;
        expect_open(&paths)?;
    }
    Ok(())
}

#[test]
fn the_agent_starts_without_control_and_without_dns() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let b = lab.join("b")?;
    let (mut agent, a) = lab.add_agent("a")?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    agent.kill();
    lab.hub.kill_control();
    let hosts = a.host.read("/etc/hosts")?;
    a.host.sh(&format!("ip link delete smm0; sed -i /{HUB_NAME}/d /etc/hosts"))?;

    agent.start()?;
    expect_open(&paths)?;
    eventually("the status shows a fault", || Ok(!agent.attempt("status")?.succeeded()))?;
    a.host.write("/etc/hosts", &hosts)?;
    lab.hub.start_control()?;
    lab.hub.expect_report("a")
}

#[test]
fn the_agent_follows_the_hubs_name_to_a_new_address() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    // Its router drops what comes from the new address, so WireGuard's own roaming cannot help.
    let (_agent, home) = lab.add_agent_behind_nat("home")?;
    lab.hub.host.sh("ip address flush dev eth0; ip address add 192.0.2.200/24 dev eth0")?;
    assert!(!ping(&home, &lab.hub.node)?);
    home.host.sh(&format!("sed -i 's/.* {HUB_NAME}/192.0.2.200 {HUB_NAME}/' /etc/hosts"))?;
    eventually("the tunnel is back", || ping(&home, &lab.hub.node))?;
    lab.hub.expect_report("home")
}

#[test]
fn the_endpoint_may_be_an_address_of_either_family() -> Result<()> {
    for endpoint in ["192.0.2.1", "[2001:db8::1]:51821"] {
        let mut lab = Lab::boot_at(endpoint)?;
        let mut agent = Agent::install(lab.add_host("a")?)?;
        lab.hub.host.run("ip address add 2001:db8::1/64 dev eth0 nodad")?;
        agent.host.run("ip address add 2001:db8::2/64 dev eth0 nodad")?;
        lab.hub.start()?;
        agent.enlist(&lab.hub)?;
        assert!(agent.host.run("wg show smm0 endpoints")?.contains(endpoint));
        lab.hub.expect_status("a", "online")?;
    }
    Ok(())
}
