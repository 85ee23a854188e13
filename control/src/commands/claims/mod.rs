//! What each command needs of its caller's rights and scope.
//!
//! A command states its claims with `Change::claim` before it does anything. One that states none
//! is refused to every operator who has a scope.

pub mod links;
pub mod nodes;
pub mod operators;
pub mod policy;

use smm_model::access::{Deed, Right};

use crate::error::{Error, Result};
use crate::identity::access::require_one;
use crate::identity::caller::Caller;
use crate::store::Db;

/// The caller needs one of these rights, in a scope that covers the deed.
pub struct Claim(pub &'static [Right], pub Deed);

pub type Claims = Result<Vec<Claim>>;

/// `claims` takes the caller's name in the audit. It is not asked about an operator who may do everything.
pub(super) fn check(
    db: &Db<'_>,
    caller: &Caller,
    claims: impl FnOnce(&Db<'_>, &str) -> Claims,
) -> Result<()> {
    let Caller { actor, rights, .. } = caller;
    if rights.is_everything() {
        return Ok(());
    }
    let fleet = db.fleet()?;
    for Claim(any_of, deed) in claims(db, actor)? {
        if !rights.allow(any_of, &deed, &fleet) {
            let detail = format!("{actor} may not {deed}");
            return Err(match require_one(caller, any_of) {
                Ok(()) => Error::forbidden(detail).hint(format!("{actor} may {rights}")),
                Err(lack) => Error { detail: format!("{detail}: {}", lack.detail), ..lack },
            });
        }
    }
    Ok(())
}

/// For a command that must refuse an operator with a scope before it says anything else.
pub fn whole_hub() -> Claims {
    Ok(vec![Claim(&[Right::Admin], Deed::Anything)])
}
