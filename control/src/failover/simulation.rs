//! Random histories of three hubs, with late and lost messages, freezes, crashes and promotions.

use std::time::Duration;

use fastrand::Rng;
use smm_api::{HubAddress, Roster};

use super::election::{Election, Role};
use super::fence::FenceOrder;
use super::greeting::Stance;
use super::membership::Membership;
use crate::store::LeaseRow;

const HUBS: usize = 3;
/// Its place among the hubs', in `World::apart`.
const DATABASE: usize = HUBS;
const STEP: Duration = Duration::from_millis(100);

struct Hub {
    election: Election,
    /// The kernel's timeout.
    open_until: Duration,
    frozen_until: Duration,
    /// What is on its way to an earlier run is lost.
    run: u32,
    awaits_database: bool,
}

enum Message {
    Greeting { to: usize, stance: Stance },
    Answer { stance: Stance, promises: bool },
    Renew(Roster),
    Renewed(Roster),
    Read,
    Row(LeaseRow),
    Claim(LeaseRow, Roster),
    Claimed(Option<Roster>),
}

/// `hub` began the exchange, at `asked_at`.
struct Flight {
    hub: usize,
    run: u32,
    asked_at: Duration,
    due: Duration,
    message: Message,
}

struct World {
    rng: Rng,
    now: Duration,
    hubs: Vec<Hub>,
    row: LeaseRow,
    flights: Vec<Flight>,
    apart: [[bool; HUBS + 1]; HUBS],
    is_calm: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let address = |n| {
            let endpoint: smm_model::mesh::Endpoint = format!("hub-{n}").parse().unwrap();
            let name = format!("hub-{n}").parse().unwrap();
            HubAddress { name, api: endpoint.clone(), endpoint, console: None }
        };
        let all = Vec::from_iter((0..HUBS).map(address));
        let roster = Roster { epoch: 1, active: Some(all[0].name.clone()), hubs: all.clone() };
        let hub = |own: HubAddress| {
            let membership = Membership::new(own.name.clone(), String::new(), roster.clone());
            let (election, zero) = (Election::new(membership, own, Duration::ZERO), Duration::ZERO);
            Hub { election, open_until: zero, frozen_until: zero, run: 0, awaits_database: false }
        };
        Self {
            rng: Rng::with_seed(seed),
            now: Duration::ZERO,
            hubs: all.into_iter().map(hub).collect(),
            row: LeaseRow { roster, ..LeaseRow::default() },
            flights: Vec::new(),
            apart: Default::default(),
            is_calm: false,
        }
    }

    fn forwarding(&self) -> Vec<usize> {
        (0..HUBS).filter(|n| self.now < self.hubs[*n].open_until).collect()
    }

    fn step(&mut self) {
        self.now += STEP;
        if !self.is_calm && self.rng.u8(..25) == 0 {
            self.disturb();
        }
        let now = self.now;
        for flight in Vec::from_iter(self.flights.extract_if(.., |it| it.due <= now)) {
            self.land(flight);
        }
        for n in 0..HUBS {
            if self.hubs[n].frozen_until <= now {
                self.act(n);
            }
        }
    }

    fn disturb(&mut self) {
        let (n, other) = (self.rng.usize(..HUBS), self.rng.usize(..HUBS));
        match self.rng.u8(..8) {
            0 => self.hubs[n].frozen_until = self.now + STEP * self.rng.u32(..100),
            1 => self.restart(n),
            2 => self.apart[n][other] = true,
            3 => self.apart[n][DATABASE] = true,
            4 => self.apart.iter_mut().for_each(|it| it[DATABASE] = true),
            5 => {
                let successor = self.hubs[other].election.address.name.clone();
                self.hubs[n].election.retire(Some(successor));
            }
            _ => self.apart = Default::default(),
        }
    }

    fn restart(&mut self, n: usize) {
        let hub = &mut self.hubs[n];
        let Election { membership, address, .. } = &hub.election;
        hub.election = Election::new(membership.clone(), address.clone(), self.now);
        (hub.run, hub.awaits_database) = (hub.run + 1, false);
    }

    fn act(&mut self, n: usize) {
        let (now, hub) = (self.now, &mut self.hubs[n]);
        let election = &mut hub.election;
        election.fence.note(None, now);
        election.rehearsal.note(None, now);
        election.make_way_if_unfit(now);
        if election.is_in_term(now) {
            election.begin_serving();
        }
        if let Some(order) = election.next_order(now) {
            hub.open_until =
                if let FenceOrder::OpenUntil(end) = order { end } else { Duration::ZERO };
            election.note_fenced(order);
        }
        let (stance, is_retired) =
            (election.stance(now), matches!(election.role, Role::Retired { .. }));
        let question =
            if election.is_holding() { Message::Renew(election.proposal()) } else { Message::Read };
        if !std::mem::replace(&mut hub.awaits_database, true) {
            self.send(n, now, question);
        }
        for to in (0..HUBS).filter(|to| *to != n) {
            if self.rng.u8(..4) == 0 && !self.apart[n][to] {
                self.send(n, now, Message::Greeting { to, stance: stance.clone() });
            }
        }
        if is_retired && self.rng.u8(..10) == 0 {
            self.restart(n);
        }
    }

    fn send(&mut self, hub: usize, asked_at: Duration, message: Message) {
        let is_late = !self.is_calm && self.rng.u8(..40) == 0;
        let due = self.now + STEP * if is_late { self.rng.u32(..60) } else { 0 };
        self.flights.push(Flight { hub, run: self.hubs[hub].run, asked_at, due, message });
    }

    fn land(&mut self, flight: Flight) {
        let receiver = match flight.message {
            Message::Greeting { to, .. } => Some(to),
            Message::Renew(_) | Message::Read | Message::Claim(..) => None,
            _ => Some(flight.hub),
        };
        if receiver.is_some_and(|n| self.now < self.hubs[n].frozen_until) {
            return self.flights.push(flight);
        }
        let (Flight { hub: n, run, asked_at, message, .. }, now) = (flight, self.now);
        let is_current = run == self.hubs[n].run;
        let is_with_database =
            !matches!(message, Message::Greeting { .. } | Message::Answer { .. });
        let hub = &mut self.hubs[n];
        if is_with_database && is_current && self.apart[n][DATABASE] {
            hub.election.lose_database();
            hub.election.database.note(Some(String::new()), now);
            hub.awaits_database = false;
            return;
        }
        let answer = match message {
            Message::Greeting { to, stance } => {
                let promises = self.hubs[to].election.hear(&stance, now);
                Message::Answer { stance: self.hubs[to].election.stance(now), promises }
            }
            Message::Renew(own) => {
                let was = &self.row.roster;
                if was.epoch < own.epoch || (was.epoch, &was.active) == (own.epoch, &own.active) {
                    (self.row.roster, self.row.beats) = (own.clone(), self.row.beats + 1);
                    Message::Renewed(own)
                } else {
                    Message::Read
                }
            }
            Message::Read => Message::Row(self.row.clone()),
            Message::Claim(seen, own) => Message::Claimed(seen.is_unmoved(&self.row).then(|| {
                (self.row.roster, self.row.beats) = (own.clone(), self.row.beats + 1);
                own
            })),
            _ if !is_current => return,
            Message::Answer { stance, promises } => {
                hub.election.hear(&stance, now);
                if promises {
                    hub.election.note_promise(&stance.from.name, asked_at);
                }
                return;
            }
            Message::Row(row) => {
                hub.election.database.note(None, now);
                hub.election.watch(row, now);
                return match hub.election.claim(now) {
                    Some((row, _, roster)) => self.send(n, now, Message::Claim(row, roster)),
                    None => hub.awaits_database = false,
                };
            }
            Message::Renewed(roster) => {
                hub.awaits_database = false;
                hub.election.database.note(None, now);
                return hub.election.note_renewed(roster, asked_at);
            }
            Message::Claimed(won) => {
                hub.awaits_database = false;
                return hub.election.note_claimed(won, asked_at);
            }
        };
        if is_current {
            self.send(n, asked_at, answer);
        }
    }
}

#[test]
fn no_two_hubs_forward_at_once_and_no_epoch_comes_back() {
    let mut takeovers = 0;
    for seed in 0..60 {
        let (mut world, mut newest) = (World::new(seed), 0);
        for _ in 0..1500 {
            world.step();
            let forwarding = world.forwarding();
            assert!(forwarding.len() <= 1, "seed {seed}: {forwarding:?} at {:?}", world.now);
            let served = forwarding.first().and_then(|n| world.hubs[*n].election.membership.served);
            if let Some(epoch) = served {
                assert!(epoch >= newest, "seed {seed}: epoch {epoch} after {newest}");
                takeovers += usize::from(epoch > std::mem::replace(&mut newest, epoch));
            }
        }
        (world.is_calm, world.apart) = (true, Default::default());
        (0..250).for_each(|_| world.step());
        assert_eq!(world.forwarding().len(), 1, "seed {seed}: no hub is active once all is well");
    }
    assert!(takeovers > 200, "only {takeovers} takeovers");
}

#[test]
fn promises_alone_keep_the_active_hub_forwarding() {
    let mut world = World { is_calm: true, ..World::new(1) };
    (0..100).for_each(|_| world.step());
    let active = world.forwarding();
    assert_eq!(active.len(), 1);
    for is_away in [true, false] {
        world.apart.iter_mut().for_each(|it| it[DATABASE] = is_away);
        for _ in 0..300 {
            world.step();
            assert_eq!(world.forwarding(), active);
        }
    }
}
