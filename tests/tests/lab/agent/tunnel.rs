//! The tunnel needs neither control nor a living agent, and follows the hub.

use std::time::Duration;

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
fn a_deleted_interface_does_not_wait_for_the_next_round() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, a) = lab.add_agent("a")?;
    // With no hub to hear from, only the 2 s round or the deletion itself can wake the agent.
    lab.hub.kill_control();
    agent.settings.clear();
    eventually("one deletion is undone ahead of the round", || {
        agent.start()?;
        a.host.run("ip link delete smm0")?;
        let took =
            eventually("smm0 is back", || Ok(a.host.read("/sys/class/net/smm0/mtu").is_ok()))?;
        Ok(took < Duration::from_secs(1))
    })?;
    // Until the new interface has its route, a ping cannot even be sent.
    eventually("the tunnel is back", || Ok(matches!(ping(&a, &lab.hub.node), Ok(true)))).map(drop)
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

#[test]
fn a_new_endpoint_is_taken_only_once_the_hub_answers_there() -> Result<()> {
    let mut lab = Lab::named(&[("Control__ExtraNames", HUB_NAME)])?;
    let (mut agent, a) = lab.add_agent("a")?;
    lab.hub.host.run("smm-control init --endpoint hbu.example.test")?;
    lab.hub.start_control()?;
    eventually("the agent refuses it", || Ok(agent.log().contains("cannot follow the hub")))?;
    lab.hub.expect_report("a")?;

    lab.hub.host.run("smm-control init --endpoint 192.0.2.1")?;
    lab.hub.start_control()?;
    let stored = "/var/lib/smm/agent/membership.json";
    eventually("the agent takes it", || Ok(a.host.read(stored)?.contains("https://192.0.2.1:")))?;

    a.host.write(stored, "{")?;
    eventually("its keys are stored again", || Ok(a.host.read(stored)?.contains("https://")))?;
    agent.start()?;
    lab.hub.expect_report("a")
}

#[test]
fn reports_go_on_without_dns_and_a_rival_route_is_named() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, a) = lab.add_agent("a")?;
    a.host.sh(&format!("sed -i /{HUB_NAME}/d /etc/hosts"))?;
    agent.start()?;
    lab.hub.expect_report("a")?;

    a.host.run("ip route add 10.77.0.0/24 dev eth0")?;
    eventually("the status names it", || {
        Ok(agent.attempt("status")?.stdout.contains("10.77.0.0/24 on eth0"))
    })
    .map(drop)
}

#[test]
fn a_hub_refuses_a_network_that_it_is_on() -> Result<()> {
    let hub = smm_lab::Hub::boot()?;
    hub.host.sh("ip link add office up type bridge; ip address add 10.77.3.9/16 dev office")?;
    hub.host.attempt("smm-control init --endpoint 192.0.2.1")?.refusal("10.77.3.9/16 on office")?;
    hub.host.run("smm-control init --endpoint 192.0.2.1 --network 10.78.0.0/20").map(drop)
}

#[test]
fn a_node_behind_nat_is_reachable_again_after_the_hub_has_rebooted() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let ((_agent, a), (_other, home)) = (lab.add_agent("a")?, lab.add_agent_behind_nat("home")?);
    let paths = [a.tcp(&home, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    // An idle node would not notice for two minutes, so the hub must speak first.
    eventually("the hub has noted where both nodes are", || {
        let noted = lab.hub.host.read("/var/lib/smm/mesh/endpoints.json").unwrap_or_default();
        Ok(noted.matches("192.0.2.").count() == 2)
    })?;
    lab.reboot_hub()?;
    lab.hub.start()?;
    lab.hub.expect_report("home")?;
    expect_open(&paths)
}
