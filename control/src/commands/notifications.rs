//! Adding and removing the targets of notifications.

use std::collections::BTreeSet;

use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};
use smm_api::{AddNotificationTarget, EVENT_TYPES, MAX_NOTIFICATION_TARGETS};
use smm_model::NodeId;
use smm_model::text::{nearest, quoted};
use uuid::Uuid;

use super::ask::Keyed;
use super::change::Change;
use crate::error::{Error, Kind, Result};
use crate::notify::webhook;
use crate::store::{Closings, Db, Progress, TargetRow};

/// It is told only of what happens from now on. Gives its id.
pub fn add(change: &Change<'_>, asked: &AddNotificationTarget) -> Result<Uuid> {
    let (name, url) = (&asked.name, webhook::require_url(&asked.url)?);
    let (types, others) = (require_types(&asked.on)?, change.notification_targets()?);
    if others.iter().any(|other| other.name == *name) {
        return Err(Error::new(Kind::NameTaken, format!("there is already a target named {name}"))
            .hint(format!("to change it, run `smm notify remove {name}` first")));
    }
    if others.len() >= MAX_NOTIFICATION_TARGETS {
        let detail = format!("a hub notifies at most {MAX_NOTIFICATION_TARGETS} targets");
        return Err(Error::new(Kind::TooManyTargets, detail).hint("`smm notify remove` makes room"));
    }
    let secret = generate::<[u8; 32]>(&SystemRandom::new()).map_err(Error::internal)?.expose();
    let mut target = TargetRow {
        id: Uuid::new_v4(),
        name: name.clone(),
        url,
        secret: secret.into(),
        format: asked.format,
        types,
        reason: change.by.reason.clone(),
        created_by: change.by.actor.clone(),
        created_at: change.now,
        progress: Progress::default(),
    };
    change.announce("notify.added", "notify.add", name, details(&target))?;
    target.progress.cursor = *change.resumable()?.end();
    change.insert_notification_target(&target).map(|()| target.id)
}

/// Gives how many events were still waiting for it.
pub fn remove(change: &Change<'_>, target: &TargetRow) -> Result<u64> {
    let unsent = change.count_waiting_events(target.id)?;
    change.delete_notification_target(target.id)?;
    change.announce("notify.removed", "notify.remove", &target.name, details(target))?;
    Ok(unsent)
}

pub fn require(db: &Db<'_>, name: &NodeId) -> Result<TargetRow> {
    let all = db.notification_targets()?;
    all.iter().find(|it| it.name == *name).cloned().ok_or_else(|| {
        let near = nearest(name.as_str(), all.iter().map(|it| it.name.as_str()));
        let guess = near.map(|near| format!("did you mean \"{near}\"? ")).unwrap_or_default();
        Error::new(Kind::UnknownTarget, format!("no target named \"{name}\""))
            .hint(format!("{guess}`smm notify list` shows them all"))
    })
}

/// For a restore: a target that was removed stays so, and what was waiting for another is lost.
pub fn keep_removed(change: &Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    for target in change.notification_targets()? {
        match present.notification_target(target.id)? {
            Some(TargetRow { id, progress: mut now, .. }) => {
                if let waiting @ 1.. = present.count_waiting_events(id)? {
                    (now.lost, now.last_lost_at) = (now.lost + waiting, Some(change.now));
                }
                change.update_progress(id, |progress| *progress = now)?;
            }
            None if since.may_name(target.id)
                || present.has_removed_notification_target(target.id)? =>
            {
                remove(change, &target)?;
            }
            None => {}
        }
    }
    Ok(())
}

impl Keyed for AddNotificationTarget {
    fn key(&self) -> Uuid {
        self.idempotency_key
    }

    fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

fn require_types(asked: &[String]) -> Result<BTreeSet<String>> {
    let families = EVENT_TYPES.iter().filter_map(|it| Some(format!("{}.*", it.split_once('.')?.0)));
    let families = BTreeSet::from_iter(families);
    let known = || EVENT_TYPES.iter().copied().chain(families.iter().map(String::as_str));
    let typed = asked.iter().map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
    let types = BTreeSet::from_iter(typed);
    let Some(unknown) = types.iter().find(|it| *it != "*" && !known().any(|own| own == *it)) else {
        let none =
            || Error::invalid("no event was chosen").hint("name some, such as request.pending");
        return (!types.is_empty()).then_some(types).ok_or_else(none);
    };
    let start: String = unknown.chars().take(80).collect();
    let family = format!("{}.", start.split('.').next().unwrap_or_default());
    let kin = Vec::from_iter(known().filter(|it| it.starts_with(&family)));
    let guess = nearest(&start, known()).map(|near| format!("did you mean \"{near}\"? "));
    let choice = match kin.is_empty() {
        true => format!("the families are {}", Vec::from_iter(families.iter().cloned()).join(", ")),
        false => format!("there are {}", kin.join(", ")),
    };
    Err(Error::invalid(format!("there is no event named {}", quoted(unknown)))
        .hint(guess.unwrap_or_default() + &choice))
}

fn details(target: &TargetRow) -> Value {
    json!({"id": target.id, "site": webhook::site(&target.url), "on": target.types})
}
