//! Tags and `*`, where a node is named.

use serde_json::{Value, json};

use crate::hub::{Hub, link, node, ok, outcome, parsed, permit, tagged, with};

#[test]
fn a_permit_on_an_empty_tag_is_said_to_open_nothing_yet() {
    let hub = Hub::answering([ok(json!({"links": [], "changedIds": [], "changed": true}))]);
    let (code, stdout, _) = hub.smm("link add tag:web db:5432");
    assert_eq!(code, 0);
    assert!(stdout.contains("tag:web -> db tcp/5432 is stored, and opens nothing yet"), "{stdout}");
}

#[test]
fn a_selector_prints_an_array_even_for_one_link() {
    let hub = Hub::answering([ok(json!({"links": [link(22)], "changedIds": []}))]);
    assert_eq!(parsed(&hub.smm("link add tag:web b 22 --json").1)[0]["port"], 22);
}

#[test]
fn thousands_of_links_are_counted_and_the_odd_one_is_named() {
    let from = |number| with(link(22), json!({"sourceNodeId": format!("web-{number}")}));
    let mut links = Vec::from_iter((0..2001).map(from));
    links[7]["actualState"] = "Draining".into();
    let hub = Hub::answering([ok(
        json!({"links": links, "changedIds": [link(22)["id"]], "changed": true}),
    )]);
    let (_, stdout, _) = hub.smm("link add tag:web b 22");
    let [most, odd, _permit] = Vec::from_iter(stdout.lines())[..] else { panic!("{stdout}") };
    assert_eq!(most, "each of 2000 Links from 2000 nodes to b on tcp/22 is open, with no end");
    assert_eq!(odd, "web-7 -> b tcp/22 is draining, with no end");
}

#[test]
fn a_star_that_the_shell_expanded_is_pointed_out() {
    for files in [&["notes.txt"][..], &["a", "b"], &["a", "b", "c.txt"]] {
        for command in ["link add prom {} 9100", "node quarantine {}", "node tag {} web"] {
            let (hub, folder) = (Hub::absent(), tempfile::tempdir().unwrap());
            for name in files {
                std::fs::write(folder.path().join(name), "").unwrap();
            }
            let line = command.replace("{}", &files.join(" "));
            let (code, _, stderr) = outcome(hub.command(&line).current_dir(&folder));
            assert!(code == 2 && stderr.contains("write it in quotes: '*'"), "{line}: {stderr}");
            assert!(!hub.smm(&line).2.contains("in quotes: '*'"), "{line}");
        }
    }
}

#[test]
fn a_filter_by_name_finds_the_permits_of_that_nodes_tags() {
    let permits = ["tag:web", "tag:db", "*", "b"].map(|source| permit(source, "c", "tcp", 22));
    let nodes = json!([tagged("a", "web"), tagged("b", "db")]);
    let hub = Hub::answering([ok(json!([])), ok(json!(permits)), ok(nodes)]);
    assert_eq!(parsed(&hub.smm("permit list --from a --json").1), json!([permits[0], permits[2]]));
}

#[test]
fn a_filter_by_tag_finds_the_grants_of_its_nodes() {
    let grants = ["a", "b", "tag:web"].map(grant);
    let nodes = json!([tagged("a", "web"), tagged("b", "db")]);
    let hub = Hub::answering([ok(json!([])), ok(nodes), ok(json!(grants))]);
    assert_eq!(
        parsed(&hub.smm("grant list --node tag:web --json").1),
        json!([grants[0], grants[2]])
    );
}

#[test]
fn a_grant_is_listed_with_the_parts_that_are_stopped() {
    let part = json!({"source": "a", "target": "c", "protocol": "tcp", "port": 22});
    let hub = Hub::answering([ok(json!([with(grant("tag:web"), json!({"except": [part]}))]))]);
    let (_, stdout, _) = hub.smm("grant list");
    assert!(stdout.contains("active, except a -> c tcp/22"), "{stdout}");
}

#[test]
fn resuming_one_part_of_a_grant_names_the_command_for_the_whole() {
    let part = json!({"source": "a", "target": "c", "protocol": "tcp", "port": 22});
    let hub = Hub::answering([ok(json!([with(grant("*"), json!({"except": [part]}))]))]);
    let (code, _, stderr) = hub.smm("grant resume a c 22");
    assert!(code == 1 && stderr.contains("`smm grant resume '*' c 22`"), "{stderr}");
}

#[test]
fn a_removal_by_name_warns_of_the_tags_grant_that_stands() {
    let hub = Hub::answering([ok(json!([grant("tag:web")])), ok(json!([]))]);
    let (_, _, stderr) = hub.smm("grant remove a c 22");
    assert!(stderr.contains("the grant for tag:web -> c tcp/22 to root stands"), "{stderr}");
}

#[test]
fn why_names_the_path_that_it_walked() {
    let path = json!({"source": "a", "target": "b", "protocol": "tcp", "port": 22});
    let why =
        json!({"allowed": false, "cause": "no-link", "detail": "", "steps": [], "path": path});
    let (code, stdout, stderr) = Hub::answering([ok(why)]).smm("why tag:web b 22");
    assert!(code == 1 && stdout.contains("this walks a -> b tcp/22"), "{stdout}");
    assert!(stderr.contains("a -> b tcp/22 is blocked"), "{stderr}");
}

#[test]
fn a_list_of_nodes_tells_their_tags_and_kinds() {
    let resource = json!({"resource": {"host": "db.internal", "via": "a"}, "resolved": "10.0.0.9"});
    let job = json!({
        "ephemeral": true, "enrolledBy": {"kind": "trust", "name": "ci"},
        "job": {"subject": "s", "repository": "acme/shop", "ref": "main", "run": "7"},
    });
    let nodes = json!([
        tagged("a", "web"),
        with(node("rds", "online"), resource),
        with(node("j", "online"), job)
    ]);
    let (_, stdout, _) = Hub::answering([ok(nodes)]).smm("node list");
    for said in
        [" web ", "db.internal (10.0.0.9) via a", "ephemeral, trust ci, acme/shop main run 7"]
    {
        assert!(stdout.contains(said), "{said}: {stdout}");
    }
}

fn grant(source: &str) -> Value {
    json!({
        "id": link(22)["id"], "sourceNodeId": source, "targetNodeId": "c", "protocol": "tcp",
        "port": 22, "maxSeconds": 60, "reason": "", "createdBy": "bob",
        "createdAt": "2030-01-01T00:00:00Z",
    })
}
