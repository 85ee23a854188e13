use smm_model::LinkKey;
use smm_model::access::{Fleet, Member};
use smm_policy::{Policy, export};

const EXAMPLE: &str = include_str!("../../../../examples/policy.yaml");

fn links(text: &str) -> Vec<String> {
    Policy::read(text).unwrap().links.keys().map(LinkKey::to_string).collect()
}

fn fault(text: &str) -> String {
    Policy::read(text).err().expect(text).to_string()
}

#[test]
fn the_example_pulls_in_the_chosen_database_and_passes_its_tests() {
    let policy = Policy::read(EXAMPLE).unwrap();
    let order: Vec<_> =
        policy.layers.iter().map(|it| (&*it.name, it.needed_by.as_deref())).collect();
    assert_eq!(order, [("(links)", None), ("postgres", Some("app")), ("ssh", None), ("app", None)]);
    assert_eq!((policy.links.len(), policy.count_tests()), (8, 2));
    assert_eq!([policy.failed_tests(None), policy.doubtful_names()].concat(), []);
    assert_eq!(links(&format!("{EXAMPLE}enable: []\n")), ["bastion -> hub tcp/22"]);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let saved = format!("\u{feff}---\n\n{}\n---\n", EXAMPLE.to_uppercase()).replace('\n', " \r\n");
    assert_eq!(links(&saved), links(EXAMPLE));
    let odd_names = links("links: {from: no, to: [1e3, 010], port: '80, 81', protocol: UDP}");
    assert_eq!((odd_names.len(), &*odd_names[0]), (4, "no -> 010 udp/80"));
}

#[test]
fn a_fault_names_its_place_and_the_way_out() {
    let firewalls = "layers: {a: {provides: db}, b: {provides: db}, c: {needs: db}}\n";
    for (text, said) in [
        ("# nothing\n", "line 1, column 1: the file is empty"),
        ("links:\n", "\"links\" has no value"),
        ("layers: {a: {}}\nprofiles: {p: a}\nprofile: p\nenable:", "\"enable\" has no value"),
        ("links: []\ngroups:\n  web:", "line 3, column 3: \"web\" has no value"),
        ("- {from: a, to: b, ports: 1}", "such as `links:`"),
        ("groups: {}", "to close all, write `links: []`"),
        (
            "links:\n  - {from: a, to: b, prots: [1]}",
            "line 2, column 22: no key named \"prots\"; did you mean \"ports\"?",
        ),
        ("links:\n  - {from: a, to: b, ports: [0]}", "line 2, column 30: invalid port \"0\""),
        ("links: [{from: a, to: b, ports: [53/udp]}]", "`protocol: udp`"),
        ("links: [{from: a, to: b, ports: []}]", "this list is empty"),
        ("links: [{from: a, to: A, ports: 1}]", "source and target must differ"),
        ("links: [{from: hub, to: a, ports: 1}]", "cannot be a source"),
        ("links: []\nLinks: []", "line 2, column 1: \"links\" is given twice"),
        ("links: []\n---\nlinks: []", "a second document"),
        ("links: []\n\0layers: {}", "line 2, column 1: the file holds a NUL"),
        ("links: [\n", "line 2"),
        ("links: []\n\"\\e[2J\": 1", "\\u{1b}[2j"),
        ("links: []\ngroups: {a: [b], b: [c]}", "a group lists only nodes"),
        (
            "layers: {app: {}}\nenable: [ap]",
            "line 2, column 10: no layer named \"ap\"; did you mean \"app\"?",
        ),
        ("layers: {app: {after: shh}, ssh: {}}", "did you mean \"ssh\"?"),
        ("layers: {}\nprofiles: {live: []}\nprofile: life", "did you mean \"live\"?"),
        (
            "layers: {a: {needs: b}, b: {needs: c}, c: {needs: a}}",
            "column 21: the layers need each other: a -> b -> c -> a",
        ),
        (&format!("{firewalls}enable: c"), "db is provided by a and b; pick one"),
        (&format!("{firewalls}enable: [a, b]"), "b and a both provide db"),
        (&format!("{firewalls}choose: {{db: a}}\nenable: b"), "`choose` picks a"),
        (&format!("{firewalls}choose: {{db: c}}"), "no provider of db named \"c\""),
    ] {
        assert!(fault(text).contains(said), "{}", fault(text));
    }
}

#[test]
fn size_nesting_and_expansion_are_limited() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let nodes = Vec::from_iter((0..300).map(|n| format!("n{n}"))).join(",");
    let all =
        |ports| format!("groups: {{g: [{nodes}]}}\nlinks: [{{from: g, to: g, ports: {ports}}}]");
    for (text, said) in [
        ("#".repeat(5 << 20), "over 4 MiB"),
        (format!("links: {}{}", "[".repeat(20), "]".repeat(20)), "nested more than 12 deep"),
        (format!("a0: &a0 x\n{laughs}"), "over 600000 values"),
        (all("1-1000"), "expand to over 200000"),
        (all("1"), "at most 50000 open Links"),
    ] {
        assert!(fault(&text).contains(said), "{}", fault(&text));
    }
}

#[test]
fn brackets_that_the_parser_must_hold_whole_are_limited() {
    let listed = |commas| format!("links: []\ngroups:\n  g:\n    [{}a]", "a,".repeat(commas));
    assert_eq!(links(&listed(199_999)), [""; 0]);
    // The parser takes in a few characters before they are counted against the brackets.
    assert!(fault(&listed(200_010)).contains("hold over 200000"));
    let million = format!("[{}]", "[1],".repeat(1_000_000));
    assert!(fault(&million).contains("hold over 200000"));
}

#[test]
fn a_file_of_json_may_hold_as_many_links_as_a_hub() {
    let entry = |port| serde_json::json!({"from": "a", "to": "b", "ports": [port]});
    let file = |most| serde_json::json!({"links": Vec::from_iter((1..=most).map(entry))});
    assert_eq!(links(&file(50_000).to_string()).len(), 50_000);
    assert!(fault(&file(50_001).to_string()).contains("at most 50000"));
    assert!(fault(r#"{"lnks": []}"#).starts_with("line 1, column 2:"));
}

#[test]
fn tests_fail_both_ways_and_slips_are_pointed_out() {
    let policy = Policy::read(
        "groups: {web: [w1, w2]}
links: [{from: web, to: data, ports: 1}, {from: wbe, to: data, ports: 2}]
tests:
  - {from: web, to: data, port: 1, expect: deny}
  - {from: web, to: data, port: 2, expect: allow}
  - {from: web, to: date, port: 1, expect: deny}",
    )
    .unwrap();
    let said = |faults: Vec<smm_policy::yaml::Fault>| {
        Vec::from_iter(faults.into_iter().map(|it| it.message))
    };
    assert_eq!(
        said(policy.failed_tests(None)),
        [
            "w1 -> data tcp/1 should be denied, but line 2 allows it",
            "w1 -> data tcp/2 should be allowed, but no layer that is on has it"
        ]
    );
    assert_eq!(
        said(policy.doubtful_names()),
        [
            "\"date\" is taken for a node; did you mean \"data\"?",
            "\"wbe\" is taken for a node; did you mean \"web\"?"
        ]
    );
    let known =
        Fleet(["w1", "w2", "data"].map(|name| (name.parse().unwrap(), Member::default())).into());
    assert_eq!(
        policy.check_nodes(&known).unwrap_err().to_string(),
        "line 2, column 49: no node or group named \"wbe\"; did you mean \"web\"?"
    );
}

#[test]
fn an_export_reads_back_as_the_same_links() {
    let key = |text: String| LinkKey::from_comment(&format!("smm:{text}")).unwrap();
    let mut all: Vec<_> =
        (1..=2000).map(|port| (key(format!("a:hub:tcp:{port}")), String::new())).collect();
    all.push((key("null:123:udp:53".into()), "say \"hi\"}: #\\".into()));
    let read = Policy::read(
        &export::lines(&Vec::from_iter(all.iter().map(|(key, reason)| {
            (key.into(), export::EntryTerms { reason: reason.clone(), is_direct: false })
        })))
        .join("\n"),
    )
    .unwrap();
    assert_eq!(
        Vec::from_iter(read.links.into_iter().map(|(key, it)| (key, it.reason.to_string()))),
        all
    );
    assert_eq!(links(&export::lines(&[]).join("\n")), [""; 0]);
}

#[test]
fn the_schema_has_just_the_keys_that_are_read() {
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../../../examples/policy.schema.json")).unwrap();
    for (pointer, text) in [
        ("", "zzzzzz: 1"),
        ("/definitions/layer", "layers: {a: {zzzzzz: 1}}"),
        ("/definitions/link", "links: {zzzzzz: 1}"),
        ("/definitions/test", "links: []\ntests: {zzzzzz: 1}"),
    ] {
        let said = fault(text);
        let mut read: Vec<_> = said.split_once("there are ").unwrap().1.split(", ").collect();
        read.sort();
        let described = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
        let mut described = Vec::from_iter(described.keys());
        described.sort();
        assert_eq!(read, described);
    }
}
