//! Gives a node another name. Packets are matched by address, so no connection notices.

use anyhow::{Result, ensure};
use smm_model::NodeId;
use smm_model::nodes_file::Peer;

use super::host::Host;
use crate::table::{LINKS_PER_COMMIT, Origin, Transaction};

/// The file comes last, so that control asks again after a crash. False if there is no such node.
pub fn node(host: &mut impl Host, from: &NodeId, to: &NodeId, origin: Origin) -> Result<bool> {
    let mut nodes = host.nodes()?;
    let Some(peer) = nodes.get(from).cloned() else { return Ok(false) };
    ensure!(!to.is_hub() && nodes.get(to).is_none(), "the name {to} is taken");
    let (table, fleet) = (host.table()?, nodes.fleet());
    let keys = Vec::from_iter(table.links.keys().filter(|key| key.touches(from)));
    // With no Link there is one empty round, for the check.
    for keys in keys.chunks(LINKS_PER_COMMIT).chain(keys.is_empty().then_some(&[][..])) {
        let (barriers, _lock) = host.barriers()?;
        let is_blocked = barriers.blocks.iter().any(|it| it.subject.names(from));
        ensure!(!is_blocked, "root has blocked {from} by that name");
        let (mut change, now) = (Transaction::default(), host.now());
        for key in keys {
            let new = key.renamed(from, to);
            let holes = Vec::from_iter(
                new.iter().chain([*key]).flat_map(|key| barriers.holes(key, &fleet)),
            );
            let is_left = !key.service().without(holes.iter().copied()).is_empty();
            change.relabel(&table, key, new.filter(|_| is_left), &holes, now);
        }
        if !change.is_empty() {
            host.commit(&change.by(origin))?;
        }
    }
    nodes.remove(from);
    nodes.insert(Peer { node: to.clone(), ..peer });
    host.write_nodes(&nodes).map(|()| true)
}
