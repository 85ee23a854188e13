//! Wording that both answers about the past share.

use smm_api::{Gap, GapCause, Job, PastNode, PastPermit};
use smm_model::access::DEFAULT_FILE;

/// Such as `ci-7 (acme/app, run 42)` or `db (now db-1)`.
pub fn node(node: &PastNode) -> String {
    let address = || node.address.map_or("unknown".into(), |it| it.to_string());
    let name = node.name.as_ref().map_or_else(address, ToString::to_string);
    let renamed = node.name_now.iter().map(|it| format!("now {it}"));
    let notes = Vec::from_iter(renamed.chain(node.job.as_ref().map(job)));
    if notes.is_empty() { name } else { format!("{name} ({})", notes.join("; ")) }
}

pub fn job(Job { subject, repository, git_ref, run }: &Job) -> String {
    let parts = [repository.clone().or(Some(subject.clone())), git_ref.clone()];
    let run = run.as_ref().map(|run| format!("run {run}"));
    Vec::from_iter(parts.into_iter().chain([run]).flatten()).join(", ")
}

/// Such as `request by deploy@ci, approved by bob`.
pub fn permit(permit: &PastPermit) -> String {
    let revision = permit.revision.map(|number| {
        match permit.file.as_ref().filter(|name| name.as_str() != DEFAULT_FILE) {
            Some(name) => format!(", revision {number} of {name}"),
            None => format!(", revision {number}"),
        }
    });
    let approver = permit.approved_by.as_ref().map(|name| format!(", approved by {name}"));
    let rest = String::from_iter(revision.into_iter().chain(approver));
    format!("{} by {}{rest}", permit.kind, permit.owner)
}

/// They go to stdout with the rows, so that a saved answer has them.
pub fn gaps(gaps: &[Gap]) -> Vec<String> {
    let line = |Gap { cause, since, until, source, target, detail }: &Gap| {
        let from = source.iter().map(|it| format!(", in connections from {it}"));
        let to = target.iter().map(|it| format!(", in direct connections to {it}"));
        let whose = String::from_iter(from.chain(to));
        match cause {
            GapCause::NotBegun | GapCause::Retention => format!("Gap before {until:.0}: {detail}."),
            _ => format!("Gap from {since:.0} to {until:.0}{whose}: {detail}."),
        }
    };
    gaps.iter().map(line).collect()
}
