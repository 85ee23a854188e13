//! Tags are given, linked, searched and quarantined by clicks.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use smm_lab::tab::Tab;

#[test]
fn a_tag_that_is_added_opens_its_links_and_one_that_is_removed_closes_them() -> Result<()> {
    let (lab, [web, db]) = Lab::with_nodes(["web-1", "db"])?;
    let path = [web.tcp(&db, 5432)];
    lab.hub.smm("link add tag:web db 5432")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/web-1")?;
    tab.click("text=Add tags")?;
    tab.fill("tags", "web, prod")?;
    tab.see(".preview:has-text('open web-1 → db tcp/5432')")?;
    tab.confirm()?;
    expect_open(&path)?;
    tab.see(".tag-list:has-text('prod')")?;
    tab.look("tagged-node")?;

    tab.click("text=Remove tag")?;
    tab.choose("tag", "web")?;
    tab.see(".preview:has-text('close web-1 → db tcp/5432')")?;
    tab.confirm()?;
    expect_closed(&path)?;
    tab.close()
}

#[test]
fn a_permit_for_a_tag_waits_for_its_nodes_and_ends_for_them_all() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let paths = [a.tcp(&b, 9100), a.tcp(&c, 9100), b.tcp(&c, 9100)];
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.click(".top >> text=New Link")?;
    tab.fill("sourceNodeId", "tag:prom")?;
    tab.fill("targetNodeId", "*")?;
    tab.fill("ports", "9100")?;
    tab.confirm()?;
    tab.see(".toast.wait:has-text('tag:prom → * tcp/9100 is permitted, but has no node yet')")?;
    tab.visit("Links")?;
    tab.click("text=All permits")?;
    tab.see("td.permit:has-text('tag:prom → * tcp/9100'):has-text('no node yet')")?;

    lab.hub.smm("node tag a prom")?;
    lab.hub.smm("node tag b prom")?;
    tab.see("td.permit:has-text('4 Links')")?;
    tab.look("permits")?;
    expect_open(&paths)?;
    tab.click("button:text-is('End')")?;
    tab.confirm()?;
    expect_closed(&paths)?;
    tab.close()
}

#[test]
fn the_nodes_of_a_tag_are_quarantined_and_released_together() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let paths = [a.tcp(&c, 22), b.tcp(&c, 22)];
    for line in ["node tag a web", "node tag b web", "link add tag:web c 22"] {
        lab.hub.smm(line)?;
    }
    expect_open(&paths)?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Nodes")?;
    tab.choose("tag", "web")?;
    tab.see(".summary:has-text('2 nodes')")?;
    tab.look("nodes-of-a-tag")?;
    tab.click("text=Quarantine them")?;
    tab.confirm()?;
    tab.see(".toast:has-text('2 nodes of tag:web are in quarantine')")?;
    expect_closed(&paths)?;
    tab.click("text=Release them")?;
    tab.confirm()?;
    expect_open(&paths)?;
    tab.close()
}

#[test]
fn a_grant_is_made_for_a_tag_and_shown_on_its_nodes_pages() -> Result<()> {
    let lab = Lab::named(&[])?;
    lab.hub.smm("node add db")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Nodes")?;
    tab.click("text=Add node")?;
    tab.fill("nodeId", "runner")?;
    tab.fill("tags", "ci")?;
    tab.confirm()?;
    tab.click("text=Done")?;
    tab.visit("Requests")?;
    tab.click("text=New grant")?;
    tab.fill("sourceNodeId", "tag:ci")?;
    tab.fill("targetNodeId", "db")?;
    tab.choose("protocol", "Ping")?;
    tab.confirm()?;
    tab.go("#/nodes/runner")?;
    tab.see("main:has(.facts) td.grant")?;
    assert_eq!(tab.texts("td.grant")?, ["tag:ci → db ping"]);
    tab.close()
}

#[test]
fn grants_are_found_by_tags_and_by_ports_within_a_range() -> Result<()> {
    let lab = Lab::named(&[])?;
    for line in ["node add web-1 --tag web", "node add db --tag data", "node add ops"] {
        lab.hub.smm(line)?;
    }
    for path in ["tag:web db 5432", "ops tag:web 30000-32767", "ops db all", "db ops ping"] {
        lab.hub.smm(&format!("grant add {path} --max 1h"))?;
    }
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Requests")?;
    for (search, count) in [
        ("tag:web", 2),
        ("web-1", 2),
        ("tag:web -> tag:data", 1),
        ("tag:web:31000", 1),
        ("ops -> tag:web tcp/30000-32767", 1),
        ("* -> db", 2),
        ("db:5432", 2),
        ("udp/53", 1),
        ("ping", 1),
    ] {
        tab.fill("search", "nothing-at-all")?;
        tab.see(".empty:has-text('No grant matches')")?;
        tab.fill("search", search)?;
        tab.see("td.grant")?;
        assert_eq!(tab.texts("td.grant")?.len(), count, "{search}");
    }
    tab.close()
}
