//! What is wrong with a node's identity, in the same words wherever it is shown.

use smm_api::{Node, clone_fault, lapse_fix};
use smm_model::check::Check;

use crate::error::Result;
use crate::hub::Hub;

/// Fills in what [`super::view::for_operator`] cannot know.
pub async fn assess(hub: &Hub, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
    hub.run(move |hub| {
        hub.store.read(|db| {
            for node in &mut nodes {
                let identity = db.identity(true, &node.node_id)?;
                let Some(identity) = identity.filter(|it| it.enrolment.is_some()) else { continue };
                if let Some(at) = hub.metrics.clones.addresses(&node.node_id, identity.enrolment) {
                    node.faults.push(clone_fault(&node.node_id, &at));
                }
                // The stored end may be that of an earlier certificate, and no expired one reports.
                let end = identity.expires_at.max(node.last_seen_at);
                node.renewable_until = end.map(|end| end + hub.settings.certificate_grace);
                if let Some(last) = node.renewable_until.filter(|last| *last < db.now) {
                    let detail = format!(
                        "{} has been away too long: its certificate could be renewed until \
                         {last:.0}, so it has no tunnel and no Link passes",
                        node.node_id
                    );
                    node.faults.push(Check::fault("certificate", detail, lapse_fix(&node.node_id)));
                }
            }
            Ok(())
        })?;
        Ok(nodes)
    })
    .await
}
