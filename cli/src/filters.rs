//! The options that narrow a list.

use std::fmt::Display;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use smm_api::{AuditFilter, LinkFilter};
use smm_client::terminal::{Failure, moment, operands};
use smm_client::{Answer, Client};
use smm_model::access::Paths;
use smm_model::service::Service;
use smm_model::{Invalid, NodeId, Port, Protocol, Time};

use crate::routes::route;

pub const NO_MATCH: &str = "Nothing matches. Without filters, all are shown.";

/// By the ends and the port of a Link.
#[derive(Args, Default)]
pub struct ByPath {
    /// Only those from or to this node
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    pub node: Option<NodeId>,
    /// Only those from this node
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    pub from: Option<NodeId>,
    /// Only those to this node
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    pub to: Option<NodeId>,
    /// Only these ports, such as 22, ssh or 8000-8009; 53/udp leaves TCP out
    #[arg(long, value_name = "PORTS")]
    port: Option<Service>,
}

#[derive(Args, Clone, Copy, Default)]
pub struct ByTime {
    /// Only from this time on: 2h for two hours ago, or 2030-01-31 or 2030-01-31T12:00 in UTC
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    pub since: Option<Time>,
    /// Only up to this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    pub until: Option<Time>,
}

impl ByPath {
    pub fn is_set(&self) -> bool {
        self.node.is_some() || self.goes_beyond_node()
    }

    pub fn goes_beyond_node(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.port.is_some()
    }

    /// A misspelt name must be an error, and not a list that is empty.
    pub async fn require_known(&self, client: &Client) -> Result<(), Failure> {
        match self.node.is_some() || self.from.is_some() || self.to.is_some() {
            true => require_nodes(client, self.of_links()).await,
            false => Ok(()),
        }
    }

    /// The part of this filter that the hub can apply to Links.
    pub fn of_links(&self) -> LinkFilter {
        LinkFilter {
            node_id: self.node.clone(),
            source_node_id: self.from.clone(),
            target_node_id: self.to.clone(),
            ..LinkFilter::default()
        }
    }

    pub fn admits(&self, source: &NodeId, target: &NodeId, protocol: Protocol, port: Port) -> bool {
        self.admits_ends(Some(source), Some(target)) && self.admits_port(protocol, port)
    }

    /// An end is `None` where it is no node.
    pub fn admits_ends(&self, source: Option<&NodeId>, target: Option<&NodeId>) -> bool {
        let is = |wanted: &Option<NodeId>, end| wanted.is_none() || wanted.as_ref() == end;
        (is(&self.node, source) || is(&self.node, target))
            && is(&self.from, source)
            && is(&self.to, target)
    }

    pub fn admits_port(&self, protocol: Protocol, port: Port) -> bool {
        self.port
            .as_ref()
            .is_none_or(|it| it.has_protocol(protocol) && it.ports.list.contains(&port))
    }

    /// Whether `paths` names any Link that `--from`, `--to` and `--port` admit.
    pub fn overlaps(&self, paths: &Paths) -> bool {
        let Paths { source, target, .. } = paths;
        let (from, to) = (self.from.as_ref(), self.to.as_ref());
        let forward = from.is_none_or(|it| source.matches(it) && !paths.except_from.contains(it))
            && to.is_none_or(|it| target.matches(it));
        let backward = paths.both_ways
            && from.is_none_or(|it| target.matches(it))
            && to.is_none_or(|it| source.matches(it));
        let has_port =
            |&port: &Port| is_any_or(paths.port, port) && paths.except_port != Some(port);
        (forward || backward)
            && self.port.as_ref().is_none_or(|wanted| {
                paths.protocol.is_none_or(|protocol| wanted.has_protocol(protocol))
                    && wanted.ports.list.iter().any(has_port)
            })
    }
}

impl ByTime {
    pub fn is_set(self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    pub fn admits(self, time: Time) -> bool {
        self.overlaps(time, time)
    }

    pub fn overlaps(self, first: Time, last: Time) -> bool {
        self.since.is_none_or(|since| since <= last) && self.until.is_none_or(|end| first <= end)
    }
}

/// Control refuses a filter that names a node which it has never had.
pub async fn require_nodes(client: &Client, nodes: LinkFilter) -> Result<(), Failure> {
    let filter = LinkFilter { history: Some(false), limit: Some(1), ..nodes };
    Ok(client.get::<Value>(&route("/links"), &filter).await.map(drop)?)
}

/// As [`require_nodes`], for an operator's name.
pub async fn require_actor(client: &Client, actor: Option<&str>) -> Result<(), Failure> {
    let Some(actor) = actor else { return Ok(()) };
    let filter =
        AuditFilter { actor: Some(actor.into()), limit: Some(1), ..AuditFilter::default() };
    Ok(client.get::<Value>(&route("/audit"), &filter).await.map(drop)?)
}

/// The rows that pass, and each one's JSON.
pub fn keep<T>(rows: Vec<Answer<T>>, passes: impl Fn(&T) -> bool) -> (Vec<T>, Vec<Value>) {
    rows.into_iter().filter(|row| passes(&row.body)).map(|row| (row.body, row.json)).unzip()
}

pub fn is_any_or<T: PartialEq>(wanted: Option<T>, found: T) -> bool {
    wanted.is_none_or(|wanted| wanted == found)
}

/// As in the audit, `bob` also finds `operator:bob`, and here `bob@build` too.
pub fn is_by(wanted: Option<&str>, actor: &str) -> bool {
    wanted.is_none_or(|wanted| {
        actor == wanted
            || actor.split_once(':').is_some_and(|(_, name)| name == wanted)
            || actor.split_once('@').is_some_and(|(user, _)| user == wanted)
    })
}

/// Reads one of `values`, by the word that a list prints for it, with `-` for a space.
pub fn one_of<T>(values: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Display + Send + Sync,
{
    let word = |value: &T| value.to_string().replace(' ', "-");
    PossibleValuesParser::new(values.iter().map(word)).try_map(move |typed| {
        let value = values.iter().find(|value| word(value).eq_ignore_ascii_case(&typed));
        value.copied().ok_or("it is none of the possible values")
    })
}

pub fn past_time(text: &str) -> Result<Time, Invalid> {
    moment::read(text, Time::now())
}
