//! A converge's dealings with the ledger. What closes goes to the nodes while the helper works, and
//! what opens only once the hub's kernel has it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_model::access::Piece;
use smm_model::direct::Lane;
use smm_model::helper::{Change, Connections, Listing, Path};
use smm_model::reconcile::{Goal, Judgement, KernelPlan, MeshNode, Step};
use smm_model::{ActualState, LinkKey, NodeId, PublicKey, Time};

use super::entry::{Entry, Wish};
use super::giving::end_of;
use super::ledger::Ledger;

/// The same deadline differs by less than this between two readings of the clocks.
const WAVER: Duration = Duration::from_millis(20);

/// For one converge.
pub struct Feed<'a> {
    /// The nodes that have a tunnel of their own.
    members: BTreeMap<Ipv4Addr, (&'a NodeId, PublicKey)>,
    /// If not, it has the ends of the plan's Links, and no other node has changed.
    has_all_members: bool,
    booted_at: Time,
    is_pass: bool,
    /// What each lane is to have, with the place of its own step if it has one.
    wishes: BTreeMap<Lane, (Wish, Option<usize>)>,
    refusing: Option<Vec<Lane>>,
}

impl<'a> Feed<'a> {
    /// Before the helper is called. It may add a change to the plan.
    pub fn narrow(
        ledger: &mut Ledger,
        (nodes, has_all_members): (&'a [MeshNode], bool),
        plan: &mut KernelPlan,
        listing: Option<&Listing>,
        booted_at: Time,
    ) -> Self {
        let mut feed = Self {
            members: BTreeMap::new(),
            has_all_members,
            booted_at,
            is_pass: listing.is_some(),
            wishes: BTreeMap::new(),
            refusing: None,
        };
        listing.inspect(|listing| ledger.refusing.clone_from(&listing.refusing_unknown));
        if !ledger.is_empty() || plan.steps.iter().any(|step| step.direct_until.is_some()) {
            let member = |it: &'a MeshNode| {
                Some((
                    it.peer.address,
                    (&it.peer.node, it.peer.public_key.filter(|_| !it.removing)?),
                ))
            };
            feed.members = nodes.iter().filter_map(member).collect();
            feed.follow_members(ledger);
            feed.gather_wishes(ledger, plan);
        }
        for (lane, (wish, place)) in &feed.wishes {
            feed.take_away(ledger, *lane, *wish, place.map(|at| &plan.steps[at]));
        }
        // A table that has been mended may have lost the lanes.
        let lanes = ledger.unsettled();
        if lanes != ledger.refusing || (!lanes.is_empty() && plan.needs_helper()) {
            feed.refusing = Some(lanes.clone());
            plan.changes.push(Change::RefuseUnknown { lanes });
        }
        feed
    }

    /// Afterwards. `is_barred` must know of every cut that has begun. It withholds each verdict that
    /// needs the word of a node, and gives those Links whose nodes still have time.
    pub fn widen(
        self,
        ledger: &mut Ledger,
        plan: &KernelPlan,
        judgement: &mut Judgement,
        is_barred: impl Fn(&LinkKey) -> bool,
    ) -> BTreeSet<LinkKey> {
        let mut awaited = BTreeSet::new();
        for (&lane, &(wish, place)) in &self.wishes {
            let Some((step, verdict)) =
                place.map(|at| (&plan.steps[at], &mut judgement.verdicts[at]))
            else {
                continue;
            };
            ledger.doubted.remove(&step.key);
            let is_open = verdict.state == ActualState::Active && !is_barred(&step.key);
            if verdict.error.is_some() {
                continue;
            } else if is_open {
                if !ledger.entries.contains_key(&lane) {
                    ledger.add(lane, Entry { is_opening: true, ..Entry::new(step.key.clone()) });
                }
                ledger.wish(lane, wish);
            } else if step.goal.opens() {
                ledger.cut(lane, [false; 2]);
                ledger.has_news = true;
            }
            let limit = if is_open { wish.open_until } else { Duration::ZERO };
            if let Some(doubt) = ledger.doubt(lane, limit) {
                ledger.doubted.insert(step.key.clone(), (limit, doubt.is_overdue));
                awaited.extend((!doubt.is_overdue).then(|| step.key.clone()));
                verdict.is_open_unconfirmed = is_open;
                verdict.error = doubt.is_overdue.then(|| doubt.to_string());
                verdict.state = match (is_open, doubt.is_overdue) {
                    (true, false) => ActualState::Connecting,
                    (true, true) => ActualState::Failed,
                    (false, false) => ActualState::Disconnecting,
                    (false, true) => ActualState::Partial,
                };
            }
        }
        self.follow_members(ledger);
        if judgement.error.is_none() {
            self.refusing.into_iter().for_each(|lanes| ledger.refusing = lanes);
        }
        if self.is_pass && ledger.ready_at.is_none() {
            (ledger.ready_at, ledger.has_news) = (Some(ledger.now.uptime), true);
        }
        awaited
    }

    /// A node that has left has no connections, and its successor at the address owes nothing.
    fn follow_members(&self, ledger: &mut Ledger) {
        let is_first = ledger.ready_at.is_none();
        let mut changed = Vec::new();
        for (address, tenant) in &mut ledger.tenants {
            let member = self.members.get(address).copied();
            if member.is_none() && !self.has_all_members {
                continue;
            }
            let known = tenant.member.as_ref().map(|(name, key)| (name, *key));
            if member != known || (member.is_none() && is_first) {
                let has_left =
                    member.is_none() || known.is_some_and(|it| Some(it.1) != member.map(|it| it.1));
                let is_renamed = !has_left && (known.is_some() || is_first);
                tenant.member = member.map(|(name, key)| (name.clone(), key));
                ledger.to_wake.extend(member.map(|(name, _)| name.clone()));
                changed.push((*address, has_left, is_renamed));
            }
        }
        if !changed.is_empty() {
            ledger.members =
                ledger.tenants.values().filter_map(|it| Some(it.member.clone()?.0)).collect();
        }
        for (address, has_left, is_renamed) in changed {
            for lane in ledger.lanes_of(address) {
                if is_renamed {
                    self.rename(ledger, lane, address);
                }
                if has_left {
                    ledger.cut(
                        lane,
                        [lane.from, lane.to]
                            .map(|it| it == address || !self.members.contains_key(&it)),
                    );
                    ledger.entries.entry(lane).and_modify(|entry| {
                        let end = &mut entry.ends[end_of(&lane, address)];
                        (end.has_connections, end.owes_cut, entry.is_unsettled) =
                            (false, None, false);
                    });
                    ledger
                        .tenants
                        .entry(address)
                        .and_modify(|it| (it.offer, it.seen_at) = (None, None));
                }
            }
        }
    }

    fn rename(&self, ledger: &mut Ledger, lane: Lane, renamed: Ipv4Addr) {
        let Some(entry) = ledger.entries.get_mut(&lane) else { return };
        let name = |address, known: &NodeId| {
            self.members
                .get(&address)
                .filter(|_| address == renamed)
                .map_or(known, |it| it.0)
                .clone()
        };
        let (source, target) =
            (name(lane.from, entry.key.source()), name(lane.to, entry.key.target()));
        if let Some(key) =
            LinkKey::of(source, target, entry.key.service()).ok().filter(|it| *it != entry.key)
        {
            ledger.by_key.remove(&std::mem::replace(&mut entry.key, key.clone()));
            ledger.by_key.insert(key, lane);
            ledger.unsaved.insert(lane);
        }
    }

    fn gather_wishes(&mut self, ledger: &mut Ledger, plan: &KernelPlan) {
        let mut wide = BTreeMap::<(&NodeId, &NodeId), Vec<&Piece>>::new();
        for (place, step) in plan.steps.iter().enumerate() {
            if step.key.service().is_wide() {
                let pieces =
                    if let Goal::Wide { pieces, .. } = &step.goal { &pieces[..] } else { &[] };
                wide.entry(step.key.ends()).or_default().extend(pieces);
            } else if let Some(lane) = self.lane_of(ledger, step) {
                self.wishes.insert(lane, (self.wish_of(step), Some(place)));
            }
        }
        // A lane whose own Link has closed is not cut while a wide one carries its connections.
        for (lane, entry) in &ledger.entries {
            let pieces = wide.get(&entry.key.ends());
            if self.is_pass || (pieces.is_some() && entry.wish.record.is_none()) {
                self.wishes.entry(*lane).or_default();
            }
            let piece =
                pieces.into_iter().flatten().find(|it| it.service.contains(entry.key.service()));
            let carried_until = piece.map_or(Duration::ZERO, |it| self.since_boot(it.deadline));
            let Some((wish, _)) = self.wishes.get_mut(lane) else { continue };
            let steady =
                |new: Duration, old: Duration| if new.abs_diff(old) < WAVER { old } else { new };
            wish.open_until = steady(wish.open_until.max(carried_until), entry.wish.open_until);
            wish.direct_until = steady(wish.direct_until, entry.wish.direct_until);
        }
    }

    /// `None` if the ledger has no such lane, and is to have none.
    fn lane_of(&self, ledger: &mut Ledger, step: &Step) -> Option<Lane> {
        ledger.queued.remove(&step.key);
        let Goal::Open { path: Path { from, to }, .. } = step.goal else {
            return ledger.by_key.get(&step.key).copied();
        };
        let (protocol, port) = step.key.service().single()?;
        let lane = Lane { from, to, protocol, port };
        let can_go = step.direct_until.is_some()
            && [from, to].iter().all(|it| self.members.contains_key(it));
        match ledger.entries.get(&lane) {
            Some(entry) if entry.key != step.key => {
                ledger.queued.extend(can_go.then(|| (step.key.clone(), lane)));
                None
            }
            entry => (can_go || entry.is_some()).then_some(lane),
        }
    }

    fn wish_of(&self, step: &Step) -> Wish {
        let record = step.record.as_ref().map(|it| it.id);
        match step.goal {
            Goal::Open { deadline, .. } => Wish {
                record,
                open_until: self.since_boot(deadline),
                direct_until: step.direct_until.map_or(Duration::ZERO, |end| self.since_boot(end)),
                is_draining: false,
            },
            Goal::Drain { deadline, .. } => Wish {
                record,
                open_until: self.since_boot(Some(deadline)),
                is_draining: true,
                ..Wish::default()
            },
            _ => Wish::default(),
        }
    }

    fn take_away(&self, ledger: &mut Ledger, lane: Lane, wish: Wish, step: Option<&Step>) {
        let Some(entry) = ledger.entries.get_mut(&lane) else { return };
        let (now, had) = (ledger.now.uptime, entry.wish);
        let record = step.filter(|it| it.goal.opens()).and_then(|it| it.record.as_ref());
        let has_closed_meanwhile = had.open_until <= now
            || had.record.zip(wish.record).is_some_and(|(old, new)| old != new)
            || record.is_some_and(|it| it.connections() == Connections::End);
        entry.is_opening = wish.open_until > now;
        // An earlier run had this deadline confirmed.
        if ledger.ready_at.is_none() && record.is_some_and(|it| it.actual == ActualState::Active) {
            entry
                .ends
                .iter_mut()
                .for_each(|end| end.earlier_until = end.earlier_until.min(wish.open_until));
        }
        if has_closed_meanwhile || wish.open_until <= now {
            ledger.cut(lane, [false; 2]);
        } else {
            ledger
                .wish(lane, Wish { direct_until: had.direct_until.min(wish.direct_until), ..wish });
        }
    }

    fn since_boot(&self, end: Option<Time>) -> Duration {
        end.map_or(Duration::MAX, |end| end.since(self.booted_at))
    }
}
