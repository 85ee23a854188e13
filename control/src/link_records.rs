//! Writes what `evaluate` decides into the Links' records, which the API shows and the reconciler
//! confirms. Every change and every converge comes here, and nothing else states a Link's intent.

use std::collections::BTreeSet;

use serde_json::json;
use smm_model::access::{Decision, Pattern, PermitKind, State, evaluate};
use smm_model::reconcile::LAST_MOMENT;
use smm_model::{ActualState, DesiredState, LinkKey, Time};
use uuid::Uuid;

use crate::error::Result;
use crate::store::{AT_ONCE, Author, Db, Goal, LinkRow, Terms, describe};

/// Gives the effective record of each Link that this changed.
pub fn update(db: &Db<'_>, by: &Author, keys: &BTreeSet<LinkKey>) -> Result<Vec<LinkRow>> {
    let (rules, mut changed) = (db.rules(keys)?, Vec::new());
    for keys in Vec::from_iter(&rules.with_wide_links(keys)).chunks(AT_ONCE) {
        let decided = Vec::from_iter(keys.iter().map(|key| (*key, evaluate(&rules, key, db.now))));
        let records = db.effective_links(keys.iter().copied())?;
        db.note_access(&decided)?;
        for ((key, decision), record) in decided.into_iter().zip(records) {
            if is_stale(key, record.as_ref(), &decision, db.now) {
                changed.push(match (record, terms(key, &decision)) {
                    (Some(record), Some(terms)) if record.is_live(db.now) => {
                        amend(db, by, record, terms)?
                    }
                    (former, Some(terms)) => begin(db, by, key, former, terms)?,
                    (Some(record), None) => end(db, by, record)?,
                    (None, None) => continue,
                });
            }
        }
    }
    Ok(changed)
}

/// A record that has merely run out is not stale: the converge that closes its Link ends it.
pub fn is_stale(
    key: &LinkKey,
    record: Option<&LinkRow>,
    decision: &Decision<'_>,
    now: Time,
) -> bool {
    match record.filter(|record| record.is_live(now)) {
        Some(record) => terms(key, decision).as_ref() != Some(&record.terms),
        // The kernel may end a Link a moment early, and it is not opened again for that moment.
        None => decision.deciding.is_some_and(|permit| permit.is_live(now + LAST_MOMENT)),
    }
}

/// With no actor, it has expired.
pub fn ended(record: LinkRow, actor: Option<&str>, now: Time) -> LinkRow {
    LinkRow {
        desired: DesiredState::Disabled,
        actual: ActualState::Disconnecting,
        terms: Terms { drains_until: None, is_direct: false, direct_until: None, ..record.terms },
        disabled_by: actor.map(String::from),
        version: record.version + 1,
        updated_at: now,
        last_error: None,
        ..record
    }
}

fn terms(key: &LinkKey, decision: &Decision<'_>) -> Option<Terms> {
    let goal = match decision.state {
        State::Open => Goal::Open,
        State::Draining(_) => Goal::Draining,
        State::Stopped(_) => Goal::Stopped,
        State::Waiting => Goal::Waiting,
        State::Closed => return None,
    };
    let (permit, direct) = (decision.deciding?, decision.direct());
    let drains = decision
        .blocks
        .iter()
        .chain(&decision.partial_blocks)
        .filter_map(|block| block.drains_until);

    let passing = decision.pieces.iter().filter(|it| !it.is_draining).map(|it| it.service);
    Some(Terms {
        goal,
        expires_at: permit.ends_at,
        drains_until: drains.min(),
        holes: if goal == Goal::Open { key.service().without(passing) } else { Vec::new() },
        is_direct: direct.is_some(),
        direct_until: direct.and_then(|it| it.ends_at).filter(|end| permit.is_live(*end)),
        manager: permit.kind,
        reason: permit.reason.clone(),
    })
}

fn begin(
    db: &Db<'_>,
    by: &Author,
    key: &LinkKey,
    former: Option<LinkRow>,
    terms: Terms,
) -> Result<LinkRow> {
    let mut version = 1;
    if let Some(mut former) = former {
        if former.desired == DesiredState::Active {
            former = ended(former, None, db.now);
            db.emit("link.expired", former.id, &describe(key))?;
        }
        version += former.version;
        db.put_link(&LinkRow { effective: false, ..former })?;
    }
    let record = LinkRow {
        key: key.clone(),
        id: Uuid::new_v4(),
        version,
        effective: true,
        desired: DesiredState::Active,
        actual: ActualState::Connecting,
        ttl_seconds: seconds_left(&terms, db.now),
        terms,
        created_by: by.actor.clone(),
        disabled_by: None,
        created_at: db.now,
        updated_at: db.now,
        last_error: None,
        earlier_bytes: 0,
        follows_unconfirmed: false,
    };
    db.put_link(&record)?;
    let details = marked(timed(key, record.terms.expires_at), record.terms.is_direct);
    let by = Author { reason: record.terms.reason.clone(), ..by.clone() };
    db.audit(&by, "link.create", record.id, details).map(|()| record)
}

fn amend(db: &Db<'_>, by: &Author, mut record: LinkRow, terms: Terms) -> Result<LinkRow> {
    use ActualState::{Active, Connecting, Disconnecting, Draining, Partial};
    let before = std::mem::replace(&mut record.terms, terms);
    let (terms, details) = (&record.terms, timed(&record.key, record.terms.expires_at));
    let has_new_end = terms.expires_at != before.expires_at;
    if has_new_end {
        record.ttl_seconds = seconds_left(terms, db.now);
        db.emit("link.extended", record.id, &details)?;
    }
    if terms.is_direct != before.is_direct {
        let mut details = details.clone();
        details["direct"] = terms.is_direct.into();
        db.emit("link.rerouted", record.id, &details)?;
        db.audit(by, "link.reroute", record.id, details)?;
    }
    let action = match (before.drains_until, terms.drains_until) {
        (None, Some(_)) => Some("link.drain"),
        (Some(_), None) => Some("link.reopen"),
        _ => (has_new_end && before.manager == PermitKind::File).then_some("link.shorten"),
    };
    action.map_or(Ok(()), |action| db.audit(by, action, record.id, details))?;
    let has_new_goal = (terms.goal, terms.drains_until) != (before.goal, before.drains_until);
    record.actual = match (terms.goal, record.actual) {
        // A closing that is not confirmed must still end the connections, whatever follows it.
        (_, unconfirmed @ (Disconnecting | Partial)) => unconfirmed,
        (Goal::Open, _) if has_new_goal => Connecting,
        (Goal::Open, Active) if has_new_end || terms.holes != before.holes => Connecting,
        (Goal::Draining, Draining) if has_new_end => Disconnecting,
        _ if has_new_goal => Disconnecting,
        (_, actual) => actual,
    };
    (record.version, record.updated_at) = (record.version + 1, db.now);
    db.put_link(&record).map(|()| record)
}

fn end(db: &Db<'_>, by: &Author, record: LinkRow) -> Result<LinkRow> {
    let record = ended(record, Some(&by.actor), db.now);
    db.put_link(&record)?;
    db.audit(by, "link.disable", record.id, describe(&record.key)).map(|()| record)
}

fn seconds_left(terms: &Terms, now: Time) -> u64 {
    terms.expires_at.map_or(0, |end| end.since(now).as_secs())
}

/// The details of an event or an audit record, which say so if it is of something direct.
pub fn marked(mut details: serde_json::Value, is_direct: bool) -> serde_json::Value {
    if is_direct {
        details["direct"] = true.into();
    }
    details
}

/// As [`describe`], with an end.
pub fn timed(key: impl Into<Pattern>, end: Option<Time>) -> serde_json::Value {
    let mut details = describe(key);
    details["expiresAt"] = json!(end);
    details
}
