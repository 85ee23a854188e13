//! Permits are ended and blocks are lifted by clicks, and judged by packets.

use anyhow::Result;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Host, Lab};

use crate::packets::MARKUP;
use smm_lab::tab::Tab;

#[test]
fn a_links_page_ends_its_permits_one_by_one_and_lifts_the_block_that_is_left() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    hub.host
        .write("/tmp/policy.yaml", "links: [{from: a, to: b, ports: [22], reason: backups}]")?;
    hub.smm("apply /tmp/policy.yaml")?;
    let add = ["link", "add", "a", "b", "22", "--for", "1h", "--reason", MARKUP];
    hub.host.output(Host::command("smm").args(add))?.success()?;
    let mut tab = Tab::signed_in(hub)?;
    tab.visit("Links")?;
    tab.click("text=Permits and blocks")?;
    tab.see("tr:has(td.owner):has-text('root'):has-text('59m')")?;
    assert_eq!(tab.texts("td.reason > .said")?, ["backups", MARKUP]);

    tab.click("tr:has-text('the policy file') button:text-is('End')")?;
    tab.fill("reason", MARKUP)?;
    tab.confirm()?;
    tab.see("tr:has-text('backups') .badge:text-is('blocked')")?;
    assert_eq!(tab.texts("tr:has(td.until) td.reason")?, [MARKUP]);
    assert!(tab.texts("main img, main b")?.is_empty());
    tab.look("link")?;
    expect_open(&path)?;
    tab.click("tr:not([data-gone]):has-text('in force') button:text-is('End')")?;
    tab.confirm()?;
    expect_closed(&path)?;

    tab.click("button:text-is('Lift')")?;
    tab.confirm()?;
    expect_open(&path)?;
    tab.see("h2 .badge:text-is('open')")?;
    tab.close()
}

#[test]
fn the_blocks_page_lifts_each_kind_but_roots() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (_agent, web) = lab.add_agent("web")?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), a.tcp(&web, 80)]);
    hub.allow(&paths)?;
    expect_open(&paths)?;
    hub.expect_status("web", "online")?;
    hub.host.write(
        "/tmp/drain.yaml",
        "stages: [{task: drain, grace: 1s}, {task: restart}, {task: reopen}]",
    )?;
    let restart = "smm rollout restart app --nodes web --port 80 --template /tmp/drain.yaml --yes";
    hub.host.attempt(restart)?.refusal("failed")?;
    for line in ["grant add b a 443 --max 1h", "link disable b a 443", "node quarantine b"] {
        hub.smm(line)?;
    }
    hub.host.run("smm-firewall block web a 25")?;
    expect_closed(&paths)?;

    let mut tab = Tab::signed_in(hub)?;
    tab.click("a:has-text('standing blocks')")?;
    tab.see("tr:has-text('smm-firewall unblock'):not(:has(button))")?;
    tab.look("blocks")?;
    for undo in ["node release b", "grant resume b a 443", "link release b a 443", "rollback 1"] {
        tab.click(&format!(
            "tr:not([data-gone]):has-text('{undo}') button:text-is('Lift') >> nth=0"
        ))?;
        tab.confirm()?;
        tab.miss(&format!("tr:not([data-gone]):has-text('{undo}')"))?;
    }
    expect_open(&paths)?;
    assert!(hub.list("grant list")?[0]["suspendedBy"].is_null());
    tab.close()
}
