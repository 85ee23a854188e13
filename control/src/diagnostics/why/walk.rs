use smm_api::{Cause, Grounds};
use smm_model::check::{Check, Verdict};

use crate::error::Error;
use crate::store::LinkRow;

/// What has been found so far.
#[derive(Default)]
pub struct Walk {
    pub steps: Vec<Check>,
    pub link: Option<LinkRow>,
    pub grounds: Option<Grounds>,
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
