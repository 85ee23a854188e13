//! The commands that take Links by name, by id, by node or all at once.

use clap::{ArgGroup, Args};
use smm_api::{DisableLinks, Link, LinkChanges, LinksReleased, Selection};
use smm_client::terminal::{Failure, Report, confirm, count};
use smm_client::{Answer, Client};
use smm_model::ports::{self, Ports};
use smm_model::text::quoted;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::change::{Named, report};
use super::ends::ends;
use super::words::{open_state, sentences};
use crate::routes::route;

#[derive(Args)]
#[command(override_usage = usage("disable"))]
pub struct Disable {
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[command(override_usage = usage("release"))]
pub struct Release {
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).args(["source", "node", "all"])))]
struct Which {
    /// The node that connects, or alone, the id of a Link's record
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

impl Disable {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (select, is_single) =
            self.which.selection("disable every Link and cut all their connections")?;
        let none = match &select {
            Selection::Node(node) => format!("{node} has no open Links"),
            Selection::All => "no Links are open".into(),
            _ => "no such Link is open".into(),
        };
        let request =
            DisableLinks { select, reason: self.which.reason, idempotency_key: Uuid::new_v4() };
        let answer: Answer<LinkChanges> = client.post(&route("/links/disable"), &request).await?;
        if answer.body.unrecorded && answer.body.links.is_empty() {
            let lines = vec!["the Links that you named are cut".into()];
            return Ok(Report {
                warnings: answer.body.warnings,
                ..Report::new(answer.json, lines)
            });
        }
        let same = if answer.body.suspended_grants + answer.body.held_links == 0 {
            "; nothing changed"
        } else {
            ""
        };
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
}

impl Release {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (select, _) = self.which.selection(
            "lift every disable's block on the file's Links, and open those that it wants",
        )?;
        let request =
            DisableLinks { select, reason: self.which.reason, idempotency_key: Uuid::new_v4() };
        let Answer::<LinksReleased> { body: LinksReleased { released, opened }, json } =
            client.post(&route("/links/release"), &request).await?;
        let (ends, now) = (ends(client, &opened.links).await, Time::now());
        let mut lines =
            sentences(&opened.links, |link| format!("is {}", open_state(link, &ends, now)));
        lines.push(match released.len() {
            0 => "no disable blocks such a Link; nothing changed".into(),
            number => format!("released {}", count(number, "Link")),
        });
        Ok(Report { warnings: opened.warnings, ..Report::new(json, lines) })
    }
}

impl Which {
    /// The Links meant, and whether the user named exactly one.
    fn selection(&self, to_all: &str) -> Result<(Selection, bool), Failure> {
        match (&self.node, &self.source, self.target.clone().zip(self.ports.clone())) {
            (Some(node), ..) => Ok((Selection::Node(node.clone()), false)),
            (None, Some(source), Some((target, ports))) => {
                let source = NodeId::from_name(source)?;
                let named = Named { source, target, ports, udp: self.udp };
                Ok((Selection::Links(named.set()?), named.ports.is_single))
            }
            (None, Some(id), None) => match id.parse() {
                Ok(id) => Ok((Selection::Id(id), true)),
                Err(_) => Err(Failure::usage(format!(
                    "{} is not the id of a Link's record",
                    quoted(id)
                ))
                .hint("name a Link as SOURCE TARGET PORTS, or all of a node's with --node NAME")),
            },
            (None, None, _) => {
                confirm(to_all, self.yes)?;
                Ok((Selection::All, false))
            }
        }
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

fn usage(verb: &str) -> String {
    let forms = ["<SOURCE> <TARGET> <PORTS>", "<ID>", "--node <NAME>", "--all"];
    forms.map(|form| format!("smm link {verb} [OPTIONS] {form}")).join("\n       ")
}
