//! Adding and removing targets.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::receiver::Receiver;
use smm_lab::{Host, Lab};

use super::{notifying, subjects};

const TARGETS: &str = "/api/v1/control/notifications";

#[test]
fn an_unknown_event_is_refused_with_a_suggestion() -> Result<()> {
    let (lab, receiver) = notifying("node.added")?;
    for (events, said) in [
        ("node.added,request.pendng", "did you mean \"request.pending\"?"),
        ("request", "request.lapsed"),
        ("everything", "the families are"),
        ("node.[a-z]*", "no event named"),
        (",", "no event was chosen"),
    ] {
        let line = format!("smm notify add other --url {} --on {events}", receiver.url);
        lab.hub.host.attempt(&line)?.refusal(said)?;
    }
    Ok(())
}

#[test]
fn a_url_is_read_from_a_file_saved_on_windows() -> Result<()> {
    let lab = Lab::named(&[])?;
    let receiver = Receiver::start(&lab.hub.host)?;
    let mut add = Host::command("smm");
    add.args("notify add chat --url-file - --on *".split(' '));
    lab.hub.host.feed(&mut add, &format!("\u{feff}{}\r\n\r\n", receiver.url))?.success()?;
    lab.hub.smm("notify test chat")?;
    receiver.taken(1).map(drop)
}

#[test]
fn a_removed_target_is_sent_no_more() -> Result<()> {
    let (lab, removed) = notifying("node.added")?;
    let kept = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!("notify add kept --url {} --on node.added", kept.url))?;
    lab.hub.smm("node add a")?;
    removed.taken(1)?;
    lab.hub.smm("notify remove chat")?;
    for (node, count) in [("b", 2), ("c", 3)] {
        lab.hub.smm(&format!("node add {node}"))?;
        kept.taken(count)?;
    }
    assert_eq!(subjects(&removed.posts()), ["a"]);
    Ok(())
}

#[test]
fn a_dry_run_changes_nothing_and_sends_nothing() -> Result<()> {
    let (lab, receiver) = notifying("node.added")?;
    lab.hub.smm("notify test chat --dry-run")?;
    assert!(
        lab.hub.smm("notify remove chat --dry-run")?.contains("stop the notifications to chat")
    );
    assert_eq!((lab.hub.list("notify list")?.len(), receiver.posts().len()), (1, 0));
    Ok(())
}

#[test]
fn a_hub_takes_twenty_targets() -> Result<()> {
    let (lab, receiver) = notifying("node.added")?;
    let add = |n| {
        lab.hub.host.attempt(&format!("smm notify add t{n} --url {} --on key.added", receiver.url))
    };
    (2..=20).try_for_each(|n| add(n)?.success().map(drop))?;
    add(21)?.refusal("at most 20").map(drop)
}

#[test]
fn only_an_admin_with_no_scope_changes_targets() -> Result<()> {
    let (mut lab, receiver) = notifying("node.added")?;
    let desk = lab.add_host("desk")?;
    let add = json!({"name": "mine", "url": receiver.url, "on": ["*"]});
    let calls = [("", add), ("/chat/test", json!({})), ("/chat/remove", json!({}))];
    for (operator, status) in [
        ("a --may admin --to tag:web", 403),
        ("b --may read,link,cut", 403),
        ("c --may admin", 200),
    ] {
        let api = Api::invited(&desk, &lab.hub, &format!("operator add {operator}"))?;
        for (path, body) in &calls {
            api.post(&format!("{TARGETS}{path}"), &keyed(body.clone()))?.expect(status)?;
        }
    }
    assert_eq!(lab.hub.list("notify list")?[0]["createdBy"], "operator:c");
    Ok(())
}

#[test]
fn a_request_is_shown_only_within_an_operators_scope() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["db", "web"])?;
    let (agent, _) = lab.add_agent("ci")?;
    agent.attempt("request db 5432 --for 30m --reason deploy")?.success()?;
    let id = lab.hub.list("request list")?[0]["id"].take();
    let path = format!("/api/v1/control/requests/{}", id.as_str().unwrap_or_default());
    for (target, status) in [("db", 200), ("web", 403)] {
        let add = format!("operator add for-{target} --may approve --to {target}");
        Api::invited(&agent.host, &lab.hub, &add)?.get(&path)?.expect(status)?;
    }
    Ok(())
}
