//! Rotating the CA.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::api::Api;

use smm_lab::tab::Tab;

#[test]
fn a_rotation_shows_who_has_yet_to_move_and_whom_finishing_locks_out() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let _agent = lab.add_agent("a")?;
    let alice = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add alice")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Hub")?;
    tab.click("button:text-is('Rotate')")?;
    tab.confirm()?;
    tab.see(".badge:text-is('1 of 2 moved')")?;
    tab.see("tr:has-text('operator alice')")?;
    tab.look("ca")?;
    tab.click("button:text-is('Finish rotation')")?;
    tab.see(".preview:has-text('lock out operator alice')")?;
    tab.fill("confirmation", "lock out")?;
    tab.confirm()?;
    alice.get("/api/v1/whoami")?.problem(401, "certificate-retired")?;
    tab.close()
}
