//! Random histories of one direct Link, whose nodes lose answers and whose control crashes.

use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{DirectStanding, LeaseAsk, Offer};
use smm_control::clock::Clock;
use smm_control::commands::links;
use smm_control::reconcile::Work;
use smm_model::{ActualState, DesiredState, LinkKey, PublicKey, Time};

use crate::world::{World, key, submit};

/// What an honest agent has in its kernel. Times are since boot.
#[derive(Default)]
struct Node {
    installed: Option<u64>,
    link_until: Duration,
    lease_end: Duration,
}

/// One that began directly, and has been silent since.
#[derive(Debug, Default)]
struct Connection {
    has_lost_its_link: bool,
    /// The hub has said that it is closed.
    is_confirmed_cut: bool,
    is_marked: bool,
}

struct History {
    world: World,
    link: LinkKey,
    nodes: [Node; 2],
    connections: Vec<Connection>,
}

#[test]
fn no_cut_is_confirmed_early_or_undone_and_nothing_else_is_cut() {
    let mut seen = Vec::new();
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut history = History {
            world: World::new(),
            link: key("a:b:tcp:22"),
            nodes: Default::default(),
            connections: Vec::new(),
        };
        for step in 0..60 {
            history = history.step(&mut random);
            history.check(&format!("seed {seed}, step {step}"));
            seen.extend(history.state());
        }
        history.world.disable(&history.link);
        history.let_all_catch_up();
        assert!(history.state().is_none_or(|it| it == ActualState::Disabled), "seed {seed}");
        assert!(history.connections.iter().all(|it| it.is_marked), "seed {seed}");
        assert!(history.world.leases.with(|ledger| ledger.is_empty()), "seed {seed}");
    }
    assert!(
        [ActualState::Partial, ActualState::Failed, ActualState::Disconnecting]
            .iter()
            .all(|it| seen.contains(it))
    );
}

impl History {
    fn step(mut self, random: &mut fastrand::Rng) -> Self {
        match random.u8(..16) {
            0..=2 => {
                let (ttl, is_direct) = (
                    random.bool().then(|| Duration::from_secs(random.u64(2..60))),
                    random.u8(..4) > 0,
                );
                self.world
                    .change("test", |it| links::open(it, &[(&self.link).into()], ttl, is_direct))
                    .unwrap();
            }
            3 | 4 => self.world.disable(&self.link),
            5 | 6 => self.world.clock.advance(Duration::from_secs([1, 3, 20][random.usize(..3)])),
            7..=9 => self.ask(random.usize(..2), random.u8(..4) > 0),
            10 => self.keep_house(),
            11 => self.world = self.world.restart(),
            12 => self.nodes[random.usize(..2)].installed = None,
            _ => {
                self.let_all_catch_up();
                let is_direct = self
                    .world
                    .link(&self.link)
                    .is_some_and(|it| it.direct && it.desired_state == DesiredState::Active);
                assert_eq!([self.passes(0), self.passes(1)], [is_direct; 2]);
                self.connections.extend(is_direct.then(Connection::default));
            }
        }
        if self.world.store.read(|db| db.live_link(&self.link)).unwrap().is_none()
            || !self.is_on_hub()
        {
            self.connections.iter_mut().for_each(|it| it.has_lost_its_link = true);
        }
        // Several commands may fall into one converge.
        if random.u8(..4) > 0 {
            self.world.settle();
        }
        self
    }

    fn check(&mut self, place: &str) {
        let Some(link) = self.world.link(&self.link) else { return };
        let (now, target) = (self.world.clock.read(), &self.nodes[1]);
        let target_stops_at = now.booted_at() + target.link_until.min(target.lease_end);
        let stated =
            link.last_error.as_ref().and_then(|it| Time::from_typed(it.rsplit(' ').next()?));
        let promised = match link.actual_state {
            ActualState::Disabled => Some(now.time),
            ActualState::Partial | ActualState::Failed => stated,
            ActualState::Active => link.expires_at,
            _ => None,
        };
        assert!(
            promised.is_none_or(|end| target_stops_at <= end.max(now.time)),
            "{place}: {link:?}"
        );

        let (goes_directly, kernel) =
            (self.passes(0) && self.passes(1), self.world.kernel.borrow());

        let is_picked_up = self.is_on_hub() && kernel.refusing_unknown.is_empty();
        for connection in &mut self.connections {
            connection.is_confirmed_cut |= link.actual_state == ActualState::Disabled;
            let goes_on = !connection.is_marked && (goes_directly || is_picked_up);
            assert!(!(connection.is_confirmed_cut && goes_on), "{place}: a cut connection goes on");
            assert!(
                connection.has_lost_its_link || !connection.is_marked,
                "{place}: a live connection is cut"
            );
        }
    }

    fn let_all_catch_up(&mut self) {
        for _ in 0..8 {
            self.keep_house();
            (0..2).for_each(|node| self.ask(node, true));
        }
        self.keep_house();
    }

    fn keep_house(&mut self) {
        self.world.settle();
        let keys = self.world.leases.keep_house().unwrap_or_default();
        self.world.leases.save().unwrap();
        submit(&self.world.inbox, Work { keys, ..Work::default() });
        self.world.settle();
    }

    fn ask(&mut self, which: usize, is_answered: bool) {
        let (node, now) = (&mut self.nodes[which], self.world.clock.read().uptime);
        let offer =
            Offer { key: PublicKey::from_bytes([50 + which as u8; 32]), candidates: Vec::new() };
        let standing = Some(DirectStanding { offer: Some(offer), ..DirectStanding::default() });
        let (address, installed) = (Ipv4Addr::new(10, 77, 0, 2 + which as u8), node.installed);
        let given = self.world.leases.with(|ledger| {
            ledger.hear(address, LeaseAsk { installed, standing }, true);
            ledger.give(address, installed)
        });
        let Some(lease) = given.filter(|_| is_answered).map(|it| it.lease) else { return };
        (node.installed, node.lease_end) =
            (Some(lease.version), now + Duration::from_secs(lease.seconds));
        let Some(terms) = lease.terms else { return };
        let end =
            |left: Option<u64>| left.map_or(Duration::MAX, |it| now + Duration::from_millis(it));
        node.link_until =
            terms.links.first().map_or(Duration::ZERO, |link| end(link.milliseconds_left));
        if terms.links.is_empty() && terms.spared.is_empty() {
            self.connections.iter_mut().for_each(|it| it.is_marked = true);
        }
    }

    fn is_on_hub(&self) -> bool {
        let (kernel, now) = (self.world.kernel.borrow(), self.world.clock.now());
        kernel
            .facts
            .values()
            .flat_map(|it| &it.elements)
            .any(|it| it.deadline.is_none_or(|end| end > now))
    }

    fn passes(&self, which: usize) -> bool {
        self.nodes[which].link_until.min(self.nodes[which].lease_end)
            > self.world.clock.read().uptime
    }

    fn state(&self) -> Option<ActualState> {
        self.world.link(&self.link).map(|link| link.actual_state)
    }
}
