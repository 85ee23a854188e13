//! What the questions about the past share: which ends and ports are meant, and which page.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{MAX_PAGE, PastNode};
use smm_model::access::Selector;
use smm_model::text::quoted;
use smm_model::typed_service::TypedService;
use smm_model::{NodeId, Time};

use crate::commands::nodes::lookup;
use crate::error::{Error, Result};
use crate::store::{Db, EndNames};

/// How far an asker's clock may be ahead of the hub's.
const AHEAD: Duration = Duration::from_secs(60);

/// The nodes that a question is about.
pub struct Ends {
    /// For the source, the target, and either.
    wanted: [Option<Wanted>; 3],
    present: BTreeMap<Option<Ipv4Addr>, PastNode>,
}

struct Wanted {
    selector: Selector,
    /// The node that has the name now, or had it last.
    holder: Option<PastNode>,
    /// No node with another name can match.
    names: BTreeSet<NodeId>,
}

/// Rows are in falling order of their place. A page holds those after its cursor.
pub struct Paging<T> {
    pub cursor: Place,
    limit: usize,
    rows: Vec<T>,
    last: Option<Place>,
    has_more: bool,
}

pub type Place = (i64, i64);

impl Ends {
    /// A name or a tag that the hub has never known is an error, as "nobody" would be a false answer.
    pub fn read(db: &Db<'_>, asked: [&Option<Selector>; 3]) -> Result<Self> {
        let present = db.present_nodes()?;
        let wanted = |selector: &Option<Selector>| -> Result<Option<Wanted>> {
            let (holder, names, is_known) = match selector {
                None | Some(Selector::Any) => return Ok(None),
                Some(Selector::Tag(tag)) => {
                    let names = db.names_ever_tagged(tag)?;
                    (None, names.clone(), !names.is_empty())
                }
                Some(Selector::Node(name)) => {
                    let last =
                        db.nodes_named(name, Time::from_millis(0), db.now)?.pop().map(|it| it.node);
                    let holder =
                        present.iter().find(|it| it.name.as_ref() == Some(name)).or(last.as_ref());
                    let mut names = BTreeSet::from([name.clone()]);
                    names.extend(
                        holder.map(|it| db.names_of_node(it)).transpose()?.unwrap_or_default(),
                    );
                    (holder.cloned(), names, db.was_ever_named(name)? || db.node_was_removed(name)?)
                }
            };
            let selector = selector.clone().unwrap_or_default();
            if !is_known {
                lookup::require_selector(db, &selector)?;
            }
            Ok(Some(Wanted { selector, holder, names }))
        };
        Ok(Self {
            wanted: [wanted(asked[0])?, wanted(asked[1])?, wanted(asked[2])?],
            present: present.into_iter().map(|it| (it.address, it)).collect(),
        })
    }

    pub fn names(&self) -> EndNames {
        self.wanted.each_ref().map(|it| it.as_ref().map(|it| it.names.clone()))
    }

    pub fn name_a_tag(&self) -> bool {
        self.wanted.iter().flatten().any(|it| matches!(it.selector, Selector::Tag(_)))
    }

    pub fn admit(&self, source: &PastNode, target: &PastNode) -> bool {
        let is = |at: usize, node| self.wanted[at].as_ref().is_none_or(|it| it.matches(node));
        is(0, source) && is(1, target) && (is(2, source) || is(2, target))
    }

    /// With the name that it has now, if that is another.
    pub fn shown(&self, node: &PastNode) -> PastNode {
        let now = self.present.get(&node.address).filter(|it| it.is(node) && it.name != node.name);
        PastNode { name_now: now.and_then(|it| it.name.clone()), ..node.clone() }
    }
}

impl Wanted {
    fn matches(&self, node: &PastNode) -> bool {
        match &self.selector {
            Selector::Any => true,
            Selector::Tag(tag) => node.tags.contains(tag),
            Selector::Node(name) => {
                node.name.as_ref() == Some(name)
                    || self.holder.as_ref().is_some_and(|it| it.is(node))
            }
        }
    }
}

impl<T> Paging<T> {
    pub fn new(limit: Option<u32>, cursor: Option<&str>) -> Result<Self> {
        let limit = limit.unwrap_or(MAX_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Error::invalid(format!("limit must be from 1 to {MAX_PAGE}, not {limit}")));
        }
        let read = |text: &str| {
            let place = text.split_once('.').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
            place.ok_or_else(|| {
                Error::invalid(format!("invalid cursor {}", quoted(text)))
                    .hint("give the `next` of the page before")
            })
        };
        let cursor = cursor.map_or(Ok((i64::MAX, 0)), read)?;
        Ok(Self { cursor, limit: limit as usize, rows: Vec::new(), last: None, has_more: false })
    }

    /// False once the page is full, and another is known to follow.
    pub fn push(&mut self, place: Place, row: T) -> bool {
        if place < self.cursor {
            self.has_more = self.rows.len() == self.limit;
            if !self.has_more {
                self.rows.push(row);
                self.last = Some(place);
            }
        }
        !self.has_more
    }

    /// The rows, and the cursor of the next page.
    pub fn finish(self) -> (Vec<T>, Option<String>) {
        (self.rows, self.last.filter(|_| self.has_more).map(|(a, b)| format!("{a}.{b}")))
    }
}

pub fn ports(typed: Option<&str>) -> Result<Option<TypedService>> {
    Ok(typed.map(str::parse).transpose()?)
}

/// The first and the last moment that are meant. `known` is where the records begin.
pub fn period(asked: [Option<Time>; 2], known: Time, now: Time) -> Result<(Time, Time)> {
    match asked {
        [Some(since), _] if since > now + AHEAD => {
            Err(Error::invalid(format!("{since:.0} has not come yet"))
                .hint(format!("the hub's time is {now:.0}; times without an offset are UTC")))
        }
        [Some(since), Some(until)] if until < since => Err(Error::invalid(format!(
            "the time ends at {until:.0}, before it begins at {since:.0}"
        ))
        .hint("put the earlier time first")),
        [since, until] => {
            let until = until.map_or(now, |until| until.min(now));
            Ok((since.unwrap_or(known).min(until), until))
        }
    }
}
