//! A dialog shows a Link's present end, and its answer the new one.

use anyhow::Result;
use smm_lab::Lab;

use smm_lab::tab::Tab;

fn fill_new_link(tab: &mut Tab) -> Result<()> {
    tab.click(".top >> text=New Link")?;
    tab.fill("sourceNodeId", "a")?;
    tab.fill("targetNodeId", "b")?;
    tab.fill("ports", "22")?;
    tab.choose("seconds", "30m")
}

#[test]
fn a_new_link_that_the_file_keeps_open_is_no_plain_success() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.write("/tmp/policy.yaml", "links: [{from: a, to: b, ports: [22]}]")?;
    lab.hub.smm("apply /tmp/policy.yaml --yes")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    fill_new_link(&mut tab)?;
    tab.see(".preview:has-text('a → b tcp/22 is already open, and has no end')")?;
    tab.confirm()?;
    tab.see(".toast.wait:has-text('is open, and has no end')")?;
    tab.see(".toast.wait:has-text('stays open after your permit has ended')")?;
    assert_eq!(tab.texts(".toast.good")?, [""; 0]);
    tab.close()
}

#[test]
fn a_new_link_over_ones_own_tells_both_ends() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --for 7d")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    fill_new_link(&mut tab)?;
    tab.see(".preview:has-text('is already open, and ends in')")?;
    tab.confirm()?;
    tab.see(".toast:has-text('a → b tcp/22 is open, and ends in 30m')")?;
    tab.close()
}

#[test]
fn extending_with_the_default_lengthens_a_long_link() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --for 100h")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("button:text-is('Extend')")?;
    tab.see("dialog:has-text('It now ends in 4d')")?;
    tab.confirm()?;
    tab.see(".toast.good:has-text('ends in 4d')")?;
    assert!(lab.hub.policy(&a.tcp(&b, 22))?["ttlMinutes"].as_u64() > Some(100 * 60));
    tab.close()
}

#[test]
fn an_extend_that_shortens_says_so() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --for 7d")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("button:text-is('Extend')")?;
    tab.choose("seconds", "1h")?;
    tab.confirm()?;
    tab.see(".toast.wait:has-text('That shortened a → b tcp/22')")?;
    tab.close()
}
