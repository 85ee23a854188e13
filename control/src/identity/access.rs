//! Who may use a route. A route cannot be added without saying so.

use smm_api::Role;

use super::caller::{Caller, Proof};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Public,
    AnyIdentity,
    /// Any identity, and an agent whose certificate has expired.
    Renewal,
    Agent,
    Automation,
    /// Operators, read-only ones too.
    Read,
    Write,
    /// As `Read`, but not from the console, where a session could then renew itself.
    SignIn,
    /// As `Write`, but not from the console, where a session could then make itself an operator.
    Invite,
}

impl Access {
    /// The heading of its routes in the OpenAPI document.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Public => "Anyone",
            Self::AnyIdentity | Self::Renewal => "Any identity",
            Self::Agent => "Agents",
            Self::Automation => "Automations",
            Self::Read | Self::SignIn => "Operators, read-only ones too",
            Self::Write | Self::Invite => "Operators",
        }
    }

    pub fn admit(self, caller: &Caller) -> Result<()> {
        let needed = match self {
            Self::Public | Self::AnyIdentity | Self::Renewal => caller.role,
            Self::Agent => Role::Agent,
            Self::Automation => Role::Automation,
            Self::Read | Self::Write | Self::SignIn | Self::Invite => Role::Operator,
        };
        if caller.role != needed {
            Err(Error::forbidden(format!(
                "this route is for the role {needed}, and {} is an {}",
                caller.actor, caller.role
            )))
        } else if matches!(self, Self::Write | Self::Invite) && caller.read_only {
            Err(Error::forbidden(format!("{} is read-only", caller.actor)))
        } else if matches!(self, Self::Renewal | Self::SignIn | Self::Invite)
            && matches!(caller.proof, Proof::Console(_))
        {
            Err(Error::forbidden("a console session cannot make credentials").hint("use `smm`"))
        } else {
            Ok(())
        }
    }
}
