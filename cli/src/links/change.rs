use std::collections::BTreeSet;

use clap::Args;
use serde_json::{Value, json};
use smm_api::{ChangeLinks, Link, LinkChanges, LinkSet};
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::Time;
use uuid::Uuid;

use super::ends::ends;
use super::outage::mesh_closed;
use super::paths;
use super::words::{has_selector, named, open_state, sentences};
use crate::path::Paths;
use crate::preview::DryRun;
use crate::routes::route;

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    named: Paths,
    /// End your permit after this long, such as 90s, 30m or 7d [default: no end]
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Option<Lifetime>,
    /// Go from node to node where that is possible, and through the hub where it is not
    #[arg(long)]
    direct: bool,
    /// Why, for the list and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
pub struct Extend {
    #[command(flatten)]
    named: Paths,
    /// End this long from now, such as 90s, 30m or 7d
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Lifetime,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

impl Add {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (links, is_single) = self.named.set()?;
        let request =
            ChangeLinks { direct: self.direct, ..request(links, self.lifetime, self.reason) };
        let path = route("/links/open");
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let answer: Answer<LinkChanges> = client.post(&path, &request).await?;
        let ends = ends(client, &answer.body.links).await;
        let (now, summary) = (Time::now(), summary(&request.links, &answer.body));
        let ways = paths::of_added(&answer.body.links);
        let mut report = report(answer, is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is {state}"),
                (false, state) => format!("is already {state}; nothing changed"),
            }
        });
        report.lines.extend(summary.into_iter().chain(ways));
        report.warnings.extend(mesh_closed(client).await);
        Ok(report)
    }
}

impl Extend {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (links, is_single) = self.named.set()?;
        let (path, request) =
            (route("/links/extend"), request(links, Some(self.lifetime), self.reason));
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let answer: Answer<LinkChanges> = client.post(&path, &request).await?;
        let ends = ends(client, &answer.body.links).await;
        let (now, summary) = (Time::now(), summary(&request.links, &answer.body));
        let mut report = report(answer, is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is now {state}"),
                (false, state) => format!("is {state}; nothing changed"),
            }
        });
        report.lines.extend(summary);
        Ok(report)
    }
}

/// What became of a permit with a tag or `*`, which its Links alone do not tell.
fn summary(set: &LinkSet, LinkChanges { links, changed, .. }: &LinkChanges) -> Option<String> {
    let (already, same) = if *changed { ("", "") } else { ("already ", "; nothing changed") };
    let effect = match links.len() {
        0 => "opens nothing yet: its Links open as nodes come to match it".into(),
        number => format!("follows the nodes as they come and go: {} now", count(number, "Link")),
    };
    has_selector(set)
        .then(|| format!("the permit for {} is {already}stored, and {effect}{same}", named(set)))
}

fn request(links: LinkSet, lifetime: Option<Lifetime>, reason: Option<String>) -> ChangeLinks {
    let ttl_seconds = lifetime.map(Lifetime::seconds);
    ChangeLinks { links, ttl_seconds, direct: false, reason, idempotency_key: Uuid::new_v4() }
}

/// `say` is given each Link and whether this request changed it.
pub fn report(
    answer: Answer<LinkChanges>,
    is_single: bool,
    say: impl Fn(&Link, bool) -> String,
) -> Report {
    let Answer { body, mut json } = answer;
    let changed: BTreeSet<Uuid> = body.changed_ids.into_iter().collect();
    let lines = sentences(&body.links, |link| say(link, changed.contains(&link.id)));
    // A change to a grant or a block alone is put down to every Link that was named.
    let has_changed = |id| if changed.is_empty() { body.changed } else { changed.contains(id) };
    let mut records = json["links"].as_array_mut().map(std::mem::take).unwrap_or_default();
    for (record, link) in records.iter_mut().zip(&body.links) {
        record["changed"] = has_changed(&link.id).into();
    }
    let json = match is_single {
        true => {
            // A wide Link that has lost the port may come with the port's own.
            let width = |link: &Link| (link.protocol, link.port.count());
            let narrowest =
                records.into_iter().zip(&body.links).min_by_key(|(_, link)| width(link));
            narrowest.map_or(json!({"changed": body.changed}), |(record, _)| record)
        }
        false => Value::from(records),
    };
    let notes = Vec::from_iter(
        body.undo.filter(|_| body.changed).map(|undo| format!("  `{undo}` undoes this")),
    );
    Report { notes, warnings: body.warnings, ..Report::new(json, lines) }
}
