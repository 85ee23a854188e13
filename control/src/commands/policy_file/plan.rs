//! `smm plan`

use smm_api::{Grant, Plan, Proposal};
use smm_policy::{Policy, Present};

use crate::error::{Error, Kind, Result};
use crate::store::Db;

/// Reading takes a while, so it is done before the transaction, in which the file must then [`follow`].
pub fn read(file: &str) -> Result<Policy> {
    let policy = Policy::read(file)?;
    policy
        .failed_tests(None)
        .first()
        .map_or(Ok(policy), |fault| Err(Error::new(Kind::PolicyTestsFailed, fault)))
}

/// Gives its selectors their nodes, and keeps it usable if it names some that were renamed or removed since.
pub fn follow(db: &Db<'_>, mut policy: Policy) -> Result<Policy> {
    let fleet = db.fleet()?;
    policy.follow(db.former_names()?);
    policy.check_nodes(&fleet)?;
    policy.drop_ended(db.now)?;
    policy.expand(&fleet).map_err(|fault| Error::new(Kind::TooManyLinks, fault))?;
    policy
        .failed_tests(Some(&fleet))
        .first()
        .map_or(Ok(policy), |fault| Err(Error::new(Kind::PolicyTestsFailed, fault)))
}

pub fn plan(db: &Db<'_>, policy: &Policy, asked: &Proposal) -> Result<Plan> {
    let rules = db.all_rules()?;

    let present = Present {
        revision: db.newest_revision(&policy.name)?,
        rules,
        in_force: db.entries_in_force(&policy.name)?,
        patterns: db.patterns_in_force(Some(&policy.name))?,
        direct_patterns: db.direct_patterns_in_force(&policy.name)?,
        tags: db.known_tags()?,
        grants: db.grants()?.into_iter().map(Grant::from).collect(),
        now: db.now,
    };
    smm_policy::plan(policy, asked, present).map_err(|fault| {
        Error::new(Kind::PolicyTestsFailed, fault).hint(
            "`smm permit end ID` ends a permit that is in the way, and so does `smm apply --prune`",
        )
    })
}
