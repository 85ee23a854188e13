//! A change of endpoint locks out nobody who knows the hub by a former name.

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::{HUB_NAME, Lab};

/// The hub after two changes of endpoint, with an operator and a node from before them.
fn renamed() -> Result<(Lab, [Api; 2])> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let invited = |arguments| Api::invited(&desk, &lab.hub, arguments);
    let callers = [invited("operator add alice")?, invited("node add a")?];
    lab.hub.kill_control();
    lab.hub.host.run("smm-control init --endpoint second.example")?;
    let said = lab.hub.host.run("smm-control init --endpoint third.example")?;
    assert!(said.contains(HUB_NAME) && said.contains("--forget-name"), "{said}");
    lab.hub.start_control()?;
    Ok((lab, callers))
}

fn expect_known(callers: &[Api]) -> Result<()> {
    callers.iter().try_for_each(|api| api.get("/api/v1/whoami")?.expect(200).map(drop))
}

#[test]
fn former_names_outlast_changes_and_a_restore() -> Result<()> {
    let (mut lab, callers) = renamed()?;
    expect_known(&callers)?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.kill_daemons();
    lab.hub.host.run("rm /var/lib/smm/mesh/mesh.json")?;
    lab.hub.host.run(&format!("smm-control restore {} --yes", archive.trim()))?;
    lab.hub.start()?;
    expect_known(&callers)
}

#[test]
fn a_former_name_can_be_forgotten() -> Result<()> {
    let (lab, callers) = renamed()?;
    let forget = "smm-control init --endpoint third.example --forget-name";
    lab.hub.host.attempt(&format!("{forget} secnd.example"))?.refusal("second.example")?;
    lab.hub.host.run(&format!("{forget} second.example"))?;
    expect_known(&callers)?;
    lab.hub.host.run(&format!("{forget} {HUB_NAME}"))?;
    let refusal = format!("{:#}", expect_known(&callers).unwrap_err());
    assert!(refusal.contains("subject name"), "{refusal}");
    Ok(())
}
