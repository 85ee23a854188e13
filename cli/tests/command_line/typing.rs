//! What people type, and what they are told when it is nearly right.

use serde_json::json;

use crate::hub::{Hub, outcome};

const KEY: &str = "SECRETkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQk=";

#[test]
fn every_spelling_names_the_same_link() {
    let spellings: [&[&str]; 7] = [
        &["a", "b", "53", "--udp"],
        &["a", "b:53/udp"],
        &["A.smm", "b.smm:dns"],
        &["a", "b", "udp/53"],
        &["a -> b udp/53"],
        &["a", "->", "b", "udp/53"],
        &["a->b:53", "--udp"],
    ];
    let set = json!({"sourceNodeId": "a", "targetNodeId": "b", "protocol": "udp", "ports": [53]});
    for (command, place) in [("link add", "/links"), ("link disable", "/select/links")] {
        for words in spellings {
            let hub = Hub::answering([("200 OK", json!({"links": [], "changedIds": []}))]);
            let (code, _, stderr) = outcome(hub.command(command).args(words));
            assert_eq!(code, 0, "{words:?}: {stderr}");
            assert_eq!(hub.bodies()[0].pointer(place), Some(&set), "{words:?}");
        }
    }
}

#[test]
fn why_reads_a_target_with_its_service() {
    let hub = Hub::answering([("200 OK", json!({"allowed": true, "detail": "", "steps": []}))]);
    assert_eq!(hub.smm("why a b.smm:ssh").1, "a -> b tcp/22 is allowed: \n");
}

#[test]
fn a_near_miss_is_refused_with_what_would_work() {
    for (arguments, said) in [
        ("node add db_1", "did you mean \"db-1\"?"),
        ("node add web.example.com", "did you mean \"web\"?"),
        ("link add a db_1:22", "did you mean \"db-1\"?"),
        ("link add a b shh", "did you mean \"ssh\"?"),
        ("link add a b 22 --for 1h30", "did you mean \"1h30m\"?"),
        ("rollout restart web --nodes a --grace 30", "30m"),
        ("audit --since 12:30", "T12:30Z\"?"),
        ("link add a - tcp/22", "put the Link in quotes"),
        ("why a b 80,443", "one port"),
    ] {
        let (code, _, stderr) = Hub::absent().smm(arguments);
        assert!(code == 2 && stderr.contains(said), "{arguments}: {stderr}");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_never_repeated() {
    for command in ["node add", "node add a", "link add a", "link add a b", "link disable"] {
        let (code, stdout, stderr) = Hub::absent().smm(&format!("{command} {KEY} --json"));
        let said = (stdout + &stderr).to_lowercase();
        assert!(code == 2 && !said.contains("secret"), "{command}: {said}");
    }
}
