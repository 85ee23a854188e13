//! The policy file, which decides what is open.

use std::collections::BTreeSet;

use smm_model::access::Pattern;
use smm_policy::export::EntryTerms;
use smm_policy::yaml::Fault;
use smm_policy::{Policy, export};

use crate::{assert_inert, text_of};

/// Beyond this, reading a file four times over would slow the search down.
const MOST_COMPARED: usize = 500;

pub fn file(bytes: &[u8]) -> bool {
    let text = text_of(bytes);
    let policy = match Policy::read(&text) {
        Ok(policy) => policy,
        Err(fault) => {
            assert_points_into(&text, &fault);
            return false;
        }
    };
    if policy.links.len() + policy.patterns.len() > MOST_COMPARED {
        return true;
    }
    for fault in policy.failed_tests(None).iter().chain(&policy.doubtful_names()) {
        assert_points_into(&text, fault);
    }
    let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let from_windows = format!("\u{feff}{}", lines.replace('\n', "\r\n"));
    for same in [from_windows, format!("{lines}\n\n")] {
        assert_eq!(Policy::read(&same).map(|it| meaning(&it)), Ok(meaning(&policy)));
    }

    let written = export::lines(&wanted(&policy));
    written.iter().for_each(|line| assert_inert(line));
    let again = Policy::read(&written.join("\n")).expect("an export cannot be read");
    assert_eq!(paths(&again), paths(&policy), "an export opens other paths: {written:#?}");
    true
}

#[track_caller]
fn assert_points_into(text: &str, fault: &Fault) {
    assert_inert(&fault.message);
    // It may list a name of the file for each of its bytes, as a cycle of layers does.
    assert!((1..=2048 + text.len()).contains(&fault.message.len()), "{fault}");
    let last = text.matches(['\n', '\r']).count() + 2;
    assert!((1..=last).contains(&fault.place.line) && fault.place.column > 0, "{fault}");
}

fn wanted(policy: &Policy) -> Vec<(Pattern, EntryTerms)> {
    let links = policy.links.iter().map(|(key, it)| (key.into(), it));
    let patterns = policy.patterns.iter().map(|(pattern, it)| (pattern.clone(), it));
    links
        .chain(patterns)
        .map(|(pattern, it)| {
            (pattern, EntryTerms { reason: it.reason.to_string(), is_direct: it.is_direct() })
        })
        .collect()
}

fn paths(policy: &Policy) -> BTreeSet<(Pattern, bool)> {
    wanted(policy).into_iter().map(|(pattern, terms)| (pattern, terms.is_direct)).collect()
}

fn meaning(policy: &Policy) -> String {
    let each = policy.links.values().chain(policy.patterns.values());
    let terms = Vec::from_iter(each.map(|it| (it.layer, &it.check, it.until)));
    let grants =
        policy.standing.grants.iter().map(|(to, it)| (to, it.max_seconds, it.until, it.is_direct));
    let standing = (Vec::from_iter(grants), policy.standing.never.keys());
    format!("{:?}", (&policy.name, wanted(policy), terms, standing, policy.count_tests()))
}
