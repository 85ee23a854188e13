use smm_api::{Cause, Grounds};
use smm_model::LinkKey;
use smm_model::check::{Check, Verdict};

use crate::error::Error;
use crate::store::{LinkRow, NodeRow};

/// What has been found so far.
#[derive(Default)]
pub struct Walk {
    pub steps: Vec<Check>,
    pub path: Option<LinkKey>,
    pub link: Option<LinkRow>,
    pub grounds: Option<Grounds>,
}

/// A path that the rules allow.
pub struct Route {
    pub path: LinkKey,
    /// The Link that carries it, which may be a wider one.
    pub carrier: LinkKey,
    /// The source, and the target unless it is the hub.
    pub ends: Vec<NodeRow>,
    /// The node that serves the target, if that is a resource.
    pub via: Option<NodeRow>,
}

pub enum Halt {
    Blocked(Cause),
    Failed(Error),
}

pub type Step<T = ()> = Result<T, Halt>;

impl Walk {
    pub fn take(&mut self, cause: Cause, name: &str, check: Check) -> Step {
        let is_fault = check.verdict == Verdict::Fault;
        self.steps.push(Check { name: name.into(), ..check });
        if is_fault { Err(Halt::Blocked(cause)) } else { Ok(()) }
    }

    pub fn stop<T>(
        &mut self,
        cause: Cause,
        name: &str,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) -> Step<T> {
        self.steps.push(Check::fault(name, detail, fix));
        Err(Halt::Blocked(cause))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
