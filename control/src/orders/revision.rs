//! An apply's revision is the newest from the order's start, so that a disable can hold any of its
//! Links. A rollback makes the one before it the newest again.

use smm_api::{Action, Manager, Order, Task};
use smm_model::ActualState;

use crate::error::{Error, Result};
use crate::links::{self, Author, Touched};
use crate::store::Db;

pub fn require_newest(db: &Db<'_>, order: &Order) -> Result<()> {
    let (head, newest) = (&order.head, db.newest_revision()?);
    let was_taken_back = head.batch > head.batches;
    match head.revision {
        Some(own) if newest != own + u64::from(was_taken_back) => Err(Error::conflict(
            "order-superseded",
            format!("revision {newest} has been applied since"),
        )
        .hint(format!("`smm apply --revision {}` goes back to before this order", own - 1))),
        _ => Ok(()),
    }
}

/// For a task that is done or skipped. A Link that was closed at the time has not been checked.
pub fn note_checked(db: &Db<'_>, task: &Task) -> Result<()> {
    let Action::Check { probes, .. } = &task.action else { return Ok(()) };
    for key in probes.iter().filter_map(|probe| probe.link_from(&task.node)) {
        if links::live(db, &key)?.is_some_and(|link| link.actual_state == ActualState::Active) {
            db.set_unchecked(&key, false)?;
        }
    }
    Ok(())
}

pub fn take_back(
    db: &Db<'_>,
    order: &Order,
    actor: Option<&str>,
    touched: &mut Touched,
) -> Result<()> {
    let (head, newest) = (&order.head, db.newest_revision()?);
    if head.revision != Some(newest) {
        return Ok(());
    }
    let reason = format!("rollback of change order {}", head.id);
    let by = Author { actor: actor.unwrap_or(&head.created_by), reason: &reason };
    let (mut opened, mut closed) = (0, 0);
    for task in order.tasks.iter().filter(|task| order.stages[task.stage].batch == head.batch) {
        match &task.action {
            Action::Open { links } => opened += links.len(),
            Action::Close { links } => closed += links.len(),
            _ => {}
        }
    }
    let former = if newest > 1 { db.revision(newest - 1)?.file } else { None };
    crate::policy::add_revision(
        db,
        by,
        [opened, 0, closed],
        former.as_deref().unwrap_or("links: []\n"),
    )?;
    db.want_as_before()?;
    for before in db.adoptions(head.id)? {
        let now = links::live(db, &before.key()?)?;
        if let Some(link) =
            now.filter(|link| link.id == before.id && link.managed_by == Manager::File)
        {
            db.set_manager(link.id, before.managed_by)?;
            if let Some(end) = before.expires_at {
                links::set_lifetime(db, &link, Some(end.since(db.now)))?;
                touched.push(link.id, true);
            }
        }
    }
    Ok(())
}
