//! What an operator can do to orders: make them, and steer them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use smm_api::{
    ApplyPlan, Order, OrderState, OrderSteered, PlanAction, PlanApplied, RollRestart, Rollout,
    Steer, SteerOrder,
};
use smm_model::{NodeId, Port, Protocol};
use smm_orders::Board;
use smm_orders::compose::{self, Work};
use smm_orders::template::{Purpose, Template};
use smm_policy::Policy;

use super::{flush, hub_tasks, revision, transact};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::Caller;
use crate::links::{self, Author, Touched};
use crate::store::{Db, NodeState};
use crate::{nodes, policy};

const MAX_OPEN_ORDERS: usize = 20;

pub fn apply(hub: &Hub, caller: &Caller, file: &Policy, asked: &ApplyPlan) -> Result<PlanApplied> {
    let rollout = asked.rollout.clone().unwrap_or_default();
    let template = Template::read(rollout.template.as_deref(), Purpose::Apply)?;
    let create = |db: &Db<'_>, board: &mut Board, touched: &mut Touched, by: Author<'_>| {
        let mut plan = policy::confirm(db, file, asked)?;
        for step in plan.steps.iter_mut().filter(|step| step.check.is_some()) {
            // Its Link cannot open yet, and it has no agent to check with.
            let has_joined = nodes::require(db, step.link.source())?.state != NodeState::Reserved;
            step.check = step.check.take().filter(|_| has_joined);
        }
        db.forget_unwanted()?;
        let revision = policy::record(db, by, file, &plan, &asked.proposal.file)?;
        links::require_room_for(db, plan.count(PlanAction::Open))?;
        for step in plan.steps.iter().filter(|step| step.check.is_some()) {
            db.set_unchecked(&step.link, true)?;
        }
        let order = create(db, board, by, &template, &rollout, Work::Apply(&plan))?;
        flush(db, board, touched)?;
        for step in plan.steps.iter().filter(|step| step.action == PlanAction::Adopt) {
            links::live(db, &step.link)?
                .iter()
                .try_for_each(|link| db.note_adoption(order, link))?;
            policy::adopt(db, by, &step.link, touched)?;
        }
        // The shape that a plain apply stores for a replay.
        Ok((
            PlanApplied { revision, changed: plan.steps.len(), order: Some(order) },
            Touched::default(),
        ))
    };
    let applied = transact(hub, |db, board, touched| {
        let request = ("policy.apply", asked);
        caller.once(db, asked.idempotency_key, &request, asked.reason.as_deref(), |by| {
            create(db, board, touched, by)
        })
    });
    Ok(applied?.0)
}

pub fn restart(hub: &Hub, caller: &Caller, asked: &RollRestart) -> Result<u64> {
    let template = Template::read(asked.rollout.template.as_deref(), Purpose::Restart)?;
    let (unit, rollout) = (("change.restart", asked), &asked.rollout);
    transact(hub, |db, board, _| {
        caller.once(db, asked.idempotency_key, &unit, asked.reason.as_deref(), |by| {
            let nodes = BTreeSet::from_iter(&asked.nodes).into_iter();
            let ports = nodes.map(|node| Ok((node.clone(), ports(db, node, &asked.ports)?)));
            let ports = ports.collect::<Result<BTreeMap<_, _>>>()?;
            create(db, board, by, &template, rollout, Work::Restart(asked, &ports))
        })
    })
}

pub fn steer(hub: &Hub, caller: &Caller, id: u64, asked: &SteerOrder) -> Result<OrderSteered> {
    let SteerOrder { command, node, reason, idempotency_key } = asked;
    transact(hub, |db, board, _| {
        board.recall(db.order(id)?);
        let changed = caller.once(
            db,
            *idempotency_key,
            &("change.steer", id, asked),
            reason.as_deref(),
            |by| {
                node.iter().try_for_each(|node| nodes::require(db, node).map(drop))?;
                let order = &board.orders()[&id];
                if *command == Steer::Rollback && order.head.state != OrderState::RolledBack {
                    revision::require_newest(db, order)?;
                }
                let changed = board.steer(id, *command, node.as_ref(), by.actor, db.now);
                if changed {
                    by.did(db, &format!("change.{command}"), id, json!({"nodeId": node}))?;
                }
                Ok(changed)
            },
        )?;
        Ok(OrderSteered { head: board.orders()[&id].head.clone(), changed })
    })
}

fn create(
    db: &Db<'_>,
    board: &mut Board,
    by: Author<'_>,
    template: &Template,
    rollout: &Rollout,
    work: Work<'_>,
) -> Result<u64> {
    if board.orders().len() >= MAX_OPEN_ORDERS {
        let detail = format!("at most {MAX_OPEN_ORDERS} change orders can be under way");
        return Err(Error::conflict("too-many-orders", detail).hint("`smm change abort` ends one"));
    }
    template
        .stages
        .iter()
        .flat_map(|step| &step.target)
        .try_for_each(|it| nodes::require_known(db, it).map(drop))?;
    let id = db.next_order_id()?;
    let order = compose::order(template, rollout, work, id, by.actor, db.now)?;
    require_agents(db, &order)?;
    by.did(
        db,
        "change.create",
        id,
        json!({"title": order.head.title, "batches": order.head.batches}),
    )?;
    board.create(order, by.reason);
    Ok(id)
}

/// Found now, and not by a timeout when the node is already drained.
fn require_agents(db: &Db<'_>, order: &Order) -> Result<()> {
    let agents = order.tasks.iter().filter(|task| task.action.is_agents()).map(|task| &task.node);
    for node in BTreeSet::from_iter(agents) {
        let row = nodes::require_present(db, node)?;
        let (flaw, hint) = match row.online.filter(|_| row.state == NodeState::Active) {
            Some(true) => continue,
            Some(false) => ("is offline", "`smm-agent status` there says why"),
            None => ("has no agent", "checks and restarts need `smm-agent join` there"),
        };
        return Err(Error::conflict(
            "no-agent",
            format!("{node} {flaw}, and this order has a task for it"),
        )
        .hint(hint));
    }
    Ok(())
}

fn ports(db: &Db<'_>, node: &NodeId, asked: &[Port]) -> Result<Vec<Port>> {
    nodes::require_present(db, node)?;
    let inbound =
        hub_tasks::inbound(db, node)?.into_iter().filter(|link| link.protocol == Protocol::Tcp);
    let ports: BTreeSet<Port> = if asked.is_empty() {
        inbound.map(|link| link.port).collect()
    } else {
        asked.iter().copied().collect()
    };
    match ports.len() {
        ..=64 => Ok(ports.into_iter().collect()),
        count => Err(Error::invalid(format!(
            "{node} has {count} ports to check; name up to 64 with --port"
        ))),
    }
}
