//! Applying the policy file. It stores intent only, as any other change to Links does.

pub mod holds;
mod plan;

pub use plan::plan;

use axum::http::StatusCode;
use serde_json::json;
use smm_api::{ApplyPlan, Link, LinkFilter, Manager, Plan, PlanAction, PlanApplied};
use smm_model::LinkKey;
use smm_policy::Policy;
use smm_policy::yaml::Fault;

use crate::error::{Error, Result};
use crate::links::{self, Author, Touched};
use crate::nodes;
use crate::store::Db;

/// Reading takes a while, so it is done before the transaction.
pub fn read(file: &str) -> Result<Policy> {
    let policy = Policy::read(file)?;
    policy.failed_tests().first().map_or(Ok(policy), |fault| {
        Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, "policy-tests-failed", fault))
    })
}

pub fn apply(
    db: &Db<'_>,
    by: Author<'_>,
    policy: &Policy,
    asked: &ApplyPlan,
) -> Result<(PlanApplied, Touched)> {
    let plan = confirm(db, policy, asked)?;
    if plan.needs_order(asked.rollout.as_ref()) {
        return Err(stale("the hub changed while the plan was being read".into()));
    }
    // What an earlier apply left unconfirmed must not pass for done.
    let mut touched = Touched::default();
    let is_unconfirmed = |link: &Link| link.managed_by == Manager::File && link.is_drifted();
    touched.ids.extend(
        db.open_links(LinkFilter::default())?.into_iter().filter(is_unconfirmed).map(|it| it.id),
    );
    let is_same = plan.steps.is_empty()
        && plan.revision > 0
        && db.revision(plan.revision)?.file.as_ref() == Some(&asked.proposal.file);
    if is_same {
        return Ok((PlanApplied { revision: plan.revision, changed: 0, order: None }, touched));
    }
    let revision = record(db, by, policy, &plan, &asked.proposal.file)?;
    for step in &plan.steps {
        match step.action {
            PlanAction::Open => open(db, by, &step.link, &mut touched).map(drop)?,
            PlanAction::Adopt => adopt(db, by, &step.link, &mut touched)?,
            PlanAction::Check => {}
            PlanAction::Close => close(db, by, &step.link, &mut touched)?,
        }
    }
    db.forget_unwanted()?;
    links::require_room(db, &touched)?;
    Ok((PlanApplied { revision, changed: plan.steps.len(), order: None }, touched))
}

/// The plan, if it is still the one that the caller was shown.
pub fn confirm(db: &Db<'_>, policy: &Policy, asked: &ApplyPlan) -> Result<Plan> {
    if let Some(order) = db.open_orders()?.iter().find(|order| order.revision.is_some()) {
        let detail = format!("change order {} is still applying a file", order.id);
        return Err(Error::conflict("order-under-way", detail)
            .hint("wait for it, or `smm change abort` or `rollback` it"));
    }
    let newest = db.newest_revision()?;
    if newest != asked.revision {
        let from = asked.revision;
        return Err(stale(format!("the plan is from revision {from}, and the hub is at {newest}")));
    }
    Some(plan(db, policy, asked.proposal.adopt)?)
        .filter(|plan| plan.digest == asked.digest)
        .ok_or_else(|| stale("Links or nodes have changed since the plan was made".into()))
}

/// Makes it the newest revision, and changes no Link.
pub fn record(
    db: &Db<'_>,
    by: Author<'_>,
    policy: &Policy,
    plan: &Plan,
    file: &str,
) -> Result<u64> {
    db.want(policy)?;
    add_revision(
        db,
        by,
        [PlanAction::Open, PlanAction::Adopt, PlanAction::Close].map(|it| plan.count(it)),
        file,
    )
}

/// With how many Links it opens, adopts and closes.
pub fn add_revision(db: &Db<'_>, by: Author<'_>, counts: [usize; 3], file: &str) -> Result<u64> {
    let revision = db.add_revision(counts, file, by.actor, by.reason)?;
    let details = json!({"changed": counts.iter().sum::<usize>()});
    db.emit("policy.applied", revision, &details)?;
    by.did(db, "policy.apply", revision, details).map(|()| revision)
}

/// Opens one of the file's Links. Under a quarantine it waits, suspended. False if it is held, or a
/// node is gone.
pub fn open(db: &Db<'_>, by: Author<'_>, key: &LinkKey, touched: &mut Touched) -> Result<bool> {
    let Some(row) = db.file_link(key)?.filter(|row| row.held_by.is_none()) else {
        return Ok(false);
    };
    match links::live(db, key)? {
        Some(link) => touched.push(link.id, false),
        None if !nodes::are_present(db, key)? => return Ok(false),
        None => {
            let by = Author {
                reason: if row.reason.is_empty() { by.reason } else { &row.reason },
                ..by
            };
            touched.push(links::create(db, by, key, None, Manager::File)?, true);
        }
    }
    Ok(true)
}

pub fn adopt(db: &Db<'_>, by: Author<'_>, key: &LinkKey, touched: &mut Touched) -> Result<()> {
    let Some(link) = links::live(db, key)? else { return Ok(()) };
    db.set_manager(link.id, Manager::File)?;
    if link.expires_at.is_some() {
        links::set_lifetime(db, &link, None)?;
    }
    touched.push(link.id, true);
    by.did(db, "link.adopt", link.id, links::describe(key))
}

/// One that is not the file's is left alone.
pub fn close(db: &Db<'_>, by: Author<'_>, key: &LinkKey, touched: &mut Touched) -> Result<()> {
    let Some(link) = links::live(db, key)?.filter(|link| link.managed_by == Manager::File) else {
        return Ok(());
    };
    touched.push(link.id, true);
    links::end(db, by, &link)
}

fn stale(detail: String) -> Error {
    Error::conflict("plan-stale", detail).hint("nothing changed; make the plan again")
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid-file", fault)
    }
}
