//! Links of `ping`, `all` and ranges.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open, ping};

use smm_lab::tab::Tab;

#[test]
fn one_port_is_disabled_out_of_all_and_its_block_is_lifted() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 3306), a.tcp(&b, 3307), a.udp(&b, 3306)];
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.click(".top >> text=New Link")?;
    tab.fill("sourceNodeId", "a")?;
    tab.fill("targetNodeId", "b")?;
    tab.choose("protocol", "All ports, and ping")?;
    tab.confirm()?;
    expect_open(&paths)?;

    tab.visit("Links")?;
    tab.click("text=Disable a port")?;
    tab.fill("ports", "3306")?;
    tab.confirm()?;
    expect_closed(&paths[..1])?;
    expect_open(&paths[1..])?;
    tab.see("tr:has-text('a → b all') .badge:text-is('open, except tcp/3306')")?;
    tab.look("wide-links")?;
    tab.go("#/?focus=a")?;
    tab.see(".neighbours li:has-text('a → b all'):has-text('partly closed')")?;

    tab.visit("Links")?;
    tab.click("tr:has-text('a → b all') >> text=Permits and blocks")?;
    tab.see("h2 .badge:text-is('open, except tcp/3306')")?;
    tab.look("wide-link")?;
    tab.click("button:text-is('Lift')")?;
    tab.confirm()?;
    expect_open(&paths)?;
    tab.see("h2 .badge:text-is('open')")?;
    tab.close()
}

#[test]
fn a_port_outside_the_range_is_refused() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22,30000-32767")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Links")?;
    tab.click("text=Disable a port")?;
    tab.fill("ports", "22")?;
    tab.click("dialog button.primary")?;
    tab.see(".fault:has-text('tcp/22 is no part of this Link')")?;
    expect_open(&[a.tcp(&b, 22)])?;
    tab.close()
}

#[test]
fn links_of_every_kind_are_printed_and_closed_together() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 31000), b.udp(&a, 53)];
    for path in ["a b 22", "a b 30000-32767", "a b ping", "b a all"] {
        lab.hub.smm(&format!("link add {path}"))?;
    }
    expect_open(&paths)?;
    assert!(ping(&a, &b)?);
    let printed = ["b → a all", "a → b ping", "a → b tcp/30000-32767", "a → b tcp/22"];
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Audit")?;
    for path in printed {
        tab.see(&format!("td.subject:has-text('{path}')"))?;
    }
    tab.visit("Links")?;
    assert_eq!(tab.texts("td.link")?, printed);
    tab.click("text=Select all")?;
    tab.click("text=Disable 4 selected")?;
    tab.confirm()?;
    expect_closed(&paths)?;
    assert!(!ping(&a, &b)?);
    tab.close()
}
