use serde_json::{Value, json};

use crate::hub::{Hub, link, mesh, node, status};

#[test]
fn a_join_code_is_alone_on_stdout() {
    let mut added = added("reserved", true);
    added["invitation"] = json!({
        "entityType": "Agent", "entityId": "b", "token": "t", "code": "SMMNODE1-abc",
        "expiresAt": "2030-01-01T00:00:00Z",
    });
    let (code, stdout, stderr) = Hub::answering([("200 OK", added)]).smm("node add b");
    assert_eq!((code, stdout.as_str()), (0, "SMMNODE1-abc\n"));
    assert!(stderr.contains("smm-agent join") && !stderr.contains("SMMNODE1"), "{stderr}");
}

#[test]
fn adding_a_joined_node_prints_no_code_and_succeeds() {
    let hub = Hub::answering([("200 OK", added("online", false))]);
    let (code, stdout, stderr) = hub.smm("node add b");
    assert_eq!((code, stdout.as_str()), (0, ""));
    assert!(stderr.contains("nothing changed"), "{stderr}");
}

#[test]
fn only_current_measurements_are_listed() {
    for (status, figures) in [("online", "12% - 25% - -"), ("offline", "- - - - -")] {
        let mut node = node("b", status);
        node["latestSample"] = json!({
            "takenAt": "2030-01-01T00:00:00Z", "cpuPercent": 12, "memory": {"used": 1, "total": 4},
        });
        let (_, stdout, _) = Hub::answering([("200 OK", json!([node]))]).smm("node list");
        let row = Vec::from_iter(stdout.lines().last().unwrap().split_whitespace()).join(" ");
        assert_eq!(row, format!("b 10.77.0.3 {status} - {figures}"));
    }
}

#[test]
fn the_formats_name_the_hub_and_the_nodes_that_stay() {
    for (format, text) in [
        ("hosts", "10.77.0.1 hub.smm\n10.77.0.3 b.smm\n"),
        (
            "ssh-config",
            "Host hub.smm\n    HostName 10.77.0.1\nHost b.smm\n    HostName 10.77.0.3\n",
        ),
    ] {
        let nodes = json!([node("b", "active"), node("c", "removing")]);
        let hub = Hub::answering([("200 OK", nodes), status("available")]);
        assert_eq!(hub.smm(&format!("node list --format {format}")), (0, text.into(), "".into()));
    }
}

#[test]
fn a_suspended_link_names_the_node_in_quarantine() {
    let mut link = link(22);
    link["actualState"] = "Suspended".into();
    let nodes = json!([node("a", "online"), node("b", "quarantined")]);
    let hub = Hub::answering([("200 OK", json!([link])), status("available"), ("200 OK", nodes)]);
    let (_, stdout, _) = hub.smm("link list");
    assert!(stdout.contains("suspended: b is in quarantine"), "{stdout}");
    assert!(stdout.ends_with("1 Link: 1 suspended\n"), "{stdout}");
}

fn added(status: &str, changed: bool) -> Value {
    let mut added = node("b", status);
    added["changed"] = changed.into();
    added["mesh"] = mesh();
    added
}
