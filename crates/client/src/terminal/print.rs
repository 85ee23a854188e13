//! A command's report, and its questions.

use std::io::{self, ErrorKind, IsTerminal, Write};

use serde_json::Value;
use smm_model::text::printable;

use super::failure::{Failure, Kind};
use super::output::{note, write_json, write_json_line, write_lines};

/// What a command has to say, in both forms.
#[derive(Debug, Default)]
pub struct Report {
    pub json: Value,
    /// For stdout, unless JSON is asked for.
    pub lines: Vec<String>,
    /// For stderr, unless JSON is asked for.
    pub notes: Vec<String>,
    /// For stderr, always.
    pub warnings: Vec<String>,
    /// Ends the command once the rest is printed.
    pub failure: Option<Failure>,
    /// The exit code of a command that has not failed.
    pub status: u8,
}

/// Whether anybody still reads stdout. A reader that leaves, as `head` does, is no failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Present,
    Gone,
}

impl Report {
    pub fn new(json: impl Into<Value>, lines: Vec<String>) -> Self {
        Self { json: json.into(), lines, ..Self::default() }
    }

    /// Says in the JSON whether anything changed, unless the hub's answer does.
    pub fn changed(mut self, changed: impl Into<Value>) -> Self {
        if let Some(object) = self.json.as_object_mut() {
            object.entry("changed").or_insert(changed.into());
        }
        self
    }

    pub fn print(self, json: bool) -> Result<(), Failure> {
        if json {
            print_json(&self.json)?;
        } else {
            print_lines(&self.lines)?;
            self.notes.iter().for_each(|line| note(line));
        }
        self.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        self.failure
            .or((self.status != 0).then(|| Failure::silent(self.status)))
            .map_or(Ok(()), |failure| Err(failure.kind(Kind::Reported)))
    }
}

pub fn print_lines(lines: &[String]) -> Result<Reader, Failure> {
    reader_after(write_lines(lines))
}

pub fn print_json(json: &Value) -> Result<Reader, Failure> {
    reader_after(write_json(json))
}

pub fn print_json_line(json: &Value) -> Result<Reader, Failure> {
    reader_after(write_json_line(json))
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

/// Asks whether to do `action`, which is written like "remove node home".
pub fn confirm(action: &str, yes: bool) -> Result<(), Failure> {
    if yes {
        return Ok(());
    }
    if !can_ask() {
        let detail = format!("this would {action}, and there is no terminal to ask on");
        return Err(Failure::usage(detail).kind(Kind::NotConfirmed).hint("add --yes to go ahead"));
    }
    let _ = write!(io::stderr(), "Really {}? [y/N] ", printable(action));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new("not confirmed; nothing changed").kind(Kind::NotConfirmed)),
    }
}

fn reader_after(written: io::Result<()>) -> Result<Reader, Failure> {
    match written {
        Ok(()) => Ok(Reader::Present),
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(cause) => Err(Failure::new(format!("cannot write the output: {cause}"))
            .hint("a change that was asked for has been made, and is safe to repeat")),
    }
}
