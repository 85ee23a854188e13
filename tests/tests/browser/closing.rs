//! Closing much at once, with a preview before and an undo after.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use smm_lab::tab::Tab;

#[test]
fn the_selected_links_close_in_one_call_for_each_pair_and_protocol() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (chosen, spared) = ([a.tcp(&b, 22), a.tcp(&b, 80), a.udp(&b, 53)], [b.tcp(&a, 22)]);
    lab.hub.allow(&chosen)?;
    lab.hub.allow(&spared)?;
    expect_open(&chosen)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("text=Select all")?;
    tab.see("text=Disable 4 selected")?;
    tab.click("[aria-label='Select b → a tcp/22']")?;
    tab.click("text=Disable 3 selected")?;
    tab.see(".preview:has-text('close a → b tcp/80'):has-text('close a → b udp/53')")?;
    tab.confirm()?;
    tab.see(".toast:has-text('3 Links disabled')")?;
    tab.look("closed-many")?;
    assert_eq!(tab.calls()?.iter().filter(|url| url.ends_with("/links/disable")).count(), 1);
    expect_closed(&chosen)?;
    expect_open(&spared)?;
    tab.close()
}

#[test]
fn the_links_that_did_not_close_are_named_and_stay_selected() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), b.tcp(&a, 80), b.tcp(&a, 81)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    let problem = json!({"detail": "the hub is busy"});
    tab.ask(json!(["refuse", "**/links/disable", r#""sourceNodeId":"b""#, problem]))?;
    tab.go("#/links")?;
    tab.click("text=Select all")?;
    tab.click("text=Disable 3 selected")?;
    tab.confirm()?;
    let named = ["b → a tcp/80,81: The hub is busy.", "a → b tcp/22: The hub is busy."];
    assert_eq!(tab.texts(".toast.bad li")?, named);
    tab.see("text=Disable 3 selected")?;
    expect_open(&paths)?;
    tab.close()
}

#[test]
fn another_search_drops_the_selection() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22), b.tcp(&a, 80)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("text=Select all")?;
    tab.see("text=Disable 2 selected")?;
    tab.fill("search", "tcp/80")?;
    tab.see("text=Disable 0 selected")?;
    tab.close()
}

#[test]
fn a_preview_that_never_comes_does_not_hold_up_a_disable() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.ask(json!(["stall", "**/preview"]))?;
    tab.go("#/links")?;
    tab.click("button:text-is('Disable')")?;
    tab.see(".preview:has-text('You need not wait')")?;
    tab.click("dialog button.primary")?;
    tab.see(".toast:has-text('is disabled')")?;
    expect_closed(&path)?;
    tab.close()
}

#[test]
fn a_preview_that_fails_does_not_hold_up_a_disable() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.ask(json!(["refuse", "**/preview", "", {"detail": "the hub is busy"}]))?;
    tab.go("#/links")?;
    tab.click("button:text-is('Disable')")?;
    tab.see(".preview:has-text('There is no preview. The hub is busy.')")?;
    tab.confirm()?;
    expect_closed(&path)?;
    tab.close()
}

#[test]
fn a_nodes_disable_is_undone_with_its_permits_and_grants() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), b.tcp(&a, 80)];
    for line in ["link add a b 22 --for 1h", "link add b a 80", "grant add a b 443 --max 1h"] {
        lab.hub.smm(line)?;
    }
    expect_open(&paths)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/a")?;
    tab.click("text=Disable its Links")?;
    tab.see(".preview:has-text('close b → a tcp/80'):has-text('tcp/443')")?;
    tab.confirm()?;
    expect_closed(&paths)?;
    tab.click("button:text-is('Undo disable')")?;
    tab.see(".preview:has-text('open a → b tcp/22')")?;
    tab.confirm()?;
    tab.see(".toast:has-text('2 permits restored, 1 grant resumed')")?;
    expect_open(&paths)?;
    tab.close()
}

#[test]
fn disable_all_counts_what_it_does_not_list_and_is_undone() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 8019)];
    lab.hub.smm("link add a b 8000-8019")?;
    expect_open(&path)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("button:text-is('Disable all')")?;
    tab.see(".preview:has-text('and 15 more Links that close')")?;
    tab.click("dialog button.primary")?;
    tab.see(".fault:has-text('Type all to confirm')")?;
    expect_open(&path)?;
    tab.fill("confirmation", "all")?;
    tab.confirm()?;
    expect_closed(&path)?;
    tab.visit("Blocks")?;
    tab.click(".top button:has-text('Undo')")?;
    tab.confirm()?;
    expect_open(&path)?;
    tab.close()
}

#[test]
fn removing_a_node_lists_the_grants_that_go_with_it() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("grant add a b 5432 --max 1h")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/b")?;
    tab.click(".facts button:text-is('Remove')")?;
    tab.see(".preview:has-text('remove the grant for a → b tcp/5432')")?;
    tab.click("text=Cancel")?;
    assert_eq!(lab.hub.list("grant list")?.len(), 1);
    tab.close()
}

#[test]
fn a_suspended_grant_is_resumed() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("grant add a b 5432 --max 1h")?;
    lab.hub.smm("link disable a b 5432")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/requests")?;
    tab.click("button:text-is('Resume')")?;
    tab.confirm()?;
    assert!(lab.hub.list("grant list")?[0]["suspendedBy"].is_null());
    tab.close()
}

#[test]
fn a_renamed_node_keeps_its_stream() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/b")?;
    tab.click("button:text-is('Rename')")?;
    tab.fill("nodeId", "db")?;
    tab.confirm()?;
    tab.see("main:has(h1:text-is('db')) tr:has-text('a → db tcp/22')")?;
    stream.expect_flowing()?;
    tab.close()
}

#[test]
fn a_selection_of_all_pages_closes_more_ports_than_one_call_takes() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 2000), a.tcp(&b, 3029)];
    lab.hub.smm("link add a b 2000-2999")?;
    lab.hub.smm("link add a b 3000-3029")?;
    expect_open(&paths)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.click("text=Select all pages")?;
    tab.click("text=Disable 1,030 selected")?;
    tab.see(".preview:has-text('1,030 Links that close')")?;
    tab.click("dialog button.primary")?;
    tab.see(".toast:has-text('1,030 Links disabled')")?;
    expect_closed(&paths)?;
    tab.close()
}
