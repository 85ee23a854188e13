//! `smm why` and `smm denied`

use std::net::Ipv4Addr;

use clap::Args;
use smm_api::{Cause, DeniedFilter, DeniedGaps, Why, WhyQuery};
use smm_client::terminal::{Failure, Report, checks, count, table};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use smm_model::access::Pattern;

use crate::filters::{ByPath, ByTime, keep};
use crate::grounds;
use crate::path::Path;
use crate::routes::route;
use crate::words::{ago, service};

/// The exit codes of `smm why`.
const BLOCKED: u8 = 1;
pub const UNKNOWN: u8 = 3;

#[derive(Args)]
pub struct Denied {
    #[command(flatten)]
    path: ByPath,
    #[command(flatten)]
    time: ByTime,
}

pub async fn why(client: &Client, path: Path) -> Result<Report, Failure> {
    let asked = path.pattern()?;
    let query = WhyQuery {
        source_node_id: asked.source.clone(),
        target_node_id: asked.target.clone(),
        protocol: asked.service.protocol(),
        port: asked.service.port(),
    };
    let Answer::<Why> { body: why, json } = client.get(&route("/why"), &query).await?;
    let mut report = checks::report(json, &why.steps);
    let walked = why.path.as_ref().map(Pattern::from).filter(|it| *it != asked);
    if why.steps.iter().all(|step| step.name != "selector") {
        report.lines.splice(..0, walked.iter().map(|it| format!("Of {asked}, this walks {it}:")));
    }
    let key = walked.as_ref().filter(|_| !why.allowed).unwrap_or(&asked);
    report.failure = why.cause.map(|cause| match cause {
        Cause::UnknownNode | Cause::KernelUnread => {
            Failure::new(format!("cannot tell whether {key} is blocked ({cause})")).exit(UNKNOWN)
        }
        _ if key.service.is_wide() => {
            Failure::new(format!("{key} is blocked, wholly or in part ({cause})")).exit(BLOCKED)
        }
        _ => Failure::new(format!("{key} is blocked ({cause})")).exit(BLOCKED),
    });
    report.lines.extend(why.allowed.then(|| format!("{key} is allowed: {}", why.detail)));
    report.lines.extend(grounds::sections(why.grounds.as_ref()));
    Ok(report)
}

impl Denied {
    pub async fn run(mut self, client: &Client) -> Result<Report, Failure> {
        self.path.resolve(client).await?;
        let filter = DeniedFilter { node_id: self.path.node.clone(), ..DeniedFilter::default() };
        let rows = client.list(&route("/denied"), &filter, None).await?;
        let (rows, json) = keep(rows, |row: &smm_api::Denied| {
            self.path.admits_ends(row.source_node_id.as_ref(), row.target_node_id.as_ref())
                && self.path.admits_port(row.protocol, row.port.into())
                && self.time.overlaps(row.first_at, row.last_at)
        });
        // An older hub does not tell of gaps.
        let DeniedGaps { gaps: warnings } =
            client.get(&route("/denied/gaps"), &()).await.unwrap_or_default();
        if rows.is_empty() {
            let line = match self.path.is_set() || self.time.is_set() {
                true => "The hub has refused no attempt like that in the last hour.",
                false if warnings.is_empty() => "The hub has refused no attempt in the last hour.",
                false => "The hub has counted no refused attempt in the last hour.",
            };
            return Ok(Report { warnings, ..Report::new(json, vec![line.into()]) });
        }
        let name = |node: &Option<NodeId>, address: Ipv4Addr| {
            node.as_ref().map_or(address.to_string(), NodeId::to_string)
        };
        let row = |row: &smm_api::Denied| {
            vec![
                name(&row.source_node_id, row.source_address),
                name(&row.target_node_id, row.target_address),
                service(row.protocol, [row.port.into()]),
                row.attempts.to_string(),
                ago(row.first_at),
                ago(row.last_at),
                if row.allowed_now { "open now" } else { "" }.into(),
            ]
        };
        let mut lines = table(
            &["SOURCE", "TARGET", "PORT", "ATTEMPTS", "FIRST", "LAST", ""],
            rows.iter().map(row),
        );
        let end = format!(
            "{} in the last hour; `smm why SOURCE TARGET PORT` explains one",
            count(rows.len(), "path")
        );
        lines.extend([String::new(), end]);
        Ok(Report { warnings, ..Report::new(json, lines) })
    }
}
