//! The one converge: plan, one `link-apply`, judge, record.

use std::collections::BTreeSet;

use smm_model::helper::{Applied, Apply, Listing, Version};
use smm_model::mesh::Network;
use smm_model::reconcile::{Judgement, MeshNode, Plan, Policy, Scope, judge, plan};
use smm_model::{LinkKey, NodeId};

use super::record::record;
use super::{Helper, HelperError, MeshFolder};
use crate::error::{Error, Result};
use crate::store::{Db, Store};

pub struct Converge<'a, H> {
    pub store: &'a Store,
    pub folder: &'a MeshFolder,
    pub network: Network,
    pub helper: &'a mut H,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Everything(&'a Listing),
    Keys(&'a BTreeSet<LinkKey>),
}

pub struct Converged {
    pub plan: Plan,
    pub judgement: Judgement,
    /// How the helper call went; `None` if none was needed.
    pub call: Option<std::result::Result<(), HelperError>>,
    /// The kernel was changed, and the outcome could not be stored.
    pub unrecorded: Option<Error>,
}

impl<H: Helper> Converge<'_, H> {
    pub fn run(self, subject: Subject<'_>, resend: &BTreeSet<NodeId>) -> Result<Converged> {
        let (nodes, policies) = self.store.read(|db| Ok((db.nodes()?, policies(db, subject)?)))?;
        let nodes: Vec<MeshNode> = nodes.into_iter().map(MeshNode::from).collect();
        let scope = match subject {
            Subject::Everything(listing) => Scope::Listed(listing),
            Subject::Keys(_) => Scope::Unlisted,
        };
        let file = self.folder.nodes(self.network);
        let plan = plan(&nodes, &file, resend, policies, scope, self.store.clock().now());

        let request = || Apply { version: Version, changes: plan.changes.clone() };
        let answer = plan.needs_helper().then(|| self.helper.apply(&request()));
        let call = answer.as_ref().map(|answer| answer.as_ref().map(drop).map_err(Clone::clone));
        let answer = answer.unwrap_or(Ok(Applied::default())).map_err(|error| error.to_string());
        let judgement =
            judge(&plan, answer.as_ref().map_err(String::as_str), self.store.clock().now());

        let aborted = matches!(
            (subject, &call),
            (Subject::Everything(_), Some(Err(HelperError::FirewallUnavailable)))
        );
        let unrecorded = if aborted { None } else { record(self.store, &plan, &judgement).err() };
        Ok(Converged { plan, judgement, call, unrecorded })
    }
}

fn policies(db: &Db<'_>, subject: Subject<'_>) -> Result<Vec<Policy>> {
    let (mut policies, keys): (Vec<Policy>, Vec<&LinkKey>) = match subject {
        Subject::Keys(keys) => (Vec::new(), keys.iter().collect()),
        Subject::Everything(listing) => {
            let open = db.open_policies()?;
            let known: BTreeSet<&LinkKey> = open.iter().map(|policy| &policy.key).collect();
            let orphans =
                listing.links.iter().map(|fact| &fact.key).filter(|key| !known.contains(key));
            let orphans = orphans.collect();
            (open, orphans)
        }
    };
    for key in keys {
        policies.extend(db.effective_policy(key)?);
    }
    Ok(policies)
}
