use std::collections::BTreeMap;

use clap::{Args, ValueEnum};
use smm_api::{Link, LinkFilter, MAX_PAGE};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{self as terminal, Failure, Report, bytes, count, fields};
use smm_client::{Answer, Client};
use smm_model::{ActualState, DesiredState, NodeId, Protocol, Service, Time};
use uuid::Uuid;

use super::ends::{Ends, ends};
use super::outage::mesh_closed;
use super::paths;
use super::words::{carried, ending, sentences, state};
use crate::filters::{ByPath, ByTime, NO_MATCH, is_any_or, keep};
use crate::grounds;
use crate::routes::route;

/// It follows the state, in a table that has a direct Link.
const PATH_COLUMN: usize = 4;

#[derive(Args)]
pub struct List {
    /// Also those that have ended
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    path: ByPath,
    /// Only those in this state; `ended` implies --history
    #[arg(long, ignore_case = true)]
    state: Option<Standing>,
    /// Only those that match, such as 'web -> db', db:5432, or a word of the reason or the creator
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    #[command(flatten)]
    time: ByTime,
}

/// The groups that a list counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Standing {
    Open,
    Waiting,
    Suspended,
    Blocked,
    Draining,
    Drifted,
    Ended,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let history =
            Some(self.history || self.state == Some(Standing::Ended) || self.time.is_set());
        let filter = LinkFilter { history, search: self.search.clone(), ..self.path.of_links() };
        let (links, json) = keep(fetch(client, filter).await?, |link| {
            let end = if standing(link) == Standing::Ended { link.updated_at } else { Time::MAX };
            (self.path.admits_services(&passing(link))
                || (self.path.asks_for_all() && link.protocol == Protocol::All))
                && is_any_or(self.state, standing(link))
                && self.time.overlaps(link.created_at, end)
        });
        let warnings = Vec::from_iter(mesh_closed(client).await);
        let is_narrowed = self.path.goes_beyond_node()
            || self.state.is_some()
            || self.search.is_some()
            || self.time.is_set();
        if links.is_empty() && is_narrowed {
            return Ok(Report { warnings, ..Report::new(json, vec![NO_MATCH.into()]) });
        }
        if links.is_empty() {
            let of = self.path.node.map(|node| format!(" from or to {node}")).unwrap_or_default();
            let mut lines = vec![
                format!("No {}Links{of}.", if self.history { "" } else { "open " }),
                "Open one with `smm link add SOURCE TARGET PORT`.".into(),
            ];
            lines.extend((!self.history).then(|| "--history shows those that have ended.".into()));
            return Ok(Report { warnings, ..Report::new(json, vec![lines.join(" ")]) });
        }
        let mut lines = table(&links, &ends(client, &links).await);
        lines.extend([String::new(), counts(&links)]);
        lines.extend(paths::detours(&links));
        let drifted = Vec::from_iter(links.into_iter().filter(Link::is_drifted));
        let cause = |link: &Link| link.last_error.clone().unwrap_or("is being applied".into());
        lines.extend(sentences(&drifted, |link| format!("has drifted: {}", cause(link))));
        Ok(Report { warnings, ..Report::new(json, lines) })
    }
}

/// A node's Links that are active or drifted, newest first.
pub async fn open_of(client: &Client, node: NodeId) -> Result<Vec<Link>, Failure> {
    let filter =
        LinkFilter { node_id: Some(node.into()), history: Some(false), ..LinkFilter::default() };
    Ok(fetch(client, filter).await?.into_iter().map(|row| row.body).collect())
}

async fn fetch(client: &Client, filter: LinkFilter) -> Result<Vec<Answer<Link>>, Failure> {
    let filter = LinkFilter { limit: Some(MAX_PAGE), usage: Some(true), ..filter };
    Ok(client.list(&route("/links"), &filter, None).await?)
}

pub fn table(links: &[Link], ends: &Ends) -> Vec<String> {
    let (now, has_paths) = (Time::now(), links.iter().any(|link| link.direct));
    let row = |link: &Link| {
        let end = match (link.desired_state, link.expires_at) {
            (DesiredState::Disabled, _) => "-".into(),
            (DesiredState::Active, Some(end)) => format!("in {}", roughly(end.since(now))),
            (DesiredState::Active, None) => "never".into(),
        };
        let mut cells = vec![
            link.source_node_id.to_string(),
            link.target_node_id.to_string(),
            carried(link),
            state(link, ends),
            end,
            link.usage.map_or("-".into(), |usage| usage.connections.to_string()),
            link.usage.map_or("-".into(), |usage| bytes(usage.bytes)),
            link.id.to_string(),
            link.reason.clone(),
        ];
        cells.splice(PATH_COLUMN..PATH_COLUMN, has_paths.then(|| paths::cell(link)));
        cells
    };
    let mut header =
        vec!["SOURCE", "TARGET", "PORT", "STATE", "ENDS", "CONNECTIONS", "BYTES", "ID", "REASON"];
    header.splice(PATH_COLUMN..PATH_COLUMN, has_paths.then_some("PATH"));
    terminal::table(&header, links.iter().map(row))
}

pub async fn show(client: &Client, id: Uuid) -> Result<Report, Failure> {
    let Answer::<Link> { body: link, json } =
        client.get(&route(&format!("/links/{id}")), &()).await?;
    let mut state = state(&link, &ends(client, std::slice::from_ref(&link)).await);
    if link.effective && link.desired_state == DesiredState::Active {
        state = format!("{state}, {}", ending(&link, Time::now()));
    }
    let history = if link.effective { "" } else { " (history: there is a newer record)" };
    let mut lines = fields([
        (
            "Link",
            Some(format!("{} -> {} {}", link.source_node_id, link.target_node_id, carried(&link))),
        ),
        ("Id", Some(link.id.to_string())),
        ("State", Some(state)),
        ("Path", paths::in_full(&link)),
        ("Fix", link.path.as_ref().and_then(|path| path.fix.clone())),
        ("Managed by", Some(link.managed_by.to_string())),
        (
            "Used",
            link.usage
                .map(|usage| format!("connections: {}; {}", usage.connections, bytes(usage.bytes))),
        ),
        ("Version", Some(format!("{}{history}", link.version))),
        ("Reason", Some(link.reason).filter(|reason| !reason.is_empty())),
        ("Created", Some(format!("{:.0} by {}", link.created_at, link.created_by))),
        ("Updated", Some(format!("{:.0}", link.updated_at))),
        ("Disabled by", link.disabled_by),
        ("Last error", link.last_error),
    ]);
    lines.extend(grounds::sections(link.grounds.as_ref()));
    Ok(Report::new(json, lines))
}

fn passing(link: &Link) -> Vec<Service> {
    let whole = Service::new(link.protocol, link.port);
    whole.map(|it| it.without(link.except.iter().copied())).unwrap_or_default()
}

fn standing(link: &Link) -> Standing {
    match link.actual_state {
        _ if !link.effective => Standing::Ended,
        _ if link.is_drifted() => Standing::Drifted,
        ActualState::Active => Standing::Open,
        ActualState::PendingActivation => Standing::Waiting,
        ActualState::Suspended => Standing::Suspended,
        ActualState::Blocked => Standing::Blocked,
        ActualState::Draining => Standing::Draining,
        _ => Standing::Ended,
    }
}

fn counts(links: &[Link]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for link in links {
        *counts.entry(standing(link)).or_default() += 1;
    }
    let parts = Vec::from_iter(counts.iter().map(|(standing, n)| format!("{n} {standing}")));
    format!("{}: {}", count(links.len(), "Link"), parts.join(", "))
}
