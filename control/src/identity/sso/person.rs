//! What the provider says of a person, made harmless.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use smm_api::SsoProvider;
use smm_model::text::printable;

const MAX_TEXT: usize = 255;
const MAX_GROUPS: usize = 1000;
/// Leaves room in a name for a number.
const MAX_USER: usize = 48;

pub struct Vouched {
    pub subject: String,
    /// Of a-z, 0-9, `.`, `_` and `-`, with a letter or digit first and last.
    pub user: String,
    pub groups: BTreeSet<String>,
}

impl Vouched {
    /// `None` without a usable subject.
    pub(super) fn read(settings: &SsoProvider, claims: &Map<String, Value>) -> Option<Self> {
        let subject = claims.get("sub")?.as_str().filter(|it| is_plain(it))?;
        let names = [&settings.name_claim, "email", "sub"].into_iter();
        let user = names.filter_map(|name| claim(claims, name)?.as_str()).find_map(user_name);
        let groups = match claim(claims, &settings.groups_claim) {
            Some(Value::Array(all)) => &all[..],
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        let groups = groups.iter().filter_map(Value::as_str).filter(|it| is_group(it));
        Some(Self {
            subject: subject.into(),
            user: user.unwrap_or("user".into()),
            groups: groups.take(MAX_GROUPS).map(String::from).collect(),
        })
    }
}

pub fn is_group(text: &str) -> bool {
    is_plain(text)
}

/// By its whole name, which may be a URL, or else by a path with dots.
pub(super) fn claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let mut path = name.split('.');
        let first = claims.get(path.next()?)?;
        path.try_fold(first, |value, step| value.get(step))
    })
}

fn is_plain(text: &str) -> bool {
    (1..=MAX_TEXT).contains(&text.len()) && printable(text) == text
}

/// Without the domain of `alice@example.com` or `EXAMPLE\alice`.
fn user_name(given: &str) -> Option<String> {
    let own = given.split('@').next()?.rsplit('\\').next()?;
    let tame = |c: char| match c {
        '.' | '_' => c,
        _ if c.is_ascii_alphanumeric() => c.to_ascii_lowercase(),
        _ => '-',
    };
    let name = String::from_iter(own.chars().take(MAX_USER).map(tame));
    Some(name.trim_matches(['.', '_', '-']).into()).filter(|name: &String| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_user_name_keeps_only_what_is_safe_anywhere() {
        for (given, name) in [
            ("John.Doe@example.com", Some("john.doe")),
            ("EXAMPLE\\alice", Some("alice")),
            ("operator:root\x1b[2J", Some("operator-root--2j")),
            ("李", None),
        ] {
            assert_eq!(user_name(given).as_deref(), name);
        }
        assert_eq!(user_name(&"a".repeat(MAX_USER + 1)).unwrap().len(), MAX_USER);
    }

    #[test]
    fn a_claim_is_found_by_its_whole_name_or_by_a_path() {
        let claims = json!({"https://a.test/groups": 1, "realm": {"roles": 2}});
        let found = |name| claim(claims.as_object().unwrap(), name).cloned();
        assert_eq!(
            ["https://a.test/groups", "realm.roles", "realm.no"].map(found),
            [Some(json!(1)), Some(json!(2)), None]
        );
    }
}
