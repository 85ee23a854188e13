use std::net::Ipv4Addr;

use clap::{Args, ValueEnum};
use smm_api::{Job, MAX_PAGE, MetricPoint, Node, NodePage, NodeStatus, PageQuery, Sample, Status};
use smm_client::terminal::{Failure, Report, fields, operands, table};
use smm_client::{Answer, Client};
use smm_model::access::{Selector, Tag};
use smm_model::check::Check;
use smm_model::{NodeId, Time};
use strum::VariantArray;

use super::health;
use crate::filters::{NO_MATCH, keep, one_of};
use crate::links;
use crate::routes::route;
use crate::words::{ago, listed};

const RECENT_SAMPLES: u32 = 10;
const MOST_LINKS: usize = 50;

#[derive(Args)]
pub struct List {
    /// Only this node, or those of tag:NAME
    #[arg(value_name = "NAME", value_parser = operands::selector)]
    selector: Option<Selector>,
    /// Only the nodes with all of these tags; may be repeated
    #[arg(long = "tag", value_name = "TAGS", value_delimiter = ',')]
    tags: Vec<Tag>,
    /// Print NAME.smm for every node and the hub, for a machine with no agent
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Only the nodes with this status; may be repeated
    #[arg(long, ignore_case = true, value_delimiter = ',', value_parser = one_of(NodeStatus::VARIANTS))]
    status: Vec<NodeStatus>,
    /// Only the nodes whose name has this text, or whose address or host this is
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Lines for /etc/hosts
    Hosts,
    /// Blocks for ~/.ssh/config
    SshConfig,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let page = NodePage { node_id: self.selector.clone(), limit: Some(MAX_PAGE), cursor: None };
        let rows: Vec<Answer<Node>> = client.list(&route("/agents"), &page, None).await?;
        let has_any = !rows.is_empty();
        let (nodes, json) = keep(rows, |node| self.admits(node));
        let lines = match self.format {
            Some(format) => {
                let status: Status = client.get(&route("/status"), &()).await?;
                let mut lines = format.entry(&NodeId::hub(), status.mesh.network.hub());
                let staying = nodes.iter().filter(|node| node.status != NodeStatus::Removing);
                lines.extend(staying.flat_map(|node| format.entry(&node.node_id, node.address)));
                lines
            }
            None if nodes.is_empty() && (has_any || self.selector.is_some()) => {
                vec![NO_MATCH.into()]
            }
            None if nodes.is_empty() => vec!["No nodes. Add one with `smm node add NAME`.".into()],
            None => overview(&nodes),
        };
        let warnings = nodes.iter().flat_map(|node| &node.faults).map(advice).collect();
        Ok(Report { warnings, ..Report::new(json, lines) })
    }

    fn admits(&self, node: &Node) -> bool {
        let search = self.search.as_deref().unwrap_or_default().to_ascii_lowercase();
        self.tags.iter().all(|tag| node.tags.contains(tag))
            && (self.status.is_empty() || self.status.contains(&node.status))
            && (node.node_id.as_str().contains(search.trim_end_matches(".smm"))
                || search.parse() == Ok(node.address)
                || node.resource.as_ref().is_some_and(|it| it.host.eq_ignore_ascii_case(&search)))
    }
}

pub async fn show(client: &Client, name: NodeId) -> Result<Report, Failure> {
    let Answer::<Node> { body: node, json } =
        client.get(&route(&format!("/agents/{name}")), &()).await?;
    let mut sections = vec![fields([
        ("Node", Some(node.node_id.to_string())),
        ("Address", Some(node.address.to_string())),
        ("Status", Some(node.status.to_string())),
        ("Tags", listed(&node.tags)),
        ("Host", node.resource.as_ref().map(|it| it.host.clone())),
        ("Via", node.resource.as_ref().map(|it| it.via.to_string())),
        ("Resolved", node.resource.as_ref().map(|_| resolved(&node))),
        (
            "Ephemeral",
            node.ephemeral.then(|| "it is removed when it leaves or falls silent".into()),
        ),
        ("Joined by", node.enrolled_by.as_ref().map(ToString::to_string)),
        ("Job", node.job.as_ref().map(job)),
        ("Job subject", node.job.as_ref().map(|it| it.subject.clone())),
        ("Except from", listed(&node.except_from)),
        ("Public key", node.public_key.map(|key| key.to_string())),
        ("Agent", node.agent_version),
        ("Last seen", node.last_seen_at.map(|time| format!("{} ({time:.0})", ago(time)))),
        ("Added", Some(format!("{:.0}", node.created_at))),
    ])];
    if let Some(Sample { health, .. }) = &node.latest_sample {
        let query = PageQuery { limit: Some(RECENT_SAMPLES), cursor: None };
        let points: Vec<MetricPoint> =
            client.get(&route(&format!("/agents/{name}/metrics")), &query).await?;
        sections.extend([health::summary(health), health::disks(health), health::history(&points)]);
    }
    let mut open = links::open_of(client, name.clone()).await?;
    let hidden = open.split_off(open.len().min(MOST_LINKS)).len();
    sections.push(match open.is_empty() {
        true => vec![format!("No open Links. Open one with `smm link add SOURCE {name} PORT`.")],
        false => links::table(&open, &links::ends(client, &open).await),
    });
    sections.extend(
        (hidden > 0).then(|| {
            vec![format!("And {hidden} more, which `smm link list --node {name}` shows.")]
        }),
    );
    sections.retain(|section| !section.is_empty());
    let clock = node.clock_skew_seconds.and_then(|skew| health::clock_warning(&name, skew));
    let warnings = clock.into_iter().chain(node.faults.iter().map(advice)).collect();
    Ok(Report { warnings, ..Report::new(json, sections.join(&String::new())) })
}

impl Format {
    fn entry(self, name: &NodeId, address: Ipv4Addr) -> Vec<String> {
        match self {
            Self::Hosts => vec![format!("{address} {name}.smm")],
            Self::SshConfig => vec![format!("Host {name}.smm"), format!("    HostName {address}")],
        }
    }
}

fn overview(nodes: &[Node]) -> Vec<String> {
    let has_tags = nodes.iter().any(|node| !node.tags.is_empty());
    let has_kinds = nodes.iter().any(|node| kind(node).is_some());
    let row = |node: &Node| {
        let seen = node.last_seen_at.map_or("-".into(), ago);
        // The last figures of a silent node would read as today's.
        let is_current = match node.status {
            NodeStatus::Quarantined => {
                node.last_seen_at.is_some_and(|at| Time::now().since(at).as_secs() < 90)
            }
            status => status == NodeStatus::Online,
        };
        let sample = node.latest_sample.as_ref().filter(|_| is_current);
        let facts = [node.node_id.to_string(), node.address.to_string(), node.status.to_string()];
        let tags =
            has_tags.then(|| listed(&node.tags).map_or("-".into(), |it| it.replace(' ', "")));
        let kind = has_kinds.then(|| kind(node).unwrap_or("-".into()));
        let health = health::headline(sample.map(Sample::point).as_ref());
        facts.into_iter().chain([seen]).chain(health).chain(tags).chain(kind).collect()
    };
    let mut header = [&["NAME", "ADDRESS", "STATUS", "LAST SEEN"][..], &health::HEADLINE].concat();
    header.extend(has_tags.then_some("TAGS").into_iter().chain(has_kinds.then_some("KIND")));
    table(&header, nodes.iter().map(row))
}

/// `None` for a server that was added by name.
fn kind(node: &Node) -> Option<String> {
    let resource = node
        .resource
        .as_ref()
        .map(|it| format!("resource: {} ({}) via {}", it.host, resolved(node), it.via));
    let parts = [
        resource,
        node.ephemeral.then(|| "ephemeral".into()),
        node.enrolled_by.as_ref().map(ToString::to_string),
        node.job.as_ref().map(job),
    ];
    listed(parts.into_iter().flatten())
}

fn resolved(resource: &Node) -> String {
    resource.resolved.map_or("no address".into(), |address| address.to_string())
}

fn job(Job { subject, repository, git_ref, run }: &Job) -> String {
    let run = run.as_ref().map(|run| format!("run {run}"));
    let parts = [Some(repository.as_ref().unwrap_or(subject)), git_ref.as_ref(), run.as_ref()];
    Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(" ")
}

fn advice(fault: &Check) -> String {
    format!("{}; {}", fault.detail, fault.fix.as_deref().unwrap_or_default())
}
