//! `smm flows`

use std::num::NonZeroUsize;

use clap::Args;
use serde_json::json;
use smm_api::{Flow, FlowPage, FlowQuery, Gap, GapCause, MAX_PAGE};
use smm_client::Client;
use smm_client::terminal::{Failure, Reader, Report, bytes, print_lines, table};
use smm_model::Time;

use super::sheet::or_empty;
use super::{sheet, words};
use crate::filters::{ByPath, ByTime};
use crate::routes::route;
use crate::words::service;

const COLUMNS: [&str; 5] = ["port", "source_port", "state", "bytes_sent", "bytes_received"];
const MOST_LINES: usize = 1000;
/// JSON is held whole before it is printed. CSV is printed as it comes.
const MOST_OBJECTS: usize = 50_000;

#[derive(Args)]
pub struct Flows {
    #[command(flatten)]
    path: ByPath,
    #[command(flatten)]
    time: ByTime,
    /// The most connections, the latest first [default: 1000, with --json 50000, with --csv all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Flows {
    pub async fn run(self, client: &Client, json: bool) -> Result<Report, Failure> {
        sheet::refuse_both(self.csv, json)?;
        if self.csv {
            return self.print_sheet(client).await.map(|()| Report::default());
        }
        let mut flows = Vec::new();
        let keep = |page: Vec<Flow>| {
            flows.extend(page);
            Ok(Reader::Present)
        };
        let most = if json { MOST_OBJECTS } else { MOST_LINES };
        let FlowPage { since, until, gaps, .. } = self.fetch(client, most, keep).await?;
        if json {
            let all = json!({"since": since, "until": until, "flows": flows, "gaps": gaps});
            return Ok(Report::new(all, Vec::new()));
        }
        let when = format!("from {since:.0} to {until:.0}");
        let mut lines = match (&flows[..], &gaps[..]) {
            ([], []) => vec![format!("No Link passed such a connection {when}.")],
            ([], _) => vec![format!("The hub has no record of such a connection {when}.")],
            _ => {
                let has_paths = flows.iter().any(|it| it.direct);
                let mut header = vec!["SOURCE", "TARGET", "PORT", "BEGAN", "ENDED", "STATE"];
                header.extend(has_paths.then_some("PATH"));
                header.extend(["SENT", "RECEIVED", "PERMIT"]);
                let rows = flows.iter().map(|flow| row(flow, has_paths));
                [vec![format!("Connections {when}:")], table(&header, rows)].concat()
            }
        };
        lines.extend(words::gaps(&gaps));
        Ok(Report { lines, ..Report::default() })
    }

    async fn print_sheet(&self, client: &Client) -> Result<(), Failure> {
        let mut header = Some(with_path(sheet::header(&COLUMNS), "path"));
        let print = |page: Vec<Flow>| {
            print_lines(&sheet::lines(header.take().into_iter().chain(page.iter().map(cells)))?)
        };
        let (gaps, width) =
            (self.fetch(client, usize::MAX, print).await?.gaps, sheet::header(&COLUMNS).len());
        print_lines(&sheet::lines(gaps.iter().map(|gap| with_path(sheet::gap(gap, width), "")))?)
            .map(drop)
    }

    /// Hands each page's flows to `take`. Gives the last page, whose gaps cover all that came before.
    async fn fetch(
        &self,
        client: &Client,
        usual_limit: usize,
        mut take: impl FnMut(Vec<Flow>) -> Result<Reader, Failure>,
    ) -> Result<FlowPage, Failure> {
        let mut left = self.limit.map_or(usual_limit, NonZeroUsize::get);
        let mut query = FlowQuery {
            since: self.time.since,
            until: self.time.until,
            node: self.path.node.clone(),
            from: self.path.from.clone(),
            to: self.path.to.clone(),
            port: self.path.typed_ports(),
            ..FlowQuery::default()
        };
        loop {
            query.limit = Some(u32::try_from(left).unwrap_or(MAX_PAGE).min(MAX_PAGE));
            let mut page: FlowPage = client.get(&route("/flows"), &query).await?;
            let oldest = page.flows.last().and_then(|it| it.since).unwrap_or(page.until);
            left = left.saturating_sub(page.flows.len());
            if take(std::mem::take(&mut page.flows))? == Reader::Gone || page.next.is_none() {
                return Ok(page);
            }
            if left == 0 {
                page.gaps.push(Gap::new(GapCause::Limit, page.since.min(oldest), oldest));
                return Ok(page);
            }
            (query.since, query.until, query.cursor) =
                (Some(page.since), Some(page.until), page.next);
        }
    }
}

fn row(flow: &Flow, has_paths: bool) -> Vec<String> {
    let second = |time: Time| format!("{time:.0}");
    let size = |count: Option<u64>| count.map_or("unknown".into(), bytes);
    let permits =
        flow.permits.iter().map(words::permit).reduce(|all, next| format!("{all}; {next}"));
    let mut cells = vec![
        words::node(&flow.source),
        words::node(&flow.target),
        service(flow.protocol, [flow.port]),
        flow.since.map_or("unknown".into(), second),
        flow.until.map(second).unwrap_or_default(),
        flow.state.to_string(),
    ];
    cells.extend(has_paths.then(|| path(flow).into()));
    cells.extend([flow.bytes_sent, flow.bytes_received].map(size));
    cells.push(permits.unwrap_or("unknown".into()));
    cells
}

fn cells(flow: &Flow) -> Vec<String> {
    let own = vec![
        service(flow.protocol, [flow.port]),
        or_empty(&flow.source_port),
        flow.state.to_string(),
        or_empty(&flow.bytes_sent),
        or_empty(&flow.bytes_received),
    ];
    let first = ["flow".into(), or_empty(&flow.since), or_empty(&flow.until)];
    with_path(sheet::row(first, [&flow.source, &flow.target], own, &flow.permits), path(flow))
}

/// It comes last, so that a script which counts columns finds the others where they were.
fn with_path(mut cells: Vec<String>, path: &str) -> Vec<String> {
    cells.push(path.into());
    cells
}

fn path(flow: &Flow) -> &'static str {
    if flow.direct { "direct" } else { "hub" }
}
