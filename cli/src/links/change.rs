use std::collections::BTreeSet;

use clap::Args;
use smm_api::{ChangeLinks, Link, LinkChanges, LinkSet};
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::ports::{self, Ports};
use smm_model::{DesiredState, Invalid, NodeId, Protocol, Time};
use uuid::Uuid;

use super::ends::{Ends, ends};
use super::outage::mesh_closed;
use super::words::{ending, sentences, state};
use crate::routes::route;

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    named: Named,
    /// End by itself after this long, such as 90s, 30m or 7d [default: no end]
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Option<Lifetime>,
    /// Why, for the list and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub struct Extend {
    #[command(flatten)]
    named: Named,
    /// End this long from now, such as 90s, 30m or 7d
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Lifetime,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub struct Named {
    /// The node that connects
    #[arg(value_parser = NodeId::from_name)]
    pub source: NodeId,
    /// The node that listens, or "hub"
    #[arg(value_parser = NodeId::from_name)]
    pub target: NodeId,
    /// 22, or 80,443, or 8000-8009: a Link each, 1024 at most
    pub ports: Ports,
    /// UDP instead of TCP
    #[arg(long)]
    pub udp: bool,
}

impl Add {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let request = self.named.request(self.lifetime, self.reason)?;
        let answer: Answer<LinkChanges> = client.post(&route("/links/open"), &request).await?;
        let advice = self.named.other_lifetime(self.lifetime, &answer.body);
        let ends = ends(client, &answer.body.links).await;
        let now = Time::now();
        let mut report = report(answer, self.named.ports.is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is {state}"),
                (false, state) => format!("is already {state}; nothing changed"),
            }
        });
        report.warnings.extend(advice.into_iter().chain(mesh_closed(client).await));
        Ok(report)
    }
}

impl Extend {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let request = self.named.request(Some(self.lifetime), self.reason)?;
        let answer: Answer<LinkChanges> = client.post(&route("/links/extend"), &request).await?;
        let ends = ends(client, &answer.body.links).await;
        let now = Time::now();
        Ok(report(answer, self.named.ports.is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is now {state}"),
                (false, state) => format!("is {state}; nothing changed"),
            }
        }))
    }
}

impl Named {
    pub fn set(&self) -> Result<LinkSet, Invalid> {
        let set = LinkSet {
            source_node_id: self.source.clone(),
            target_node_id: self.target.clone(),
            protocol: if self.udp { Protocol::Udp } else { Protocol::Tcp },
            ports: self.ports.list.clone(),
        };
        set.keys().map(|_| set)
    }

    fn request(
        &self,
        lifetime: Option<Lifetime>,
        reason: Option<String>,
    ) -> Result<ChangeLinks, Invalid> {
        let ttl_seconds = lifetime.map(Lifetime::seconds);
        Ok(ChangeLinks { links: self.set()?, ttl_seconds, reason, idempotency_key: Uuid::new_v4() })
    }

    /// Adding leaves an open Link's end alone, so the user may not have the end that they asked for.
    fn other_lifetime(&self, asked: Option<Lifetime>, changes: &LinkChanges) -> Option<String> {
        let kept = changes.links.iter().filter(|link| {
            !changes.changed_ids.contains(&link.id)
                && (asked.is_some() || link.expires_at.is_some())
        });
        let ports = Some(ports::spell(kept.map(|link| link.port))).filter(|p| !p.is_empty())?;
        let udp = if self.udp { " --udp" } else { "" };
        let name = format!("{} {} {ports}{udp}", self.source, self.target);
        Some(match asked {
            Some(asked) => format!(
                "--for {asked} was not applied, as an open Link keeps its end; \
                 to change it: smm link extend {name} --for {asked}"
            ),
            None => format!(
                "an open Link keeps its end; move it with `smm link extend {name} --for DURATION`, \
                 or disable it and add it again for no end"
            ),
        })
    }
}

pub fn open_state(link: &Link, ends: &Ends, now: Time) -> String {
    let end = ending(link, now);
    match link.desired_state {
        DesiredState::Disabled => "closed again: it has expired or been disabled".into(),
        DesiredState::Active => format!("{}, {end}", state(link, ends)),
    }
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
    let links = json.pointer_mut(if is_single { "/links/0" } else { "/links" });
    Report { warnings: body.warnings, ..Report::new(links.map(|links| links.take()), lines) }
}
