use serde_json::{Value, json};

use crate::hub::{Hub, key, ok, with};

#[test]
fn a_key_is_alone_on_stdout() {
    let hub = Hub::answering([changed(json!({"code": "SMMKEY1-abc"}))]);
    let (code, stdout, stderr) =
        hub.smm("key add web --tag web,prod --ephemeral --uses 3 --expires 1d");
    assert_eq!((code, stdout.as_str()), (0, "SMMKEY1-abc\n"));
    assert!(stderr.contains("smm-agent join") && !stderr.contains("SMMKEY1"), "{stderr}");
    let terms =
        json!({"tags": ["prod", "web"], "ephemeral": true, "maxUses": 3, "lifetimeSeconds": 86400});
    assert_eq!(with(hub.bodies()[0].clone(), terms), hub.bodies()[0]);
}

#[test]
fn a_trust_prints_the_code_for_smm_hub() {
    let hub = Hub::answering([changed(json!({"code": "SMMHUB1-abc"}))]);
    let (code, stdout, stderr) =
        hub.smm("trust add web --issuer https://ci.example --audience smm --claim id=1");
    assert_eq!((code, stdout.as_str()), (0, "SMMHUB1-abc\n"));
    assert!(stderr.contains("SMM_HUB") && stderr.contains("--oidc web"), "{stderr}");
}

#[test]
fn a_claim_that_is_repeated_may_have_any_of_its_values() {
    let hub = Hub::answering([changed(json!({}))]);
    hub.smm(
        "trust add web --issuer https://ci.example --audience smm --claim ref=a,b --claim ref=c=*",
    );
    assert_eq!(hub.bodies()[0]["trust"]["claims"], json!({"ref": ["a,b", "c=*"]}));
}

#[test]
fn a_revocation_says_how_to_remove_the_nodes_that_stay() {
    let (_, stdout, stderr) = Hub::answering([changed(json!({}))]).smm("key revoke web");
    assert_eq!(stdout, "key web is revoked\n");
    assert!(stderr.contains("2 nodes, until `smm key revoke web --nodes`"), "{stderr}");
}

#[test]
fn a_suspended_key_is_listed_with_the_node_in_quarantine() {
    let key = with(key("web"), json!({"status": "suspended", "suspendedWith": ["web-7"]}));
    let (_, stdout, _) = Hub::answering([ok(json!([key]))]).smm("key list");
    assert!(stdout.contains("suspended with web-7"), "{stdout}");
}

#[test]
fn a_quarantine_says_how_to_resume_what_it_suspended() {
    let keys = json!([{"kind": "trust", "name": "github"}]);
    let hub = Hub::answering([ok(
        json!({"nodes": ["a", "b"], "changed": true, "links": 3, "keys": keys}),
    )]);
    let (_, stdout, stderr) = hub.smm("node quarantine *");
    assert!(stdout.contains("2 nodes") && stdout.contains("`smm trust resume github`"), "{stdout}");
    assert!(stderr.contains("`smm node release '*'`"), "{stderr}");
}

fn changed(fields: Value) -> (&'static str, Value) {
    ok(with(with(key("web"), json!({"changed": true})), fields))
}
