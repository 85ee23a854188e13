//! Policy files with tags.

use serde_json::{Value, json};
use smm_api::Plan;

use crate::hub::{Hub, ok, outcome, tagged, with};

const FILE: &str = "links: [{from: 'tag:web', to: db, port: 22}]\n";

#[test]
fn an_entry_with_an_empty_tag_is_a_change() {
    let hub = Hub::answering([plan("open", 0), ok(json!([]))]);
    let (code, stdout, _) = run(&hub, "plan --detailed-exitcode", FILE);
    assert!(code == 2 && stdout.contains("+ open  tag:web -> db tcp/22"), "{stdout}");
}

#[test]
fn an_entry_stands_for_its_many_links_and_hides_no_other() {
    let nodes = (1..500).map(|number| tagged(&format!("web-{number}"), "web"));
    let hub = Hub::answering([plan("open", 500), ok(nodes.chain([tagged("db", "db")]).collect())]);
    let (_, stdout, _) = run(&hub, "plan", FILE);
    assert_eq!(stdout.lines().count(), 3, "{stdout}");
    assert!(stdout.contains("499 Links now") && stdout.contains("web-0 -> db"), "{stdout}");
}

#[test]
fn dropping_an_entry_with_an_empty_tag_asks_first() {
    let (code, _, stderr) =
        run(&Hub::answering([plan("close", 0), ok(json!([]))]), "apply", "links: []");
    assert!(code == 2 && stderr.contains("--yes"), "{stderr}");
}

#[test]
fn a_check_says_that_the_plan_judges_tests_of_tags() {
    let file = format!("{FILE}tests: [{{from: web-1, to: db, port: 22, expect: allow}}]");
    let (code, _, stderr) = run(&Hub::absent(), "policy check", &file);
    assert!(code == 0 && stderr.contains("judged by `smm plan`"), "{stderr}");
}

fn run(hub: &Hub, command: &str, file: &str) -> (i32, String, String) {
    let path = hub.0.path().join("policy.yaml");
    std::fs::write(&path, file).unwrap();
    outcome(hub.command(command).arg(path))
}

fn plan(action: &str, links: usize) -> (&'static str, Value) {
    let step = |source: String| {
        let link = json!({"source": source, "target": "db", "protocol": "tcp", "port": 22});
        json!({"action": action, "layer": smm_policy::TOP_LAYER, "link": link})
    };
    let steps = Vec::from_iter((0..links).map(|number| step(format!("web-{number}"))));
    ok(with(json!(Plan::default()), json!({"steps": steps, "selectors": [step("tag:web".into())]})))
}
