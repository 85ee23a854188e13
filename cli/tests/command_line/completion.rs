//! Completion, as bash asks for it.

use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::hub::{Hub, key, node, ok, outcome, tagged};

/// Registers the completer, and calls it as a Tab after the arguments would.
const TAB: &str = r#"
source <(SMM_COMPLETE=bash "$0")
COMP_WORDS=(smm "$@") COMP_CWORD=$#
$(complete -p smm | sed 's/.*-F \([^ ]*\).*/\1/') smm "${!#}"
echo "${COMPREPLY[@]}"
"#;

#[test]
fn node_names_are_completed_wherever_a_node_is_named() {
    for (line, offered) in [
        ("link add h", "home"),
        ("link disable db h", "home hub"),
        ("link list --from d", "db"),
        ("node rename h", "home"),
        ("node quarantine d", "db"),
        ("audit --subject d", "db"),
        ("node add h", ""),
        ("operator revoke h", ""),
        ("node qu", "quarantine"),
    ] {
        let hub =
            Hub::answering([("200 OK", json!([node("db", "online"), node("home", "online")]))]);
        assert_eq!(tab(&hub, line), (0, format!("{offered}\n"), String::new()), "{line}");
    }
}

#[test]
fn tags_are_completed_although_bash_splits_a_word_at_its_colon() {
    for (line, offered) in [
        ("link add t", "tag:data tag:web"),
        ("link add tag : w", "web"),
        ("link add tag ", "data web"),
        ("link add tag : web h", "home hub"),
        ("node tag h", "home"),
        ("node tag home w", "web"),
        ("key add k --tag d", "data"),
        ("node show t", ""),
    ] {
        let hub = Hub::answering([ok(json!([tagged("db", "data"), tagged("home", "web")]))]);
        assert_eq!(tab(&hub, line).1, format!("{offered}\n"), "{line}");
    }
}

#[test]
fn keys_and_trusts_are_completed_from_their_own_lists() {
    for kind in ["key", "trust"] {
        let hub = Hub::answering([ok(json!([key("web"), key("ci")]))]);
        assert_eq!(tab(&hub, &format!("{kind} revoke w")).1, "web\n");
        assert_eq!(hub.asked(), [format!("GET /{kind}s")]);
    }
}

#[test]
fn a_hub_that_is_absent_or_frozen_costs_a_moment_and_no_message() {
    let hub = Hub::absent();
    assert_eq!(tab(&hub, "node show h"), (0, "\n".into(), String::new()));
    let _frozen = UnixListener::bind(hub.0.path().join("sock")).unwrap();
    let start = Instant::now();
    assert_eq!(tab(&hub, "node show h"), (0, "\n".into(), String::new()));
    assert!(start.elapsed() < Duration::from_secs(10));
}

fn tab(hub: &Hub, line: &str) -> (i32, String, String) {
    outcome(hub.program("bash").args(["-c", TAB, env!("CARGO_BIN_EXE_smm")]).args(line.split(' ')))
}
