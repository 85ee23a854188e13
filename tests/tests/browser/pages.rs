//! What the pages show.

use anyhow::{Context, Result};
use serde_json::json;
use smm_lab::Lab;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::{PAGES, Tab};

#[test]
fn empty_pages_say_what_to_do_and_a_reader_is_shown_out_when_revoked() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    assert_eq!(tab.ask(json!(["evaluate", "location.hash + document.cookie"]))?, "#/");
    let advice = [
        "Add your first",
        "add a node",
        "Add your first",
        "smm key add",
        "Try the",
        "smm-agent request",
        "smm apply",
        "makes a block",
    ];
    for (page, advice) in PAGES.into_iter().zip(advice) {
        tab.visit(page)?;
        tab.see(&format!(".empty:has-text('{advice}')"))?;
    }
    tab.look_at_every_page("empty")?;
    lab.hub.host.run("smm-firewall disable")?;
    tab.see("#banners:has-text('The mesh is disabled')")?;
    tab.look("banner")?;
    lab.hub.host.run("smm-firewall enable")?;
    tab.miss("#banners p")?;
    tab.click("text=Sign out")?;
    tab.see("h2:text-is('Sign in')")?;

    let reader =
        Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add monitor --read-only")?;
    let link = reader.post_text("/api/v1/control/console", "")?.expect(200)?;
    tab.ask(json!(["goto", link["url"].as_str().context("no link")?]))?;
    tab.see("#account:has-text('operator:monitor (read-only)')")?;
    tab.visit("Nodes")?;
    assert!(tab.texts("main button")?.is_empty());
    lab.hub.smm("operator revoke monitor")?;
    tab.see(".fault:has-text('revoked')")?;
    tab.look("signed-out")?;
    tab.close()
}

#[test]
fn a_small_mesh_is_drawn_and_a_hidden_tab_asks_nothing() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let [db, laptop] = lab.join_all(["db", "laptop"])?;
    let (agent, bot) = lab.add_agent("ai-agent")?;
    let (_second, web) = lab.add_agent("web")?;
    for line in [
        "node add home",
        "link add ai-agent home 22 --for 30m --reason backups",
        "link add web db 5432 --reason orders",
        "link add laptop web 22,443 --for 8h",
        "link add laptop ai-agent 22",
        "link add ai-agent web 443 --for 1h --reason smoke-tests",
        "link add db web 9100",
        "grant add ai-agent web 22 --max 1h --group ci --reason deploys",
    ] {
        lab.hub.smm(line)?;
    }
    let mut ask = agent.command("request db 5432 --for 30m --reason");
    agent.host.output(ask.arg("Run the orders migration"))?.success()?;
    expect_open(&[web.tcp(&db, 5432)])?;
    expect_closed(&[bot.tcp(&db, 5432), laptop.tcp(&db, 22), web.tcp(&laptop, 445)])?;
    lab.hub.smm("reconcile")?;

    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.look_at_every_page("five")?;
    tab.see(".tile:has-text('without agent'):has-text('not joined')")?;
    tab.see(".legend:has-text('without agent'):has-text('not joined')")?;
    assert_eq!(tab.texts(".dot text")?, ["ai-agent", "db", "home", "laptop", "web"]);
    assert_eq!(tab.texts(".edge.wait title")?, ["ai-agent → home tcp/22: 1 closed"]);
    tab.click(".dot:has-text('db') circle")?;
    tab.see(".neighbours")?;
    assert_eq!(tab.texts(".neighbours li")?, ["db → web tcp/9100", "web → db tcp/5432"]);
    tab.click(".neighbours a:text-is('web') >> nth=0")?;
    tab.see(".chart")?;
    tab.look("five-node")?;

    tab.visit("Denied")?;
    let hide = |hidden: bool| {
        let set = format!(
            "Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}})"
        );
        json!(["evaluate", format!("{set}.dispatchEvent(new Event('visibilitychange'))")])
    };
    tab.ask(hide(true))?;
    // Long enough for a read in flight to end, and then for the timer of a page that is watched.
    std::thread::sleep(std::time::Duration::from_secs(1));
    tab.calls()?;
    lab.hub.smm("link add laptop db 22")?;
    std::thread::sleep(std::time::Duration::from_secs(6));
    assert_eq!(tab.calls()?, [""; 0]);
    tab.ask(hide(false))?;
    tab.see(".badge:text-is('allowed')")?;

    lab.hub.kill_firewall();
    lab.hub.host.run("nft flush ruleset")?;
    tab.visit("Overview")?;
    lab.hub.host.attempt("smm reconcile")?;
    tab.see("#banners:has-text('The firewall is unavailable')")?;
    tab.close()
}
