//! Resources are added beside a node, and go with it.

use anyhow::Result;
use smm_lab::{Agent, Host, Lab};

use smm_lab::tab::Tab;

/// `gate` has a cable to 198.51.100.0/24, and is willing to serve it.
fn gate() -> Result<(Lab, Agent, Host)> {
    let mut lab = Lab::named(&[])?;
    let mut agent = Agent::install(lab.add_host("gate")?)?;
    let far = Host::boot("rds")?;
    agent.host.cable("lan", &far, "lan")?;
    for (host, address) in [(&agent.host, "198.51.100.1"), (&far, "198.51.100.2")] {
        host.sh(&format!("ip address add {address}/24 dev lan; ip link set lan up"))?;
    }
    agent.settings.insert("Agent__Resources", "198.51.100.0/24".into());
    agent.enlist(&lab.hub)?;
    lab.hub.expect_status("gate", "online")?;
    Ok((lab, agent, far))
}

#[test]
fn a_resource_is_added_once_its_node_will_serve_it() -> Result<()> {
    let (lab, _agent, _far) = gate()?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Nodes")?;
    tab.click("text=Add resource")?;
    tab.fill("nodeId", "rds")?;
    tab.fill("host", "203.0.113.9")?;
    tab.choose("via", "gate")?;
    tab.click("dialog button.primary")?;
    tab.see(".fault:has-text('Agent__Resources')")?;
    tab.fill("host", "198.51.100.2")?;
    tab.confirm()?;
    tab.click("td.node:has-text('198.51.100.2 via gate') a")?;
    tab.see(".facts dl > div:has-text('Resolves to'):has-text('198.51.100.2')")?;
    tab.look("resource")?;
    tab.close()
}

#[test]
fn removing_a_node_says_that_its_resources_go_too() -> Result<()> {
    let (lab, _agent, _far) = gate()?;
    lab.hub.smm("node add rds --address 198.51.100.2 --via gate")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/gate")?;
    tab.see(".facts a:text-is('rds')")?;
    tab.click("button:text-is('Remove')")?;
    tab.see("dialog:has-text('The resources that it serves go too: rds.')")?;
    tab.fill("confirmation", "gate")?;
    tab.confirm()?;
    tab.see(".toast:has-text('Resources removed with it: rds')")?;
    tab.see(".empty:has-text('No nodes yet')")?;
    tab.close()
}
