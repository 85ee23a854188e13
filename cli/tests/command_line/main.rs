//! The real `smm`, against no server or one that gives set answers.

mod completion;
mod export;
mod filters;
mod hub;
mod json;
mod keys;
mod login;
mod nodes;
mod paths;
mod plan;
mod preview;
mod selectors;
mod typing;
mod wide;

use serde_json::json;

use crate::hub::{Hub, link, parsed, status};

#[test]
fn usage_errors_exit_2_and_name_the_way_out() {
    for (arguments, hint) in [
        ("link add a b 22 --for 30", "30m"),
        ("link add a b 1-1000,2001-3000", "at most 1024"),
        ("link add a A 22", "must differ"),
        ("link add hub a 22", "cannot be a source"),
        ("link add a_b c 22", "a-z, 0-9"),
        ("link extend a b 22", "--for"),
        ("link disable", "--all"),
        ("link disable home", "--node NAME"),
        ("link disable a b", "<PORTS>"),
        ("link disable a b 22 --all", "cannot be used with"),
        ("link disable --node a --udp", "cannot be used with"),
        ("link disable --all", "--yes"),
        ("link undo --node a", "--yes"),
        ("node remove home", "--yes"),
        ("node replace home", "--yes"),
        ("node add home --expires 31d", "1s to 30d"),
        ("node add home --expires 10", "10m"),
        ("node add rds --address db.internal", "--via"),
        ("node add rds --via db", "--address"),
        ("node tag home", "<TAGS>"),
        ("node tag home a_b", "invalid tag"),
        ("link disable --node *", "--yes"),
        ("link disable * * all", "--yes"),
        ("link add a b ping --udp", "says ping"),
        ("rollout restart web --nodes a --port 1-2000", "at most 1024"),
        ("key add web --uses 0", "--uses"),
        ("key revoke web --nodes", "--yes"),
        ("key revoke SMMKEY1-secret", "smm key list"),
        ("trust add ci --issuer https://x --audience smm", "--claim"),
        ("trust add ci --issuer https://x --audience smm --claim ref", "NAME=VALUE"),
        ("node list --format csv", "ssh-config"),
        ("operator add ci --lifetime 11y", "1s to 3653d"),
        ("login SMMDEV1-secret", "--code-file"),
        ("node add home --public-key secret", "wg pubkey"),
        ("node add \x1b[2J\u{9b}", "a-z, 0-9"),
    ] {
        let (code, stdout, stderr) = Hub::absent().smm(arguments);
        assert_eq!((code, stdout.as_str()), (2, ""), "{arguments}: {stderr}");
        assert!(stderr.contains(hint), "{arguments}: {stderr}");
        assert!(!stderr.contains(['\x1b', '\u{9b}']) && !stderr.contains("secret"), "{stderr}");
    }
}

#[test]
fn a_missing_socket_and_a_dead_one_are_told_apart() {
    let hub = Hub::absent();
    let (code, _, stderr) = hub.smm("status");
    assert!(code == 1 && stderr.starts_with("error: there is no control socket"), "{stderr}");
    std::fs::write(hub.0.path().join("sock"), "").unwrap();
    let (code, _, stderr) = hub.smm("status");
    assert!(code == 1 && !stderr.contains("no control socket"), "{stderr}");
}

#[test]
fn a_list_follows_its_pages_and_keeps_unknown_fields() {
    let hub = Hub::answering([
        ("200 OK\r\nLink: </next>; rel=\"next\"", json!([link(1)])),
        ("200 OK", json!([link(2)])),
    ]);
    let (code, stdout, _) = hub.smm("link list --json");
    assert_eq!((code, parsed(&stdout)), (0, json!([link(1), link(2)])));
}

#[test]
fn one_port_prints_an_object_and_a_range_an_array() {
    let answer = || ("200 OK", json!({"links": [link(22)], "changedIds": []}));
    let hub = Hub::answering([answer(), status("available"), answer()]);
    let mut record = link(22);
    record["changed"] = false.into();
    assert_eq!(parsed(&hub.smm("link add a b 22 --json").1), record);
    assert_eq!(parsed(&hub.smm("link add a b 22-22 --json").1), json!([record]));
}

#[test]
fn an_add_tells_the_end_that_the_link_really_has() {
    let answer = json!({"links": [link(22)], "changedIds": [], "warnings": ["by bob's permit"]});
    let (code, stdout, stderr) =
        Hub::answering([("200 OK", answer)]).smm("link add A b 22 --for 5m");
    assert_eq!(code, 0);
    assert_eq!(stdout, "a -> b tcp/22 is already open, with no end; nothing changed\n");
    assert!(stderr.contains("by bob's permit"), "{stderr}");
}

#[test]
fn a_disable_names_the_ports_that_had_no_link() {
    let hub = Hub::answering([("200 OK", json!({"links": [link(22)], "changedIds": []}))]);
    let (_, _, stderr) = hub.smm("link disable a b 22-24");
    assert!(stderr.contains("no Link on tcp/23-24"), "{stderr}");
}

#[test]
fn an_unconfirmed_disable_fails_and_says_so() {
    let mut policy = link(22);
    policy["desiredState"] = "Disabled".into();
    policy["actualState"] = "Partial".into();
    policy["lastError"] = "nft\x1b[2J".into();
    let problem = json!({
        "type": "urn:smm:x", "title": "", "status": 503, "detail": "stored", "policy": policy,
    });
    let hub = Hub::answering([("503 Service Unavailable", problem.clone())]);
    let (code, stdout, stderr) = hub.smm("link disable a b 22 --json");
    assert_eq!((code, parsed(&stdout)), (1, problem));
    assert!(stderr.contains("may still pass: nft\\u{1b}[2J"), "{stderr}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let hub = Hub::answering([("200 OK", json!([link(22)]))]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = hub.command("link list").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_disabled_mesh_is_a_warning_in_add_and_list() {
    let added = json!({"links": [link(22)], "changedIds": []});
    for (arguments, answer) in
        [("link add a b 22", added), ("link list", json!([link(22)])), ("link list", json!([]))]
    {
        for (firewall, warns) in [("disabled", true), ("available", false)] {
            let hub = Hub::answering([("200 OK", answer.clone()), status(firewall)]);
            let (code, _, stderr) = hub.smm(arguments);
            assert_eq!((code, stderr.contains("smm-firewall enable")), (0, warns), "{stderr}");
        }
    }
}

#[test]
fn a_stream_cut_by_a_revocation_says_so() {
    let problem = json!({
        "type": "urn:smm:identity-revoked", "title": "", "status": 401, "detail": "revoked",
    });
    let hub = Hub::answering([("200 OK", json!(null)), ("401 Unauthorized", problem)]);
    let (code, stdout, stderr) = hub.smm("events --follow");
    assert_eq!((code, &*stdout, stderr.lines().next()), (1, "", Some("error: revoked")));
}

#[test]
fn a_refusal_and_the_status_name_the_hub_and_the_caller() {
    let refusal = ("404 Not Found", hub::problem("unknown-node", 404));
    let hub = Hub::answering([refusal, status("available")]);
    let user = hub::outcome(hub.program("id").arg("-un")).1;
    let named = format!("hub at {}/sock, as {}", hub.0.path().display(), user.trim());
    assert!(hub.smm("node show a").2.contains(&named));
    assert!(hub.smm("status").1.contains(&named));
}
