//! Clicks, judged by packets.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use smm_lab::tab::Tab;

pub const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b> &amp; `x`";

#[test]
fn allow_passes_packets_and_disable_cuts_a_stream() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (path, other) = (a.tcp(&b, 22), a.tcp(&b, 23));
    let mut tab = Tab::signed_in(&lab.hub)?;
    expect_closed(&[path.clone(), other.clone()])?;
    tab.visit("Denied")?;
    tab.click("tr:has-text('a → b tcp/22') >> text=Allow for 30 minutes")?;
    tab.see("tr:has-text('tcp/22') .badge:text-is('allowed')")?;
    let stream = Stream::open(&path)?;
    expect_closed(&[other])?;
    assert_eq!(lab.hub.policy(&path)?["ttlMinutes"], 30);

    tab.visit("Links")?;
    tab.see("td.ends:has-text('29m')")?;
    tab.see("td.used:has-text('1 connection')")?;
    tab.click("button:text-is('Extend')")?;
    tab.choose("seconds", "8h")?;
    tab.confirm()?;
    tab.see("td.ends:has-text('7h 59m')")?;

    // By keyboard alone, with a live update between reaching the button and pressing it.
    tab.ask(json!(["press", "Tab"]))?;
    tab.see("button:text-is('Disable'):focus")?;
    lab.hub.smm("link add b a 80")?;
    tab.see("tr:has-text('b → a tcp/80')")?;
    stream.expect_flowing()?;
    for step in [["press", "Enter"], ["type", "done"], ["press", "Enter"]] {
        tab.ask(json!(step))?;
    }
    tab.see(".toast:has-text('a → b tcp/22 is disabled')")?;
    stream.expect_cut_since(Instant::now())?;
    expect_open(&[b.tcp(&a, 80)])?;

    tab.see(".summary:has-text('1 Link: 1 open')")?;
    tab.click("text=Show history")?;
    tab.see(".summary:has-text('2 Links: 1 open, 1 disabled')")?;
    tab.close()
}

#[test]
fn a_request_is_decided_and_its_markup_stays_text() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let staging = lab.join("staging")?;
    let (agent, build) = lab.add_agent("build")?;
    let (wanted, unwanted) = ([build.tcp(&staging, 22)], [build.tcp(&staging, 23)]);
    let mut tab = Tab::signed_in(&lab.hub)?;
    for port in [22, 23] {
        let mut ask = agent.command(&format!("request staging {port} --for 1h --reason"));
        agent.host.output(ask.arg(MARKUP))?.success()?;
    }
    tab.see("#pages .count:text-is('2')")?;
    assert_eq!(tab.texts("td.reason > .said")?, [MARKUP; 2]);
    expect_closed(&wanted)?;

    tab.visit("Requests")?;
    tab.click("tr:has-text('tcp/22') button:text-is('Approve')")?;
    assert_eq!(tab.texts("blockquote > .said")?, [MARKUP]);
    tab.choose("seconds", "5m")?;
    tab.confirm()?;
    expect_open(&wanted)?;
    assert_eq!(lab.hub.policy(&wanted[0])?["ttlMinutes"], 5);
    tab.click("tr:has-text('tcp/23') button:text-is('Deny')")?;
    tab.confirm()?;
    tab.miss("tr:not([data-gone]):has-text('tcp/23')")?;
    expect_closed(&unwanted)?;

    tab.visit("Links")?;
    tab.click("tr:has-text('managed by a job') button:text-is('Extend')")?;
    tab.see("dialog:has-text('permit ends now')")?;
    tab.click("text=Cancel")?;

    tab.visit("Requests")?;
    tab.click("text=New grant")?;
    tab.fill("sourceNodeId", "build")?;
    tab.fill("targetNodeId", "staging")?;
    tab.fill("ports", "23")?;
    tab.confirm()?;
    agent.attempt("request staging 23 --for 1h --reason again")?.success()?;
    expect_open(&unwanted)?;
    tab.click("button:text-is('Remove')")?;
    tab.see(".preview:has-text('close build → staging tcp/23')")?;
    tab.confirm()?;
    expect_closed(&unwanted)?;

    for page in ["Links", "Audit"] {
        tab.visit(page)?;
        assert!(tab.texts(".said")?.iter().any(|text| text.contains(MARKUP)), "{page}");
        assert!(tab.texts("main img, main b")?.is_empty(), "{page}");
    }
    tab.close()
}

#[test]
fn a_node_is_added_linked_quarantined_and_removed() -> Result<()> {
    let (mut lab, [laptop]) = Lab::with_nodes(["laptop"])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Nodes")?;
    tab.click("text=Add node")?;
    tab.fill("nodeId", "Home")?;
    tab.confirm()?;
    let shown = tab.texts("dialog pre")?;
    assert_eq!(shown[0], "sudo smm-agent join");
    tab.look("dialog-join")?;
    tab.click("text=Done")?;

    tab.visit("Links")?;
    tab.click(".top >> text=New Link")?;
    tab.fill("sourceNodeId", "laptop")?;
    tab.fill("targetNodeId", "home")?;
    tab.fill("ports", "70000")?;
    tab.click("dialog button.primary")?;
    tab.see(".fault:has-text('1 to 65535')")?;
    tab.look("dialog-link")?;
    tab.fill("ports", "22, 80-81")?;
    tab.confirm()?;
    tab.see(".summary:has-text('3 waiting')")?;
    assert_eq!(tab.texts(".badge.wait")?, ["waiting for home to join"; 3]);

    let mut agent = smm_lab::Agent::install(lab.add_host("home")?)?;
    agent.join(&shown[1])?.success()?;
    let path = [laptop.tcp(&agent.connect(&lab.hub)?, 81)];
    tab.see(".summary:has-text('3 open')")?;
    expect_open(&path)?;

    tab.click("tr:has-text('tcp/81') a:text-is('home')")?;
    tab.see(".chart:has-text('Memory') strong:has-text('%')")?;
    tab.click("button:text-is('Quarantine')")?;
    tab.confirm()?;
    expect_closed(&path)?;
    tab.click("button:text-is('Release')")?;
    tab.confirm()?;
    expect_open(&path)?;
    tab.click("button:text-is('Remove')")?;
    tab.fill("confirmation", "home")?;
    tab.confirm()?;
    expect_closed(&path)?;
    tab.see(".summary:has-text('1 node')")?;
    tab.close()
}

#[test]
fn the_files_link_has_no_extend_and_disabling_it_tells_of_the_hold() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.write("/tmp/policy.yaml", "links: [{from: a, to: b, ports: [22]}]")?;
    lab.hub.smm("apply /tmp/policy.yaml --yes")?;
    expect_open(&[a.tcp(&b, 22)])?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Links")?;
    tab.see("tr:has-text('managed by the policy file')")?;
    assert_eq!(tab.texts("td.actions button")?, ["Disable"]);
    tab.click("td.actions button")?;
    tab.confirm()?;
    tab.see(".toast.wait:has-text('smm link release')")?;
    expect_closed(&[a.tcp(&b, 22)])?;
    tab.close()
}
