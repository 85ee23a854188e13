//! What to tell an operator who asks for a direct path, or has just given one up.

use std::collections::BTreeMap;

use smm_model::access::Pattern;

use crate::error::Result;
use crate::store::Db;

/// One for each reason that some of these can never go directly.
pub fn kept_on_hub(db: &Db<'_>, asked: &[Pattern]) -> Result<Vec<String>> {
    let (fleet, mut kinds) = (db.fleet()?, BTreeMap::<_, Vec<_>>::new());
    for pattern in asked {
        if let Some(kind) = fleet.kind_kept_on_hub(pattern) {
            kinds.entry(kind).or_default().push(pattern.clone());
        }
    }
    let warning = |(kind, all): (_, Vec<_>)| {
        Some(format!("{kind} cannot go directly, so it stays on the hub: {}", first_of(&all)?))
    };
    Ok(kinds.into_iter().filter_map(warning).collect())
}

pub fn no_longer_direct(restated: &[Pattern]) -> Option<String> {
    let paths = first_of(restated)?;
    Some(format!("your permit for {paths} is no longer direct; add it with --direct to keep that"))
}

fn first_of(patterns: &[Pattern]) -> Option<String> {
    Some(match patterns.split_first()? {
        (only, []) => only.to_string(),
        (first, rest) => format!("{first} and {} more", rest.len()),
    })
}
