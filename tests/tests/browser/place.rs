//! The page keeps still under the operator's hands, and speaks plainly.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;

use smm_lab::tab::Tab;

const NOTICES_COVER_NOTHING: &str =
    "document.getElementById('outcomes').getBoundingClientRect().top
    >= document.getElementById('page').getBoundingClientRect().bottom";
const IDS: &str = r"document.body.innerText.match(/[0-9a-f]{8}-[0-9a-f]{4}-|urn:smm|HTTP \d/g)";

#[test]
fn closing_one_row_after_another_moves_and_covers_no_button() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.write("/tmp/policy.yaml", "links: [{from: a, to: b, ports: [21, 22, 23, 24]}]")?;
    lab.hub.smm("apply /tmp/policy.yaml --yes")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    let button = |row| format!("tbody tr:nth-child({row}) button:text-is('Disable')");
    tab.see("td.used:has-text('unused')")?;
    let (last, place) = (tab.texts("td.link")?, tab.ask(json!(["box", button(4)]))?);
    for row in 1..4 {
        tab.click(&button(row))?;
        tab.click("dialog button.primary")?;
        tab.see(&format!("tbody tr:nth-child({row})[data-gone]"))?;
        assert_eq!(tab.ask(json!(["box", button(4)]))?, place);
        assert_eq!(tab.evaluate(NOTICES_COVER_NOTHING)?, true);
    }
    assert_eq!(tab.texts("td.link")?, last);
    tab.look("closed-rows")?;
    tab.close()
}

#[test]
fn a_new_row_joins_at_the_end_while_the_pointer_is_in_the_list() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links")?;
    tab.ask(json!(["hover", "td.actions button"]))?;
    lab.hub.smm("link add a b 80")?;
    tab.see("tr:nth-child(2):has-text('tcp/80')")?;
    tab.ask(json!(["hover", "h1"]))?;
    tab.see("tr:nth-child(1):has-text('tcp/80')")?;
    tab.close()
}

#[test]
fn back_returns_to_the_same_page_and_scroll() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 1001-1120")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/links?search=tcp")?;
    tab.click("text=Next")?;
    let row = "tr:has-text('tcp/1040')";
    tab.ask(json!(["hover", row]))?;
    let place = tab.ask(json!(["box", row]))?;
    tab.click(&format!("{row} >> text=Permits and blocks"))?;
    tab.see("h1:text-is('Link')")?;
    tab.ask(json!(["back"]))?;
    assert_eq!(tab.ask(json!(["box", row]))?["y"], place["y"]);
    tab.ask(json!(["back"]))?;
    tab.see(".pager:has-text('Page 1')")?;
    tab.close()
}

#[test]
fn a_double_click_opens_one_dialog() -> Result<()> {
    let lab = Lab::named(&[])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.ask(json!(["doubleClick", ".top >> text=New Link"]))?;
    tab.see("dialog")?;
    // Clicks that come before the dialog has its list of nodes.
    tab.press("Escape")?;
    tab.miss("dialog")?;
    tab.evaluate("for (const _ of 'ab') document.querySelector('.top button').click()")?;
    tab.see("dialog")?;
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(tab.texts("dialog h2")?, ["New Link"]);
    tab.close()
}

#[test]
fn neither_a_refusal_nor_the_audit_shows_an_id() -> Result<()> {
    let (lab, [_a, _b]) = Lab::with_nodes(["a", "b"])?;
    for line in ["link add a b 22", "grant add a b 22 --max 1h", "link disable a b 22"] {
        lab.hub.smm(line)?;
    }
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Audit")?;
    tab.see("code:text-is('grant.suspend')")?;
    assert_eq!(tab.evaluate(IDS)?, json!(null));
    tab.go("#/links/01234567-89ab-4def-8123-456789abcdef")?;
    tab.see(".empty:has-text('Nothing was found')")?;
    tab.look("not-found")?;
    assert_eq!(tab.evaluate(IDS)?, json!(null));
    tab.close()
}
