//! Gives each command to the product and, unless it is refused, to the reference.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{from_value, json};
use smm_api::{
    LinkSet, OrderState, Proposal, RequestState, Selection, Steer, TaskOutcome, TaskReport,
    TaskState,
};
use smm_control::clock::Clock;
use smm_control::commands::orders::{agents, hub_tasks, steer};
use smm_control::commands::{grants, links, nodes, permits, policy_file, requests};
use smm_control::error::Result;
use smm_control::store::Towards;
use smm_model::access::{State, evaluate};
use smm_model::{LinkKey, NodeId, PublicKey, Time};
use uuid::Uuid;

use super::reference::{Keys, NEVER, Owner, Reference};
use super::restore::Backup;
use crate::world::{Database, World, key, mesh};

/// With how often each is drawn.
#[rustfmt::skip]
pub const COMMANDS: [(&str, usize); 24] = [
    ("add", 5), ("extend", 3), ("end permit", 2), ("disable", 2), ("disable wide", 1), ("release", 4),
    ("apply", 2), ("order", 6), ("go on", 12), ("abort", 1), ("rollback", 3), ("request", 6),
    ("end job", 4), ("grant", 2), ("resume grant", 1), ("remove grant", 1), ("quarantine", 1),
    ("release node", 3), ("replace", 1), ("remove", 1), ("join", 8), ("restore", 2), ("wait", 3), ("crash", 2),
];
const KEYS: [&str; 5] = ["a:b:tcp:22", "a:c:tcp:22", "b:a:tcp:22", "b:c:tcp:80", "c:a:tcp:22"];

/// What an earlier design did wrong, put back in from outside.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    RollbackRevivesJob,
    SuccessKeepsDropped,
}

pub struct History {
    world: World,
    reference: Reference,
    random: fastrand::Rng,
    order: Option<Order>,
    fault: Option<Fault>,
}

/// The newest apply, if it is an order.
struct Order {
    id: u64,
    old: Keys,
    new: Keys,
    /// The Links that it names, and that a job held at its start.
    of_jobs: Keys,
}

impl History {
    /// Gives the commands that were carried out, or the story of the first difference.
    pub fn run(
        database: Database,
        seed: u64,
        steps: usize,
        fault: Option<Fault>,
    ) -> std::result::Result<BTreeSet<&'static str>, String> {
        let nodes = ["a", "b", "c"].map(|name| (name.parse().unwrap(), true)).into();
        let (world, reference) = (World::on(database), Reference { nodes, ..Reference::default() });
        let mut it =
            Self { world, reference, random: fastrand::Rng::with_seed(seed), order: None, fault };
        let deck = Vec::from_iter(COMMANDS.iter().flat_map(|(name, weight)| vec![*name; *weight]));
        let (mut story, mut done, mut backup) = (format!("seed {seed}"), BTreeSet::new(), None);
        for _ in 0..steps {
            let (command, link) =
                (deck[it.random.usize(..deck.len())], key(KEYS[it.random.usize(..KEYS.len())]));
            it.world.clock.advance(Duration::from_secs(1));
            let mut outcome = Ok(());
            match command {
                "crash" => it.world = it.world.restart(),
                "restore" => match backup.take() {
                    None => backup = Some(Backup::make(&it.world, &it.reference)),
                    Some(backup) => {
                        let restored = backup.restore(it.world, &it.reference, &KEYS.map(key));
                        (it.world, it.reference) =
                            restored.map_err(|cause| format!("{story}\n{cause}"))?;
                        it.order = None;
                    }
                },
                _ => outcome = it.give(command, &link),
            }
            done.extend(outcome.is_ok().then_some(command));
            story += &format!("\n{command} {link}: {:?}", outcome.map_err(|error| error.detail));
            it.compare().map_err(|cause| format!("{story}\n{cause}\n{:?}", it.reference))?;
        }
        Ok(done)
    }

    fn give(&mut self, command: &str, key: &LinkKey) -> Result<()> {
        let Self { world, reference, random, .. } = self;
        let (now, node, keys) = (world.clock.now(), key.target(), &[key.into()]);
        let (actor, seconds) = (["alice", "bob"][random.usize(..2)], random.u64(5..60));
        let (owner, ttl) = (Owner::Operator(actor.into()), Duration::from_secs(seconds));
        let grant =
            world.store.read(|db| db.grants_for(key))?.pop().map_or(Uuid::nil(), |it| it.id);
        let (source_node_id, target_node_id) = (key.source().into(), node.into());
        let one = Selection::Links(LinkSet {
            source_node_id,
            target_node_id,
            protocol: key.protocol(),
            ports: vec![key.port()],
        });
        let is_direct = seconds % 2 == 0;
        match command {
            "add" => {
                let ttl = random.bool().then_some(ttl);
                world.change(actor, |it| links::open(it, keys, ttl, is_direct))?;
                reference.direct.insert((key.clone(), owner.clone()), is_direct);
                reference.permits.insert((key.clone(), owner), ttl.map_or(NEVER, |ttl| now + ttl));
            }
            "extend" => {
                world.change(actor, |it| links::extend(it, keys, ttl))?;
                reference.extend(key, owner, now + ttl, now);
            }
            "end permit" => {
                let own = world
                    .store
                    .read(|db| db.permits_on(key))?
                    .into_iter()
                    .find(|it| it.is_own(actor));
                world.change("carol", |it| {
                    permits::end_one(it, &own.map(|it| it.id).unwrap_or_default())
                })?;
                reference.permits.remove(&(key.clone(), owner));
            }
            "disable" => {
                let disabled = world.change(actor, |it| links::disable(it, &one));
                assert!(
                    disabled.is_ok() || reference.end(key, now).is_none(),
                    "{key} cannot be disabled"
                );
                disabled.map(|_| reference.disable(key))?;
            }
            "disable wide" => {
                let only = random.bool().then_some(node);
                let selection = only.map_or(Selection::All, |node| Selection::Node(node.into()));
                world.change(actor, |it| links::disable(it, &selection))?;
                let named = reference.covered(now).into_iter();
                named
                    .filter(|key| only.is_none_or(|node| key.touches(node)))
                    .for_each(|key| reference.disable(&key));
            }
            "release" => {
                world.change(actor, |it| links::release(it, &one))?;
                reference.disabled.remove(key);
            }
            "apply" | "order" => self.apply(command == "order")?,
            "go on" => self.steer(Steer::Continue)?,
            "abort" => self.steer(Steer::Abort)?,
            "rollback" => self.steer(Steer::Rollback)?,
            "request" => {
                let (id, is_granted) = (Uuid::new_v4(), reference.grants.get(key) == Some(&true));
                let ask = from_value(
                    json!({"id": id, "targetNodeId": node, "protocol": key.protocol(), "port": key.port(),
                    "ttlSeconds": seconds, "lease": false, "localUser": "root", "localGroups": [], "isRoot": true}),
                )?;
                world.change(actor, |it| {
                    requests::ask(it, key.source(), &ask, ttl)?;
                    assert_eq!(it.request(id)?.state == RequestState::Approved, is_granted);
                    requests::approve(it, id, None)
                })?;
                let job = (key.clone(), Owner::Job { id, is_granted });
                reference.direct.insert(job.clone(), is_granted && reference.direct_grants[key]);
                reference.permits.insert(job, now + ttl);
            }
            "end job" => {
                for job @ (of, owner) in reference.permits.clone().keys() {
                    if let (Owner::Job { id, .. }, true) = (owner, random.bool()) {
                        world.change("agent", |it| requests::release(it, of.source(), *id))?;
                        reference.permits.remove(job);
                    }
                }
            }
            "grant" => {
                let terms = from_value(
                    json!({"sourceNodeId": key.source(), "targetNodeId": node, "protocol": key.protocol(),
                    "port": key.port(), "maxSeconds": 60 + seconds, "direct": is_direct, "idempotencyKey": Uuid::nil()}),
                )?;
                world.change(actor, |it| grants::add(it, &terms))?;
                reference.grants.entry(key.clone()).or_insert(true);
                reference.direct_grants.insert(key.clone(), is_direct);
            }
            "resume grant" => {
                world.change(actor, |it| grants::resume(it, grant))?;
                reference.grants.insert(key.clone(), true);
            }
            "remove grant" => world
                .change(actor, |it| grants::remove(it, grant))
                .map(|_| reference.remove_grant(key))?,
            "quarantine" => {
                world.change(actor, |it| nodes::quarantine(it, &node.into(), &[], false))?;
                reference.quarantined.insert(node.clone());
            }
            "release node" => {
                world.change(actor, |it| nodes::release(it, &node.into()))?;
                reference.quarantined.remove(node);
            }
            "replace" => world
                .change(actor, |it| nodes::reset(it, node, "node.replaced"))
                .map(|_| reference.replace(node))?,
            "remove" => {
                world
                    .change(actor, |it| nodes::remove(it, node))
                    .map(|_| reference.remove(node))?;
                let files =
                    self.order.iter_mut().flat_map(|order| [&mut order.old, &mut order.new]);
                files.for_each(|file| file.retain(|key| !key.touches(node)));
            }
            "join" => {
                let public = PublicKey::from_bytes(std::array::from_fn(|_| random.u8(..)));
                world.change(actor, |it| nodes::add(it, &mesh(), node, Some(public)))?;
                reference.nodes.insert(node.clone(), true);
            }
            "wait" => world.run_for(ttl / 2),
            _ => unreachable!("{command}"),
        }
        Ok(())
    }

    fn apply(&mut self, in_batches: bool) -> Result<()> {
        let Self { world, reference, random, .. } = self;
        let mut new = Keys::from(KEYS.map(key));
        new.retain(|key| {
            [key.source(), key.target()].iter().all(|it| reference.nodes.contains_key(it))
                && random.bool()
        });
        let check = if in_batches { ", check: port" } else { "" };
        let entry = |key: &LinkKey| {
            format!(
                "{{from: {}, to: {}, ports: [{}]{check}}}",
                key.source(),
                key.target(),
                key.port()
            )
        };
        let file = format!("links: [{}]", Vec::from_iter(new.iter().map(entry)).join(", "));
        let (adopt, prune) = (!in_batches && random.u8(..3) == 0, random.u8(..8) == 0);
        let (policy, proposal) = (policy_file::read(&file)?, Proposal { file, adopt, prune });
        let rollout = in_batches
            .then(|| json!({"batchSize": 1 + random.u8(..2), "pause": "manual", "maxFailures": 1}));
        let (before, applied) = world.change("alice", |it| {
            reference.nodes.keys().try_for_each(|node| it.set_online(node, Some(true)))?;
            let plan = policy_file::plan(it, &policy, &proposal)?;
            let asked = from_value(
                json!({"proposal": proposal, "revision": plan.revision, "digest": plan.digest,
                "rollout": rollout, "idempotencyKey": Uuid::nil()}),
            )?;
            Ok((plan.revision, policy_file::apply(it, &policy, &asked)?))
        })?;
        if prune {
            reference.prune(&new);
        }
        if adopt {
            reference.adopt(&new);
        }
        let jobs = reference
            .permits
            .keys()
            .filter(|(key, by)| matches!(by, Owner::Job { .. }) && new.contains(key));
        let (of_jobs, old) = (jobs.map(|(key, _)| key.clone()).collect(), reference.file.clone());
        if applied.order.is_none() {
            reference.file = new.clone();
        }
        if applied.revision > before {
            reference.ordered = applied.order.map_or(Keys::new(), |_| &old | &new);
            self.order = applied.order.map(|id| Order { id, old, new, of_jobs });
        }
        Ok(())
    }

    /// And lets the order run for some steps, in which a check may fail.
    fn steer(&mut self, command: Steer) -> Result<()> {
        let (world, id) = (&mut self.world, self.order.as_ref().map_or(0, |order| order.id));
        let asked = from_value(json!({"command": command, "idempotencyKey": Uuid::nil()}))?;
        world.change("bob", |it| steer::steer(it, id, &asked))?;
        for _ in 0..self.random.usize(1..12) {
            let reports = hub_tasks::finished(&world.store, &world.orders)?;
            world.change("orders", |it| hub_tasks::step(it, &reports))?;
            world.settle();
            for node in ["a", "b", "c"].map(|name| name.parse::<NodeId>().unwrap()) {
                let Some(task) = world.change("agent", |it| agents::claim(it, &node))? else {
                    continue;
                };
                let outcome =
                    if self.random.u8(..3) == 0 { TaskOutcome::Failed } else { TaskOutcome::Done };
                world.change("agent", |it| {
                    agents::report(
                        it,
                        &node,
                        TaskReport { claim: task.claim, outcome, note: String::new() },
                    )
                })?;
            }
        }
        Ok(())
    }

    /// An order chooses when each of the file's permits begins or ends, and nothing else.
    fn follow_order(&mut self) {
        let (world, Some(order)) = (&self.world, &mut self.order) else { return };
        let stored = world.store.read(|db| db.order(order.id)).unwrap();
        let (state, revision) = (stored.head.state, stored.head.revision.unwrap());
        let failed =
            Vec::from_iter(stored.tasks.iter().filter(|it| it.progress.state == TaskState::Failed));
        let injected = world.change("fault", |it| match (self.fault, state) {
            (Some(Fault::RollbackRevivesJob), OrderState::RolledBack) => {
                let ended =
                    order.of_jobs.iter().filter(|key| self.reference.end(key, it.now).is_none());
                links::open(it, &Vec::from_iter(ended.map(Into::into)), None, false).map(drop)
            }
            (Some(Fault::SuccessKeepsDropped), OrderState::Succeeded) => {
                let mut dropped = order
                    .old
                    .difference(&order.new)
                    .filter(|key| failed.iter().any(|task| task.node == *key.source()));
                dropped.try_for_each(|key| {
                    it.shift_file_link(Towards { revision, is_rollback: true }, key)
                })
            }
            _ => Ok(()),
        });
        drop(injected);
        let in_force = Keys::from_iter(
            world.store.read(|db| db.entries_in_force(&"default".parse()?)).unwrap().into_keys(),
        );
        let (least, most) = match state {
            OrderState::Succeeded => (order.new.clone(), order.new.clone()),
            OrderState::RolledBack => (order.old.clone(), order.old.clone()),
            _ => (&order.old & &order.new, &order.old | &order.new),
        };
        self.reference.file = &(&in_force & &most) | &least;
    }

    fn compare(&mut self) -> std::result::Result<(), String> {
        self.follow_order();
        // Skipping the converge leaves requests queued, to be merged, or lost in a crash.
        let is_settled = self.random.u8(..4) > 0;
        if is_settled {
            self.world.settle();
        }
        let (world, now) = (&self.world, self.world.clock.now());
        let rules = world.store.read(|db| db.all_rules()).unwrap();
        let spans = world.spans_at(now);
        for key in &KEYS.map(key) {
            let (decision, open) =
                (evaluate(&rules, key, now), self.reference.open_until(key, now));
            let end = |end: Option<Time>| end.unwrap_or(NEVER);
            let record = world.store.read(|db| db.live_link(key)).unwrap();
            let direct = self.reference.direct_until(key, now);
            let as_recorded = record.as_ref().map(|it| &it.terms).filter(|it| it.is_direct);
            let as_recorded = as_recorded.map(|it| end(it.direct_until.or(it.expires_at)));
            let element = world
                .kernel
                .borrow()
                .facts
                .get(key)
                .and_then(|it| it.elements.first().map(|it| end(it.deadline)));
            let answers = BTreeMap::from([
                (
                    "the history",
                    (spans.iter().filter(|it| it.key == *key).map(|it| it.ends_at).max(), open),
                ),
                (
                    "evaluate",
                    ((decision.state == State::Open).then(|| end(decision.deadline())), open),
                ),
                ("evaluate, as direct,", (decision.direct().map(|it| end(it.ends_at)), direct)),
                ("the record, as direct,", (if is_settled { as_recorded } else { direct }, direct)),
                (
                    "the record",
                    (record.map(|it| end(it.terms.expires_at)), self.reference.end(key, now)),
                ),
                (
                    "the kernel",
                    (if is_settled { element.filter(|end| *end > now) } else { open }, open),
                ),
            ]);
            if let Some((source, (found, wanted))) =
                answers.iter().find(|(_, (found, wanted))| found != wanted)
            {
                return Err(format!("{source} has {key} until {found:?}, and not {wanted:?}"));
            }
        }
        Ok(())
    }
}
