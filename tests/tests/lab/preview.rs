//! A preview lists all that a change would touch, and touches none of it.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::probe::Stream;
use smm_lab::{Hub, Lab};

use crate::model::steps::{A_TO_B, apply, await_order, pause_an_apply, post, text};

fn effects(hub: &Hub, route: &str, body: Value) -> Result<Vec<String>> {
    let preview = post(hub, &format!("{route}/preview"), body)?.expect(200)?;
    let effects = preview["effects"].as_array().context("no effects")?;
    effects.iter().map(|effect| text(effect, "text").map(String::from)).collect()
}

#[test]
fn removing_a_node_lists_its_links_grants_logins_and_the_file() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    apply(&lab.hub, A_TO_B, "")?.success()?;
    lab.hub.smm("grant add a b 80 --max 1h --group ci")?;
    lab.hub.smm("automation add robot b")?;
    let (stream, audit) = (Stream::open(&a.tcp(&b, 22))?, lab.hub.list("audit")?);
    let expected = [
        &format!("remove b, revoke its keys and free {}", b.address),
        "close a -> b tcp/22",
        "end the policy file's permit, with no end, on a -> b tcp/22",
        "remove the grant for a -> b tcp/80 to the group ci",
        "revoke the login of robot",
        "void the unused codes for robot",
        "leave b in 1 Link of your policy file; plans leave them out, and warn until you change it",
    ];
    assert_eq!(effects(&lab.hub, "/agents/b/remove", json!({}))?, expected);
    assert_eq!(lab.hub.list("audit")?, audit);
    stream.expect_no_loss()
}

#[test]
fn the_off_switchs_previews_cut_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    assert_eq!(
        effects(&lab.hub, "/links/disable", json!({"select": "all"}))?[0],
        "close a -> b tcp/22"
    );
    assert_eq!(
        effects(&lab.hub, "/agents/b/quarantine", json!({}))?,
        ["put b in quarantine", "suspend a -> b tcp/22"]
    );
    assert_eq!(effects(&lab.hub, "/agents/b/replace", json!({}))?[0], "revoke the keys of b");
    stream.expect_no_loss()
}

#[test]
fn a_preview_fails_as_its_change_would() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a"])?;
    post(&lab.hub, "/agents/b/remove/preview", json!({}))?.problem(404, "unknown-node").map(drop)
}

#[test]
fn a_rollback_lists_what_its_tasks_will_do_and_the_order_stays() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b", "c"])?;
    pause_an_apply(&lab.hub)?;
    let listed = effects(&lab.hub, "/changes/1/steer", json!({"command": "rollback"}))?.join("\n");
    assert!(
        listed.contains("close a -> c tcp/23") && listed.contains("open a -> c tcp/22"),
        "{listed}"
    );
    lab.hub.smm("change continue 1")?;
    await_order(&lab.hub, 1, "succeeded").map(drop)
}

#[test]
fn roots_and_the_agents_dry_runs_list_their_links_and_cut_nothing() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    lab.hub.smm("link add a b 22")?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    for words in ["disable", "block b.smm", "block a b:ssh"] {
        let said = lab.hub.host.run(&format!("smm-firewall {words} --dry-run"))?;
        assert!(said.contains("close a -> b tcp/22"), "{said}");
    }
    assert!(agent.attempt("leave --dry-run")?.success()?.contains("close its Link to b tcp/22"));
    stream.expect_no_loss()
}
