//! Operators with limited rights, and `never` rules.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

fn signed_in_as(lab: &Lab, rights: &str) -> Result<Tab> {
    let link = lab.hub.host.sh(&format!(
        "smm operator add carl {rights} | SMM_CONFIG_DIR=/tmp/carl smm login >&2; SMM_CONFIG_DIR=/tmp/carl smm console"
    ))?;
    Tab::open(&lab.hub, link.trim())
}

#[test]
fn a_limited_operator_sees_its_own_scope_and_buttons() -> Result<()> {
    let (lab, [a, b, _c]) = Lab::with_nodes(["a", "b", "c"])?;
    lab.hub.host.sh("smm link add a b 22; smm link add b c 80")?;
    expect_open(&[a.tcp(&b, 22)])?;
    let mut tab = signed_in_as(&lab, "--may cut --to b")?;
    tab.see("h2:text-is('Links')")?;
    tab.miss("#pages a:text-is('Audit')")?;
    tab.visit("Links")?;
    tab.see("tr:has-text('tcp/22')")?;
    tab.miss("tr:has-text('tcp/80')")?;
    tab.miss("button:text-is('New Link')")?;
    tab.click("tr:has-text('tcp/22') button:text-is('Disable')")?;
    tab.confirm()?;
    expect_closed(&[a.tcp(&b, 22)])?;
    tab.close()
}

#[test]
fn a_files_rule_and_grant_are_shown_with_no_way_to_lift_them() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.sh("echo '{name: ops, never: [{from: a, to: b}], grants: [{from: b, to: a, port: 22, max: 1h}]}' | smm apply - --yes")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Blocks")?;
    tab.see("tr:has-text('never'):has-text('in the policy file ops')")?;
    tab.miss("button:text-is('Lift')")?;
    tab.visit("Requests")?;
    tab.see("tr:has-text('tcp/22'):has-text('in the policy file ops')")?;
    tab.miss("button:text-is('Remove')")?;
    tab.close()
}

#[test]
fn an_operator_is_revoked_with_what_it_opened() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.sh("code=$(smm operator add carl); export SMM_CONFIG_DIR=/tmp/carl; echo $code | smm login; smm link add a b 22")?;
    expect_open(&[a.tcp(&b, 22)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Operators")?;
    tab.click("table[aria-label^='Operators'] button:text-is('Revoke')")?;
    tab.click("text=Also end all")?;
    tab.see(".preview:has-text('close a → b tcp/22')")?;
    tab.confirm()?;
    expect_closed(&[a.tcp(&b, 22)])?;
    tab.close()
}
