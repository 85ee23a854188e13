//! `direct` in entries and grants, and what a plan makes of it.

use smm_api::{EntryKind, Plan, Proposal};
use smm_model::Time;
use smm_model::access::{Fleet, Member, Rules};
use smm_policy::{Policy, Present};

fn is_direct(value: &str) -> Result<bool, String> {
    let read = Policy::read(&format!("links:\n  - {{from: a, to: b, port: 22, direct: {value}}}"));
    read.map(|it| it.links.values().all(|it| it.is_direct())).map_err(|it| it.to_string())
}

/// On a hub with the nodes `a` to `c`, the resource `rds`, and no Link.
fn plan(file: &str) -> Plan {
    let mut fleet =
        Fleet(["a", "b", "c"].map(|it| (it.parse().unwrap(), Member::default())).into());
    fleet.0.insert("rds".parse().unwrap(), Member { via: "c".parse().ok(), ..Member::default() });
    let mut policy = Policy::read(file).unwrap();
    policy.expand(&fleet).unwrap();
    let hub = Present {
        revision: 0,
        rules: Rules::new(fleet, Vec::new(), Vec::new()),
        in_force: Default::default(),
        patterns: Default::default(),
        direct_patterns: Default::default(),
        tags: Default::default(),
        grants: Vec::new(),
        now: Time::from_millis(0),
    };
    smm_policy::plan(&policy, &Proposal { file: file.into(), adopt: false, prune: false }, hub)
        .unwrap()
}

#[test]
fn it_takes_the_words_that_yaml_has_for_true_and_false() {
    assert_eq!(["true", "True", "'yes'", "ON"].map(is_direct), [const { Ok(true) }; 4]);
    assert_eq!(["false", "No", "off"].map(is_direct), [const { Ok(false) }; 3]);
}

#[test]
fn any_other_word_is_refused_with_its_place() {
    assert_eq!(
        is_direct("ture").unwrap_err(),
        "line 2, column 40: write `direct: true` or `direct: false`"
    );
}

#[test]
fn it_cannot_get_lost_in_a_reason() {
    let file = "links:\n  - from: a\n    to: b\n    port: 22\n    reason: |\n      why\n      direct: true\n";
    assert!(Policy::read(file).is_err_and(|it| it.message.contains("`direct` is indented")));
}

#[test]
fn two_grants_to_the_same_users_must_agree_on_it() {
    let file = "grants: [{from: a, to: b, port: 22, max: 1h}, {from: a, to: b, port: 22, max: 1h, direct: true}]";
    assert!(Policy::read(file).is_err_and(|it| it.message.contains("on other terms")));
}

#[test]
fn an_entry_with_a_selector_stands_for_its_links_in_a_plan() {
    let entries = plan("links: [{from: '*', to: b, port: 22, direct: true}]").entries;
    let steps = Vec::from_iter(entries.iter().map(|it| (it.kind, it.link.to_string())));
    assert_eq!(steps, [(EntryKind::Direct, "* -> b tcp/22".into())]);
}

#[test]
fn a_plan_warns_where_a_longer_entry_is_not_direct() {
    let plan = plan(
        "links: [{from: '*', to: b, port: 22}, {from: a, to: b, port: 22, direct: true, until: 1970-02-01}]",
    );
    assert!(plan.warnings.concat().contains("decides for a -> b tcp/22;"), "{plan:?}");
    assert!(plan.entries.iter().all(|it| it.kind != EntryKind::Direct));
}

#[test]
fn a_plan_warns_that_links_to_a_resource_stay_on_the_hub() {
    let warnings = plan("links: [{from: a, to: [b, rds], ports: [22, 23], direct: true}]").warnings;
    assert_eq!(
        warnings,
        [
            "a Link to a resource cannot go directly, so it stays on the hub: a -> rds tcp/22 and 1 more"
        ]
    );
}

#[test]
fn a_plan_that_an_earlier_release_saved_keeps_its_digest() {
    let plan =
        plan("links: [{from: a, to: b, port: 22}]\ngrants: [{from: a, to: c, port: 22, max: 1h}]");
    assert_eq!(plan.digest, "2385f20c6a1d780a4290047a1bed4ea554a32cce31436ac7824f7ba6f91b2aea");
}
