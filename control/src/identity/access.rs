//! Who may use a route. A route cannot be added without saying so.

use smm_api::Role;
use smm_model::access::Right;

use super::caller::{Caller, Proof};
use crate::error::{Error, Result};

/// Where it lists rights, an operator needs one of them. With an empty list, the command decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Public,
    AnyIdentity,
    /// Any identity, and an agent whose certificate has expired.
    Renewal,
    Agent,
    /// An agent, whose last check stands for a minute, or for as long as the database fails.
    KnownAgent,
    Automation,
    /// Any operator. The handler shows only what the caller's `Sight` takes in.
    InScope,
    Look(&'static [Right]),
    /// With a scope, the caller needs one that covers what the command claims.
    Change(&'static [Right]),
    /// Any operator, but not from the console, where a session could then renew itself.
    SignIn,
    /// As `Change`, but not from the console, where a session could then make itself an operator.
    Invite(&'static [Right]),
}

impl Access {
    /// The heading of its routes in the OpenAPI document.
    pub fn heading(self) -> String {
        match self {
            Self::Public => "Anyone".into(),
            Self::AnyIdentity | Self::Renewal => "Any identity".into(),
            Self::Agent | Self::KnownAgent => "Agents".into(),
            Self::Automation => "Automations".into(),
            Self::InScope | Self::SignIn | Self::Change([]) | Self::Invite([]) => {
                "Any operator".into()
            }
            _ => format!("Operators who may {}", one_of(self.rights())),
        }
    }

    pub fn rights(self) -> &'static [Right] {
        match self {
            Self::Look(rights) | Self::Change(rights) | Self::Invite(rights) => rights,
            _ => &[],
        }
    }

    pub fn admit(self, caller: &Caller) -> Result<()> {
        let needed = match self {
            Self::Public | Self::AnyIdentity | Self::Renewal => caller.role,
            Self::Agent | Self::KnownAgent => Role::Agent,
            Self::Automation => Role::Automation,
            _ => Role::Operator,
        };
        if caller.role != needed {
            Err(Error::forbidden(format!(
                "this route is for the role {needed}, and {} is an {}",
                caller.actor, caller.role
            )))
        } else if matches!(self, Self::Renewal | Self::SignIn | Self::Invite(_))
            && matches!(caller.proof, Proof::Console(_))
        {
            Err(Error::forbidden("a console session cannot make credentials").hint("use `smm`"))
        } else {
            require_one(caller, self.rights())
        }
    }
}

/// In any scope. Everybody passes an empty list.
pub fn require_one(caller: &Caller, rights: &[Right]) -> Result<()> {
    let Caller { actor, rights: own, .. } = caller;
    if rights.is_empty() || rights.iter().any(|right| own.has(*right)) {
        return Ok(());
    }
    let way = if rights == [Right::Cut] && own.has(Right::Link) {
        "; `smm permit list` and `smm permit end ID` end a permit of its own"
    } else {
        ""
    };
    let fault = if own.is_read_only() { "is read-only" } else { "lacks that" };
    Err(Error::forbidden(format!("this needs the right {}, and {actor} {fault}", one_of(rights)))
        .hint(format!("{actor} may {own}{way}")))
}

fn one_of(rights: &[Right]) -> String {
    Vec::from_iter(rights.iter().map(Right::to_string)).join(" or ")
}
