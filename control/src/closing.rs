//! The operator's commands that close Links. Each is cut in the kernel before it is stored, and is
//! a value so that it can wait on disk for a database that has failed.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smm_api::{DisableLinks, Link, Mutation, Quarantine, Reenroll, Selection};
use smm_model::NodeId;
use smm_model::barrier::CutScope;
use uuid::Uuid;

use crate::error::Result;
use crate::identity::enrolment::{self, Registrar};
use crate::links::{self, Author};
use crate::nodes;
use crate::store::Db;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    pub actor: String,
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

    pub fn author(&self) -> Result<Author<'_>> {
        Author::new(&self.actor, self.key_and_reason().1.as_deref())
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

    /// What it closes. Only a policy's id needs the database for that.
    pub fn scope(&self, link: impl FnOnce(Uuid) -> Result<Link>) -> Result<CutScope> {
        Ok(match &self.command {
            Command::Disable(DisableLinks { select, .. }) => match select {
                Selection::All => CutScope::All,
                Selection::Node(node) => CutScope::node(node),
                Selection::Id(id) => CutScope::link(&link(*id)?.key()?),
                Selection::Links(set) => CutScope::Links {
                    ports: set.keys()?.iter().map(|key| key.port()).collect(),
                    source: set.source_node_id.clone(),
                    target: set.target_node_id.clone(),
                    protocol: set.protocol,
                },
            },
            Command::Quarantine(node, Quarantine { except_from, .. }) => CutScope::Node {
                node: node.clone(),
                except_from: except_from.iter().cloned().collect(),
            },
            Command::Remove(node, _) | Command::Replace(node, _) => CutScope::node(node),
        })
    }

    /// Refuses what [`Self::store`] would, so that a command that is refused cuts nothing. Gives the
    /// Links that it is about.
    pub fn check(&self, db: &Db<'_>) -> Result<Vec<Link>> {
        match &self.command {
            Command::Disable(DisableLinks { select, .. }) => links::select(db, select),
            Command::Remove(id, _) => nodes::needs_removing(db, id).and_then(|_| db.links_of(id)),
            Command::Replace(id, body) => {
                enrolment::code_life(body.code_seconds)?;
                nodes::require_present(db, id).and_then(|_| db.links_of(id))
            }
            Command::Quarantine(id, Quarantine { except_from, .. }) => {
                let mut named = except_from.iter().chain([id]);
                named.try_for_each(|id| nodes::require_present(db, id).map(drop))?;
                db.links_of(id)
            }
        }
    }

    /// Carries it out, at most once. Gives what its route answers with.
    pub fn store(&self, db: &Db<'_>, registrar: &Registrar<'_>) -> Result<Value> {
        let (key, by, actor) = (self.idempotency_key(), self.author()?, &self.actor);
        match &self.command {
            Command::Disable(body) => db.once(key, &(actor, ("link.disable", body)), || {
                json(links::disable(db, by, &body.select)?)
            }),
            Command::Quarantine(id, body) => {
                db.once(key, &(actor, ("node.quarantine", id, body)), || {
                    json(nodes::quarantine::impose(db, by, id, &body.except_from)?)
                })
            }
            Command::Remove(id, body) => db.once(key, &(actor, ("node.remove", id, body)), || {
                json(nodes::remove(db, by, id)?)
            }),
            Command::Replace(id, body) => {
                db.once(key, &(actor, ("node.replace", id, body)), || {
                    let changed = nodes::reset(db, by, id, "node.replaced")?;
                    json((changed, nodes::invite(db, by, registrar, id, key, body.code_seconds)?))
                })
            }
        }
    }

    /// For a cut that was acknowledged, and whose command the database now refuses: keeps closed
    /// whatever the cut covers.
    pub fn store_scope(&self, db: &Db<'_>, scope: &CutScope) -> Result<()> {
        let by = self.author()?;
        let is_present = |id: &NodeId| nodes::require_present(db, id).is_ok();
        if let Command::Quarantine(id, Quarantine { except_from, .. }) = &self.command
            && is_present(id)
        {
            let except = Vec::from_iter(except_from.iter().filter(|it| is_present(it)).cloned());
            return nodes::quarantine::impose(db, by, id, &except).map(drop);
        }
        for policy in db.open_policies()?.into_iter().filter(|policy| scope.covers(&policy.key)) {
            links::disable(db, by, &Selection::Id(policy.id))?;
        }
        Ok(())
    }

    fn key_and_reason(&self) -> (Uuid, &Option<String>) {
        match &self.command {
            Command::Disable(DisableLinks { idempotency_key, reason, .. })
            | Command::Quarantine(_, Quarantine { idempotency_key, reason, .. })
            | Command::Remove(_, Mutation { idempotency_key, reason })
            | Command::Replace(_, Reenroll { idempotency_key, reason, .. }) => {
                (*idempotency_key, reason)
            }
        }
    }
}

fn json(result: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(result)?)
}
