//! The times of which a node's reports are incomplete.

use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{Gap, GapCause};
use smm_model::Time;

use crate::error::Result;
use crate::store::{Db, Reporter};

/// For a node whose agent does not answer now.
pub fn silence(history: &Db<'_>, reporter: &Reporter, lease: Duration) -> Result<Option<Gap>> {
    let time = (reporter.whole_until.min(history.now), history.now);
    let gap = while_target(history, reporter.address, GapCause::NotRecording, time, lease)?;
    let detail = "the agent of a direct Link's target is stopped, or out of reach";
    Ok(gap.map(|gap| Gap { detail: detail.into(), ..gap }))
}

/// As much of this time as the node was the target of a direct Link, or may have held a lease on one.
pub fn while_target(
    history: &Db<'_>,
    node: Ipv4Addr,
    cause: GapCause,
    (since, until): (Time, Time),
    lease: Duration,
) -> Result<Option<Gap>> {
    let spans = history.direct_spans_to(node, since - lease, until)?.filter(|_| since <= until);
    Ok(spans.map(|(name, first, last)| {
        Gap::in_reports(cause, Some(name), since.max(first), until.min(last + lease))
    }))
}
