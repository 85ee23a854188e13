//! The path in use, as lists, `smm why` and the metrics show it.

use anyhow::{Context, Result};
use serde_json::Value;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Hub, Lab};

use crate::direct::scene::{Scene, load};
use crate::model::steps::{attempt, text};

fn has_series(hub: &Hub, way: &str, cause: &str, value: u8) -> Result<bool> {
    let series = format!("smm_direct_links{{way=\"{way}\",cause=\"{cause}\"}} ");
    let scraped = Api::local(hub).get("/metrics")?.body;
    let found = scraped.lines().find_map(|line| line.strip_prefix(&series));
    Ok(found.with_context(|| format!("no {series} in {scraped}"))?.parse::<f64>()?
        == f64::from(value))
}

fn step<'a>(why: &'a Value, name: &str) -> Result<&'a Value> {
    let steps = why["steps"].as_array().into_iter().flatten();
    steps.into_iter().find(|it| it["name"] == name).with_context(|| format!("no {name} in {why}"))
}

#[test]
fn every_view_follows_a_path_from_the_search_for_it_until_it_breaks() -> Result<()> {
    let scene = Scene::new()?;
    let (hub, path) = (&scene.lab.hub, [scene.a.tcp(&scene.b, 22)]);
    ["a", "b"].into_iter().try_for_each(|node| hub.expect_status(node, "online"))?;
    let added = hub.smm("link add a b 22 --direct")?;
    assert!(
        added.contains("until the nodes have found each other") || added.contains("directly"),
        "{added}"
    );
    scene.expect_path(&path[0], "direct")?;
    expect_open(&path)?;
    let show = format!("link show {}", text(&hub.policy(&path[0])?, "id")?);
    assert!(hub.smm("link list")?.contains("open   direct"));
    assert!(hub.smm(&show)?.contains("direct: a reaches b at 192.0.2.3:"));
    let why = attempt(hub, "why a b 22 --json")?.json()?;
    assert_eq!(step(&why, "path")?["verdict"], "ok");
    assert!(has_series(hub, "direct", "none", 1)?);

    scene.set_direct_path(false)?;
    scene.expect_path(&path[0], "hub")?;
    assert!(hub.smm("link list")?.contains("a -> b tcp/22 goes through the hub: "));
    let why = attempt(hub, "why a b 22 --json")?.json()?;
    assert_eq!(step(&why, "path")?["verdict"], "warning");
    assert!(has_series(hub, "direct", "none", 0)?);
    Ok(())
}

#[test]
fn links_between_plain_peers_say_why_they_are_on_the_hub_for_as_long_as_they_are_open() -> Result<()>
{
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    let added = hub.smm("link add a b 22,23 --direct")?;
    let cause = "2 direct Links go through the hub: no agent on a";
    assert!(added.contains("go through the hub"), "{added}");
    smm_lab::eventually("the list gives the cause", || Ok(hub.smm("link list")?.contains(cause)))?;
    let why = attempt(hub, "why a b 22 --json")?.json()?;
    assert_eq!(step(&why, "path")?["fix"], "on a: sudo smm-agent doctor");
    assert!(has_series(hub, "hub", "no-agent", 2)?);

    hub.host.run("smm-firewall block a b 22")?;
    assert_eq!(hub.list("link list --port 22")?[0].get("path"), None);
    assert!(has_series(hub, "hub", "no-agent", 1)?);
    Ok(())
}

#[test]
fn why_blames_only_a_firewall_that_the_direct_path_crosses_and_its_fix_works() -> Result<()> {
    let scene = Scene::new()?;
    let path = [scene.open(22)?];
    load(
        &scene.lab.hub.host,
        "table ip own { chain forward { type filter hook forward priority 0; policy drop; }; }",
    )?;
    expect_open(&path)?;
    load(
        &scene.b.host,
        "table ip own { chain input { type filter hook input priority 0; iifname smm1 tcp dport 22 drop; }; }",
    )?;
    expect_closed(&path)?;
    let why = attempt(&scene.lab.hub, "why a b 22 --json")?.json()?;
    assert_eq!(step(&why, "hub firewall")?["verdict"], "warning", "{why}");
    assert_eq!(why["cause"], "target-firewall", "{why}");
    scene.b.host.sh(text(&why, "fix")?.trim_start_matches("on b: sudo "))?;
    expect_open(&path)
}
