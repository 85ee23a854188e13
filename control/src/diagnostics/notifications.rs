//! How the targets of notifications fare.

use std::time::Duration;

use smm_api::{DeliveryStatus, NotificationTarget};
use smm_model::check::Check;
use smm_model::text::count;

use crate::error::Result;
use crate::notify::webhook;
use crate::store::{Db, TargetRow};

/// How long `doctor` speaks of a loss.
const RECENT: Duration = Duration::from_hours(24);

pub fn all(db: &Db<'_>) -> Result<Vec<NotificationTarget>> {
    db.notification_targets()?.into_iter().map(|target| show(db, target)).collect()
}

pub fn show(db: &Db<'_>, target: TargetRow) -> Result<NotificationTarget> {
    let progress = target.progress;
    Ok(NotificationTarget {
        name: target.name,
        site: webhook::site(&target.url),
        on: target.types,
        format: target.format,
        status: match (&progress.failure, progress.last_delivered_at) {
            (Some(_), _) => DeliveryStatus::Failing,
            (None, Some(_)) => DeliveryStatus::Delivered,
            (None, None) => DeliveryStatus::Untried,
        },
        waiting: db.count_waiting_events(target.id)?,
        last_delivered_at: progress.last_delivered_at,
        failure: progress.failure,
        lost: progress.lost,
        last_lost_at: progress.last_lost_at,
        reason: target.reason,
        created_by: target.created_by,
        created_at: target.created_at,
    })
}

pub fn checks(db: &Db<'_>) -> Result<Vec<Check>> {
    const NAME: &str = "notifications";
    let check = |NotificationTarget { name, failure, waiting, last_lost_at, status, .. }| {
        let test = format!("smm notify test {name}");
        match (failure, last_lost_at.filter(|at| db.now.since(*at) < RECENT)) {
            (Some(it), _) => {
                let waiting = count(waiting as usize, "event");
                let detail = format!(
                    "{name} has failed since {:.0}, with {waiting} waiting: {}",
                    it.since, it.cause
                );
                Check::fault(NAME, detail, format!("{test}  # once the receiver is mended"))
            }
            (None, Some(at)) => Check::warning(
                NAME,
                format!("events for {name} were given up at {at:.0}"),
                "smm events  # shows what has happened",
            ),
            _ if status == DeliveryStatus::Untried => {
                Check::warning(NAME, format!("nothing has been sent to {name} yet"), test)
            }
            _ => Check::ok(NAME, format!("{name} took its last message")),
        }
    };
    Ok(all(db)?.into_iter().map(check).collect())
}
