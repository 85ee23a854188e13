//! The path of direct Links.

use serde_json::{Value, json};

use crate::hub::{Hub, link, ok, with};

fn on_path(port: u16, path: Value) -> Value {
    with(link(port), json!({"direct": true, "path": path}))
}

fn list(links: impl IntoIterator<Item = Value>) -> String {
    Hub::answering([ok(Value::from_iter(links))]).smm("link list").1
}

#[test]
fn a_list_has_a_path_column_only_with_a_direct_link() {
    assert!(!list([link(22)]).contains("PATH"));
    let listed = list([link(22), on_path(23, json!({"way": "direct", "detail": "to 192.0.2.1"}))]);
    let paths =
        Vec::from_iter(listed.lines().take(3).map(|it| it.split_whitespace().nth(4).unwrap()));
    assert_eq!(paths, ["PATH", "hub", "direct"]);
}

#[test]
fn a_thousand_links_with_one_cause_make_one_line() {
    let silent = |port| {
        let detail = format!("n{port} has no agent");
        on_path(port, json!({"way": "hub", "cause": "no-agent", "detail": detail, "fix": "join"}))
    };
    let walled = on_path(2000, json!({"way": "hub", "cause": "no-path", "detail": "no handshake"}));
    let listed = list((1..=1000).map(silent).chain([walled]));
    let below = listed.split_once("\n\n").unwrap().1;
    assert_eq!(
        below,
        "1001 Links: 1001 open\n\
         1000 direct Links go through the hub, such as a -> b tcp/1: n1 has no agent; fix: join\n\
         a -> b tcp/2000 goes through the hub: no handshake\n"
    );
}

#[test]
fn an_add_does_not_claim_a_path_that_the_nodes_have_yet_to_find() {
    let link = on_path(22, json!({"way": "hub", "cause": "searching", "detail": "looking"}));
    let answer = json!({"links": [link], "changedIds": [link["id"]]});
    let (_, stdout, _) = Hub::answering([ok(answer)]).smm("link add a b 22 --direct");
    assert!(
        stdout.contains("goes through the hub until the nodes have found each other"),
        "{stdout}"
    );
}
