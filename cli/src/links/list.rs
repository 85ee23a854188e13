use clap::Args;
use serde_json::Value;
use smm_api::{Link, LinkFilter, MAX_PAGE};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{self as terminal, Failure, Report, bytes, count, fields};
use smm_client::{Answer, Client};
use smm_model::{DesiredState, NodeId, Time};
use uuid::Uuid;

use super::ends::{Ends, ends};
use super::outage::mesh_closed;
use super::words::{ending, sentences, state};
use crate::grounds;
use crate::routes::route;

#[derive(Args)]
pub struct List {
    /// Also those that have ended
    #[arg(long)]
    history: bool,
    /// Only those from or to this node
    #[arg(long, value_name = "NAME", value_parser = NodeId::from_name)]
    node: Option<NodeId>,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (links, json) = fetch(client, self.node.clone(), self.history).await?;
        let warnings = Vec::from_iter(mesh_closed(client).await);
        if links.is_empty() {
            let of = self.node.map(|node| format!(" from or to {node}")).unwrap_or_default();
            let mut lines = vec![
                format!("No {}Links{of}.", if self.history { "" } else { "open " }),
                "Open one with `smm link add SOURCE TARGET PORT`.".into(),
            ];
            lines.extend((!self.history).then(|| "--history shows those that have ended.".into()));
            return Ok(Report { warnings, ..Report::new(json, vec![lines.join(" ")]) });
        }
        let mut lines = table(&links, &ends(client, &links).await);
        lines.extend([String::new(), counts(&links)]);
        let drifted = Vec::from_iter(links.into_iter().filter(Link::is_drifted));
        let cause = |link: &Link| link.last_error.clone().unwrap_or("is being applied".into());
        lines.extend(sentences(&drifted, |link| format!("has drifted: {}", cause(link))));
        Ok(Report { warnings, ..Report::new(json, lines) })
    }
}

/// The Links, newest first, and each one's JSON.
pub async fn fetch(
    client: &Client,
    node_id: Option<NodeId>,
    history: bool,
) -> Result<(Vec<Link>, Vec<Value>), Failure> {
    let (history, limit) = (Some(history), Some(MAX_PAGE));
    let filter = LinkFilter { node_id, history, limit, usage: Some(true), ..LinkFilter::default() };
    let rows: Vec<Answer<Link>> = client.list(&route("/links"), &filter, None).await?;
    Ok(rows.into_iter().map(|row| (row.body, row.json)).unzip())
}

pub fn table(links: &[Link], ends: &Ends) -> Vec<String> {
    let now = Time::now();
    let row = |link: &Link| {
        let end = match (link.desired_state, link.expires_at) {
            (DesiredState::Disabled, _) => "-".into(),
            (DesiredState::Active, Some(end)) => format!("in {}", roughly(end.since(now))),
            (DesiredState::Active, None) => "never".into(),
        };
        vec![
            link.source_node_id.to_string(),
            link.target_node_id.to_string(),
            format!("{}/{}", link.protocol, link.port),
            state(link, ends),
            end,
            link.usage.map_or("-".into(), |usage| usage.connections.to_string()),
            link.usage.map_or("-".into(), |usage| bytes(usage.bytes)),
            link.id.to_string(),
            link.reason.clone(),
        ]
    };
    let header =
        ["SOURCE", "TARGET", "PORT", "STATE", "ENDS", "CONNECTIONS", "BYTES", "ID", "REASON"];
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
        ("Link", Some(link.key()?.to_string())),
        ("Id", Some(link.id.to_string())),
        ("State", Some(state)),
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

fn counts(links: &[Link]) -> String {
    use smm_model::ActualState::{Active, Blocked, Draining, PendingActivation, Suspended};
    let those = |test: fn(&Link) -> bool| links.iter().filter(|link| test(link)).count();
    let open = those(|link| link.effective && link.actual_state == Active);
    let waiting = those(|link| link.effective && link.actual_state == PendingActivation);
    let suspended = those(|link| link.effective && link.actual_state == Suspended);
    let draining = those(|link| link.effective && link.actual_state == Draining);
    let blocked = those(|link| link.effective && link.actual_state == Blocked);
    let drifted = those(Link::is_drifted);
    let ended = links.len() - open - waiting - suspended - blocked - draining - drifted;
    let parts = [
        (open, "open"),
        (waiting, "waiting"),
        (suspended, "suspended"),
        (blocked, "blocked"),
        (draining, "draining"),
        (drifted, "drifted"),
        (ended, "ended"),
    ];
    let parts = parts.iter().filter(|part| part.0 > 0).map(|(n, name)| format!("{n} {name}"));
    format!("{}: {}", count(links.len(), "Link"), parts.collect::<Vec<_>>().join(", "))
}
