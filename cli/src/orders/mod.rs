//! `smm change`

mod follow;
pub mod rollout;

use clap::{Args, Subcommand};
use smm_api::{MAX_PAGE, Order, OrderHead, OrderState, OrderSteered, PageQuery, Steer, SteerOrder};
use smm_client::terminal::{Failure, Report, fields, operands, table};
use smm_client::{Answer, Client};
use smm_model::{NodeId, Time};
use uuid::Uuid;

use self::follow::to_end;
use crate::filters::{ByTime, NO_MATCH, is_any_or, is_by, keep, one_of};
use crate::preview::DryRun;
use crate::routes::route;

const STATES: [OrderState; 7] = {
    use OrderState::{Aborted, Failed, Paused, RolledBack, RollingBack, Running, Succeeded};
    [Running, Paused, RollingBack, Succeeded, Failed, RolledBack, Aborted]
};

#[derive(Subcommand)]
pub enum Command {
    /// List the change orders, newest first
    List(List),
    /// Show an order's batches, stages and nodes
    Show {
        /// As `smm change list` prints it
        id: u64,
    },
    /// Show what has happened in an order
    Log {
        /// As `smm change list` prints it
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
    /// As `smm change list` prints it
    id: u64,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
pub struct List {
    /// At most this many
    #[arg(long, default_value_t = 50, value_name = "COUNT")]
    limit: u32,
    /// Only the orders in this state
    #[arg(long, ignore_case = true, value_parser = one_of(&STATES))]
    state: Option<OrderState>,
    /// Only those that this operator made
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    time: ByTime,
}

#[derive(Args)]
pub struct Tasks {
    #[command(flatten)]
    order: Which,
    /// Only this node's tasks
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    node: Option<NodeId>,
}

impl Command {
    pub async fn run(self, client: &Client, json: bool) -> Result<Report, Failure> {
        let (command, Which { id, reason, preview }, node) = match self {
            Self::List(filters) => return list(client, filters).await,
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
        let path = route(&format!("/changes/{id}/steer"));
        if let Some(report) = preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let answer: Answer<OrderSteered> = client.post(&path, &request).await?;
        let OrderSteered { head, changed } = answer.body;
        if command == Steer::Rollback && head.state == OrderState::RollingBack {
            let report = to_end(client, id, head.version - 1, OrderState::RolledBack, json).await?;
            return Ok(report.changed(changed));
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

async fn list(client: &Client, List { limit, state, by, time }: List) -> Result<Report, Failure> {
    let is_narrowed = state.is_some() || by.is_some() || time.is_set();
    let query = PageQuery { limit: Some(if is_narrowed { MAX_PAGE } else { limit }), cursor: None };
    let most = (!is_narrowed).then_some(limit as usize);
    let rows = client.list(&route("/changes"), &query, most).await?;
    let (mut body, mut json) = keep(rows, |it: &OrderHead| {
        let end = if it.state.is_over() { it.updated_at } else { Time::MAX };
        is_any_or(state, it.state)
            && is_by(by.as_deref(), &it.created_by)
            && time.overlaps(it.created_at, end)
    });
    body.truncate(limit as usize);
    json.truncate(limit as usize);
    if body.is_empty() && is_narrowed {
        return Ok(Report::new(json, vec![NO_MATCH.into()]));
    }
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
