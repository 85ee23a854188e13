//! The console with no pointer.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

fn reach_and_press(tab: &mut Tab, selector: &str, key: &str) -> Result<()> {
    tab.see(selector)?;
    tab.ask(json!(["tabTo", selector]))?;
    tab.press(key)
}

#[test]
fn links_are_found_selected_and_closed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 80), b.tcp(&a, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    reach_and_press(&mut tab, "#pages a:text-is('Links')", "Enter")?;
    tab.see("h1:text-is('Links'):focus")?;
    tab.press("/")?;
    tab.ask(json!(["type", "a -> b"]))?;
    tab.see(".summary:has-text('2 Links')")?;
    reach_and_press(&mut tab, "[aria-label='Select a → b tcp/80']", "Space")?;
    reach_and_press(&mut tab, "[aria-label='Select a → b tcp/22']", "Space")?;
    reach_and_press(&mut tab, "button:text-is('Disable 2 selected')", "Enter")?;
    tab.see("input[name=reason]:focus")?;
    tab.press("Enter")?;
    tab.see(".toast:has-text('2 Links disabled')")?;
    expect_closed(&paths[..2])?;
    expect_open(&paths[2..])?;
    tab.close()
}

#[test]
fn the_focus_stays_on_a_row_that_was_closed() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 21-23")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    reach_and_press(&mut tab, "tr:has-text('tcp/22') button:text-is('Disable')", "Enter")?;
    tab.press("Enter")?;
    tab.see("tr[data-gone]:has-text('tcp/22'):focus")?;
    tab.close()
}

#[test]
fn escape_closes_a_dialog_and_gives_the_focus_back() -> Result<()> {
    let lab = Lab::named(&[])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    reach_and_press(&mut tab, "#skip", "Enter")?;
    tab.press("Tab")?;
    tab.press("Enter")?;
    tab.see("dialog[aria-label='New Link']")?;
    tab.press("Escape")?;
    tab.miss("dialog")?;
    tab.see("button:text-is('New Link'):focus")?;
    tab.close()
}

#[test]
fn a_node_of_the_picture_is_picked() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    lab.hub.allow(&[a.tcp(&b, 22), b.tcp(&c, 22)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    reach_and_press(&mut tab, ".dot[data-key=c]", "Enter")?;
    tab.see(".dot.strong[data-key=c]:focus")?;
    assert_eq!(tab.texts(".neighbours li")?, ["b → c tcp/22"]);
    tab.close()
}
