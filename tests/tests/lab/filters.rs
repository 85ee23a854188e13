//! Searches and filters find what an operator means, and no list passes for more than it knows.

use anyhow::{Context, Result};
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Hub, Lab, eventually};

fn count(hub: &Hub, route: &str) -> Result<usize> {
    let rows = Api::local(hub)
        .get(&format!("/api/v1/control/{}", route.replace(' ', "%20").replace('>', "%3E")))?;
    Ok(rows.expect(200)?.as_array().context("no list")?.len())
}

fn mesh() -> Result<Lab> {
    let (lab, _) = Lab::with_nodes(["ai", "ai-2", "home"])?;
    for path in ["ai home 22", "ai home 2222", "ai-2 home 22", "home ai 22 --udp --reason backups"]
    {
        lab.hub.smm(&format!("link add {path}"))?;
    }
    Ok(lab)
}

#[test]
fn a_search_reads_what_the_product_prints() -> Result<()> {
    let lab = mesh()?;
    #[rustfmt::skip]
    let searches = [
        ("ai -> home", 2), ("AI->home tcp/22", 1), ("-> ai", 1), ("ai-2 ->", 1), ("home:22", 2), ("home.smm:22/udp", 0),
        ("from:ai", 2), ("to:hom", 3), ("ai", 3), ("ai-", 1), ("22/udp", 1), ("backup", 1), ("' OR 1", 0),
    ];
    for (search, found) in searches {
        assert_eq!(count(&lab.hub, &format!("links?search={search}"))?, found, "{search}");
    }
    Ok(())
}

#[test]
fn the_audit_finds_a_nodes_links_and_half_an_action() -> Result<()> {
    let lab = mesh()?;
    let since =
        lab.hub.list("audit")?[0]["recordedAt"].as_str().map(String::from).context("no time")?;
    lab.hub.smm("link disable ai home 22")?;
    for (query, found) in [
        ("subject=AI&action=link", 4),
        ("subject=ai-2&action=create", 1),
        ("action=disable", 1),
        (&format!("since={since}"), 2),
        (&format!("until={since}&action=disable"), 0),
    ] {
        assert_eq!(count(&lab.hub, &format!("audit?{query}"))?, found, "{query}");
    }
    Ok(())
}

#[test]
fn a_disabled_mesh_shows_no_link_as_open_and_is_audited() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    let get = |route: &str| Api::local(hub).get(&format!("/api/v1/control/{route}"))?.expect(200);
    hub.allow(&path)?;
    expect_open(&path)?;
    hub.host.run("smm-firewall disable")?;
    expect_closed(&path)?;
    assert_eq!(get("links")?[0]["actualState"], "Blocked");
    assert!(get("status")?["links"]["Active"].is_null() && get("pairs")?[0]["open"] == 0);
    assert_eq!(get("blocks")?[0]["undo"], "sudo smm-firewall enable");
    assert!(get("denied/gaps")?.to_string().contains("is disabled"));
    eventually("the audit has it", || Ok(count(hub, "audit?action=hub.disable")? == 1))?;
    hub.host.run("smm-firewall enable")?;
    eventually("the audit has that", || Ok(count(hub, "audit?action=hub.enable")? == 1))?;
    assert!(get("denied/gaps")?.to_string().contains("came up"));
    Ok(())
}
