use std::fmt;
use std::process::ExitCode;

use smm_api::{Link, Problem};
use smm_model::Invalid;

use super::output::{note, write_json};
use crate::Answer;

const FAILED: u8 = 1;
const USAGE: u8 = 2;

/// Why a command did not do its job, and what to do next.
#[derive(Debug)]
pub struct Failure {
    detail: String,
    hints: Vec<String>,
    problem: Option<Box<Answer<Problem>>>,
    code: Option<u8>,
}

impl Failure {
    pub fn new(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), hints: Vec::new(), problem: None, code: None }
    }

    /// The command line is at fault, and control was not asked.
    pub fn usage(detail: impl Into<String>) -> Self {
        Self::new(detail).exit(USAGE)
    }

    /// Prints nothing: the exit code is an answer.
    pub(crate) fn silent(code: u8) -> Self {
        Self::new("").exit(code)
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
        if let Some(problem) = self.problem.as_ref().filter(|_| json) {
            // The failure in hand matters more than one to print it.
            let _ = write_json(&problem.json);
        }
        if !self.detail.is_empty() {
            note(&format!("error: {}", self.detail));
        }
        for hint in &self.hints {
            note(&format!("  {hint}"));
        }
        self.code.unwrap_or(FAILED).into()
    }
}

/// Prints help, the version or a usage error, which may quote an argument.
pub fn usage(error: &clap::Error) -> ExitCode {
    if error.use_stderr() {
        error.render().to_string().lines().for_each(note);
        return USAGE.into();
    }
    let _ = error.print();
    ExitCode::SUCCESS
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
        let mut failure = Self::new(error.to_string());

        failure.hints.extend(error.hint().map(String::from));
        if let crate::Error::Problem(answer) = error {
            failure.problem = Some(answer);
        }
        failure
    }
}
