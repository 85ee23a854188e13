//! Crashes and restores around a rotation.

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::{Lab, eventually};

use super::{WHOAMI, expect_waiting, rotate_wholly};

const DATA: &str = "/var/lib/smm/control";

#[test]
fn a_step_that_was_stored_and_not_taken_is_taken_after_a_crash() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let host = lab.hub.host.clone();
    for (step, is_under_way) in [("rotate", true), ("finish", false)] {
        // The database's files are open, so only ca.pem cannot be written.
        host.run(&format!("chmod 500 {DATA}"))?;
        host.attempt(&format!("smm ca {step} --yes"))?.refusal("has not changed yet")?;
        assert_eq!(lab.hub.json("ca status")?["rotation"].is_null(), is_under_way);
        lab.hub.kill_control();
        host.run(&format!("chmod 700 {DATA}"))?;
        lab.hub.start_control()?;
        eventually("the step is taken", || {
            Ok(lab.hub.json("ca status")?["rotation"].is_null() != is_under_way)
        })?;
    }
    assert_eq!(lab.hub.count_events("ca.rotation-started")?, 1);
    Ok(())
}

#[test]
fn a_crash_half_way_keeps_both_cas_and_who_has_moved() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, _) = lab.add_agent("a")?;
    let alice = Api::invited(&agent.host, &lab.hub, "operator add alice")?;
    lab.hub.smm("ca rotate --yes")?;
    expect_waiting(&lab.hub, &["alice"])?;
    agent.terminate()?;
    let before = lab.hub.json("ca status")?;
    lab.hub.start_control()?;
    assert_eq!(lab.hub.json("ca status")?, before);
    alice.get(WHOAMI)?.expect(200)?;
    agent.start()?;
    lab.hub.expect_report("a")
}

#[test]
fn a_backup_from_before_the_finish_does_not_bring_the_old_ca_back() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (agent, _) = lab.add_agent("a")?;
    let alice = Api::invited(&agent.host, &lab.hub, "operator add alice")?;
    let before = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("ca rotate --yes")?;
    expect_waiting(&lab.hub, &["alice"])?;
    let during = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("ca finish --force --yes")?;
    for archive in [during, before] {
        lab.hub.kill_daemons();
        let said = lab.hub.host.run(&format!("smm-control restore {archive} --yes"))?;
        assert!(said.contains("The CA has been rotated since"), "{said}");
        lab.hub.start()?;
        alice.get(WHOAMI)?.problem(401, "certificate-retired")?;
        lab.hub.expect_report("a")?;
    }
    Ok(())
}

#[test]
fn a_new_machine_carries_on_a_rotation_from_a_backup() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (agent, _) = lab.add_agent("a")?;
    let alice = Api::invited(&agent.host, &lab.hub, "operator add alice")?;
    lab.hub.smm("ca rotate --yes")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    expect_waiting(&lab.hub, &["alice"])?;
    lab.hub.kill_daemons();
    lab.hub.host.run("rm -r /etc/smm /var/lib/smm")?;
    lab.hub.host.run(&format!("smm-control restore {archive} --yes"))?;
    lab.hub.start()?;
    alice.get(WHOAMI)?.expect(200)?;
    expect_waiting(&lab.hub, &["alice"])
}

#[test]
fn the_doctor_asks_for_a_backup_of_the_new_ca() -> Result<()> {
    let lab = Lab::named(&[])?;
    let asks =
        || lab.hub.host.attempt("smm doctor").map(|it| it.stdout.contains("since the CA changed"));
    lab.hub.host.run("smm-control backup")?;
    rotate_wholly(&lab.hub)?;
    assert!(asks()?);
    lab.hub.host.run("smm-control backup")?;
    assert!(!asks()?);
    Ok(())
}
