//! Keys and trusts, and the nodes that they enrol.

use anyhow::Result;
use serde_json::json;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Agent, Lab, Node};

use crate::packets::MARKUP;
use smm_lab::tab::Tab;

/// `web-1` has joined with the ephemeral key `web`, and can reach `db`.
fn fleet() -> Result<(Lab, Agent, [Node; 2])> {
    let (mut lab, [db]) = Lab::with_nodes(["db"])?;
    lab.hub.smm("link add tag:web db 5432")?;
    let key = lab.hub.smm("key add web --tag web --ephemeral --uses 5")?;
    let mut agent = Agent::install(lab.add_host("web-1")?)?;
    agent.host.feed(&mut agent.command("join --name web-1"), &key)?.success()?;
    let web = agent.connect(&lab.hub)?;
    expect_open(&[web.tcp(&db, 5432)])?;
    Ok((lab, agent, [web, db]))
}

fn key_status(lab: &Lab) -> Result<serde_json::Value> {
    Ok(lab.hub.list("key list")?[0]["status"].clone())
}

#[test]
fn a_key_is_revoked_with_its_nodes() -> Result<()> {
    let (lab, _agent, [web, db]) = fleet()?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Keys")?;
    tab.see("tr:has-text('active'):has-text('1 of 5'):has-text('89d') a:text-is('1 node')")?;
    tab.look("keys")?;
    tab.click("button:text-is('Revoke')")?;
    tab.click("text=Also remove")?;
    tab.see(".preview:has-text('close web-1 → db tcp/5432')")?;
    tab.confirm()?;
    tab.see(".toast:has-text('The key web is revoked, with 1 node removed')")?;
    expect_closed(&[web.tcp(&db, 5432)])?;
    tab.close()
}

#[test]
fn a_quarantine_says_that_it_suspends_the_key_and_the_key_is_resumed() -> Result<()> {
    let (lab, _agent, [web, db]) = fleet()?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Keys")?;
    tab.click("a:text-is('1 node')")?;
    tab.see(".summary:has-text('1 node')")?;
    tab.look("nodes-of-a-key")?;
    tab.click("td.node:has-text('ephemeral, key web') a")?;
    tab.click("button:text-is('Quarantine')")?;
    tab.confirm()?;
    tab.see(".toast.wait:has-text('Suspended with it: key web')")?;
    tab.click(".facts a:text-is('key web')")?;
    tab.click("tr:has-text('with web-1') button:text-is('Resume')")?;
    tab.confirm()?;
    assert_eq!(key_status(&lab)?, "active");
    expect_closed(&[web.tcp(&db, 5432)])?;
    tab.close()
}

#[test]
fn a_quarantine_can_keep_the_key() -> Result<()> {
    let (lab, _agent, [web, db]) = fleet()?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/web-1")?;
    tab.click("button:text-is('Quarantine')")?;
    tab.click("text=Keep key web in use")?;
    tab.confirm()?;
    expect_closed(&[web.tcp(&db, 5432)])?;
    assert_eq!(key_status(&lab)?, "active");
    tab.close()
}

#[test]
fn the_pages_of_an_ephemeral_node_and_its_link_say_when_they_are_gone() -> Result<()> {
    let (lab, _agent, _nodes) = fleet()?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/web-1")?;
    tab.click("text=Permits and blocks")?;
    tab.see("td.permit:has-text('tag:web → db tcp/5432')")?;
    lab.hub.smm("key revoke web --nodes --yes")?;
    tab.see("[data-state=fresh] .empty:has-text('Links are forgotten')")?;
    tab.ask(json!(["back"]))?;
    tab.see("[data-state=fresh] .empty:has-text('leaves or falls silent')")?;
    tab.close()
}

#[test]
fn adding_a_key_or_a_trust_shows_the_command() -> Result<()> {
    let lab = Lab::named(&[])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Keys")?;
    for kind in ["key", "trust"] {
        tab.click(&format!("button:text-is('Add {kind}')"))?;
        tab.see(&format!("dialog pre:has-text('smm {kind} add NAME')"))?;
        tab.look(&format!("dialog-add-{kind}"))?;
        tab.click("text=Done")?;
    }
    tab.close()
}

/// The lab's own tests enrol real jobs. Here the browser is given the hub's answers.
#[test]
fn a_jobs_claims_stay_text() -> Result<()> {
    let lab = Lab::named(&[])?;
    lab.hub.smm("node add job-1 --tag ci")?;
    lab.hub.smm("key add github --tag ci --ephemeral")?;
    let (mut node, mut trust) = (lab.hub.json("node show job-1")?, lab.hub.list("key list")?);
    node["enrolledBy"] = json!({"kind": "trust", "name": "github"});
    node["job"] = json!({"subject": MARKUP, "repository": "acme/shop", "ref": MARKUP, "run": "42"});
    trust[0]["trust"] = json!({
        "issuer": "https://issuer.example", "audience": "smm", "algorithm": "RS256",
        "claims": {"repository_id": ["123"], "ref": [MARKUP]}, "maxSeconds": 21600,
    });
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.ask(json!(["answer", "**/agents/job-1", node]))?;
    tab.ask(json!(["answer", "**/trusts", trust]))?;
    tab.go("#/nodes/job-1")?;
    tab.see(".facts")?;
    assert_eq!(tab.texts(".facts .said")?, ["acme/shop", MARKUP, "42", MARKUP]);
    tab.look("job")?;
    tab.click("a:text-is('trust github')")?;
    tab.see("td.token")?;
    assert!(tab.texts("td.token .said")?.contains(&format!("ref = {MARKUP}")));
    tab.look("trusts")?;
    tab.close()
}
