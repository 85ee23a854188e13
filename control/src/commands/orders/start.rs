//! Making an order: an apply in batches, or a rolling restart.

use std::collections::BTreeSet;

use serde_json::json;
use smm_api::{LinkFilter, Order, Plan, RollRestart, Rollout};
use smm_model::{NodeId, Port, Protocol};
use smm_orders::compose::{self, Work};
use smm_orders::template::{Purpose, Template};

use super::board::with_board;
use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeRow, NodeState};

const MAX_OPEN_ORDERS: usize = 20;
const MAX_CHECKED_PORTS: usize = 64;

pub fn apply(
    change: &mut Change<'_>,
    plan: &Plan,
    revision: u64,
    rollout: &Rollout,
) -> Result<u64> {
    create(
        change,
        Template::read(rollout.template.as_deref(), Purpose::Apply)?,
        rollout,
        Work::Apply(plan, revision),
    )
}

pub fn restart(change: &mut Change<'_>, asked: &RollRestart) -> Result<u64> {
    let template = Template::read(asked.rollout.template.as_deref(), Purpose::Restart)?;
    let (mut seen, mut ports) = (BTreeSet::new(), Vec::new());
    for nodes in &asked.nodes {
        let can_restart = |node: &NodeRow| nodes.node().is_some() || node.online.is_some();
        for NodeRow { id, .. } in
            lookup::require_matches(change, nodes)?.into_iter().filter(can_restart)
        {
            if seen.insert(id.clone()) {
                ports.push((id.clone(), checked_ports(change, &id, &asked.ports)?));
            }
        }
    }
    if ports.is_empty() && !asked.nodes.is_empty() {
        return Err(Error::new(Kind::NoAgent, "none of these nodes has an agent")
            .hint("a restart needs `smm-agent join` there"));
    }
    create(change, template, &asked.rollout, Work::Restart(asked, &ports))
}

fn create(
    change: &mut Change<'_>,
    template: Template,
    rollout: &Rollout,
    work: Work<'_>,
) -> Result<u64> {
    with_board(change, |change, board| {
        if board.orders().len() >= MAX_OPEN_ORDERS {
            let detail = format!("at most {MAX_OPEN_ORDERS} change orders can be under way");
            return Err(Error::new(Kind::TooManyOrders, detail).hint("`smm change abort` ends one"));
        }
        let mut targets = template.stages.iter().flat_map(|step| &step.target);
        targets.try_for_each(|target| lookup::require_known(change, target).map(drop))?;
        let id = change.next_order_id()?;
        let order = compose::order(&template, rollout, work, id, &change.by.actor, change.now)?;
        require_agents(change, &order)?;
        change.did(
            "change.create",
            id,
            json!({"title": order.head.title, "batches": order.head.batches}),
        )?;
        board.create(order, &change.by.reason);
        Ok(id)
    })
}

/// Found now, and not by a timeout when the node is already drained.
fn require_agents(db: &Db<'_>, order: &Order) -> Result<()> {
    let agents = order.tasks.iter().filter(|task| task.action.is_agents()).map(|task| &task.node);
    for node in BTreeSet::from_iter(agents) {
        let row = lookup::require_present(db, node)?;
        let (flaw, hint) = match row.online.filter(|_| row.state == NodeState::Active) {
            Some(true) => continue,
            Some(false) => ("is offline", "`smm-agent status` there says why"),
            None => ("has no agent", "checks and restarts need `smm-agent join` there"),
        };
        return Err(Error::new(
            Kind::NoAgent,
            format!("{node} {flaw}, and this order has a task for it"),
        )
        .hint(hint));
    }
    Ok(())
}

fn checked_ports(db: &Db<'_>, node: &NodeId, asked: &[Port]) -> Result<Vec<Port>> {
    let mut ports = BTreeSet::from_iter(asked.iter().copied());
    if ports.is_empty() {
        let (target_node_id, protocol) = (Some(node.into()), Some(Protocol::Tcp));
        let inbound =
            db.open_links(LinkFilter { target_node_id, protocol, ..LinkFilter::default() })?;
        ports.extend(
            inbound
                .iter()
                .filter(|link| link.is_live(db.now))
                .filter_map(|link| link.key.port().single()),
        );
    }
    match ports.len() {
        ..=MAX_CHECKED_PORTS => Ok(ports.into_iter().collect()),
        count => Err(Error::invalid(format!(
            "{node} has {count} ports to check; name up to {MAX_CHECKED_PORTS} with --port"
        ))),
    }
}
