use std::collections::BTreeSet;

use clap::Args;
use smm_api::{ChangeLinks, Link, LinkChanges, LinkSet};
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::ports::Ports;
use smm_model::{Invalid, NodeId, Protocol, Time};
use uuid::Uuid;

use super::ends::ends;
use super::outage::mesh_closed;
use super::words::{open_state, sentences};
use crate::routes::route;

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    named: Named,
    /// End your permit after this long, such as 90s, 30m or 7d [default: no end]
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
        let ends = ends(client, &answer.body.links).await;
        let now = Time::now();
        let mut report = report(answer, self.named.ports.is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is {state}"),
                (false, state) => format!("is already {state}; nothing changed"),
            }
        });
        report.warnings.extend(mesh_closed(client).await);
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
