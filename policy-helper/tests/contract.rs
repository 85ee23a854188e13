//! The helper's contract, in test mode: no root, no nftables.

use serde_json::{Value, json};
use tempfile::TempDir;

const NODES: &str = "a\t10.77.0.2\t-\tactive\nb\t10.77.0.3\t-\tactive\nlate\t10.77.0.4\t-\treserved\n\
                     short\t10.77.0.5\nloud\t10.77.0.6\t-\tACTIVE\nlost\tnowhere\t-\tactive\n";
const LISTING: &str = "table inet ochenstarik_smm {\r\n chain links { # handle 1\r\n\
    ip saddr 10.77.0.2 ip daddr 10.77.0.3 tcp dport 22 counter accept comment \"smm:a:b:tcp:22\" # handle 5\r\n\
    ip saddr 10.77.0.2 ip daddr 10.77.0.3 tcp dport 22 counter accept comment \"smm:a:b:tcp:22\" # handle 6\r\n\
    accept comment \"smm:gone:b:udp:53\" # handle 7\r\n\
    limit rate 1/second log comment \"theirs\" # handle 8\r\n\
    accept comment \"smm:a:b:tcp:99999\" # handle 9\r\n drop # handle 10\r\n }\r\n}\r\n";
const KEY: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";
const OTHER_KEY: &str = "AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=";
const GENERATION: &str = "0b0e8a52-4c0b-4f3e-9d53-0f6a1d1f2c3a";

struct Helper(TempDir, Vec<(&'static str, &'static str)>);

impl Helper {
    fn new(listing: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("nodes"), NODES).unwrap();
        std::fs::write(folder.path().join("listing"), listing).unwrap();
        Self(folder, Vec::new())
    }

    fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.1.push((name, value));
        self
    }

    fn run(&self, line: &str) -> (i32, String, String) {
        self.feed(line, "")
    }

    fn feed(&self, line: &str, stdin: &str) -> (i32, String, String) {
        let output = assert_cmd::Command::new(env!("CARGO_BIN_EXE_smm-policy-helper"))
            .args(line.split_whitespace())
            .env_clear()
            .env("SMM_POLICY_TESTING", "1")
            .env("SMM_POLICY_STATE_FILE", self.0.path().join("nodes"))
            .env("SMM_POLICY_LISTING_FILE", self.0.path().join("listing"))
            .env("SMM_POLICY_RECONCILE_MARKER", self.0.path().join("mesh/marker"))
            .envs(self.1.iter().copied())
            .write_stdin(stdin)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn prints(&self, line: &str) -> String {
        let (code, stdout, stderr) = self.run(line);
        assert_eq!(code, 0, "{line}: {stderr}");
        stdout
    }

    fn refuses(&self, line: &str, code: i32) -> String {
        let (found, stdout, stderr) = self.run(line);
        assert_eq!((found, stdout.as_str()), (code, ""), "{line}: {stderr}");
        stderr
    }
}

#[test]
fn the_argument_count_is_checked_before_anything_else() {
    let helper = Helper::new("").with("SMM_POLICY_FIREWALL_UNAVAILABLE", "1");
    let counts = [
        ("link-list", 0),
        ("link-connect", 5),
        ("link-disconnect", 4),
        ("link-status", 4),
        ("link-apply", 0),
    ];
    let more =
        [("reconcile-status", 0), ("reconcile-complete", 1), ("peer-add", 3), ("peer-remove", 1)];
    for (action, right) in counts.into_iter().chain(more) {
        for count in (0..7).filter(|count| *count != right) {
            let said = helper.refuses(&format!("{action} {}", "! ".repeat(count)), 78);
            assert!(
                said.starts_with(&format!("policy helper: usage: smm-policy-helper {action}")),
                "{said}"
            );
        }
    }
    assert!(helper.refuses("", 78).contains("usage"));
    assert!(helper.refuses("flush", 78).contains("unknown action \"flush\""));
}

#[test]
fn every_operand_is_checked() {
    for (operands, cause) in [
        ("a a tcp 22 0", "must differ"),
        ("hub a tcp 22 0", "cannot be a source"),
        ("a;drop b tcp 22 0", "invalid name"),
        ("a b icmp 22 0", "invalid protocol"),
        ("a b tcp 0 0", "invalid port"),
        ("a b tcp 65536 0", "invalid port"),
        ("a b tcp 22 525601", "invalid TTL"),
        ("a b tcp 22 -1", "invalid TTL"),
    ] {
        let said = Helper::new("").refuses(&format!("link-connect {operands}"), 78);
        assert!(said.starts_with("policy helper: ") && said.contains(cause), "{said}");
    }
}

#[test]
fn link_list_keeps_duplicates_skips_foreign_rules_and_reports_forged_ones() {
    let rows = "a\tb\ttcp\t22\na\tb\ttcp\t22\ngone\tb\tudp\t53\n";
    let warning = "policy helper: forged managed comment ignored: smm:a:b:tcp:99999\n";
    assert_eq!(Helper::new(LISTING).run("link-list"), (0, rows.into(), warning.into()));
    assert_eq!(Helper::new("").run("link-list"), (0, String::new(), String::new()));

    let document: Value =
        serde_json::from_str(&Helper::new(LISTING).prints("link-list --json")).unwrap();
    assert_eq!(document["version"], 1);
    assert_eq!(document["links"][0]["rules"][1], json!({"from": "10.77.0.2", "to": "10.77.0.3"}));
}

#[test]
fn connect_leaves_exactly_one_rule() {
    let fresh = Helper::new("").prints("link-connect a hub udp 53 30");
    let rule = "add rule inet ochenstarik_smm links ip saddr 10.77.0.2 ip daddr 10.77.0.1 udp dport 53 \
                counter accept comment \"smm:a:hub:udp:53\"\n";
    assert!(fresh.contains(rule), "{fresh}");
    assert!(fresh.ends_with(
        "{ 10.77.0.2 . 10.77.0.1 . udp . 53 timeout 1800s comment \"smm:a:hub:udp:53\" }\n"
    ));
    let doubled = Helper::new(LISTING).prints("link-connect a b tcp 22 0");
    assert_eq!(doubled, "delete rule inet ochenstarik_smm links handle 6\n");
}

#[test]
fn disconnect_removes_every_copy_whatever_the_nodes() {
    let helper = Helper::new(LISTING);
    std::fs::write(helper.0.path().join("nodes"), b"\xff\x00").unwrap();
    let handles = |line| -> Vec<String> {
        helper
            .prints(line)
            .lines()
            .filter_map(|line| Some(line.split_once("handle ")?.1.into()))
            .collect()
    };
    assert_eq!(handles("link-disconnect a b tcp 22"), ["5", "6"]);
    assert_eq!(handles("link-disconnect gone b udp 53"), ["7"]);
    assert_eq!(helper.prints("link-status a b tcp 22"), "active\n");
    assert_eq!(helper.prints("link-status b a tcp 22"), "disabled\n");
}

#[test]
fn a_disconnect_that_finds_no_rule_names_the_comment_that_it_looked_for() {
    for listing in ["", LISTING] {
        let printed = Helper::new(listing).prints("link-disconnect a b tcp 23");
        assert_eq!(printed, "# no rule has the comment \"smm:a:b:tcp:23\"\n");
    }
}

#[test]
fn each_failure_has_its_code_and_message() {
    for (node, code, said) in [
        ("late", 80, "mesh.node-not-activated\n"),
        ("unknown", 80, "mesh.node-not-activated\n"),
        ("short", 78, "policy helper: invalid mesh node record: short\n"),
        ("loud", 78, "policy helper: invalid mesh node status: loud\n"),
        ("lost", 78, "policy helper: node has no valid mesh address: lost\n"),
    ] {
        assert_eq!(Helper::new("").refuses(&format!("link-connect a {node} tcp 22 0"), code), said);
    }
    for line in [
        "link-list",
        "link-connect a b tcp 1 0",
        "link-disconnect a b tcp 1",
        "link-status a b tcp 1",
    ] {
        let absent = Helper::new(LISTING).with("SMM_POLICY_FIREWALL_UNAVAILABLE", "1");
        assert_eq!(absent.refuses(line, 79), "mesh.firewall-unavailable\n");
        let broken =
            Helper::new(LISTING).with("SMM_POLICY_FIREWALL_ERROR", "No such file or directory");
        assert_eq!(
            broken.refuses(line, 78),
            "policy helper: nft failed: No such file or directory\n"
        );
    }
}

#[test]
fn apply_disconnects_first_and_refuses_entries_one_by_one() {
    let key = |source: &str, port: u32| json!({"source": source, "target": "b", "protocol": "tcp", "port": port});
    let document = json!({"version": 1, "changes": [
        {"connect": {"key": key("a", 80), "deadline": null}},
        {"connect": {"key": key("a", 0), "deadline": null}},
        {"connect": {"key": key("late", 80), "deadline": null}},
        {"connect": {"key": key("a", 22), "deadline": "2001-01-01T00:00:00Z"}},
        {"connect": {"key": key("a", 22), "deadline": null}},
    ]})
    .to_string();
    let (code, stdout, _) = Helper::new(LISTING).feed("link-apply", &document);
    assert_eq!(code, 0);
    assert!(stdout.rfind("delete rule").unwrap() < stdout.find("add rule").unwrap());
    let answer: Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    let seen = answer["outcomes"].as_array().unwrap().iter();
    let seen: Vec<_> = seen
        .map(|o| (o["refusal"]["code"].as_u64(), o["fact"]["rules"].as_array().map(Vec::len)))
        .collect();
    assert_eq!(
        seen,
        [
            (None, Some(1)),
            (Some(78), None),
            (Some(80), Some(0)),
            (None, Some(0)),
            (Some(78), Some(0))
        ]
    );

    for bad in
        [&document[..document.len() - 2], "", &document.replace("\"version\":1", "\"version\":2")]
    {
        let (code, stdout, stderr) = Helper::new(LISTING).feed("link-apply", bad);
        assert_eq!((code, stdout.as_str()), (78, ""), "{stderr}");
    }
}

#[test]
fn only_the_standing_generation_consumes_the_marker() {
    let helper = Helper::new("");
    assert_eq!(helper.prints("reconcile-status"), "complete\n", "with no mesh folder");
    std::fs::create_dir(helper.0.path().join("mesh")).unwrap();
    std::fs::write(helper.0.path().join("mesh/marker"), format!("{GENERATION}\n")).unwrap();
    assert_eq!(
        helper.prints(&format!("reconcile-complete {}", GENERATION.replace('a', "b"))),
        "complete\n"
    );
    assert_eq!(helper.prints("reconcile-status"), format!("requested:{GENERATION}\n"));
    assert_eq!(helper.prints(&format!("reconcile-complete {GENERATION}")), "complete\n");
    assert_eq!(helper.prints("reconcile-status"), "complete\n");
    helper.refuses("reconcile-complete ../x", 78);
}

#[test]
fn a_refused_peer_leaves_the_file_as_it_was() {
    let helper = Helper::new("");
    let nodes = || std::fs::read_to_string(helper.0.path().join("nodes")).unwrap();
    helper.prints(&format!("peer-add c 10.77.0.9 {KEY}"));
    let before = nodes();
    assert!(
        before.contains(&format!("c\t10.77.0.9\t{KEY}\tactive\n"))
            && before.contains("short\t10.77.0.5\n")
    );
    for (operands, cause) in [
        (format!("d 10.77.0.1 {OTHER_KEY}"), "hub's own address"),
        (format!("d 10.78.0.2 {OTHER_KEY}"), "outside the mesh network"),
        (format!("c 10.77.0.2 {OTHER_KEY}"), "duplicate address"),
        (format!("short 10.77.0.2 {OTHER_KEY}"), "duplicate address"),
        (format!("d 10.77.0.10 {KEY}"), "duplicate key"),
        (format!("hub 10.77.0.10 {OTHER_KEY}"), "reserved"),
        ("d 10.77.0.10 key".into(), "invalid public key"),
    ] {
        assert!(helper.refuses(&format!("peer-add {operands}"), 78).contains(cause), "{operands}");
        assert_eq!(nodes(), before, "{operands}");
    }
    helper.prints("peer-remove c");
    assert!(!nodes().contains(KEY));
}

#[test]
fn lanes_refuse_unknown_connections_before_a_link_opens_on_them() {
    let (stdout, refused) = connect_and_refuse(&["tcp"]);
    let lane =
        "add element inet ochenstarik_smm refusing_unknown { 10.77.0.2 . 10.77.0.3 . tcp . 80 }";
    assert!(stdout.find(lane).unwrap() < stdout.find("add rule").unwrap(), "{stdout}");
    assert_eq!(refused, [false, false]);
}

#[test]
fn no_link_opens_on_the_lanes_of_a_change_that_is_refused() {
    let (stdout, refused) = connect_and_refuse(&["tcp", "ping"]);
    assert!(!stdout.contains("add rule"), "{stdout}");
    assert_eq!(refused, [true, true]);
}

/// What the helper prints, and which of the two changes it refuses.
fn connect_and_refuse(protocols: &[&str]) -> (String, Vec<bool>) {
    let lane = |it| json!({"from": "10.77.0.2", "to": "10.77.0.3", "protocol": it, "port": 80});
    let key = json!({"source": "a", "target": "b", "protocol": "tcp", "port": 80});
    let document = json!({"version": 1, "ruleHandles": [], "changes": [
        {"connect": {"key": key, "deadline": null}},
        {"refuseUnknown": {"lanes": Vec::from_iter(protocols.iter().map(lane))}},
    ]});
    let (_, stdout, _) = Helper::new("").feed("link-apply", &document.to_string());
    let answer: Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    let outcomes = answer["outcomes"].as_array().unwrap().iter();
    (stdout, outcomes.map(|it| !it["refusal"].is_null()).collect())
}
