//! The one converge: evaluate, plan, one `link-apply`, judge, record.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smm_model::access::{Block, BlockKind, Rules, evaluate};
use smm_model::barrier::{Barriers, Cut, RootBlock};
use smm_model::helper::{Applied, Apply, Change, Connections, Listing, Version};
use smm_model::mesh::Network;
use smm_model::nodes_file::{NodesFile, PeerStatus};
use smm_model::reconcile::{
    Judgement, KernelPlan, LinkRecord, MeshNode, RuleHandles, Scope, Step, Verdict, judge, plan,
    state_behind,
};
use smm_model::{ActualState, LinkKey, NodeId, Time};
use uuid::Uuid;

use super::barrier_watch::cut_as_root_did;
use super::closed_before::ClosedBefore;
use super::cuts::Cuts;
use super::folder::{MeshFolder, NodesStamp};
use super::helper::{Helper, HelperError};
use super::record::{ACTOR, record};
use crate::error::{Error, Result};
use crate::leases::{Feed, Leases};
use crate::link_records;
use crate::store::{AT_ONCE, Author, Db, LinkRow, Store};

pub struct Converger<H> {
    pub store: Arc<Store>,
    pub folder: MeshFolder,
    pub cuts: Arc<Cuts>,
    pub leases: Arc<Leases>,
    pub network: Network,
    pub certificate_grace: Duration,
    /// The records whose repair has failed. After a restart their connections are ended instead.
    pub failed_repairs: BTreeSet<Uuid>,
    pub handles: RuleHandles,
    /// `nodes.tsv` as it was when it last agreed with every node in the database.
    pub agreed_nodes: NodesStamp,
    pub helper: H,
}

pub struct Converged {
    pub plan: KernelPlan,
    pub judgement: Judgement,
    pub judged_at: Time,
    /// How the helper call went; `None` if none was needed.
    pub call: Option<std::result::Result<(), HelperError>>,
    /// The kernel was changed, and the outcome could not be stored.
    pub unrecorded: Option<Error>,
    /// The Links whose verdicts wait for the word of a node.
    pub awaited: BTreeSet<LinkKey>,
    /// Those that stood before the call or after it.
    pub blocks: Vec<RootBlock>,
}

/// The nodes that a converge reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nodes {
    All,
    /// The ends of its Links, and the nodes that serve those.
    OfLinks,
}

/// What the database says at one moment.
pub(super) struct Stored {
    pub nodes: Vec<MeshNode>,
    pub extent: Nodes,
    pub rules: Rules,
    pub records: Vec<LinkRecord>,
    /// The Links whose records no longer follow from the rules, as after an upgrade.
    stale: BTreeSet<LinkKey>,
    pub booted_at: Time,
    closed_before: Option<ClosedBefore>,
}

impl<H: Helper> Converger<H> {
    /// Of these keys, and with a listing of every other too.
    pub fn run(
        &mut self,
        keys: &BTreeSet<LinkKey>,
        mut listing: Option<Listing>,
        resend: &BTreeSet<NodeId>,
    ) -> Result<Converged> {
        // In this order: a cut reaches the list, then the file, then the database.
        let on_disk = self.folder.barriers();
        self.leases.load()?;
        let stamp = self.folder.nodes_stamp();
        let are_nodes_settled =
            listing.is_none() && resend.is_empty() && stamp.is_some() && stamp == self.agreed_nodes;
        let extent = if are_nodes_settled { Nodes::OfLinks } else { Nodes::All };
        let (mut stored, mut file) = self.read(keys, listing.as_ref(), extent)?;
        let refresh =
            |db: &Db<'_>| link_records::update(db, &Author::named(ACTOR), &stored.stale).map(drop);
        let refreshed = (!stored.stale.is_empty()).then(|| self.store.write(refresh));
        if matches!(refreshed, Some(Ok(()))) {
            (stored, file) = self.read(keys, listing.as_ref(), extent)?;
        }
        let Stored { nodes, extent, mut rules, mut records, booted_at, closed_before, .. } = stored;
        let now = || booted_at + self.store.clock().read().uptime;
        let standing = || -> Vec<Cut> { self.cuts.all().into_iter().map(|(cut, _)| cut).collect() };
        let (mut blocks, cuts) = (on_disk.blocks, standing());
        add_barriers(&mut rules, &blocks, &cuts, now());

        listing.iter_mut().for_each(|listing| listing.move_to_clock(booted_at));
        for record in &mut records {
            record.awaits_repair = self.failed_repairs.remove(&record.id);
        }
        let scope = listing.as_ref().map_or(Scope::Unlisted, Scope::Listed);
        let mut plan = plan(&nodes, &file, resend, records, &rules, scope, now());
        if extent == Nodes::All {
            self.agreed_nodes = stamp.filter(|_| !plan.changes_nodes());
        }
        let fleet = std::mem::take(&mut rules.fleet);
        drop((rules, file));
        plan.changes.extend(forget(&on_disk.cuts, &cuts));
        if let Some(closed) = closed_before {
            closed.add_to(&mut plan, (&nodes, &fleet), &self.folder, self.network);
        }

        let feed = self.leases.with(|ledger| {
            cut_as_root_did(ledger, &self.folder, self.network);
            Feed::narrow(
                ledger,
                (&nodes, extent == Nodes::All),
                &mut plan,
                listing.as_ref(),
                booted_at,
            )
        });
        // A cut must be remembered before its Link opens again. The lease job reports a failure.
        if plan.changes.iter().any(|it| matches!(it, Change::RefuseUnknown { .. })) {
            let _ = self.leases.save();
        }

        listing.iter().for_each(|listing| self.handles.listed(listing));
        // While the marker stands, somebody else has changed the table.
        let is_known = listing.is_some() || self.folder.marker().is_none();
        let request = || Apply {
            version: Version,
            changes: plan.changes.clone(),
            rule_handles: self.handles.of(&plan).filter(|_| is_known),
            booted_at: Some(booted_at),
        };
        let answer = plan.needs_helper().then(|| self.helper.apply(&request()));
        answer.iter().for_each(|answer| self.handles.applied(&plan, answer.as_ref().ok()));
        let call = answer.as_ref().map(|answer| answer.as_ref().map(drop).map_err(Clone::clone));
        let answer = answer.unwrap_or(Ok(Applied::default())).map_err(|error| error.to_string());
        let look = || Barriers { blocks: self.folder.barriers().blocks, cuts: standing() };
        let (barriers, judged_at) = (look(), now());
        let mut judgement =
            judge(&plan, answer.as_ref().map_err(String::as_str), &barriers, &fleet, judged_at);
        let awaited = self.leases.with(|ledger| {
            // Read again, as whoever puts one up goes to the ledger next.
            let (barriers, is_disabled) =
                (LazyCell::new(look), LazyCell::new(|| self.folder.is_disabled()));
            let is_barred =
                |key: &LinkKey| *is_disabled || state_behind(&barriers, key, &fleet).is_some();
            feed.widen(ledger, &plan, &mut judgement, is_barred)
        });

        let aborted = listing.is_some() && call == Some(Err(HelperError::FirewallUnavailable));
        let unrecorded =
            if aborted { None } else { record(&self.store, &plan, &judgement, judged_at).err() };
        // A record that stays stale may keep its deadline, which would be due again at once.
        let unrecorded = unrecorded.or(refreshed.and_then(Result::err));
        blocks.extend(barriers.blocks);
        let converged = Converged { plan, judgement, judged_at, call, unrecorded, awaited, blocks };
        let failed =
            converged.verdicts().filter(|(_, verdict)| verdict.state == ActualState::Failed);
        let repairs = failed.filter_map(|(step, _)| step.record.as_ref());
        self.failed_repairs
            .extend(repairs.filter(|it| it.connections() == Connections::Keep).map(|it| it.id));
        Ok(converged)
    }

    /// With the same nodes of `nodes.tsv`: all of them, if one differs there. Also forgets the cuts
    /// that the database now has.
    fn read(
        &self,
        keys: &BTreeSet<LinkKey>,
        listing: Option<&Listing>,
        extent: Nodes,
    ) -> Result<(Stored, NodesFile)> {
        let (cuts, mut recorded) = (self.cuts.all(), Vec::new());
        let stored = self.store.read(|db| {
            for (cut, _) in &cuts {
                recorded.extend(db.has_done(cut.id)?.then_some(cut.id));
            }
            Stored::read(db, keys, listing, extent, self.certificate_grace)
        })?;
        recorded.into_iter().for_each(|id| _ = self.cuts.remove(id));
        if extent == Nodes::All {
            return Ok((stored, self.folder.nodes(self.network)));
        }
        let names = stored.nodes.iter().map(|node| &node.peer.node).collect();
        let file = self.folder.some_nodes(self.network, &names);
        let peers = stored.nodes.iter().map(|node| (!node.removing).then_some(&node.peer));
        match file.names().map(|name| file.get(name)).eq(peers) {
            true => Ok((stored, file)),
            false => self.read(keys, listing, Nodes::All),
        }
    }
}

pub(super) fn add_barriers(rules: &mut Rules, blocks: &[RootBlock], cuts: &[Cut], now: Time) {
    let paths = cuts.iter().flat_map(|cut| cut.scope.paths());
    let cuts = paths.map(|it| Block::new(BlockKind::Cut, it, "", "", now));
    rules.add_blocks(blocks.iter().map(Block::from).chain(cuts));
}

/// Has the helper forget the cuts that no longer stand.
pub(super) fn forget(on_disk: &[Cut], standing: &[Cut]) -> Vec<Change> {
    let over = on_disk.iter().filter(|cut| !standing.iter().any(|it| it.id == cut.id));
    over.map(|cut| Change::ForgetCut { id: cut.id }).collect()
}

impl Converged {
    pub fn verdicts(&self) -> impl Iterator<Item = (&Step, &Verdict)> {
        self.plan.steps.iter().zip(&self.judgement.verdicts)
    }
}

impl Stored {
    pub fn read(
        db: &Db<'_>,
        keys: &BTreeSet<LinkKey>,
        listing: Option<&Listing>,
        extent: Nodes,
        grace: Duration,
    ) -> Result<Self> {
        let mut rules = if listing.is_some() { db.all_rules()? } else { db.rules(keys)? };
        let (mut unread, mut stale) = (rules.with_wide_links(keys), BTreeSet::new());
        if let Some(listing) = listing {
            unread.extend(
                rules.links().into_iter().chain(listing.links.iter().map(|fact| fact.key.clone())),
            );
        }
        let mut examine = |key: &LinkKey, row: Option<&LinkRow>| {
            stale.extend(
                link_records::is_stale(key, row, &evaluate(&rules, key, db.now), db.now)
                    .then(|| key.clone()),
            );
            row.map(|&LinkRow { id, version, desired, actual, follows_unconfirmed, .. }| {
                LinkRecord {
                    id,
                    key: key.clone(),
                    version,
                    desired,
                    actual,
                    follows_unconfirmed,
                    awaits_repair: false,
                }
            })
        };
        let mut records = Vec::new();
        if listing.is_some() {
            records.extend(
                db.open_links_as(|row| examine(&row.key, Some(&row)))?.into_iter().flatten(),
            );
            records.iter().for_each(|record| _ = unread.remove(&record.key));
        }
        for keys in Vec::from_iter(&unread).chunks(AT_ONCE) {
            let rows = db.effective_links(keys.iter().copied())?;
            records
                .extend(keys.iter().zip(rows).filter_map(|(key, row)| examine(key, row.as_ref())));
        }
        // A node that has lapsed is as one that has yet to join.
        let ends = unread.iter().flat_map(|key| [key.source(), key.target()]);
        let nodes = match extent {
            Nodes::All => db.mesh_nodes(grace)?,
            Nodes::OfLinks => db.mesh_nodes_of(ends, grace)?,
        };
        for MeshNode { peer, .. } in nodes.iter().filter(|it| it.peer.status != PeerStatus::Active)
        {
            rules.fleet.0.entry(peer.node.clone()).and_modify(|it| it.has_joined = false);
        }
        let closed_before = ClosedBefore::read(db, listing.is_some())?;
        Ok(Self { nodes, extent, rules, records, stale, booted_at: db.booted_at(), closed_before })
    }
}
