//! An export is never more than what is open.

use serde_json::{Value, json};

use crate::hub::{Hub, link, link_with_hole, ok, permit, tagged, with};

#[test]
fn a_tag_stays_a_tag_even_with_no_node() {
    let permits = [permit("tag:web", "b", "tcp", 22), permit("tag:new", "*", "all", ())];
    assert_eq!(
        export(&permits, &[], &[link(22), from_c(link(22))]),
        [r#"{from: "tag:new", to: "*", ports: [all]}"#, r#"{from: "tag:web", to: b, ports: [22]}"#]
            .map(String::from)
            .to_vec()
    );
}

#[test]
fn a_timed_permit_and_a_closed_link_are_left_out() {
    let timed = with(permit("a", "b", "tcp", 80), json!({"endsAt": "2031-01-01T00:00:00Z"}));
    let permits = [permit("a", "b", "tcp", 22), permit("a", "b", "tcp", 23), timed];
    assert_eq!(export(&permits, &[], &[link(22), link(80)]), ["{from: a, to: b, ports: [22]}"]);
}

#[test]
fn a_wide_link_with_a_hole_gives_the_ports_that_are_left() {
    assert_eq!(
        export(&[permit("a", "b", "all", ())], &[], &[link_with_hole(3306)]),
        [
            "{from: a, to: b, ports: [1-3305, 3307-65535]}",
            "{from: a, to: b, ports: [1-65535], protocol: udp}",
            "{from: a, to: b, ports: [ping]}",
        ]
    );
}

#[test]
fn a_pair_that_is_disabled_under_a_tag_is_left_out_while_a_timed_permit_opens_it() {
    let permits = [permit("tag:web", "b", "tcp", 22)];
    let entries = export(&permits, &[disable("c", 22)], &[link(22), from_c(link(22))]);
    assert_eq!(entries, ["{from: a, to: b, ports: [22]}"]);
}

#[test]
fn a_hole_in_a_whole_tag_is_left_out_before_it_has_a_node() {
    let permits = [permit("tag:new", "b", "tcp", "2000-9000")];
    let entries = export(&permits, &[disable("tag:new", 5000)], &[]);
    assert_eq!(entries, [r#"{from: "tag:new", to: b, ports: [2000-4999, 5001-9000]}"#]);
}

/// The file's entries. `a` and `c` have the tag `web`.
fn export(permits: &[Value], blocks: &[Value], links: &[Value]) -> Vec<String> {
    let nodes = json!([tagged("a", "web"), tagged("b", "db"), tagged("c", "web")]);
    let hub =
        Hub::answering([json!(permits), json!(blocks), nodes, json!(links), json!([])].map(ok));
    let (code, stdout, stderr) = hub.smm("policy export");
    assert_eq!(code, 0, "{stderr}");
    smm_policy::Policy::read(&stdout).map(drop).unwrap();
    stdout.lines().filter_map(|line| line.strip_prefix("  - ")).map(String::from).collect()
}

fn from_c(link: Value) -> Value {
    with(link, json!({"sourceNodeId": "c"}))
}

fn disable(source: &str, port: u16) -> Value {
    json!({
        "kind": "disable", "source": source, "target": "b", "protocol": "tcp", "port": port,
        "stops": "file", "owner": "bob", "reason": "", "createdAt": "2030-01-02T00:00:00Z",
        "serial": 1, "undo": "",
    })
}
