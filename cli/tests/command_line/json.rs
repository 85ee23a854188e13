//! Under `--json`, stdout is one JSON value whatever happens.

use serde_json::json;

use crate::hub::{Hub, link, parsed, problem};

#[test]
fn what_never_reached_the_hub_is_a_problem_too() {
    for (arguments, exit, kind) in [
        ("link ad", 2, "usage"),
        ("link", 2, "usage"),
        ("link add a b 0", 2, "usage"),
        ("node remove a", 2, "not-confirmed"),
        ("status", 1, "unreachable"),
        ("why a b 22", 3, "unreachable"),
        ("policy check /no/such/file", 1, "failed"),
    ] {
        let (code, stdout, _) = Hub::absent().smm(&format!("{arguments} --json"));
        let problem = parsed(&stdout);
        assert_eq!((code, &problem["type"]), (exit, &json!(format!("urn:smm:{kind}"))), "{stdout}");
        assert!(problem["detail"].as_str().is_some_and(|detail| !detail.is_empty()), "{stdout}");
    }
}

#[test]
fn a_report_that_fails_is_followed_by_no_second_value() {
    let (code, stdout, _) = Hub::absent().smm("doctor --json");
    assert_eq!((code, &parsed(&stdout)[0]["name"]), (1, &json!("control")));
}

#[test]
fn a_stream_that_is_cut_ends_with_one_line_that_says_why() {
    let revoked = problem("identity-revoked", 401);
    let hub = Hub::answering([("200 OK", json!(null)), ("401 Unauthorized", revoked.clone())]);
    assert_eq!(hub.smm("events --follow --json").1, format!("{revoked}\n"));
}

#[test]
fn each_record_says_whether_it_changed() {
    let mut other = link(23);
    other["id"] = "00000000-0000-4000-8000-000000000023".into();
    let answer = json!({"links": [link(22), other], "changedIds": [other["id"]], "changed": true});
    let records = parsed(&Hub::answering([("200 OK", answer)]).smm("link add a b 22,23 --json").1);
    assert_eq!([&records[0]["changed"], &records[1]["changed"]], [false, true]);
}

#[test]
fn a_disable_that_only_suspends_a_grant_has_changed_something() {
    let answer = json!({"links": [], "changedIds": [], "suspendedGrants": 1, "changed": true});
    let (_, stdout, _) = Hub::answering([("200 OK", answer)]).smm("link disable a b 22 --json");
    assert_eq!(parsed(&stdout), json!({"changed": true}));
}
