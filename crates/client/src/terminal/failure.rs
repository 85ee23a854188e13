use std::fmt;
use std::process::ExitCode;

use serde_json::{Value, json};
use smm_api::{Link, Problem};
use smm_model::Invalid;

use super::output::{note, write_json_line};
use crate::Answer;

const FAILED: u8 = 1;
pub(super) const USAGE: u8 = 2;

/// Why a command did not do its job, and what to do next.
#[derive(Debug)]
pub struct Failure {
    pub detail: String,
    hints: Vec<String>,
    problem: Option<Box<Answer<Problem>>>,
    code: Option<u8>,
    kind: Kind,
    /// Which hub was asked, and as whom.
    hub: Option<String>,
}

/// What a script can tell a failure by, where control gave no problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Usage,
    NotConfirmed,
    /// Nothing was sent.
    Unreachable,
    /// A request was sent, and may have been carried out.
    NoAnswer,
    Failed,
    /// Its JSON has been printed, or stdout is another program's.
    Reported,
}

impl Failure {
    pub fn new(detail: impl Into<String>) -> Self {
        let (detail, kind) = (detail.into(), Kind::Failed);
        Self { detail, hints: Vec::new(), problem: None, code: None, kind, hub: None }
    }

    /// The command line is at fault, and control was not asked.
    pub fn usage(detail: impl Into<String>) -> Self {
        Self::new(detail).exit(USAGE).kind(Kind::Usage)
    }

    /// Prints nothing: the exit code is an answer.
    pub(crate) fn silent(code: u8) -> Self {
        Self::new("").exit(code)
    }

    pub fn kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Names the hub, if it refused or did not answer.
    pub fn at(self, hub: String) -> Self {
        let was_asked =
            self.problem.is_some() || matches!(self.kind, Kind::Unreachable | Kind::NoAnswer);
        Self { hub: was_asked.then_some(hub), ..self }
    }

    pub fn exit(self, code: u8) -> Self {
        Self { code: Some(code), ..self }
    }

    /// As [`Self::exit`], unless a code has been chosen.
    pub fn or_exit(self, code: u8) -> Self {
        Self { code: self.code.or(Some(code)), ..self }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Says so if an unquoted `*` may be why the operands were refused.
    pub fn explain_star(mut self) -> Self {
        let is_refused = self.kind == Kind::Usage
            || self.problem.as_ref().is_some_and(|it| matches!(it.body.status, 400 | 404));
        let hint = is_refused.then(|| super::star::hint(&self.detail)).flatten();
        self.hints.extend(hint.map(String::from));
        self
    }

    /// Puts first what `describe` says of the Links that are stored but not confirmed.
    pub fn explain(mut self, describe: impl FnOnce(&[Link]) -> Vec<String>) -> Self {
        if let Some(Answer { body, .. }) = self.problem.as_deref().filter(|p| p.body.status == 503)
        {
            let policies =
                if body.policies.is_empty() { body.policy.as_slice() } else { &body.policies };
            self.hints.splice(..0, describe(policies));
        }
        self
    }

    pub fn print(&self, json: bool) -> ExitCode {
        if json {
            self.print_json();
        }
        if !self.detail.is_empty() {
            note(&format!("error: {}", self.detail));
        }
        for hint in &self.hints {
            note(&format!("  {hint}"));
        }
        if let Some(hub) = &self.hub {
            note(&format!("  (on {hub})"));
        }
        self.code.unwrap_or(FAILED).into()
    }

    /// On one line, so that it can end a stream of events.
    pub(super) fn print_json(&self) {
        if let Some(json) = self.json() {
            // The failure in hand matters more than one to print it.
            let _ = write_json_line(&json);
        }
    }

    /// Control's problem, or one of the same shape with no HTTP status.
    fn json(&self) -> Option<Value> {
        let (name, title) = match self.kind {
            Kind::Reported => return None,
            _ if self.problem.is_some() => return self.problem.as_ref().map(|it| it.json.clone()),
            Kind::Usage => ("usage", "Wrong command line"),
            Kind::NotConfirmed => ("not-confirmed", "Not confirmed"),
            Kind::Unreachable => ("unreachable", "Unreachable"),
            Kind::NoAnswer => ("no-answer", "No answer"),
            Kind::Failed => ("failed", "Failed"),
        };
        let mut json =
            json!({"type": format!("urn:smm:{name}"), "title": title, "detail": self.detail});
        if !self.hints.is_empty() {
            json["hint"] = self.hints.join("\n").into();
        }
        if matches!(self.kind, Kind::Usage | Kind::NotConfirmed) {
            json["changed"] = false.into();
        }
        Some(json)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error
            .downcast::<crate::Error>()
            .map_or_else(|other| Self::new(format!("{other:#}")), Self::from)
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::usage(invalid.0)
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        use crate::Error::{Broken, Problem, TimedOut, Unreadable, Unusable};
        let mut failure = Self::new(error.to_string()).kind(match error {
            Problem(_) | Unusable(_) => Kind::Failed,
            TimedOut | Broken(_) | Unreadable(_) => Kind::NoAnswer,
            _ => Kind::Unreachable,
        });
        failure.hints.extend(error.hint().map(String::from));
        if let Problem(answer) = error {
            failure.problem = Some(answer);
        }
        failure
    }
}
