use std::collections::BTreeSet;

use clap::{ArgGroup, Args};
use smm_client::{Answer, Client};
use smm_model::api::{ChangeLinks, DisableLinks, Link, LinkChanges, LinkSet, Selection};
use smm_model::text::quoted;
use smm_model::{DesiredState, Invalid, NodeId, Protocol, Time};
use smm_terminal::lifetime::Lifetime;
use smm_terminal::{Failure, Report, confirm};
use uuid::Uuid;

use super::words::{ending, sentences, state};
use crate::nodes::{self, Ends};
use crate::ports::{self, Ports};
use crate::{route, status};

const DISABLE_USAGE: &str = "\
smm link disable [OPTIONS] <SOURCE> <TARGET> <PORTS>
       smm link disable [OPTIONS] <ID>
       smm link disable [OPTIONS] --node <NAME>
       smm link disable [OPTIONS] --all";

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
#[command(override_usage = DISABLE_USAGE)]
#[command(group(ArgGroup::new("which").required(true).args(["source", "node", "all"])))]
pub struct Disable {
    /// The node that connects, or alone, a policy's id
    #[arg(value_name = "SOURCE|ID")]
    source: Option<String>,
    /// The node that listens, or "hub"
    #[arg(value_parser = NodeId::from_name, requires = "ports")]
    target: Option<NodeId>,
    /// 22, or 80,443, or 8000-8009
    ports: Option<Ports>,
    /// UDP instead of TCP
    #[arg(long, requires = "ports", conflicts_with_all = ["node", "all"])]
    udp: bool,
    /// Every Link from or to this node
    #[arg(long, value_name = "NAME", value_parser = NodeId::from_name)]
    node: Option<NodeId>,
    /// Every Link of the mesh; asks first
    #[arg(long)]
    all: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
struct Named {
    /// The node that connects
    #[arg(value_parser = NodeId::from_name)]
    source: NodeId,
    /// The node that listens, or "hub"
    #[arg(value_parser = NodeId::from_name)]
    target: NodeId,
    /// 22, or 80,443, or 8000-8009: a Link each, 1024 at most
    ports: Ports,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
}

impl Add {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let request = self.named.request(self.lifetime, self.reason)?;
        let answer: Answer<LinkChanges> = client.post(&route("/links/open"), &request).await?;
        let advice = self.named.other_lifetime(self.lifetime, &answer.body);
        let ends = nodes::ends(client, &answer.body.links).await;
        let now = Time::now();
        let mut report = report(answer, self.named.ports.is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is {state}"),
                (false, state) => format!("is already {state}; nothing changed"),
            }
        });
        report.warnings.extend(advice.into_iter().chain(status::mesh_closed(client).await));
        Ok(report)
    }
}

impl Extend {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let request = self.named.request(Some(self.lifetime), self.reason)?;
        let answer: Answer<LinkChanges> = client.post(&route("/links/extend"), &request).await?;
        let ends = nodes::ends(client, &answer.body.links).await;
        let now = Time::now();
        Ok(report(answer, self.named.ports.is_single, |link, changed| {
            match (changed, open_state(link, &ends, now)) {
                (true, state) => format!("is now {state}"),
                (false, state) => format!("is {state}; nothing changed"),
            }
        }))
    }
}

impl Disable {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (select, is_single) = self.selection()?;
        let none = match &select {
            Selection::Node(node) => format!("{node} has no open Links"),
            Selection::All => "no Links are open".into(),
            _ => "no such Link is open".into(),
        };
        let request = DisableLinks { select, reason: self.reason, idempotency_key: Uuid::new_v4() };
        let answer: Answer<LinkChanges> = client.post(&route("/links/disable"), &request).await?;
        let same = if answer.body.suspended_grants == 0 { "; nothing changed" } else { "" };
        let missed = missed_ports(&request.select, &answer.body.links);
        let mut report = report(answer, is_single, |_, changed| match changed {
            true => "is disabled".into(),
            false => format!("is already disabled{same}"),
        });
        if report.lines.is_empty() {
            report.lines.push(none + same);
        }
        report.warnings.extend(missed);
        Ok(report)
    }

    /// The Links meant, and whether the user named exactly one.
    fn selection(&self) -> Result<(Selection, bool), Failure> {
        match (&self.node, &self.source, self.target.clone().zip(self.ports.clone())) {
            (Some(node), ..) => Ok((Selection::Node(node.clone()), false)),
            (None, Some(source), Some((target, ports))) => {
                let source = NodeId::from_name(source)?;
                let named = Named { source, target, ports, udp: self.udp };
                Ok((Selection::Links(named.set()?), named.ports.is_single))
            }
            (None, Some(id), None) => match id.parse() {
                Ok(id) => Ok((Selection::Id(id), true)),
                Err(_) => Err(Failure::usage(format!("{} is not a policy's id", quoted(id))).hint(
                    "name a Link as SOURCE TARGET PORTS, or all of a node's with --node NAME",
                )),
            },
            (None, None, _) => {
                confirm("disable every Link and cut all their connections", self.yes)?;
                Ok((Selection::All, false))
            }
        }
    }
}

impl Named {
    fn set(&self) -> Result<LinkSet, Invalid> {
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

/// Control passes over a port that has no Link, which may be a slip for one that is still open.
fn missed_ports(selection: &Selection, found: &[Link]) -> Option<String> {
    let Selection::Links(set) = selection else { return None };
    let missed = set.ports.iter().filter(|port| !found.iter().any(|link| link.port == **port));
    let (ports, protocol) = (ports::spell(missed.copied()), set.protocol);
    (!ports.is_empty()).then(|| {
        format!("there was no Link on {protocol}/{ports}; `smm link list` shows what is open")
    })
}

fn open_state(link: &Link, ends: &Ends, now: Time) -> String {
    let end = ending(link, now);
    match link.desired_state {
        DesiredState::Disabled => "closed again: it has expired or been disabled".into(),
        DesiredState::Active => format!("{}, {end}", state(link, ends)),
    }
}

/// `say` is given each Link and whether this request changed it.
fn report(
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
