//! Replacing a login, while the old one works on for a time.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::{Lab, eventually};

use super::desk::{Desk, back_up, device, restore};

fn operator(options: &str) -> Result<(Lab, Desk)> {
    let mut lab = Lab::named(&[])?;
    let code = lab.hub.smm(&format!("operator add ci {options}"))?;
    let desk = Desk::logged_in(&lab.add_host("desk")?, &code)?;
    Ok((lab, desk))
}

#[test]
fn both_logins_work_during_the_overlap_and_then_the_old_one_ends_with_its_stream() -> Result<()> {
    let (_lab, old) = operator("")?;
    let stream = old.follow_events()?;
    let new = Desk::logged_in(&old.host, &old.smm("device rotate --overlap 4s")?)?;
    old.works().and(new.works())?;
    stream.expect_end()?;
    old.is_refused("was rotated")?;
    new.works()
}

#[test]
fn an_admins_rotation_gives_a_fixed_lifetime_afresh() -> Result<()> {
    let (lab, old) = operator("--lifetime 1h")?;
    let end = || device(&lab.hub, "ci", "main").map(|it| it["endsAt"].to_string());
    let before = end()?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    Desk::logged_in(&old.host, &lab.hub.smm("device rotate --operator ci")?)?;
    assert!(end()? > before);
    assert_eq!(device(&lab.hub, "ci", "main-old")?["rotated"], true);
    Ok(())
}

#[test]
fn rotating_again_gives_a_new_code_and_no_later_end() -> Result<()> {
    let (lab, old) = operator("")?;
    let first = old.smm("device rotate --overlap 1h")?;
    let end = device(&lab.hub, "ci", "main")?["endsAt"].take();
    let second = old.smm("device rotate --overlap 30d")?;
    Desk::at(&old.host)?.log_in(&first)?.refusal("withdrawn")?;
    Desk::logged_in(&old.host, &second)?;
    assert_eq!(device(&lab.hub, "ci", "main-old")?["endsAt"], end);
    Ok(())
}

#[test]
fn a_login_that_has_been_replaced_makes_no_other() -> Result<()> {
    let (_lab, old) = operator("--may link")?;
    Desk::logged_in(&old.host, &old.smm("device rotate")?)?;
    old.attempt("device add spare")?.refusal("has been rotated")?;
    old.attempt("device rotate main")?.refusal("has been rotated")?;
    old.attempt("device rotate")?.refusal("replaced already").map(drop)
}

#[test]
fn the_end_of_an_overlap_survives_a_crash_and_a_restore() -> Result<()> {
    let (mut lab, old) = operator("")?;
    let archive = back_up(&lab.hub)?;
    old.smm("device rotate --overlap 3s")?;
    restore(&mut lab.hub, &archive)?;
    eventually("the overlap is over", || Ok(old.is_refused("was rotated").is_ok())).map(drop)
}

#[test]
fn the_guides_pipe_rotates_the_login_in_place() -> Result<()> {
    let (lab, desk) = operator("")?;
    let line = "smm device rotate | smm login";
    assert!(include_str!("../../../../docs/tasks/operators.md").contains(line));
    desk.host.sh(&format!("export SMM_CONFIG_DIR={}; {line}", desk.folder))?;
    lab.hub.smm("device revoke main-old --operator ci")?;
    desk.works()
}

#[test]
fn an_overlap_is_from_one_second_to_thirty_days() -> Result<()> {
    let (lab, _) = operator("")?;
    for (seconds, status) in [(0, 400), (2_592_001, 400), (2_592_000, 200), (1, 200)] {
        let body = keyed(json!({"overlapSeconds": seconds}));
        Api::local(&lab.hub)
            .post("/api/v1/control/devices/ci/logins/rotate", &body)?
            .expect(status)?;
    }
    Ok(())
}
