//! Prints what a `status` or a `doctor` found.

use smm_model::check::{Check, Verdict};

use super::{Failure, Report, count};

/// A line for each check, with its fix below. The command fails if one is a fault.
pub fn report(json: serde_json::Value, checks: &[Check]) -> Report {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for Check { name, verdict, detail, fix } in checks {
        let mark = match verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warn",
            Verdict::Fault => "FAULT",
        };
        lines.push(format!("{mark:5}  {name:width$}  {detail}"));
        lines.extend(fix.iter().map(|fix| format!("{:5}  {:width$}  fix: {fix}", "", "")));
    }
    let faults = checks.iter().filter(|check| check.verdict == Verdict::Fault).count();
    let failure = (faults > 0).then(|| Failure::new(count(faults, "fault")));
    Report { failure, ..Report::new(json, lines) }
}
