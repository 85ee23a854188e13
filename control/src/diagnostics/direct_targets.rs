//! Brings the agents' reports of direct traffic up to the moment of a question.

use std::collections::BTreeSet;
use std::time::Duration;

use smm_model::NodeId;

use crate::error::Result;
use crate::flows::direct::Want;
use crate::hub::Hub;
use crate::store::Reporter;

/// As the hub's own counters may be.
pub const FRESH: Duration = Duration::from_secs(2);

/// Calls the nodes of these names, or all, unless their reports are younger than `age`. Gives those
/// that do not answer.
pub async fn call(
    hub: &Hub,
    names: Option<BTreeSet<NodeId>>,
    want: Want,
    age: Duration,
) -> Result<Vec<Reporter>> {
    let due = hub.run(move |hub| {
        let mut starting = hub.direct_reports.calls.starting();
        let mut due = hub.flows.database.read(|db| {
            let mut due = db.due_reporters()?;
            due.iter().for_each(|it| _ = starting.remove(&it.address));
            for node in starting {
                due.push(db.reporter_or_new(node)?);
            }
            Ok(due)
        })?;
        if let Some(names) = names.filter(|_| !due.is_empty()) {
            let nodes = hub.store.read(|db| db.nodes()).unwrap_or_default();
            let others = nodes.iter().filter(|it| !names.contains(&it.id));
            let others = BTreeSet::from_iter(others.map(|it| it.address));
            due.retain(|it| !others.contains(&it.address));
        }
        Ok(due)
    });
    let mut due = due.await?;
    let addresses = Vec::from_iter(due.iter().map(|it| it.address));
    let silent = hub.direct_reports.calls.ask(&addresses, want, age).await;
    due.retain(|it| silent.contains(&it.address));
    Ok(due)
}
