//! An image of a joined node that is booted twice.

use std::fs::File;

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::{Agent, Host, Lab, eventually};

const SETTINGS: [(&str, &str); 1] = [("Control__NodeOfflineSeconds", "6")];

fn boot_copy(lab: &mut Lab, original: &Agent) -> Result<Agent> {
    original.host.run("tar -C / -cf /tmp/image.tar var/lib/smm/agent/membership.json")?;
    let image = original.host.enter(|| File::open("/tmp/image.tar"))?;
    let mut copy = Agent::install(lab.add_host("copy")?)?;
    copy.host
        .output(Host::command("tar").args(["-C", "/", "-xpf", "-"]).stdin(image))?
        .success()?;
    copy.start().map(|()| copy)
}

fn is_cloned(lab: &Lab) -> Result<bool> {
    Ok(lab.hub.json("node show a")?["faults"][0]["name"] == "clone")
}

fn has_metric(lab: &Lab) -> Result<bool> {
    let text = Api::local(&lab.hub).get("/metrics")?.body;
    Ok(text.contains("smm_node_cloned{node=\"a\"} 1"))
}

#[test]
fn a_clone_is_reported_everywhere_until_it_is_switched_off() -> Result<()> {
    let mut lab = Lab::named(&SETTINGS)?;
    let (original, _) = lab.add_agent("a")?;
    let mut copy = boot_copy(&mut lab, &original)?;
    eventually("the hub notices", || is_cloned(&lab))?;
    for command in ["smm node show a", "smm doctor"] {
        let said = lab.hub.host.attempt(command)?;
        let said = said.stdout + &said.stderr;
        assert!(
            said.contains("192.0.2.2 and 192.0.2.3") && said.contains("node replace a"),
            "{said}"
        );
    }
    assert!(!lab.hub.host.attempt("smm doctor")?.succeeded() && has_metric(&lab)?);
    eventually("the copy is told", || Ok(copy.attempt("status")?.stdout.contains("is cloned")))?;

    copy.kill();
    eventually("it is over", || Ok(lab.hub.count_events("node.clone-ended")? == 1))?;
    assert!(!is_cloned(&lab)? && !has_metric(&lab)?);
    assert_eq!(lab.hub.count_events("node.cloned")?, 1);
    Ok(())
}

#[test]
fn the_advised_way_out_leaves_the_original_in_the_mesh() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut original, _) = lab.add_agent("a")?;
    let copy = boot_copy(&mut lab, &original)?;
    eventually("the hub notices", || is_cloned(&lab))?;
    original.join(&lab.hub.smm("node replace a --yes")?)?.success()?;
    copy.attempt("leave --yes")?.success()?;
    original.connect(&lab.hub)?;
    lab.hub.expect_report("a")?;
    assert!(!is_cloned(&lab)? && !has_metric(&lab)?);
    Ok(())
}

#[test]
fn restarts_reboots_and_new_addresses_are_no_clone() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, a) = lab.add_agent("a")?;
    for address in [50, 51, 50, 51] {
        a.host.sh(&format!(
            "ip address flush dev eth0; ip address add 192.0.2.{address}/24 dev eth0"
        ))?;
        lab.hub.expect_report("a")?;
        agent.kill();
        a.host.run("ip link delete smm0")?;
        agent.start()?;
        lab.hub.expect_report("a")?;
    }
    assert_eq!(lab.hub.count_events("node.cloned")?, 0);
    Ok(())
}
