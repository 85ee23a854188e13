//! Targets, and the page that a notification leads to.

use anyhow::{Context, Result};
use serde_json::json;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::receiver::Receiver;

use smm_lab::tab::Tab;

#[test]
fn a_messages_link_leads_through_the_sign_in_to_the_approval() -> Result<()> {
    let (mut lab, [db]) = Lab::with_nodes(["db"])?;
    let (agent, ci) = lab.add_agent("ci")?;
    let receiver = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!("notify add chat --url {} --on request.pending", receiver.url))?;
    agent.attempt("request db 5432 --for 30m --reason migration")?.success()?;
    let message = receiver.taken(1)?.remove(0).json;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.click("text=Sign out")?;
    tab.see("h2:text-is('Sign in')")?;
    for address in ["about:blank", message["data"]["url"].as_str().context("no link")?] {
        tab.ask(json!(["goto", address]))?;
    }
    tab.see("h2:text-is('Sign in')")?;
    for address in ["about:blank", lab.hub.smm("console")?.trim()] {
        tab.ask(json!(["goto", address]))?;
    }
    tab.see("main:has(h1:text-is('Request')) tr:has-text('migration')")?;
    tab.look("request")?;
    expect_closed(&[ci.tcp(&db, 5432)])?;
    tab.click("button:text-is('Approve')")?;
    tab.confirm()?;
    tab.see(".badge:text-is('approved')")?;
    expect_open(&[ci.tcp(&db, 5432)])?;
    tab.close()
}

#[test]
fn a_target_is_added_tested_seen_to_fail_and_removed() -> Result<()> {
    let lab = Lab::named(&[])?;
    let receiver = Receiver::start(&lab.hub.host)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Hub")?;
    tab.click("button:text-is('Add target')")?;
    tab.fill("name", "chat")?;
    tab.fill("url", &receiver.url)?;
    tab.confirm()?;
    tab.see("dialog pre:has-text('whsec_')")?;
    tab.click("text=Done")?;
    receiver.answer_with(|_| Some(404));
    // A button that acts with no dialog refuses a tap just after it has appeared.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    tab.click("button:text-is('Test')")?;
    tab.see("tr:has-text('failing'):has-text('404 Not Found')")?;
    tab.look("notifications")?;
    tab.click("button:text-is('Remove')")?;
    tab.confirm()?;
    tab.see(".empty:has-text('Nobody is notified')")?;
    tab.close()
}
