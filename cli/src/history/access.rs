//! `smm access`

use clap::Args;
use serde_json::json;
use smm_api::{AccessPage, AccessQuery, AccessSpan};
use smm_client::Client;
use smm_client::terminal::{Failure, Report, table};
use smm_model::Time;

use super::{sheet, words};
use crate::diagnostics::UNKNOWN;
use crate::filters::{ByPath, ByTime, past_time};
use crate::routes::route;
use crate::words::{listed, service};

const COLUMNS: [&str; 3] = ["port", "except", "draining"];

#[derive(Args)]
pub struct Access {
    #[command(flatten)]
    path: ByPath,
    /// The moment: 2h for two hours ago, or 2030-01-31T12:00 in UTC [default: now]
    #[arg(long, value_name = "TIME", value_parser = past_time, conflicts_with_all = ["since", "until"])]
    at: Option<Time>,
    #[command(flatten)]
    time: ByTime,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Access {
    pub async fn run(self, client: &Client, json: bool) -> Result<Report, Failure> {
        sheet::refuse_both(self.csv, json)?;
        let AccessPage { since, until, mut access, gaps, .. } = self.fetch(client).await?;
        access.sort_by_cached_key(|it| {
            (it.target.name.clone(), it.source.name.clone(), it.protocol, it.port, it.since)
        });
        let is_blank =
            gaps.iter().any(|it| it.cause.is_blank() && it.since <= since && until <= it.until);
        let when = match since == until {
            true => format!("at {since:.0}"),
            false => format!("from {since:.0} to {until:.0}"),
        };
        let lines = if self.csv {
            let header = sheet::header(&COLUMNS);
            let gaps = Vec::from_iter(gaps.iter().map(|gap| sheet::gap(gap, header.len())));
            sheet::lines([header].into_iter().chain(gaps).chain(access.iter().map(cells)))?
        } else {
            let mut lines = match (&access[..], &gaps[..]) {
                ([], []) => vec![format!("No such Link was open {when}.")],
                ([], _) if is_blank => Vec::new(),
                ([], _) => vec![format!("The hub knows of no such Link that was open {when}.")],
                _ => {
                    let header = ["SOURCE", "TARGET", "PORT", "SINCE", "UNTIL", "PERMIT", "REASON"];
                    [vec![format!("Open {when}:")], table(&header, access.iter().map(row))].concat()
                }
            };
            lines.extend(words::gaps(&gaps));
            lines
        };
        let failure = is_blank
            .then(|| Failure::new(format!("cannot tell who had access {when}")).exit(UNKNOWN));
        let json = json!({"since": since, "until": until, "access": access, "gaps": gaps});
        Ok(Report { failure, ..Report::new(json, lines) })
    }

    /// Every page, as one.
    async fn fetch(&self, client: &Client) -> Result<AccessPage, Failure> {
        let mut query = AccessQuery {
            at: self.at,
            since: self.time.since,
            until: self.time.until,
            node: self.path.node.clone(),
            from: self.path.from.clone(),
            to: self.path.to.clone(),
            port: self.path.typed_ports(),
            ..AccessQuery::default()
        };
        let mut all: AccessPage = client.get(&route("/access"), &query).await?;
        (query.at, query.since, query.until) = (None, Some(all.since), Some(all.until));
        while let cursor @ Some(_) = all.next.take() {
            query.cursor = cursor;
            let page: AccessPage = client.get(&route("/access"), &query).await?;
            all.access.extend(page.access);
            (all.gaps, all.next) = (page.gaps, page.next);
        }
        Ok(all)
    }
}

fn row(span: &AccessSpan) -> Vec<String> {
    let except = listed(&span.except).map(|holes| format!(" except {holes}")).unwrap_or_default();
    let draining = if span.is_draining { ", draining" } else { "" };
    vec![
        words::node(&span.source),
        words::node(&span.target),
        format!("{}{except}{draining}", service(span.protocol, [span.port])),
        format!("{:.0}", span.since),
        span.until.map_or("no end".into(), |end| format!("{end:.0}")),
        words::permit(&span.permit),
        span.permit.reason.clone(),
    ]
}

fn cells(span: &AccessSpan) -> Vec<String> {
    let own = vec![
        service(span.protocol, [span.port]),
        listed(&span.except).unwrap_or_default(),
        span.is_draining.to_string(),
    ];
    let first = ["access".into(), span.since.to_string(), sheet::or_empty(&span.until)];
    sheet::row(first, [&span.source, &span.target], own, std::slice::from_ref(&span.permit))
}
