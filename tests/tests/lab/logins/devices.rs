//! One operator on several devices.

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Host, Lab};

use super::desk::{Desk, back_up, device, restore};

/// Alice, on the devices `main` and `laptop`.
fn alice(options: &str) -> Result<(Lab, Host, [Desk; 2])> {
    let mut lab = Lab::named(&[])?;
    let host = lab.add_host("desk")?;
    let main = Desk::logged_in(&host, &lab.hub.smm(&format!("operator add alice {options}"))?)?;
    let laptop = Desk::logged_in(&host, &main.smm("device add laptop")?)?;
    Ok((lab, host, [main, laptop]))
}

#[test]
fn a_further_device_has_the_name_and_the_rights_of_its_operator() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let main = Desk::logged_in(&a.host, &lab.hub.smm("operator add carl --may link --port 22")?)?;
    let laptop = Desk::logged_in(&b.host, &main.smm("device add laptop")?)?;
    laptop.smm("link add a b 22")?;
    laptop.attempt("link add a b 80")?.refusal("operator:carl may not")?;
    expect_open(&[a.tcp(&b, 22)])?;
    expect_closed(&[a.tcp(&b, 80)])?;
    main.works()
}

#[test]
fn the_list_shows_who_added_each_device_and_the_operator_keeps_its_own_author() -> Result<()> {
    let (lab, _, _) = alice("")?;
    let laptop = device(&lab.hub, "alice", "laptop")?;
    assert!(laptop["addedBy"] == "operator:alice" && laptop["addedFrom"] == "main", "{laptop}");
    assert!(laptop["lastUsedAt"].is_string() && laptop["endsAt"].is_string(), "{laptop}");
    assert_eq!(lab.hub.list("operator list")?[0]["addedBy"], "root");
    Ok(())
}

#[test]
fn revoking_a_device_ends_its_stream_and_leaves_the_others() -> Result<()> {
    let (_lab, _, [main, laptop]) = alice("")?;
    let stream = laptop.follow_events()?;
    main.smm("device revoke laptop")?;
    stream.expect_end()?;
    laptop.is_refused("revoked")?;
    main.works()
}

#[test]
fn revoking_a_device_voids_the_codes_that_it_may_have_issued() -> Result<()> {
    let (lab, host, [_, laptop]) = alice("--may link")?;
    let code = laptop.smm("device add spare")?;
    lab.hub.smm("device revoke laptop --operator alice")?;
    Desk::at(&host)?.log_in(&code)?.refusal("withdrawn").map(drop)
}

#[test]
fn revoking_the_operator_ends_every_device() -> Result<()> {
    let (lab, _, desks) = alice("")?;
    lab.hub.smm("operator revoke alice")?;
    desks.iter().try_for_each(|desk| desk.is_refused("revoked"))
}

#[test]
fn revoking_the_last_device_revokes_the_operator() -> Result<()> {
    let (lab, _, _) = alice("")?;
    for (label, status) in [("main", "active"), ("laptop", "revoked")] {
        lab.hub.smm(&format!("device revoke {label} --operator alice"))?;
        assert_eq!(lab.hub.list("operator list")?[0]["status"], status);
    }
    Ok(())
}

#[test]
fn a_preview_names_the_device_and_changes_nothing() -> Result<()> {
    let (_lab, _, [main, laptop]) = alice("")?;
    let said = main.smm("device revoke laptop --dry-run")?;
    assert_eq!(said, "This would:\n  revoke the login of alice on laptop\n");
    laptop.works()
}

#[test]
fn the_devices_of_another_are_for_an_admin_who_has_all_its_rights() -> Result<()> {
    let (lab, host, _) = alice("--may link --port 22,80")?;
    let operator =
        |words: &str| Desk::logged_in(&host, &lab.hub.smm(&format!("operator add {words}"))?);
    let (peer, narrow) = (operator("peer --may link")?, operator("narrow --may admin --port 22")?);
    for command in ["add spare", "rotate main", "revoke main"] {
        let command = format!("device {command} --operator alice");
        peer.attempt(&command)?.refusal("needs the right admin")?;
        narrow.attempt(&command)?.refusal("may not manage")?;
    }
    assert!(!peer.smm("device list")?.contains("alice"));
    let code =
        operator("wide --may admin --port 1-100")?.smm("device add spare --operator alice")?;
    assert!(Desk::logged_in(&host, &code)?.smm("whoami")?.contains("operator:alice"));
    Ok(())
}

#[test]
fn a_device_of_ones_own_does_not_outlast_a_fixed_lifetime() -> Result<()> {
    let (lab, host, [_, laptop]) = alice("--lifetime 1h")?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    Desk::logged_in(&host, &laptop.smm("device rotate")?)?;
    let end = |label| device(&lab.hub, "alice", label).map(|mut it| it["endsAt"].take());
    assert_eq!(end("laptop")?, end("main")?);
    Ok(())
}

#[test]
fn an_operator_has_at_most_twenty_devices() -> Result<()> {
    let (_lab, host, [main, _]) = alice("")?;
    for number in 3..20 {
        Desk::logged_in(&host, &main.smm(&format!("device add d{number}"))?)?;
    }
    let (last, late) = (main.smm("device add d20")?, main.smm("device add d21")?);
    Desk::logged_in(&host, &last)?;
    Desk::at(&host)?.log_in(&late)?.refusal("20 devices")?;
    main.attempt("device add d22")?.refusal("20 devices").map(drop)
}

#[test]
fn a_quarantine_suspends_only_the_device_on_that_node_and_removing_it_revokes_that() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (_agent, a) = lab.add_agent("a")?;
    let main = Desk::logged_in(&b.host, &lab.hub.smm("operator add alice")?)?;
    let laptop = Desk::logged_in(&a.host, &main.smm("device add laptop")?)?;
    let preview = lab.hub.smm("node quarantine a --dry-run")?;
    assert!(
        preview.contains("suspend the login of alice on laptop") && !preview.contains("main"),
        "{preview}"
    );
    lab.hub.smm("node quarantine a")?;
    laptop.is_refused("suspended")?;
    main.works()?;
    lab.hub.smm("node remove a --yes")?;
    laptop.is_refused("revoked")?;
    main.works()
}

#[test]
fn a_revoked_device_stays_revoked_through_a_restore() -> Result<()> {
    let (mut lab, _, [main, laptop]) = alice("")?;
    let archive = back_up(&lab.hub)?;
    main.smm("device revoke laptop")?;
    let said = restore(&mut lab.hub, &archive)?;
    assert!(said.contains("--revive:\n  operator alice on laptop"), "{said}");
    laptop.is_refused("revoked")?;
    main.works()
}
