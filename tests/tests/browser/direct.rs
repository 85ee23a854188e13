//! A direct Link is made by clicks, and shows the path in use.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;

use smm_lab::tab::Tab;

#[test]
fn a_link_shows_as_direct_only_while_the_page_knows_that_it_is() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (_source, (_target, b)) = (lab.add_agent("a")?, lab.add_agent("b")?);
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Links")?;
    tab.click(".top button:text-is('New Link')")?;
    for (name, text) in [("sourceNodeId", "a"), ("targetNodeId", "b"), ("ports", "22")] {
        tab.fill(name, text)?;
    }
    tab.click("input[name=direct]")?;
    tab.see(".preview:has-text('direct')")?;
    tab.confirm()?;
    tab.see("td .badge:text-is('direct')")?;
    tab.click("text=Permits and blocks")?;
    tab.see(".path-in-use:has-text('a reaches b') .badge:text-is('direct')")?;
    tab.look("direct-link")?;

    tab.evaluate(
        "void Object.defineProperty(document, 'hidden', {value: true, configurable: true})",
    )?;
    tab.evaluate("document.onvisibilitychange()")?;
    assert_eq!(
        tab.evaluate("document.querySelector('.path-in-use').innerText")?,
        json!("path unknown")
    );
    tab.evaluate("delete document.hidden; void document.onvisibilitychange()")?;
    tab.see(".badge:text-is('direct')")?;

    b.host.sh("nft 'table ip fault { chain a { type filter hook input priority 0; iifname smm1 drop; }; }'")?;
    tab.see(".badge:text-is('through the hub')")?;
    tab.close()
}
