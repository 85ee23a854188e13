//! The options that narrow a list.

use std::fmt::Display;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use smm_api::{AuditFilter, LinkFilter};
use smm_client::terminal::{Failure, moment, operands};
use smm_client::{Answer, Client};
use smm_model::access::{Fleet, Paths, Selector};
use smm_model::typed_service::TypedService;
use smm_model::{Invalid, NodeId, PortRange, Protocol, Service, Time};

use crate::fleet;
use crate::routes::route;

pub const NO_MATCH: &str = "Nothing matches. Without filters, all are shown.";

/// By the ends and the port of a Link.
#[derive(Args, Default)]
pub struct ByPath {
    /// Only those from or to this node, tag:NAME or '*'
    #[arg(long, value_name = "NAME", value_parser = operands::selector)]
    pub node: Option<Selector>,
    /// Only those from this node, tag:NAME or '*'
    #[arg(long, value_name = "NAME", value_parser = operands::selector)]
    pub from: Option<Selector>,
    /// Only those to this node, tag:NAME or '*'
    #[arg(long, value_name = "NAME", value_parser = operands::selector)]
    pub to: Option<Selector>,
    /// Only these ports, such as 22, ssh, 8000-8009 or ping; 53/udp leaves TCP out
    #[arg(long, value_name = "PORTS")]
    port: Option<TypedService>,
    /// What a tag stands for.
    #[arg(skip)]
    pub fleet: Fleet,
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

    pub fn has_tag(&self) -> bool {
        self.ends().any(|end| end.tag().is_some())
    }

    /// Asks the hub about the names and tags. A misspelt name must be an error, and not a list that is empty.
    pub async fn resolve(&mut self, client: &Client) -> Result<(), Failure> {
        if self.ends().next().is_some() {
            require_nodes(client, self.of_links()).await?;
        }
        if self.has_tag() {
            self.fleet = fleet::fetch(client).await?;
        }
        Ok(())
    }

    /// After [`Self::resolve`], for rows that may have tags of their own.
    pub async fn resolve_rows<'a>(
        &mut self,
        client: &Client,
        mut ends: impl Iterator<Item = [&'a Selector; 2]>,
    ) -> Result<(), Failure> {
        let has_tags = ends.any(|pair| pair.iter().any(|end| end.tag().is_some()));
        if has_tags && !self.has_tag() && self.ends().next().is_some() {
            self.fleet = fleet::fetch(client).await?;
        }
        Ok(())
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

    pub fn admits(
        &self,
        source: &NodeId,
        target: &NodeId,
        protocol: Protocol,
        port: PortRange,
    ) -> bool {
        self.admits_ends(Some(source), Some(target)) && self.admits_port(protocol, port)
    }

    /// An end is `None` where it is no node.
    pub fn admits_ends(&self, source: Option<&NodeId>, target: Option<&NodeId>) -> bool {
        let is = |wanted: &Option<Selector>, end: Option<&NodeId>| {
            wanted
                .as_ref()
                .is_none_or(|wanted| end.is_some_and(|it| self.fleet.matches(wanted, it)))
        };
        (is(&self.node, source) || is(&self.node, target))
            && is(&self.from, source)
            && is(&self.to, target)
    }

    pub fn admits_port(&self, protocol: Protocol, port: PortRange) -> bool {
        self.admits_services(&Vec::from_iter(Service::new(protocol, port)))
    }

    pub fn asks_for_all(&self) -> bool {
        self.port.as_ref().is_some_and(|typed| typed.protocol(false) == Ok(Protocol::All))
    }

    /// Whether they carry any port that `--port` names. `--port all` asks for every one.
    pub fn admits_services(&self, carried: &[Service]) -> bool {
        self.port.as_ref().is_none_or(|typed| typed.admits(carried))
    }

    /// `--port`, for a route that filters by it.
    pub fn typed_ports(&self) -> Option<String> {
        self.port.as_ref().map(TypedService::to_string)
    }

    /// Whether `paths` names any Link that `--from`, `--to` and `--port` admit.
    pub fn overlaps(&self, paths: &Paths) -> bool {
        let Paths { source, target, .. } = paths;
        let (from, to) = (self.from.as_ref(), self.to.as_ref());
        let is_spared =
            from.and_then(Selector::node).is_some_and(|it| paths.except_from.contains(it));
        let forward = self.meets(from, source) && self.meets(to, target) && !is_spared;
        let backward = paths.both_ways && self.meets(from, target) && self.meets(to, source);
        (forward || backward) && self.admits_services(&Vec::from_iter(paths.services()))
    }

    /// Whether either end names a node that `--node` admits.
    pub fn touches(&self, Paths { source, target, .. }: &Paths) -> bool {
        [source, target].into_iter().any(|end| self.meets(self.node.as_ref(), end))
    }

    fn meets(&self, wanted: Option<&Selector>, end: &Selector) -> bool {
        wanted.is_none_or(|wanted| !self.fleet.common(wanted, end).is_empty())
    }

    fn ends(&self) -> impl Iterator<Item = &Selector> {
        [&self.node, &self.from, &self.to].into_iter().flatten()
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
