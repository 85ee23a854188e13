//! `smm change`

mod follow;
pub mod rollout;

use clap::{Args, Subcommand};
use smm_api::{Order, OrderHead, OrderState, OrderSteered, PageQuery, Steer, SteerOrder};
use smm_client::terminal::{Failure, Report, fields, table};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use uuid::Uuid;

use self::follow::to_end;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// List the change orders, newest first
    List {
        /// At most this many
        #[arg(long, default_value_t = 50, value_name = "COUNT")]
        limit: u32,
    },
    /// Show an order's batches, stages and nodes
    Show { id: u64 },
    /// Show what has happened in an order
    Log {
        id: u64,
        /// Go on to the order's end, and exit with its status
        #[arg(long, short)]
        follow: bool,
    },
    /// Go on with an order that is paused
    Continue(Which),
    /// Try the tasks again that wait for a manual retry
    Retry(Tasks),
    /// Pass over the checks that are running or wait for a retry
    Skip(Tasks),
    /// Stop an order where it is, and undo nothing
    Abort(Which),
    /// Undo what an order did, in the reverse order, and wait for that
    Rollback(Which),
}

#[derive(Args)]
pub struct Which {
    id: u64,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub struct Tasks {
    #[command(flatten)]
    order: Which,
    /// This node's alone
    #[arg(long, value_name = "NAME", value_parser = NodeId::from_name)]
    node: Option<NodeId>,
}

impl Command {
    pub async fn run(self, client: &Client, json: bool) -> Result<Report, Failure> {
        let (command, Which { id, reason }, node) = match self {
            Self::List { limit } => return list(client, limit).await,
            Self::Show { id } => return show(client, id).await,
            Self::Log { id, follow: false } => return follow::so_far(client, id).await,
            Self::Log { id, follow: true } => {
                return to_end(client, id, 0, OrderState::Succeeded, json).await;
            }
            Self::Continue(order) => (Steer::Continue, order, None),
            Self::Abort(order) => (Steer::Abort, order, None),
            Self::Rollback(order) => (Steer::Rollback, order, None),
            Self::Retry(Tasks { order, node }) => (Steer::Retry, order, node),
            Self::Skip(Tasks { order, node }) => (Steer::Skip, order, node),
        };
        let request = SteerOrder { command, node, reason, idempotency_key: Uuid::new_v4() };
        let answer: Answer<OrderSteered> =
            client.post(&route(&format!("/changes/{id}/steer")), &request).await?;
        let OrderSteered { head, changed } = answer.body;
        if command == Steer::Rollback && head.state == OrderState::RollingBack {
            return to_end(client, id, head.version - 1, OrderState::RolledBack, json).await;
        }
        let idle = match command {
            _ if changed => "",
            Steer::Retry => "; no task waits for a retry, so nothing changed",
            Steer::Skip => "; no check is under way, so nothing changed",
            _ => "; nothing changed",
        };
        let mut lines = vec![format!("change order {id}: {}{idle}", standing(&head))];
        if head.state.is_over() && !head.note.is_empty() {
            lines.push(format!("  {}", head.note));
        }
        Ok(Report::new(answer.json, lines))
    }
}

fn standing(head: &OrderHead) -> String {
    match head.state {
        OrderState::Running | OrderState::Paused => {
            format!("{}, batch {} of {}", head.state, head.batch, head.batches)
        }
        state => state.to_string(),
    }
}

async fn list(client: &Client, limit: u32) -> Result<Report, Failure> {
    let query = PageQuery { limit: Some(limit), cursor: None };
    let Answer::<Vec<OrderHead>> { body, json } = client.get(&route("/changes"), &query).await?;
    if body.is_empty() {
        let line = "No change orders. `smm apply --batches N` and `smm rollout restart` make them.";
        return Ok(Report::new(json, vec![line.into()]));
    }
    let row = |it: OrderHead| {
        vec![
            it.id.to_string(),
            it.title.clone(),
            standing(&it),
            format!("{:.0}", it.created_at),
            it.created_by,
            it.note,
        ]
    };
    Ok(Report::new(
        json,
        table(&["ID", "ORDER", "STATE", "CREATED", "BY", "NOTE"], body.into_iter().map(row)),
    ))
}

async fn show(client: &Client, id: u64) -> Result<Report, Failure> {
    let Answer { body: Order { head, stages, tasks }, json } =
        client.get(&route(&format!("/changes/{id}")), &()).await?;
    let mut lines = fields([
        ("Order", Some(format!("{id}, {}", head.title))),
        ("State", Some(standing(&head))),
        ("Note", Some(head.note.clone()).filter(|note| !note.is_empty())),
        ("Gives up", head.deadline.map(|time| format!("{time:.0}"))),
        ("Created", Some(format!("{:.0}, by {}", head.created_at, head.created_by))),
    ]);
    let rows = tasks.into_iter().filter_map(|task| {
        let (stage, progress) = (stages.get(task.stage)?, task.progress);
        let batch =
            if stage.batch > head.batches { "rollback".into() } else { stage.batch.to_string() };
        Some(vec![
            batch,
            stage.name.clone(),
            task.node.to_string(),
            progress.state.to_string(),
            progress.note,
        ])
    });
    lines.push(String::new());
    lines.extend(table(&["BATCH", "STAGE", "NODE", "STATE", "NOTE"], rows));
    Ok(Report::new(json, lines))
}
