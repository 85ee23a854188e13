//! The operator's commands that close Links. Each is cut in the kernel before it is stored, and is
//! a value so that it can wait on disk for a database that has failed.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use smm_api::{
    ChangeTags, DisableLinks, KeyName, LinkSet, Mutation, Quarantine, Reenroll, RevokeKey,
    Selection,
};
use smm_model::access::Selector;
use smm_model::barrier::CutScope;
use smm_model::{LinkKey, NodeId};
use uuid::Uuid;

use super::ask::{Ask, Keyed};
use super::change::Change;
use super::claims::{self, Claims};
use super::nodes::{self, lookup};
use super::{keys, links};
use crate::error::Result;
use crate::identity::codes::{self, Registrar};
use crate::store::{Author, Db};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    pub actor: String,
    pub origin: Option<IpAddr>,
    pub command: Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Disable(DisableLinks),
    Quarantine(Selector, Quarantine),
    Untag(Selector, ChangeTags),
    RevokeKey(KeyName, RevokeKey),
    Remove(NodeId, Mutation),
    Replace(NodeId, Reenroll),
}

impl Closing {
    pub fn idempotency_key(&self) -> Uuid {
        self.key_and_reason().0
    }

    pub fn author(&self) -> Author {
        let reason = self.key_and_reason().1.unwrap_or_default().into();
        Author { actor: self.actor.clone(), reason, origin: self.origin }
    }

    /// Makes `ask` carry it out at most once.
    pub fn once(&self, ask: Ask) -> Result<Ask> {
        match &self.command {
            Command::Disable(body) => ask.once("link.disable", (), body),
            Command::Quarantine(id, body) => ask.once("node.quarantine", id, body),
            Command::Untag(id, body) => ask.once("node.untag", id, body),
            Command::RevokeKey(id, body) => ask.once("key.revoke", id, body),
            Command::Remove(id, body) => ask.once("node.remove", id, body),
            Command::Replace(id, body) => ask.once("node.replace", id, body),
        }
    }

    /// What it closes, as far as that can be told with no database. A node that is losing a tag is then cut off wholly.
    pub fn blind_scope(&self) -> Result<Option<CutScope>> {
        Ok(Some(match &self.command {
            Command::Disable(DisableLinks { select, .. }) => match select {
                Selection::All | Selection::Node(Selector::Any) => CutScope::All,
                Selection::Node(nodes) => CutScope::node(nodes.clone()),
                Selection::Id(_) => return Ok(None),
                Selection::Links(set) => scope_of(set)?,
                Selection::Sets(_) => {
                    CutScope::Several(select.sets()?.iter().map(scope_of).collect::<Result<_>>()?)
                }
            },
            Command::Quarantine(nodes, Quarantine { except_from, .. }) => CutScope::Node {
                node: nodes.clone(),
                except_from: except_from.iter().filter_map(Selector::node).cloned().collect(),
            },
            Command::Untag(Selector::Node(node), _)
            | Command::Remove(node, _)
            | Command::Replace(node, _) => CutScope::node(node),
            Command::Untag(..) | Command::RevokeKey(..) => return Ok(None),
        }))
    }

    /// Refuses what [`Self::carry_out`] would, so that a command that is refused cuts nothing. Gives
    /// what it closes if that is not its blind scope, and the Links that it is about.
    pub fn check(&self, db: &Db<'_>) -> Result<(Option<CutScope>, Vec<LinkKey>)> {
        let scope = match &self.command {
            Command::Disable(DisableLinks { select, .. }) => {
                let keys = links::select(db, select)?;
                return Ok((
                    keys.first().filter(|_| matches!(select, Selection::Id(_))).map(CutScope::link),
                    keys,
                ));
            }
            Command::Untag(nodes, body) => {
                return nodes::lost_paths(db, nodes, &body.tags)
                    .map(|(scope, keys)| (Some(scope), keys));
            }
            Command::RevokeKey(id, body) => CutScope::Several(
                keys::doomed_nodes(db, id, body.nodes)?.into_iter().map(CutScope::node).collect(),
            ),
            Command::Remove(id, _) => nodes::needs_removing(db, id).map(|_| CutScope::node(id))?,
            Command::Replace(id, body) => {
                codes::code_life(body.code_seconds)?;
                lookup::require_machine(db, id).map(|_| CutScope::node(id))?
            }
            Command::Quarantine(nodes, Quarantine { except_from, .. }) => {
                lookup::require_matches(db, nodes)?;
                CutScope::Node {
                    node: nodes.clone(),
                    except_from: lookup::require_all(db, except_from)?.into_iter().collect(),
                }
            }
        };
        let keys = db.links_on(&scope.paths().into_iter().collect(), false)?;
        Ok((Some(scope), keys.into_iter().collect()))
    }

    pub fn claims(&self, db: &Db<'_>) -> Claims {
        match &self.command {
            Command::Disable(body) => claims::links::disable(db, &body.select),
            Command::Quarantine(nodes, body) => {
                claims::nodes::quarantine(db, nodes, &body.except_from)
            }
            Command::Untag(nodes, body) => claims::nodes::untag(db, nodes, &body.tags),
            Command::RevokeKey(id, body) => claims::nodes::revoke_key(db, id, body.nodes),
            Command::Remove(id, _) => claims::nodes::remove(db, id),
            Command::Replace(id, _) => claims::nodes::replace(db, id),
        }
    }

    /// Gives what its route answers with.
    pub fn carry_out(&self, change: &mut Change<'_>, registrar: &Registrar<'_>) -> Result<Value> {
        change.claim(|db, _| self.claims(db))?;
        Ok(match &self.command {
            Command::Disable(body) => to_value(links::disable(change, &body.select)?),
            Command::Quarantine(id, body) => {
                to_value(nodes::quarantine(change, id, &body.except_from, body.keep_key)?)
            }
            Command::Untag(id, body) => to_value(nodes::untag(change, id, &body.tags)?),
            Command::RevokeKey(id, body) => to_value(keys::revoke(change, id, body.nodes)?),
            Command::Remove(id, _) => to_value(nodes::remove(change, id)?),
            Command::Replace(id, body) => {
                let changed = nodes::reset(change, id, "node.replaced")?;
                to_value((
                    changed,
                    nodes::invite(change, registrar, id, body.key(), body.code_seconds)?,
                ))
            }
        }?)
    }

    /// For a cut that was acknowledged, and whose command the database now refuses: keeps closed
    /// whatever the cut covers.
    pub fn close_scope(&self, change: &mut Change<'_>, scope: &CutScope) -> Result<()> {
        let is_present = |nodes: &Selector| lookup::require_matches(change, nodes).is_ok();
        if let Command::Quarantine(id, Quarantine { except_from, keep_key, .. }) = &self.command
            && is_present(id)
        {
            let except = Vec::from_iter(except_from.iter().filter(|it| is_present(it)).cloned());
            return nodes::quarantine(change, id, &except, *keep_key).map(drop);
        }
        let fleet = change.fleet()?;
        let open = change.open_links_as(|link| {
            (!scope.holes(&link.key, &fleet).is_empty()).then_some(link.id)
        })?;
        open.into_iter()
            .flatten()
            .try_for_each(|id| links::disable(change, &Selection::Id(id)).map(drop))
    }

    fn key_and_reason(&self) -> (Uuid, Option<&str>) {
        match &self.command {
            Command::Disable(body) => (body.key(), body.reason()),
            Command::Quarantine(_, body) => (body.key(), body.reason()),
            Command::Untag(_, body) => (body.key(), body.reason()),
            Command::RevokeKey(_, body) => (body.key(), body.reason()),
            Command::Remove(_, body) => (body.key(), body.reason()),
            Command::Replace(_, body) => (body.key(), body.reason()),
        }
    }
}

fn scope_of(set: &LinkSet) -> Result<CutScope> {
    let (source, target) = (set.source_node_id.clone(), set.target_node_id.clone());
    let ports = set.patterns()?.iter().map(|it| it.service.port()).collect();
    Ok(CutScope::Links { source, target, protocol: set.protocol, ports })
}
