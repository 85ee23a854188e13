//! The commands that take Links by name, by id, by node or all at once.

use clap::{ArgGroup, Args};
use smm_api::{DisableLinks, Link, LinkChanges, LinksReleased, LinksUndone, Selection};
use smm_client::terminal::{Failure, Report, count, operands};
use smm_client::{Answer, Client};
use smm_model::text::{may_be_key, quoted};
use smm_model::{NodeId, Time, ports};
use uuid::Uuid;

use super::change::report;
use super::ends::ends;
use super::words::{open_state, sentences};
use crate::preview::Consent;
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
#[command(override_usage = usage("undo"))]
pub struct Undo {
    #[command(flatten)]
    which: Which,
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).args(["source", "node", "all"])))]
struct Which {
    /// The node that connects; or alone, the id of a Link's record, or a whole Link in quotes:
    /// 'web -> db tcp/5432'
    #[arg(value_name = "SOURCE|ID")]
    source: Option<String>,
    /// The node that listens, or "hub"; db:5432 gives the ports too
    target: Option<String>,
    /// 22, 80,443, 8000-8009, 53/udp, or a service such as ssh
    ports: Option<String>,
    /// UDP instead of TCP
    #[arg(long, conflicts_with_all = ["node", "all"])]
    udp: bool,
    /// Every Link from or to this node
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    node: Option<NodeId>,
    /// Every Link of the mesh; asks first
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    consent: Consent,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Disable {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (path, (request, is_single)) = (route("/links/disable"), self.which.request()?);
        let action = "disable every Link and cut all their connections";
        if let Some(report) = self.which.consent().review(client, action, &path, &request).await? {
            return Ok(report);
        }
        let none = match &request.select {
            Selection::Node(node) => format!("{node} has no open Links"),
            Selection::All => "no Links are open".into(),
            _ => "no such Link is open".into(),
        };
        let answer: Answer<LinkChanges> = client.post(&path, &request).await?;
        if answer.body.unrecorded && answer.body.links.is_empty() {
            let lines = vec!["the Links that you named are cut".into()];
            return Ok(Report {
                warnings: answer.body.warnings,
                ..Report::new(answer.json, lines)
            });
        }
        let LinkChanges { suspended_grants, held_links, .. } = answer.body;
        let has_blocked = suspended_grants + held_links > 0;
        let same = if has_blocked { "" } else { "; nothing changed" };
        let missed = missed_ports(&request.select, &answer.body.links).filter(|_| !has_blocked);
        let mut report = report(answer, is_single, |_, changed| match changed {
            true => "is disabled".into(),
            false => format!("is already disabled{same}"),
        });
        if report.lines.is_empty() {
            report.lines.push(match suspended_grants {
                0 => none + same,
                grants => format!("suspended {}; {none}", count(grants, "grant")),
            });
        }
        report.warnings.extend(missed);
        Ok(report)
    }
}

impl Release {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (path, (request, _)) = (route("/links/release"), self.which.request()?);
        let action = "lift every disable's block on the file's Links, and open those that it wants";
        if let Some(report) = self.which.consent().review(client, action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<LinksReleased> { body: LinksReleased { released, opened }, json } =
            client.post(&path, &request).await?;
        let mut lines = open_sentences(client, &opened.links).await;
        lines.push(match released.len() {
            0 => "no disable blocks such a Link; nothing changed".into(),
            number => format!("released {}", count(number, "Link")),
        });
        let report = Report { warnings: opened.warnings, ..Report::new(json, lines) };
        Ok(report.changed(!released.is_empty()))
    }
}

impl Undo {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (path, (request, _)) = (route("/links/undo"), self.which.request()?);
        let action = format!("undo `smm link disable {}`", request.select.operands(None));
        if let Some(report) = self.which.consent.review(client, &action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<LinksUndone> { body, json } = client.post(&path, &request).await?;
        let mut lines = open_sentences(client, &body.opened.links).await;
        lines.push(match body.opened.changed {
            true => format!(
                "restored {}, resumed {} and lifted the disable of {}",
                count(body.restored_permits, "permit"),
                count(body.resumed_grants, "grant"),
                count(body.released_links, "Link"),
            ),
            false => "there is no such disable to undo; nothing changed".into(),
        });
        Ok(Report { warnings: body.opened.warnings, ..Report::new(json, lines) })
    }
}

impl Which {
    /// Also says whether the user named exactly one Link.
    fn request(&self) -> Result<(DisableLinks, bool), Failure> {
        let is_word = |text: &str| !text.contains([' ', '>', '→', ':']);
        let (select, is_single) = match (&self.node, &self.source) {
            (Some(node), _) => (Selection::Node(node.clone()), false),
            (None, None) => (Selection::All, false),
            (None, Some(id)) if self.target.is_none() && is_word(id) && !self.udp => {
                (Selection::Id(record_id(id)?), true)
            }
            (None, Some(source)) => {
                let words = [source].into_iter().chain(&self.target).chain(&self.ports);
                let (set, is_single) = operands::links(words, self.udp)?;
                (Selection::Links(set), is_single)
            }
        };
        let reason = self.reason.clone();
        Ok((DisableLinks { select, reason, idempotency_key: Uuid::new_v4() }, is_single))
    }

    /// Only `--all` asks.
    fn consent(&self) -> Consent {
        Consent { yes: self.consent.yes || !self.all, ..self.consent }
    }
}

fn record_id(text: &str) -> Result<Uuid, Failure> {
    text.parse().map_err(|_| {
        let typed = if may_be_key(text) { "a key".into() } else { quoted(text) };
        Failure::usage(format!("{typed} is not the id of a Link's record"))
            .hint("name a Link as SOURCE TARGET PORTS, or all of a node's with --node NAME")
    })
}

async fn open_sentences(client: &Client, links: &[Link]) -> Vec<String> {
    let (ends, now) = (ends(client, links).await, Time::now());
    sentences(links, |link| format!("is {}", open_state(link, &ends, now)))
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
