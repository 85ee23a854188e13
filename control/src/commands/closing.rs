//! The operator's commands that close Links. Each is cut in the kernel before it is stored, and is
//! a value so that it can wait on disk for a database that has failed.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use smm_api::{DisableLinks, LinkSet, Mutation, Quarantine, Reenroll, Selection};
use smm_model::barrier::CutScope;
use smm_model::{LinkKey, NodeId};
use uuid::Uuid;

use super::ask::{Ask, Keyed};
use super::change::Change;
use super::links;
use super::nodes::{self, lookup};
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
    Quarantine(NodeId, Quarantine),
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
            Command::Remove(id, body) => ask.once("node.remove", id, body),
            Command::Replace(id, body) => ask.once("node.replace", id, body),
        }
    }

    /// The node whose peer it concerns.
    pub fn node(&self) -> Option<&NodeId> {
        match &self.command {
            Command::Disable(_) => None,
            Command::Quarantine(id, _) | Command::Remove(id, _) | Command::Replace(id, _) => {
                Some(id)
            }
        }
    }

    /// What it closes. Only a record's id needs the database for that.
    pub fn scope(&self, key_of: impl FnOnce(Uuid) -> Result<LinkKey>) -> Result<CutScope> {
        Ok(match &self.command {
            Command::Disable(DisableLinks { select, .. }) => match select {
                Selection::All => CutScope::All,
                Selection::Node(node) => CutScope::node(node),
                Selection::Id(id) => CutScope::link(&key_of(*id)?),
                Selection::Links(set) => scope_of(set)?,
                Selection::Sets(_) => {
                    CutScope::Several(select.sets()?.iter().map(scope_of).collect::<Result<_>>()?)
                }
            },
            Command::Quarantine(node, Quarantine { except_from, .. }) => CutScope::Node {
                node: node.clone(),
                except_from: except_from.iter().cloned().collect(),
            },
            Command::Remove(node, _) | Command::Replace(node, _) => CutScope::node(node),
        })
    }

    /// Refuses what [`Self::carry_out`] would, so that a command that is refused cuts nothing. Gives
    /// the Links that it is about.
    pub fn check(&self, db: &Db<'_>) -> Result<Vec<LinkKey>> {
        match &self.command {
            Command::Disable(DisableLinks { select, .. }) => return links::select(db, select),
            Command::Remove(id, _) => drop(nodes::needs_removing(db, id)?),
            Command::Replace(id, body) => {
                drop((codes::code_life(body.code_seconds)?, lookup::require_present(db, id)?))
            }
            Command::Quarantine(id, Quarantine { except_from, .. }) => except_from
                .iter()
                .chain([id])
                .try_for_each(|id| lookup::require_present(db, id).map(drop))?,
        }
        db.open_keys(self.node())
    }

    /// Gives what its route answers with.
    pub fn carry_out(&self, change: &mut Change<'_>, registrar: &Registrar<'_>) -> Result<Value> {
        Ok(match &self.command {
            Command::Disable(body) => to_value(links::disable(change, &body.select)?),
            Command::Quarantine(id, body) => {
                to_value(nodes::quarantine(change, id, &body.except_from)?)
            }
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
        let is_present = |id: &NodeId| lookup::require_present(change, id).is_ok();
        if let Command::Quarantine(id, Quarantine { except_from, .. }) = &self.command
            && is_present(id)
        {
            let except = Vec::from_iter(except_from.iter().filter(|it| is_present(it)).cloned());
            return nodes::quarantine(change, id, &except).map(drop);
        }
        let open = change.open_links_as(|link| scope.covers(&link.key).then_some(link.id))?;
        open.into_iter()
            .flatten()
            .try_for_each(|id| links::disable(change, &Selection::Id(id)).map(drop))
    }

    fn key_and_reason(&self) -> (Uuid, Option<&str>) {
        match &self.command {
            Command::Disable(body) => (body.key(), body.reason()),
            Command::Quarantine(_, body) => (body.key(), body.reason()),
            Command::Remove(_, body) => (body.key(), body.reason()),
            Command::Replace(_, body) => (body.key(), body.reason()),
        }
    }
}

fn scope_of(set: &LinkSet) -> Result<CutScope> {
    let (source, target) = (set.source_node_id.clone(), set.target_node_id.clone());
    let ports = set.keys()?.iter().map(LinkKey::port).collect();
    Ok(CutScope::Links { source, target, protocol: set.protocol, ports })
}
