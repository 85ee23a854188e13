//! Dry runs, questions, and the off switch that has neither.

use serde_json::{Value, json};

use crate::hub::{Hub, node, parsed, problem};

const ID: &str = "6f1f6c1e-6d0b-4f0e-9a51-0c8f3b1f7a10";

#[test]
fn a_dry_run_asks_for_the_preview_and_nothing_else() {
    for (command, path) in [
        ("link add a b 22", "/links/open"),
        ("link extend a b 22 --for 1m", "/links/extend"),
        ("link disable a b 22", "/links/disable"),
        ("link disable --all --yes", "/links/disable"),
        ("link release --all", "/links/release"),
        ("link undo --node a", "/links/undo"),
        ("permit end x", "/permits/x/end"),
        ("node quarantine a", "/agents/a/quarantine"),
        ("node release a", "/agents/a/release"),
        ("node rename a b", "/agents/a/rename"),
        ("node replace a", "/agents/a/replace"),
        ("node remove a", "/agents/a/remove"),
        (&format!("request deny {ID}"), &format!("/requests/{ID}/deny")),
        ("operator revoke a", "/devices/a/revoke"),
        ("operator reenroll a", "/devices/a/reenroll"),
        ("automation revoke a", "/devices/a/revoke"),
        ("rollout restart web --nodes a", "/changes/restart"),
        ("change rollback 1", "/changes/1/steer"),
    ] {
        let hub = Hub::answering([closing(1), disabled()]);
        let (code, stdout, stderr) = hub.smm(&format!("{command} --dry-run"));
        assert_eq!((code, &*stdout), (0, "This would:\n  close a -> b tcp/1\n"), "{stderr}");
        assert_eq!(hub.asked(), [format!("POST {path}/preview")]);
    }
}

#[test]
fn a_dry_runs_json_has_every_effect() {
    let (_, stdout, _) = Hub::answering([closing(300)]).smm("node remove a --dry-run --json");
    let mut expected = closing(300).1;
    expected["dryRun"] = true.into();
    assert_eq!(parsed(&stdout), expected);
}

#[test]
fn a_dry_logout_keeps_the_login() {
    let hub = Hub::absent();
    let file = hub.0.path().join("config/credentials.json");
    std::fs::create_dir(hub.0.path().join("config")).unwrap();
    std::fs::write(&file, "{}").unwrap();
    assert!(hub.smm("logout --dry-run").1.contains("delete the login") && file.exists());
}

#[test]
fn a_question_lists_a_few_of_each_kind_and_names_the_hub() {
    let (status, mut preview) = closing(100);
    let grant = json!({"kind": "grant", "text": "remove the grant"});
    preview["effects"].as_array_mut().unwrap().push(grant);
    let hub = Hub::answering([(status, preview), disabled()]);
    let screen = hub.on_terminal("node remove a", "n\n");
    for shown in ["tcp/8\r", "and 92 more", "remove the grant", "/sock, as ", "not confirmed"] {
        assert!(screen.contains(shown), "{shown}: {screen}");
    }
    assert_eq!(hub.asked(), ["POST /agents/a/remove/preview"]);
}

#[test]
fn a_failed_database_does_not_keep_the_mesh_from_being_closed() {
    let hub = Hub::answering([("500 Internal", problem("store-failed", 500)), disabled()]);
    let screen = hub.on_terminal("link disable --all", "y\n");
    assert!(screen.contains("cannot list what this would touch"), "{screen}");
    assert_eq!(hub.asked(), ["POST /links/disable/preview", "POST /links/disable"]);
}

#[test]
fn what_would_be_refused_is_not_asked_about() {
    let hub = Hub::answering([("404 Not Found", problem("unknown-node", 404))]);
    let screen = hub.on_terminal("node remove a", "");
    assert!(screen.contains("error: unknown-node") && !screen.contains("Really"), "{screen}");
}

#[test]
fn the_off_switch_makes_one_call_and_asks_nothing() {
    let mut quarantined = node("a", "quarantined");
    (quarantined["changed"], quarantined["links"]) = (true.into(), 1.into());
    for (command, answer, path) in [
        ("link disable a b 22", disabled(), "POST /links/disable"),
        ("link disable --node a", disabled(), "POST /links/disable"),
        ("link disable --all --yes", disabled(), "POST /links/disable"),
        ("node quarantine a", ("200 OK", quarantined), "POST /agents/a/quarantine"),
    ] {
        let hub = Hub::answering([answer, disabled()]);
        let screen = hub.on_terminal(command, "");
        assert!(!screen.contains("Really") && !screen.contains("error"), "{screen}");
        assert_eq!(hub.asked(), [path]);
    }
}

fn closing(links: u16) -> (&'static str, Value) {
    let effect = |port| json!({"kind": "closes", "text": format!("close a -> b tcp/{port}")});
    ("200 OK", json!({"changed": true, "effects": Vec::from_iter((1..=links).map(effect))}))
}

fn disabled() -> (&'static str, Value) {
    ("200 OK", json!({"links": [], "changedIds": []}))
}
