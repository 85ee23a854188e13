//! The one converge: plan, one `link-apply`, judge, record.

use std::collections::BTreeSet;
use std::time::Duration;

use smm_model::barrier::{Barriers, Cut, RootBlock};
use smm_model::helper::{Applied, Apply, Change, Connections, Listing, Version};
use smm_model::mesh::Network;
use smm_model::reconcile::{Judgement, Plan, Policy, Scope, judge, plan};
use smm_model::{ActualState, LinkKey, NodeId};
use uuid::Uuid;

use super::record::record;
use super::{Cuts, Helper, HelperError, MeshFolder};
use crate::error::{Error, Result};
use crate::store::{Db, Store};

pub struct Converge<'a, H> {
    pub store: &'a Store,
    pub folder: &'a MeshFolder,
    pub cuts: &'a Cuts,
    pub network: Network,
    pub certificate_grace: Duration,
    /// The policies whose repair has failed. After a restart their connections are ended instead.
    pub failed_repairs: &'a mut BTreeSet<Uuid>,
    pub helper: &'a mut H,
}

pub struct Converged {
    pub plan: Plan,
    pub judgement: Judgement,
    /// How the helper call went; `None` if none was needed.
    pub call: Option<std::result::Result<(), HelperError>>,
    /// The kernel was changed, and the outcome could not be stored.
    pub unrecorded: Option<Error>,
    /// Those that stood before the call or after it.
    pub blocks: Vec<RootBlock>,
}

impl<H: Helper> Converge<'_, H> {
    /// Of these keys, and with a listing of every other too.
    pub fn run(
        self,
        keys: &BTreeSet<LinkKey>,
        mut listing: Option<Listing>,
        resend: &BTreeSet<NodeId>,
    ) -> Result<Converged> {
        // In this order: a cut reaches the list, then the file, then the database.
        let (on_disk, listed) = (self.folder.barriers(), self.cuts.all());
        let (nodes, mut policies, recorded, booted_at) = self.store.read(|db| {
            let mut recorded = BTreeSet::new();
            for (cut, _) in &listed {
                recorded.extend(db.has_done(cut.id)?.then_some(cut.id));
            }
            Ok((
                db.mesh_nodes(self.certificate_grace)?,
                policies(db, keys, listing.as_ref())?,
                recorded,
                db.booted_at(),
            ))
        })?;
        recorded.iter().for_each(|id| self.cuts.remove(*id));
        let now = || booted_at + self.store.clock().read().uptime;
        let standing = || -> Vec<Cut> { self.cuts.all().into_iter().map(|(cut, _)| cut).collect() };
        let barriers = Barriers { blocks: on_disk.blocks, cuts: standing() };

        listing.iter_mut().for_each(|listing| listing.move_to_clock(booted_at));
        for policy in &mut policies {
            policy.awaits_repair = self.failed_repairs.remove(&policy.id);
        }
        let scope = listing.as_ref().map_or(Scope::Unlisted, Scope::Listed);
        let file = self.folder.nodes(self.network);
        let mut plan = plan(&nodes, &file, resend, policies, &barriers, scope, now());
        let is_over = |id: &Uuid| !barriers.cuts.iter().any(|cut| cut.id == *id);
        let over = on_disk.cuts.iter().map(|cut| cut.id).filter(is_over);
        plan.changes.extend(over.map(|id| Change::ForgetCut { id }));

        let request = || Apply {
            version: Version,
            changes: plan.changes.clone(),
            booted_at: Some(booted_at),
        };
        let answer = plan.needs_helper().then(|| self.helper.apply(&request()));
        let call = answer.as_ref().map(|answer| answer.as_ref().map(drop).map_err(Clone::clone));
        let answer = answer.unwrap_or(Ok(Applied::default())).map_err(|error| error.to_string());
        let mut blocks = barriers.blocks;
        let barriers = Barriers { blocks: self.folder.barriers().blocks, cuts: standing() };
        let judgement = judge(&plan, answer.as_ref().map_err(String::as_str), &barriers, now());

        let failed = plan.steps.iter().zip(&judgement.verdicts);
        let failed = failed.filter(|(_, verdict)| verdict.state == ActualState::Failed);
        let repairs = failed.filter_map(|(step, _)| step.policy.as_ref());
        let repairs = repairs.filter(|policy| policy.connections() == Connections::Keep);
        self.failed_repairs.extend(repairs.map(|policy| policy.id));

        let aborted = listing.is_some() && call == Some(Err(HelperError::FirewallUnavailable));
        let unrecorded = if aborted { None } else { record(self.store, &plan, &judgement).err() };
        blocks.extend(barriers.blocks);
        Ok(Converged { plan, judgement, call, unrecorded, blocks })
    }
}

fn policies(
    db: &Db<'_>,
    keys: &BTreeSet<LinkKey>,
    listing: Option<&Listing>,
) -> Result<Vec<Policy>> {
    let mut policies = if listing.is_some() { db.open_policies()? } else { Vec::new() };
    let known: BTreeSet<&LinkKey> = policies.iter().map(|policy| &policy.key).collect();
    let listed = listing.iter().flat_map(|listing| &listing.links).map(|fact| &fact.key);
    let rest: BTreeSet<&LinkKey> = listed.chain(keys).filter(|key| !known.contains(key)).collect();
    for key in rest {
        policies.extend(db.effective_policy(key)?);
    }
    Ok(policies)
}
