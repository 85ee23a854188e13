//! `smm events` and `smm audit`

use std::time::{Duration, Instant};

use clap::Args;
use serde::Deserialize;
use serde_json::Value;
use smm_api::{AuditFilter, AuditRecord, Event, EventQuery, MAX_PAGE, Node};
use smm_client::terminal::{self as terminal, Failure, Reader, Report, operands};
use smm_client::{Answer, Client, Error, FAILOVER_PATIENCE, Lines};
use smm_model::access::{Paths, Pattern, Selector};
use smm_model::{NodeId, PortRange, Protocol, Service, Time};

use crate::filters::{ByPath, ByTime, NO_MATCH};
use crate::fleet;
use crate::routes::route;

/// How far the hub's clock may be behind this one.
const CLOCK_SLACK: Duration = Duration::from_mins(1);
const RESUMING_PAUSE: Duration = Duration::from_millis(200);
const KEY_FIELDS: [&str; 4] = ["sourceNodeId", "targetNodeId", "protocol", "port"];

/// The Links that an event or a record is about.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyFields {
    source_node_id: Selector,
    target_node_id: Selector,
    protocol: Protocol,
    #[serde(default)]
    port: PortRange,
}

#[derive(Args)]
pub struct Events {
    /// Keep printing events as they happen
    #[arg(long, short)]
    pub follow: bool,
    /// Start after this sequence number
    #[arg(long, value_name = "SEQUENCE", conflicts_with = "last")]
    after: Option<u64>,
    /// Start with the newest N, counted before any filter [default: all that are kept]
    #[arg(long, value_name = "N")]
    last: Option<u64>,
    /// Only this type of event, or either half of one: link.disabled, link or disabled
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[command(flatten)]
    path: ByPath,
    #[command(flatten)]
    time: ByTime,
}

#[derive(Args)]
pub struct Audit {
    /// Show the newest N records
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Show every record that is kept
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Only what this actor did; `bob` also finds `operator:bob`
    #[arg(long)]
    actor: Option<String>,
    /// Only this action, or either half of one: link.disable, link or disable
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to this node or tag:NAME and its Links, grants and requests; or to this
    /// operator, key or trust; or to the Link's record with this id
    #[arg(long, visible_alias = "node")]
    subject: Option<String>,
    #[command(flatten)]
    time: ByTime,
}

impl Events {
    pub async fn run(mut self, client: &Client, json: bool) -> Result<(), Failure> {
        self.path.resolve(client).await?;
        let started_at = Time::now();
        let mut query = EventQuery {
            after: self.after,
            last: self.last,
            follow: Some(self.follow),
            limit: None,
        };
        if self.follow && self.last == Some(0) {
            query.after = newest_sequence(client).await?;
        }
        let mut stream = client.stream(&route("/events"), &query).await?;
        let (mut newest, mut has_shown) = (None, false);
        let cause = loop {
            let next = stream.next().await;
            let is_cut =
                next.as_ref().map_or_else(Error::is_hub_away, |it| it.is_none() && self.follow);
            if is_cut && !client.other_urls().is_empty() {
                query.after = newest.or(query.after);
                if let Some(resumed) = resume(client, &query).await? {
                    stream = resumed;
                    continue;
                }
            }
            let event: Answer<Event> = match next {
                Ok(Some(event)) => event,
                Ok(None) if self.follow => break "smm-control ended the stream".into(),
                Ok(None) => {
                    if !has_shown && !json {
                        let none = "No events. `smm events --follow` waits for the next.";
                        terminal::note(newest.map_or(none, |_| NO_MATCH));
                    }
                    return Ok(());
                }
                Err(cause) => break cause.to_string(),
            };
            newest = Some(event.body.sequence);
            if self.follow && event.body.kind.starts_with("hub.") {
                // Every answer names the standbys, and there may be a new one.
                let _ = client.get::<Value>("/api/v1/whoami", &()).await;
            }
            let was_admitted = self.admits(&event.body);
            if self.path.has_tag() && started_at.since(event.body.recorded_at) < CLOCK_SLACK {
                self.follow_tags(client, &event.body).await;
            }
            if !was_admitted && !self.admits(&event.body) {
                continue;
            }
            has_shown = true;
            let reader = match json {
                true => terminal::print_json_line(&event.json)?,
                false => terminal::print_lines(&[event_line(&event.body)])?,
            };
            if reader == Reader::Gone {
                return Ok(());
            }
        };
        // A stream cannot say why it was cut, and after a revocation or a suspension there is no going on.
        if let Err(refusal) = client.get::<Value>("/api/v1/whoami", &()).await
            && (refusal.is("identity-revoked") || refusal.is("identity-suspended"))
        {
            return Err(refusal.into());
        }
        let follow = if self.follow { " --follow" } else { "" };
        let after = newest.or(self.after).map(|n| format!(" --after {n}")).unwrap_or_default();
        Err(Failure::new(cause).hint(format!("go on with `smm events{follow}{after}`")))
    }

    /// Learns the tags of a node that is new or has changed. One that is gone keeps its last.
    async fn follow_tags(&mut self, client: &Client, Event { kind, subject, payload, .. }: &Event) {
        let ends = pattern(payload).into_iter().flat_map(|it| [it.source, it.target]);
        let mut stale = Vec::from_iter(ends.filter_map(|end| end.node().cloned()));
        stale.retain(|node| !node.is_hub() && !self.path.fleet.0.contains_key(node));
        stale.extend(subject.parse::<NodeId>().ok().filter(|_| kind.starts_with("node.")));
        for name in stale {
            let node = client.get::<Node>(&route(&format!("/agents/{name}")), &()).await;
            self.path.fleet.0.extend(node.map(fleet::member));
        }
    }

    fn admits(&self, Event { kind, subject, payload, recorded_at, .. }: &Event) -> bool {
        let is_on_path = match pattern(payload).map(|it| Paths::from(&it)) {
            Some(paths) => self.path.touches(&paths) && self.path.overlaps(&paths),
            None => {
                !self.path.goes_beyond_node()
                    && self.path.admits_ends(subject.parse().ok().as_ref(), None)
            }
        };
        let is_kind = |wanted: &String| kind == wanted || kind.split('.').any(|it| it == wanted);
        is_on_path && self.kind.as_ref().is_none_or(is_kind) && self.time.admits(*recorded_at)
    }
}

impl Audit {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { limit, all, actor, action, subject, time } = self;
        let subject = subject.map(|it| operands::selector(&it).map_or(it, |node| node.to_string()));
        let subject = subject.filter(|it| it != "*");
        let filtered = actor.is_some() || action.is_some() || subject.is_some() || time.is_set();
        // One more than is shown tells whether there are older records.
        let wanted = if all { u32::MAX } else { limit.saturating_add(1) };
        let page = Some(wanted.min(MAX_PAGE));
        let ByTime { since, until } = time;
        let filter = AuditFilter {
            actor,
            action,
            subject,
            since,
            until,
            limit: page,
            cursor: None,
            count: None,
        };
        let mut records: Vec<Answer<AuditRecord>> =
            client.list(&route("/audit"), &filter, Some(wanted as usize)).await?;
        let has_older = records.len() == wanted as usize && records.pop().is_some();
        let row = |Answer { body: record, .. }: &Answer<AuditRecord>| {
            let (time, what) = (record.recorded_at, describe(&record.subject, &record.details));
            let from = record.from.map_or("-".into(), |address| address.to_string());
            vec![format!("{time:.0}"), record.actor.clone(), from, record.action.clone(), what]
        };
        let lines = match (records.is_empty(), filtered) {
            (true, true) => vec!["No record matches. Without filters, all are shown.".into()],
            (true, false) => vec!["No records yet. `smm node add` makes the first.".into()],
            _ => terminal::table(
                &["TIME", "ACTOR", "FROM", "ACTION", "WHAT"],
                records.iter().map(row),
            ),
        };
        let mut report = Report::new(Vec::from_iter(records.into_iter().map(|r| r.json)), lines);
        report
            .notes
            .extend(has_older.then(|| "There are older records: --all or --limit N".into()));
        Ok(report)
    }
}

/// So that a stream which is cut before its first event still has a place to go on from.
async fn newest_sequence(client: &Client) -> Result<Option<u64>, Error> {
    let query = EventQuery { after: None, last: Some(1), follow: Some(false), limit: None };
    let newest = client.stream(&route("/events"), &query).await?.next::<Event>().await?;
    Ok(newest.map(|event| event.sequence))
}

/// Goes on at the hub that is active now. A socket is gone for a moment while its hub steps down.
async fn resume(client: &Client, query: &EventQuery) -> Result<Option<Lines>, Error> {
    let end = Instant::now() + FAILOVER_PATIENCE;
    while Instant::now() < end {
        tokio::time::sleep(RESUMING_PAUSE).await;
        match client.stream(&route("/events"), query).await {
            Err(Error::NoSocket(_) | Error::NotListening(_)) => {}
            Err(error) if error.is_hub_away() => {}
            resumed => return resumed.map(Some),
        }
    }
    Ok(None)
}

fn pattern(details: &Value) -> Option<Pattern> {
    let KeyFields { source_node_id: source, target_node_id: target, protocol, port } =
        KeyFields::deserialize(details).ok()?;
    Some(Pattern { source, target, service: Service::new(protocol, port).ok()? })
}

fn event_line(event: &Event) -> String {
    let what = describe(&event.subject, &event.payload);
    format!("{:>5}  {:.0}  {:<23}  {what}", event.sequence, event.recorded_at, event.kind)
}

/// Names a Link by its key rather than its id, and follows it with whatever else is recorded.
fn describe(subject: &str, details: &Value) -> String {
    let (mut text, shown) = match pattern(details) {
        Some(links) => (links.to_string(), &KEY_FIELDS[..]),
        None => (subject.to_owned(), &[][..]),
    };
    for (name, value) in details.as_object().into_iter().flatten() {
        if !shown.contains(&name.as_str()) && !value.is_null() && value != "" {
            text.push_str(&format!("  {name}={value}"));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_link_is_named_by_its_key_and_anything_else_by_its_subject() {
        let link = json!({
            "sourceNodeId": "a", "targetNodeId": "b", "protocol": "tcp", "port": 22,
            "reason": "a deploy", "error": null,
        });
        assert_eq!(describe("id", &link), "a -> b tcp/22  reason=\"a deploy\"");
        assert_eq!(describe("home", &json!({"port": 1})), "home  port=1");
        assert_eq!(describe("mesh", &Value::Null), "mesh");
    }
}
