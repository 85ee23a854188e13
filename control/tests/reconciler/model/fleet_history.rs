//! Random histories of selectors, keys, trusts, resources and ranges, judged path by path in the kernel.

mod commands;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smm_control::clock::Clock;
use smm_control::commands::nodes;
use smm_control::identity::authority::Authority;
use smm_model::access::{Paths, Pattern, PermitKind, Stops};
use smm_model::{LinkKey, NodeId, Service, Time};

use super::fleet_reference::{FleetReference, Member, Probe, Words};
use super::reference::NEVER;
use super::restore::Backup;
use crate::world::{Database, World};

/// With how often each is drawn.
#[rustfmt::skip]
pub const COMMANDS: [(&str, usize); 18] = [
    ("add", 9), ("end permit", 2), ("disable", 5), ("disable nodes", 1), ("release", 3), ("apply", 3),
    ("tag", 4), ("untag", 4), ("join", 5), ("leave", 2), ("new key", 2), ("revoke key", 1),
    ("resource", 2), ("quarantine", 1), ("release nodes", 4), ("restore", 2), ("wait", 2), ("crash", 1),
];
/// The machines, those that join by the key, and the resource.
const NODES: [&str; 6] = ["a", "b", "c", "e1", "e2", "r"];
const ENDS: [&str; 10] = ["a", "b", "c", "e1", "r", "tag:x", "tag:x", "tag:y", "tag:y", "*"];
const PORTS: [&str; 6] = ["22", "2000", "1000-5000", "3000-8000", "all", "ping"];
const PROBES: [u16; 6] = [0, 22, 1000, 2000, 4000, 8000];

pub struct FleetHistory {
    world: World,
    reference: FleetReference,
    random: fastrand::Rng,
    authority: Authority,
    secret: String,
    spent_tokens: Vec<(String, Time)>,
    step: u64,
}

impl FleetHistory {
    /// Gives the commands that were carried out, or the story of the first difference.
    pub fn run(
        database: Database,
        seed: u64,
        steps: usize,
    ) -> std::result::Result<BTreeSet<&'static str>, String> {
        let (world, random) = (World::on(database), fastrand::Rng::with_seed(seed));
        world.change("test", |it| nodes::remove(it, &name("late"))).unwrap();
        let nodes = NODES[..3].iter().map(|name| (name.to_string(), Member::default())).collect();
        let reference = FleetReference {
            nodes,
            key_is_revoked: true,
            is_trust: seed % 2 == 1,
            ..FleetReference::default()
        };
        let authority = Authority::open(world.folder.path(), true, world.clock.now()).unwrap();
        let mut it = Self {
            world,
            reference,
            random,
            authority,
            secret: String::new(),
            spent_tokens: Vec::new(),
            step: 0,
        };
        let deck = Vec::from_iter(COMMANDS.iter().flat_map(|(name, weight)| vec![*name; *weight]));
        let (mut story, mut done, mut backup) = (format!("seed {seed}"), BTreeSet::new(), None);
        for _ in 0..steps {
            let (command, words, mut outcome) =
                (deck[it.random.usize(..deck.len())], it.words(), Ok(()));
            it.world.clock.advance(Duration::from_secs(1));
            it.step += 1;
            let (before, now) = (it.reference.clone(), it.world.clock.now());
            let mut most = None;
            match command {
                "crash" => it.world = it.world.restart(),
                "restore" => match backup.take() {
                    None => backup = Some(Backup::make(&it.world, &Default::default())),
                    Some(backup) => {
                        it.world = backup.put_back(it.world);
                        it.world.settle();
                        it.take_over();
                        most = Some(before);
                    }
                },
                _ => outcome = it.give(command, &words),
            }
            done.extend(outcome.is_ok().then_some(command));
            story += &format!("\n{command} {words:?}: {:?}", outcome.map_err(|error| error.detail));
            let revived = most.and_then(|mut most| {
                most.nodes.values_mut().for_each(|node| node.is_quarantined = false);
                probes().find(|probe| {
                    it.reference.open_until(*probe, now) > most.open_until(*probe, now)
                })
            });
            let verdict = revived.map_or_else(
                || it.compare(),
                |probe| Err(format!("the restore has revived {probe:?}")),
            );
            verdict.map_err(|cause| format!("{story}\n{cause}\n{:?}", it.reference))?;
        }
        Ok(done)
    }

    fn words(&mut self) -> Words {
        let mut end = || ENDS[self.random.usize(..ENDS.len())];
        [end(), end(), PORTS[self.random.usize(..PORTS.len())]].map(String::from)
    }

    /// For the two commands whose outcome is held between bounds.
    fn take_over(&mut self) {
        let read = self.world.store.read(|db| {
            Ok((db.fleet()?, db.nodes()?, db.written_permits()?, db.blocks(None)?, db.keys()?))
        });
        let ((fleet, nodes, permits, blocks, keys), it) = (read.unwrap(), &mut self.reference);
        let members = nodes.into_iter().filter(|node| fleet.0.contains_key(&node.id)).map(|node| {
            let (tags, via) = (
                node.tags.iter().map(|it| it.to_string()).collect(),
                node.resource.map(|it| it.via.to_string()),
            );
            (
                node.id.to_string(),
                Member {
                    tags,
                    via,
                    is_quarantined: node.quarantine.is_some(),
                    is_of_key: node.origin.is_ephemeral,
                },
            )
        });
        let (of_file, own): (Vec<_>, Vec<_>) =
            permits.into_iter().partition(|it| it.kind == PermitKind::File);
        let disables = blocks.iter().filter(|it| it.stops == Stops::File);
        it.nodes = members.collect();
        let place =
            |paths, file: &Option<NodeId>| Some((words_of(paths), file.as_ref()?.to_string()));
        it.entries = of_file
            .iter()
            .filter_map(|it| Some((place(&it.paths, &it.file)?, it.ends_at.unwrap_or(NEVER))))
            .collect();
        it.never = blocks
            .iter()
            .filter(|it| it.file.is_some())
            .filter_map(|it| place(&it.paths, &it.file))
            .collect();
        it.permits = own
            .into_iter()
            .map(|it| ((words_of(&it.paths), it.owner), (it.ends_at.unwrap_or(NEVER), it.serial)))
            .collect();
        it.disables = disables.map(|it| (words_of(&it.paths), it.serial)).collect();
        it.suspenders.retain(|_| !keys.is_empty());
        self.step += it
            .permits
            .values()
            .map(|it| it.1)
            .chain(it.disables.values().copied())
            .max()
            .unwrap_or(0);
    }

    fn compare(&mut self) -> std::result::Result<(), String> {
        // Skipping the converge leaves requests queued, to be merged, or lost in a crash.
        if self.random.u8(..4) == 0 {
            return Ok(());
        }
        self.world.settle();
        let (kernel, now, mut found) =
            (self.world.kernel.borrow(), self.world.clock.now(), BTreeMap::<_, Vec<_>>::new());
        for (key, fact) in &kernel.facts {
            let singles = fact.elements.iter().map(|it| (key.service(), it.deadline, false));
            let all = singles.chain(fact.ranges.iter().map(|it| (it.service, it.deadline, true)));
            let live = all
                .map(|(service, end, is_range)| (service, end.unwrap_or(NEVER), is_range))
                .filter(|it| it.1 > now);
            found.entry((key.source().as_str(), key.target().as_str())).or_default().extend(live);
        }
        let spans = self.world.spans_at(now);
        for probe @ (from, to, _) in probes() {
            let service = link_of(probe).service();
            let on_it = Vec::from_iter(
                found.get(&(from, to)).into_iter().flatten().filter(|it| it.0.contains(service)),
            );
            let (open, wanted): (Option<Time>, _) =
                (on_it.iter().map(|it| it.1).max(), self.reference.open_until(probe, now));
            let held = spans.iter().filter(|it| {
                let passing = it.key.service().without(it.holes.iter().copied());
                it.key.ends() == link_of(probe).ends()
                    && passing.iter().any(|it| it.contains(service))
            });
            let held = held.map(|it| it.ends_at).max();
            if held != wanted {
                return Err(format!(
                    "the history has {probe:?} until {held:?}, and not {wanted:?}"
                ));
            }
            if open != wanted || on_it.iter().filter(|it| it.2).count() > 1 {
                return Err(format!(
                    "the kernel has {probe:?} as {on_it:?}, and not until {wanted:?}"
                ));
            }
        }
        Ok(())
    }
}

fn probes() -> impl Iterator<Item = Probe<'static>> {
    let pairs = NODES
        .into_iter()
        .flat_map(|from| NODES.map(|to| (from, to)))
        .filter(|(from, to)| from != to);
    pairs.flat_map(|(from, to)| PROBES.map(|port| (from, to, port)))
}

fn link_of((from, to, port): Probe<'_>) -> LinkKey {
    let tcp = smm_model::PortRange::new(port, port)
        .and_then(|port| Service::new(Default::default(), port).ok());
    LinkKey::of(name(from), name(to), tcp.unwrap_or(Service::PING)).unwrap()
}

fn words_of(paths: &Paths) -> Words {
    let Pattern { source, target, service } = paths.pattern().unwrap();
    [source.to_string(), target.to_string(), service.operands()]
}

fn name(text: &str) -> NodeId {
    text.parse().unwrap()
}
