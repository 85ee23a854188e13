//! Searches read what the product prints, and live in the address.

use anyhow::Result;
use serde_json::json;
use smm_lab::Lab;

use smm_lab::tab::Tab;

const PATHS: [&str; 4] =
    ["ai-agent home 22", "ai-agent-2 home 22", "home ai-agent 22", "ai-agent home 2222"];
/// With how many of those each finds.
const SEARCHES: [(&str, usize); 11] = [
    ("ai-agent -> home", 2),
    ("ai-agent → home tcp/22", 1),
    ("-> home", 3),
    ("ai-agent ->", 2),
    ("home:22", 2),
    ("home.smm:2222", 1),
    ("22/tcp", 3),
    ("from:ai-agent-2", 1),
    ("to:ai-agent", 1),
    ("ai-agent", 3),
    ("agent", 4),
];

fn mesh(command: impl Fn(&str) -> String) -> Result<Lab> {
    let lab = Lab::named(&[])?;
    for node in ["ai-agent", "ai-agent-2", "home"] {
        lab.hub.smm(&format!("node add {node}"))?;
    }
    PATHS.iter().try_for_each(|path| lab.hub.smm(&command(path)).map(drop))?;
    Ok(lab)
}

fn expect_counts(lab: &Lab, page: &str) -> Result<()> {
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit(page)?;
    for (search, count) in SEARCHES {
        tab.fill("search", "nothing-at-all")?;
        tab.see(".empty:has-text('matches')")?;
        tab.fill("search", search)?;
        tab.see(".summary strong")?;
        let total = tab.texts(".summary strong")?.concat();
        assert!(total.starts_with(&format!("{count} ")), "{search} finds {total}");
        assert_eq!(tab.texts("tbody tr")?.len(), count, "{search}");
    }
    tab.close()
}

#[test]
fn links_are_found_as_they_are_printed() -> Result<()> {
    expect_counts(&mesh(|path| format!("link add {path}"))?, "Links")
}

#[test]
fn a_list_that_the_browser_searches_takes_the_same_forms() -> Result<()> {
    expect_counts(&mesh(|path| format!("grant add {path} --max 1h"))?, "Requests")
}

#[test]
fn a_reload_keeps_the_search_and_the_filters() -> Result<()> {
    let lab = mesh(|path| format!("link add {path}"))?;
    lab.hub.smm("link disable ai-agent home 22")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Links")?;
    tab.choose("state", "waiting")?;
    tab.click("text=Show history")?;
    tab.fill("search", "home:22")?;
    tab.see(".summary:has-text('1 Link:')")?;
    tab.ask(json!(["reload"]))?;
    tab.see("main:has([name=history]:checked) .summary:has-text('1 Link:')")?;
    assert_eq!(tab.texts("td.link")?, ["ai-agent-2 → home tcp/22"]);
    tab.close()
}

#[test]
fn the_audit_is_filtered_by_half_an_action_and_by_a_node() -> Result<()> {
    let lab = mesh(|path| format!("link add {path}"))?;
    lab.hub.smm("link disable ai-agent home 22")?;
    lab.hub.smm("link disable ai-agent-2 home 22")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Audit")?;
    tab.fill("action", "disable")?;
    tab.see("tbody:not(:has-text('link.create'))")?;
    assert_eq!(tab.texts("td.action")?, ["link.disable"; 2]);
    tab.fill("subject", "ai-agent")?;
    tab.see("tbody:not(:has-text('ai-agent-2'))")?;
    assert_eq!(tab.texts("td.subject")?, ["ai-agent → home tcp/22"]);
    tab.fill("since", "2999-01-01T00:00")?;
    tab.see(".empty:has-text('No record matches')")?;
    tab.close()
}

#[test]
fn a_nodes_page_has_what_it_can_reach_and_what_can_reach_it() -> Result<()> {
    let lab = mesh(|path| format!("link add {path}"))?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.go("#/nodes/ai-agent")?;
    tab.see("td.link")?;
    let from = tab.texts("[data-key='It can reach'] td.link")?;
    assert_eq!(from, ["ai-agent → home tcp/2222", "ai-agent → home tcp/22"]);
    let to = tab.texts("[data-key='It can be reached by'] td.link")?;
    assert_eq!(to, ["home → ai-agent tcp/22"]);
    tab.close()
}
