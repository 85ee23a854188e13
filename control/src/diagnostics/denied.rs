//! `smm denied`: the attempts that the hub has refused.

use std::collections::BTreeSet;

use smm_api::Denied;
use smm_model::helper::Attempt;
use smm_model::{ActualState, LinkKey, NodeId};

use super::address_holders::Holders;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;

/// The most recent first, of one node at either end or of all.
pub async fn denied(hub: &Hub, node: Option<NodeId>) -> Result<Vec<Denied>> {
    let seen = hub.readings.attempts.recent(hub.helper()).await.map_err(|cause| {
        Error::new(Kind::KernelUnread, format!("cannot read the kernel: {cause}"))
            .hint("`smm doctor` says why")
    })?;
    let mesh = hub.mesh();
    hub.read(move |db| {
        node.iter().try_for_each(|node| lookup::require_known(db, node).map(drop))?;
        let holders = Holders::read(db, &mesh)?;
        let open =
            db.open_links_as(|link| (link.actual == ActualState::Active).then_some(link.key))?;
        let open = BTreeSet::from_iter(open.into_iter().flatten());
        let row = |attempt: &Attempt| {
            let ([source, target], attempt) = holders.attribute(*attempt);
            let Attempt { path, protocol, port, count, first_at, last_at } = attempt;
            let key = source
                .clone()
                .zip(target.clone())
                .and_then(|(a, b)| LinkKey::new(a, b, protocol, port).ok());
            Denied {
                source_node_id: source,
                source_address: path.from,
                target_node_id: target,
                target_address: path.to,
                protocol,
                port,
                attempts: count,
                first_at,
                last_at,
                allowed_now: key.is_some_and(|key| open.contains(&key)),
            }
        };
        let is_wanted = |row: &Denied| {
            node.is_none() || row.source_node_id == node || row.target_node_id == node
        };
        Ok(seen.attempts.iter().map(row).filter(is_wanted).collect())
    })
    .await
}
