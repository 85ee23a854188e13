//! The claims of the commands on Links, permits, requests and grants.

use std::time::Duration;

use smm_api::Selection;
use smm_model::Service;
use smm_model::access::Right::{Approve, Cut, Link};
use smm_model::access::{Deed, Pattern, PermitKind, Selector, evaluate};
use uuid::Uuid;

use super::{Claim, Claims};
use crate::commands::links::covered;
use crate::error::Result;
use crate::store::Db;

pub fn open(patterns: &[Pattern], ttl: Option<Duration>) -> Claims {
    Ok(patterns.iter().map(|it| Claim(&[Link], Deed::Open(it.clone(), ttl))).collect())
}

/// Shortening a Link ends the permits of others.
pub fn extend(db: &Db<'_>, actor: &str, patterns: &[Pattern], ttl: Duration) -> Claims {
    let (mut claims, fleet) = (open(patterns, Some(ttl))?, db.fleet()?);
    let keys = patterns.iter().flat_map(|it| fleet.expand(it));
    let keys = Vec::from_iter(keys.take(smm_api::MAX_OPEN_LINKS));
    let rules = db.rules(&keys)?;
    for key in &keys {
        let decision = evaluate(&rules, key, db.now);
        let is_shortened = decision.deciding.is_some_and(|it| it.is_live(db.now + ttl));
        let mut others = decision.permits.iter().filter(|it| it.kind != PermitKind::File);
        if is_shortened && others.any(|it| !it.is_own(actor)) {
            claims.push(Claim(&[Cut], Deed::Close(key.into())));
        }
    }
    Ok(claims)
}

pub fn disable(db: &Db<'_>, selection: &Selection) -> Claims {
    let cut = |deed| Claim(&[Cut], deed);
    Ok(match selection {
        Selection::Node(nodes) if *nodes != Selector::Any => {
            let paths = covered(db, &db.fleet()?, nodes)?.into_iter().map(Deed::Close);
            [Deed::Manage(nodes.clone())].into_iter().chain(paths).map(cut).collect()
        }
        _ => named(db, selection)?.into_iter().map(Deed::Close).map(cut).collect(),
    })
}

/// A release or an undo brings back permits that may have no end.
pub fn reopen(db: &Db<'_>, selection: &Selection) -> Claims {
    open(&named(db, selection)?, None)
}

/// Whoever gave a permit may end it.
pub fn end_permit(db: &Db<'_>, actor: &str, id: &str) -> Claims {
    let others = db.find_permit(&id.to_lowercase())?;
    let others = others.filter(|it| !it.is_own(actor) && it.approved_by.as_deref() != Some(actor));
    let paths = others.and_then(|permit| permit.paths.pattern());
    Ok(Vec::from_iter(paths.map(|paths| Claim(&[Cut], Deed::Close(paths)))))
}

pub fn approve(db: &Db<'_>, id: Uuid, seconds: Option<u64>) -> Claims {
    let request = db.request(id)?;
    let time = Duration::from_secs(seconds.unwrap_or(request.ttl_seconds));
    Ok(vec![Claim(&[Approve], Deed::Open((&request.key).into(), Some(time)))])
}

pub fn deny(db: &Db<'_>, id: Uuid) -> Claims {
    Ok(vec![Claim(&[Approve, Cut], Deed::Close((&db.request(id)?.key).into()))])
}

/// A grant stands for ever, however short each of its permits is.
pub fn resume_grant(db: &Db<'_>, id: Uuid) -> Claims {
    open(&[db.grant(id)?.pattern], None)
}

pub fn remove_grant(db: &Db<'_>, actor: &str, id: Uuid) -> Claims {
    let others = Some(db.grant(id)?).filter(|grant| grant.created_by != actor);
    Ok(Vec::from_iter(others.map(|grant| Claim(&[Cut], Deed::Close(grant.pattern)))))
}

/// Every path, unless it names some.
fn named(db: &Db<'_>, selection: &Selection) -> Result<Vec<Pattern>> {
    Ok(match selection {
        Selection::Id(id) => vec![(&db.link(*id)?.key).into()],
        Selection::Links(_) | Selection::Sets(_) => selection.patterns()?,
        Selection::All | Selection::Node(_) => {
            vec![Pattern { source: Selector::Any, target: Selector::Any, service: Service::ALL }]
        }
    })
}
