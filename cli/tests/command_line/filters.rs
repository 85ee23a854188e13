use serde_json::{Value, json};

use crate::hub::{Hub, link, node, parsed, problem};

#[test]
fn links_are_narrowed_by_port_state_and_time() {
    let mut links = json!([link(22), link(53), link(53), link(80)]);
    links[2]["protocol"] = "udp".into();
    links[3]["actualState"] = "Draining".into();
    for (filter, kept) in [
        ("--port ssh", &[0][..]),
        ("--port 53", &[1, 2]),
        ("--port 53/udp", &[2]),
        ("--state draining", &[3]),
        ("--until 2029-12-31", &[]),
    ] {
        let hub = Hub::answering([("200 OK", links.clone())]);
        assert_eq!(listed(&hub, &format!("link list {filter}")), pick(&links, kept), "{filter}");
    }
}

#[test]
fn a_block_is_found_by_any_link_that_it_covers() {
    let block = |source: &str, target: &str, port: Option<u16>, both_ways: bool| {
        json!({
            "kind": "disable", "source": source, "target": target, "protocol": null, "port": port,
            "bothWays": both_ways, "stops": "all", "owner": "operator:bob", "reason": "",
            "createdAt": "2030-01-01T00:00:00Z", "undo": "",
        })
    };
    let blocks = json!([
        block("a", "b", Some(22), false),
        block("a", "b", Some(80), false),
        block("b", "a", Some(22), false),
        block("*", "a", None, true),
        block("*", "c", None, true),
    ]);
    let hub = Hub::answering([("200 OK", json!([])), ("200 OK", blocks.clone())]);
    let found = listed(&hub, "block list --from a --to b --port 22 --owner bob");
    assert_eq!(found, pick(&blocks, &[0, 3]));
}

#[test]
fn nodes_are_narrowed_by_status_and_name() {
    let nodes = json!([node("db", "online"), node("db-2", "offline"), node("web", "offline")]);
    let hub = Hub::answering([("200 OK", nodes.clone())]);
    assert_eq!(listed(&hub, "node list --status offline --search DB"), pick(&nodes, &[1]));
}

#[test]
fn a_filter_that_names_no_node_is_an_error() {
    for list in ["permit list", "block list", "grant list", "request list", "denied", "events"] {
        let hub = Hub::answering([("404 Not Found", problem("unknown-node", 404))]);
        let (code, _, stderr) = hub.smm(&format!("{list} --to dbb"));
        assert!(code == 1 && stderr.contains("unknown-node"), "{list}: {stderr}");
        assert!(hub.asked()[0].contains("targetNodeId=dbb"), "{list}");
    }
}

fn listed(hub: &Hub, command: &str) -> Value {
    parsed(&hub.smm(&format!("{command} --json")).1)
}

fn pick(rows: &Value, places: &[usize]) -> Value {
    places.iter().map(|place| rows[place].clone()).collect()
}
