//! The faults of a mesh with two hubs: of either hub, of the database, and of the network.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use smm_lab::{FrozenPostgres, Host, Underlay};

use super::world::{NAMES, World};
use crate::faults::Kind;

/// In milliseconds: faults that end within the hub lease, about when it does, and after a takeover.
const LENGTHS: [std::ops::Range<u64>; 3] = [200..3000, 3000..5000, 5000..8000];

#[derive(Default)]
pub struct Faults {
    /// What was done, for the report of a failure.
    pub deeds: Vec<String>,
    lifts: Vec<Lift>,
    frozen_postgres: Option<FrozenPostgres>,
    partitions: usize,
}

/// Each may find its work done by another, when faults overlap.
#[derive(Debug)]
enum Lift {
    /// Starts or thaws the daemons of this hub.
    Revive(usize),
    RevivePostgres,
    Reconnect(u8),
    /// The ports whose hosts have the table of this name.
    Rejoin(Vec<u8>, String),
}

impl Faults {
    /// Gives the moment at which the last fault began to be lifted.
    pub fn strike_and_lift(
        &mut self,
        kind: Kind,
        world: &mut World,
        rng: &mut Rng,
    ) -> Result<Instant> {
        let began = Instant::now();
        let kinds = match kind {
            Kind::Overlap => {
                let mut all = Kind::value_variants().to_vec();
                all.retain(|it| it.needs_standby() && *it != Kind::Overlap);
                rng.shuffle(&mut all);
                all[..rng.usize(2..=3)].to_vec()
            }
            kind => vec![kind],
        };
        for &one in &kinds {
            let is_at_active = rng.u8(..3) > 0 || one == Kind::Depose;
            let hub = if is_at_active { world.active } else { 1 - world.active };
            let deed = self.strike(one, hub, world, rng, kinds.len() == 1)?;
            self.deeds.push(format!("at {:.1?}: {deed}", began.elapsed()));
            world.shifts.iter().for_each(|shift| shift.probes.hurry());
            let length = match one {
                Kind::Depose => 5500..6000,
                Kind::Promote => 200..1000,
                _ => LENGTHS[rng.usize(..LENGTHS.len())].clone(),
            };
            sleep(Duration::from_millis(rng.u64(length)) / kinds.len() as u32);
        }
        rng.shuffle(&mut self.lifts);
        let mut lifted = Instant::now();
        while let Some(lift) = self.lifts.pop() {
            lifted = Instant::now();
            self.deeds.push(format!("at {:.1?}: {lift:?}", began.elapsed()));
            self.lift(lift, world)?;
            if !self.lifts.is_empty() {
                sleep(Duration::from_millis(rng.u64(..5000)));
            }
        }
        Ok(lifted)
    }

    /// Gives what it did.
    fn strike(
        &mut self,
        kind: Kind,
        hub: usize,
        world: &mut World,
        rng: &mut Rng,
        is_alone: bool,
    ) -> Result<String> {
        let (own, other, database) = (world.ports[hub], world.ports[1 - hub], world.postgres.port);
        let sides = match kind {
            Kind::PartHubs => vec![other],
            Kind::PartHubAndPostgres => vec![database],
            Kind::PartHubAndNodes => Vec::from_iter(world.nodes.iter().map(|(port, _)| *port)),
            Kind::Depose => vec![other, database],
            _ => Vec::new(),
        };
        if !sides.is_empty() {
            let ways = if kind == Kind::Depose { 2 } else { rng.usize(..6).min(2) };
            return self.part(world, own, &sides, ways);
        }
        let victim = world.hub_mut(hub);
        match kind {
            Kind::KillHubControl => victim.kill_control(),
            Kind::KillHubFirewall => victim.kill_firewall(),
            Kind::FreezeHubControl => signal(victim.control_id(), Signal::SIGSTOP)?,
            Kind::FreezeHubFirewall => signal(victim.firewall_id(), Signal::SIGSTOP)?,
            Kind::StopHubControl if victim.control_id().is_err() => {}
            Kind::StopHubControl => {
                signal(victim.control_id(), Signal::SIGCONT)?;
                victim.terminate_control()?;
            }
            Kind::RebootHub => world.reboot(hub)?,
            Kind::UnplugHub => return self.unplug(world, own, NAMES[hub]),
            Kind::UnplugPostgres => return self.unplug(world, database, "PostgreSQL"),
            Kind::Promote => {
                let command = format!("timeout 10 smm hub promote {}", NAMES[1 - world.active]);
                let outcome = world.hub(hub).host.attempt(&command)?;
                ensure!(outcome.succeeded() || !is_alone, "{outcome:?}");
                return Ok(format!("on {}: {command}: {:?}", NAMES[hub], outcome.code));
            }
            _ => return self.strike_postgres(kind, world),
        }
        self.lifts.push(Lift::Revive(hub));
        Ok(format!(
            "{} on {}, with {} active at first",
            kind.name(),
            NAMES[hub],
            NAMES[world.active]
        ))
    }

    fn strike_postgres(&mut self, kind: Kind, world: &mut World) -> Result<String> {
        self.frozen_postgres = None;
        match kind {
            Kind::StopPostgres => world.postgres.stop()?,
            Kind::CrashPostgres => world.postgres.crash()?,
            Kind::FreezePostgres => {
                world.postgres.start()?;
                self.frozen_postgres = Some(world.postgres.freeze()?);
            }
            _ => bail!("{} is no fault of a mesh with two hubs", kind.name()),
        }
        self.lifts.push(Lift::RevivePostgres);
        Ok(kind.name())
    }

    fn lift(&mut self, lift: Lift, world: &mut World) -> Result<()> {
        match lift {
            Lift::Revive(hub) => {
                let hub = world.hub_mut(hub);
                match hub.firewall_id() {
                    Err(_) => hub.start_firewall()?,
                    id => signal(id, Signal::SIGCONT)?,
                }
                match hub.control_id() {
                    Err(_) => hub.start_control(),
                    id => signal(id, Signal::SIGCONT),
                }
            }
            Lift::RevivePostgres => {
                self.frozen_postgres = None;
                world.postgres.start()
            }
            Lift::Reconnect(port) => world.lab.underlay.set_connected(port, true),
            Lift::Rejoin(ports, table) => ports.into_iter().try_for_each(|port| {
                // A hub that has rebooted has lost it.
                let script = format!("nft 'table ip {table}; delete table ip {table}'");
                world.host_at(port)?.sh(&script).map(drop)
            }),
        }
    }

    fn unplug(&mut self, world: &World, port: u8, name: &str) -> Result<String> {
        self.lifts.push(Lift::Reconnect(port));
        world.lab.underlay.set_connected(port, false)?;
        Ok(format!("cut {name} off the switch, with {} active at first", NAMES[world.active]))
    }

    /// `ways` is 0 to lose what the hub sends, 1 to lose what it is sent, and 2 for both.
    fn part(&mut self, world: &World, hub: u8, others: &[u8], ways: usize) -> Result<String> {
        self.partitions += 1;
        let table = format!("apart{}", self.partitions);
        self.lifts.push(Lift::Rejoin([&[hub], others].concat(), table.clone()));
        if ways != 0 {
            shut_out(world.host_at(hub)?, &table, others)?;
        }
        for &port in others.iter().filter(|_| ways != 1) {
            shut_out(world.host_at(port)?, &table, &[hub])?;
        }
        let names = others.iter().map(|&port| Ok(world.host_at(port)?.name()));
        Ok(format!(
            "drop all {} {} {} {}, with {} active at first",
            ["from", "to", "between"][ways],
            world.host_at(hub)?.name(),
            ["to", "from", "and"][ways],
            names.collect::<Result<Vec<_>>>()?.join(", "),
            NAMES[world.active]
        ))
    }
}

/// Has the host silently lose all that comes from these ports of the switch.
pub fn shut_out(host: &Host, table: &str, ports: &[u8]) -> Result<()> {
    let rules = ports.iter().map(|port| format!("ip saddr {} drop;", Underlay::address(*port)));
    let chain = format!("type filter hook input priority -400; {}", String::from_iter(rules));
    host.sh(&format!("nft 'table ip {table} {{ chain a {{ {chain} }}; }}'")).map(drop)
}

/// A daemon that another fault has ended needs none.
fn signal(id: Result<u32>, signal: Signal) -> Result<()> {
    id.map_or(Ok(()), |id| Ok(kill(Pid::from_raw(id.try_into()?), signal)?))
}
