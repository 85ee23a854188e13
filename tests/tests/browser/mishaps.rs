//! Rows that move, and sessions that end, under the operator's hands.

use anyhow::{Context, Result};
use serde_json::json;
use smm_lab::Lab;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

/// Taps in the very moment in which a banner pushes the rows down.
const TAP_AS_IT_MOVES: &str = "new MutationObserver((_, observer) => {
    observer.disconnect();
    for (let n = 0; n < 6; n++) document.querySelector('td.actions button').click();
}).observe(document.getElementById('banners'), {childList: true})";

#[test]
fn a_tap_on_a_row_that_has_just_moved_opens_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    let mut tab = Tab::signed_in(&lab.hub)?;
    expect_closed(&path)?;
    tab.visit("Denied")?;
    tab.see("td.actions button")?;
    tab.ask(json!(["evaluate", TAP_AS_IT_MOVES]))?;
    lab.hub.host.run("smm-firewall block b a 25")?;
    tab.see(".toast:has-text('nothing was done')")?;
    assert_eq!(tab.texts(".toast.wait")?.len(), 6, "no warning makes room for another");
    expect_closed(&path)?;
    tab.close()
}

#[test]
fn a_sign_in_elsewhere_ends_this_tab_and_a_lost_disable_is_reported() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    let bob = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add bob")?;
    let link = bob.post_text("/api/v1/control/console", "")?.expect(200)?;
    let lost = ".toast.bad:has-text('Disable a → b tcp/22: The change was not made')";
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Links")?;
    tab.click("button:text-is('Disable')")?;
    tab.ask(json!(["gotoInSecondTab", link["url"].as_str().context("no link")?]))?;
    tab.see(".signed-out")?;
    tab.click(&format!("{lost} button"))?;

    tab.ask(json!(["evaluate", "location.hash = '#/links?search=22'"]))?;
    tab.see("#account:has-text('operator:bob')")?;
    tab.click("button:text-is('Disable')")?;
    // A hidden tab reads nothing, so the disable is the first call to meet the refusal.
    let hide = "void Object.defineProperty(document, 'hidden', {value: true})
        .dispatchEvent(new Event('visibilitychange'))";
    tab.ask(json!(["evaluate", hide]))?;
    lab.hub.smm("operator revoke bob")?;
    tab.ask(json!(["evaluate", "document.querySelector('dialog form')?.requestSubmit()"]))?;
    tab.see(".signed-out")?;
    tab.see(lost)?;
    expect_open(&path)?;
    tab.close()
}

#[test]
fn roots_block_shows_on_every_page_and_on_its_link() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    lab.hub.host.run("smm-firewall block a")?;
    tab.see("#banners :has-text('Root has blocked every Link of a')")?;
    tab.visit("Links")?;
    tab.see("td:has-text('closed by root')")?;
    expect_closed(&path)?;
    tab.close()
}
