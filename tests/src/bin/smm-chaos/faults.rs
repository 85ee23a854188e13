//! The kinds of fault, how each strikes, and how it is lifted.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rusqlite::Connection;
use smm_lab::{Agent, Host, MARKER, NODES_FILE, TABLE, clock, sleep_until};

use crate::operator::Change;
use crate::victims;
use crate::world::{
    AGENT_PORTS, BLOCKABLE, HUB_PORT, LEASE, PLANTABLE, STEADY, STEADY_DIRECT, TIMED, World,
};

const DATABASE: &str = "/var/lib/smm/control/control.db";
const SETTINGS: &str = "/proc/sys/net/ipv4";
pub const CLOCK_STEP: Duration = Duration::from_secs(20);
/// For a few probes of every kind.
const AFTER_LEASE: Duration = Duration::from_millis(300);
const SET_ASIDE: &str = "mkdir /var/lib/aside; mv /var/lib/smm/control/control.db* /var/lib/aside";
const PUT_BACK: &str = "rm -f /var/lib/smm/control/control.db*
    mv /var/lib/aside/* /var/lib/smm/control; rmdir /var/lib/aside";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    KillControl,
    KillFirewall,
    KillHelper,
    KillNft,
    KillAgent,
    KillAll,
    FlushRuleset,
    FlushTable,
    FlushChain,
    FlushSet,
    FlushConntrack,
    PlantRule,
    PlantLink,
    DuplicateRule,
    AlterRule,
    DamageShortcut,
    RemoveGuard,
    GuardOff,
    ForwardingOff,
    DeleteSmm0,
    KillWireguardGo,
    DeleteNodeSmm0,
    DamageNodesFile,
    DamageMarker,
    LockDatabase,
    FillDisk,
    RestartOnFullDisk,
    DamageDatabase,
    LoseDatabase,
    StepClockBack,
    BlockAsRoot,
    Partition,
    ForeignChurn,
    FreezeAgent,
    CutDirectPath,
    FlushNodeRuleset,
    CutOffFromHub,
    OutlastLease,
    UnplugHub,
    KillHubControl,
    KillHubFirewall,
    FreezeHubControl,
    FreezeHubFirewall,
    StopHubControl,
    RebootHub,
    Promote,
    UnplugPostgres,
    StopPostgres,
    CrashPostgres,
    FreezePostgres,
    PartHubs,
    PartHubAndPostgres,
    PartHubAndNodes,
    Depose,
    Overlap,
}

/// A fault that has struck.
#[derive(Default)]
pub struct Fault {
    /// What was done, for the report of a failure.
    pub deeds: Vec<String>,
    /// Root itself has opened this path, so it is not forbidden until the hub has healed.
    pub planted: Option<usize>,
    lifts: Vec<Lift>,
}

enum Lift {
    StartFirewall,
    StartControl,
    KillControl,
    Unblock,
    StartAgent(usize),
    ThawAgent(usize),
    Rejoin([u8; 2]),
    Reopen(usize),
    Unlock(Connection),
    Reconnect(u8),
    Run(&'static str),
}

impl Kind {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Whether it is damage that may also be done while no daemon is there to see it.
    pub fn may_strike_unseen(self) -> bool {
        (Self::FlushRuleset..=Self::KillWireguardGo).contains(&self)
            || matches!(self, Self::DamageNodesFile | Self::DamageMarker)
    }

    /// These strike in [`crate::standby`].
    pub fn needs_standby(self) -> bool {
        self >= Self::UnplugHub
    }

    pub fn needs_direct_links(self) -> bool {
        (Self::FreezeAgent..=Self::OutlastLease).contains(&self)
    }

    /// Such a fault waits for the direct paths to be in use, and the operator changes only their Links.
    pub fn strikes_direct_links(self) -> bool {
        self == Self::KillAgent || self.needs_direct_links()
    }

    /// How long a fault that has to be lifted may last. Some must outlast a timeout to be felt.
    pub fn longest(self) -> Duration {
        let is_slow = matches!(
            self,
            Self::LockDatabase
                | Self::Partition
                | Self::KillAll
                | Self::FreezeAgent
                | Self::CutDirectPath
                | Self::CutOffFromHub
        );
        Duration::from_millis(if is_slow { 2500 } else { 700 })
    }
}

impl Fault {
    pub fn lasts(&self) -> bool {
        !self.lifts.is_empty()
    }

    pub fn kill_daemons(&mut self, world: &mut World) {
        world.lab.hub.kill_daemons();
        self.deeds.push("kill -9 smm-control and smm-firewall".into());
        self.lifts.extend([Lift::StartFirewall, Lift::StartControl]);
    }

    pub fn strike(&mut self, kind: Kind, world: &mut World, rng: &mut Rng) -> Result<()> {
        let hub = world.lab.hub.host.clone();
        let agent = rng.usize(..world.agents.len());
        match kind {
            Kind::KillControl => {
                world.lab.hub.kill_control();
                self.lifts.push(Lift::StartControl);
            }
            Kind::KillFirewall => {
                world.lab.hub.kill_firewall();
                self.lifts.push(Lift::StartFirewall);
            }
            Kind::KillHelper => self.deeds.push(victims::kill_helper(&hub, rng)?),
            Kind::KillNft => {
                // Only the mending of the base runs nft.
                let dying =
                    r"printf '#!/bin/sh\nkill -9 $$\n' >/run/lab/nft; chmod 755 /run/lab/nft";
                self.sh(&hub, &format!("{dying}; cp /usr/sbin/nft /run/lab/real-nft"))?;
                self.sh(&hub, "mount --bind /run/lab/nft /usr/sbin/nft")?;
                self.lifts.push(Lift::Run("umount -l /usr/sbin/nft"));
                self.sh(&hub, "/run/lab/real-nft flush ruleset")?;
            }
            Kind::KillAgent => self.kill_agent(world, agent),
            Kind::KillAll => {
                self.kill_daemons(world);
                (0..world.agents.len()).for_each(|agent| self.kill_agent(world, agent));
                rng.shuffle(&mut self.lifts);
            }
            Kind::KillWireguardGo => victims::kill_wireguard_go(&hub)?,
            Kind::DeleteNodeSmm0 => self.sh(&world.agents[agent].host, "ip link delete smm0")?,
            Kind::LockDatabase => self.lifts.push(Lift::Unlock(sql(&hub, "BEGIN IMMEDIATE")?)),
            Kind::FlushConntrack => world.lab.hub.flush_conntrack()?,
            Kind::FillDisk | Kind::RestartOnFullDisk => {
                // A log that has room left inside would hide the full disk from SQLite.
                close(&hub, sql(&hub, "PRAGMA wal_checkpoint(TRUNCATE)")?)?;
                self.sh(&hub, "! cat /dev/zero >/var/lib/filler")?;
                self.lifts.push(Lift::Run("rm /var/lib/filler"));
                if kind == Kind::RestartOnFullDisk {
                    world.lab.hub.start_control()?;
                }
            }
            Kind::DamageDatabase | Kind::LoseDatabase => {
                world.lab.hub.kill_control();
                self.sh(&hub, SET_ASIDE)?;
                self.lifts.extend([Lift::KillControl, Lift::Run(PUT_BACK), Lift::StartControl]);
                if kind == Kind::DamageDatabase {
                    self.sh(&hub, &format!("seq 9000 >{DATABASE}; chown smm-control {DATABASE}"))?;
                }
                // With a damaged database it must run, so as to cut. With none it must not.
                let started = world.lab.hub.start_control();
                ensure!(started.is_ok() == (kind == Kind::DamageDatabase), "control: {started:?}");
            }
            Kind::StepClockBack => {
                world.clock_behind += CLOCK_STEP;
                let hub = &mut world.lab.hub;
                hub.settings.extend(clock::shifted(-world.clock_behind.as_secs().cast_signed()));
                hub.start_control()?;
                hub.smm("reconcile")?;
            }
            Kind::BlockAsRoot => {
                if rng.bool() {
                    world.lab.hub.kill_control();
                    self.lifts.push(Lift::StartControl);
                }
                self.sh(&hub, &format!("smm-firewall block {}", world.paths[BLOCKABLE]))?;
                world.probes.forbid(BLOCKABLE, Some(Instant::now()));
                self.lifts.push(Lift::Unblock);
            }
            Kind::Partition => self.unplug(world, rng.u8(1..=4))?,
            Kind::FreezeAgent => self.freeze_agent(world, agent)?,
            Kind::CutDirectPath => self.part(world, AGENT_PORTS)?,
            Kind::FlushNodeRuleset => self.sh(&world.agents[agent].host, "nft flush ruleset")?,
            Kind::CutOffFromHub => self.part(world, [HUB_PORT, AGENT_PORTS[agent]])?,
            Kind::OutlastLease => self.outlast_lease(world, rng)?,
            _ => {
                let scripts = self.scripts(kind, world, rng)?;
                self.sh(&hub, &pick(rng, scripts)?)?;
            }
        }
        // With nowhere to write, the marker and the outcome of the mending have to wait.
        if matches!(kind, Kind::LockDatabase | Kind::FillDisk) && rng.u8(..3) == 0 {
            self.sh(&hub, "nft flush ruleset")?;
        }
        world.probes.hurry();
        Ok(())
    }

    pub fn lift(&mut self, world: &mut World) -> Result<()> {
        let hub = &mut world.lab.hub;
        self.lifts.drain(..).try_for_each(|lift| match lift {
            Lift::ThawAgent(agent) => signal(&world.agents[agent], Signal::SIGCONT),
            Lift::Rejoin(ports) => world.lab.underlay.set_apart(ports, false),
            Lift::Reopen(link) => {
                let mut operator = world.operator.lock().unwrap_or_else(PoisonError::into_inner);
                let is_open = operator.change(link, Change::Add(None), &world.probes)?;
                ensure!(is_open, "{:?}", operator.diary.last());
                Ok(())
            }
            Lift::StartFirewall => hub.start_firewall(),
            Lift::StartControl => hub.start_control(),
            Lift::KillControl => {
                hub.kill_control();
                Ok(())
            }
            Lift::Unblock => {
                world.probes.forbid(BLOCKABLE, None);
                hub.host.run(&format!("smm-firewall unblock {}", world.paths[BLOCKABLE])).map(drop)
            }
            Lift::StartAgent(agent) => world.agents[agent].start(),
            Lift::Unlock(connection) => close(&hub.host, connection),
            Lift::Reconnect(port) => world.lab.underlay.set_connected(port, true),
            Lift::Run(line) => hub.host.sh(line).map(drop),
        })
    }

    /// The ways to do this kind of damage from a shell on the hub.
    fn scripts(&mut self, kind: Kind, world: &World, rng: &mut Rng) -> Result<Vec<String>> {
        let nft = |commands: &[String]| commands.iter().map(|it| format!("nft '{it}'")).collect();
        let sh = |scripts: &[&str]| scripts.iter().map(|script| script.to_string()).collect();
        let base = pick(rng, vec!["entrance", "gate", "transit", "to_hub", "from_hub", "leaving"])?;
        let (steady, plantable) = (&world.paths[rng.usize(STEADY)], rng.usize(PLANTABLE));
        let (rule, closed) = (steady.add_rule(), &world.paths[plantable]);
        Ok(match kind {
            Kind::FlushRuleset => sh(&["nft flush ruleset"]),
            Kind::FlushTable => nft(&[
                format!("flush table {TABLE}"),
                format!("delete table {TABLE}"),
                format!("add table {TABLE} {{ flags dormant; }}"),
            ]),
            Kind::FlushChain => nft(&[
                format!("flush chain {TABLE} links"),
                format!("flush chain {TABLE} {base}"),
                format!("flush chain {TABLE} {base}; delete chain {TABLE} {base}"),
            ]),
            Kind::FlushSet => nft(&[format!("flush set {TABLE} live"), steady.delete_element()]),
            Kind::DamageShortcut => nft(&[
                format!("flush set {TABLE} admitted"),
                format!("flush chain {TABLE} shortcut"),
                format!("add rule {TABLE} links jump shortcut"),
                closed.delete_element().replace("delete", "add").replace(" live ", " admitted "),
                // Until this is mended, the kernel refuses every change of a rule.
                format!(
                    "flush chain {TABLE} shortcut; delete set {TABLE} admitted; add set {TABLE} admitted {{ type ipv4_addr; }}"
                ),
            ]),
            Kind::PlantRule => nft(&[
                closed.add_rule(),
                format!("insert rule {TABLE} links accept comment \"{}\"", closed.comment()),
                format!("insert rule {TABLE} {base} accept"),
            ]),
            Kind::PlantLink => {
                world.probes.forbid(plantable, None);
                self.planted = Some(plantable);
                nft(&[format!("{}; {}", closed.add_rule(), closed.add_element())])
            }
            Kind::DuplicateRule => nft(&[rule.clone(), format!("{rule}; {rule}; {rule}")]),
            Kind::AlterRule => {
                let found = world.lab.hub.rules(steady)?.concat();
                let handle = found.rsplit(' ').next().unwrap_or_default();
                let replace = |old: &str, new: &str| {
                    let at = format!("replace rule {TABLE} links handle {handle}");
                    rule.replace(&format!("add rule {TABLE} links"), &at).replace(old, new)
                };
                let timed = &world.paths[TIMED];
                nft(&[
                    replace("accept", "drop"),
                    replace(&format!("dport {}", steady.port), "dport 1-65535"),
                    replace(&format!("saddr {}", steady.source.address), "saddr 10.77.0.99"),
                    format!("{}; {}", timed.delete_element(), timed.add_element()),
                    format!("add chain {TABLE} {base} {{ policy drop; }}"),
                ])
            }
            Kind::RemoveGuard => sh(&[
                "ip xfrm policy flush",
                "tc qdisc delete dev smm0 clsact",
                "ip xfrm policy delete dir fwd src 10.77.0.0/20",
                "ip xfrm policy update dir in src 10.77.0.0/20 priority 2 action allow",
            ]),
            Kind::GuardOff => ["all", "smm0"]
                .map(|device| format!("echo 1 >{SETTINGS}/conf/{device}/disable_policy"))
                .into(),
            Kind::ForwardingOff => vec![
                format!("echo 0 >{SETTINGS}/conf/smm0/forwarding"),
                format!("echo 0 >{SETTINGS}/ip_forward; echo 1 >{SETTINGS}/conf/lan/forwarding"),
            ],
            Kind::DeleteSmm0 => sh(&["ip link delete smm0"]),
            Kind::DamageNodesFile => [
                "rm",
                "truncate -s 0",
                "truncate -s 90",
                "sed -i 1d",
                "sed -i 1p",
                "sed -i s/10.77.0.2/junk/",
                r"sed -i 's/^./\xff\x00/'",
                r"sed -i 's/0\.2\t/0.3\t/; t; s/0\.3\t/0.2\t/'",
            ]
            .map(|damage| format!("{damage} {NODES_FILE}"))
            .into(),
            Kind::DamageMarker => ["", "rubbish", r"\377\000", "0f0e0d0c-0b0a-4908-8706"]
                .map(|content| format!("printf '{content}' >{MARKER}"))
                .into(),
            Kind::ForeignChurn => sh(&["for port in $(seq 20); do
                nft \"table inet other { chain links { tcp dport $port accept; }; }\"
                nft delete table inet other
            done"]),
            _ => Vec::new(),
        })
    }

    /// Neither agent hears of a disable, so only their kernels can end the Link.
    fn outlast_lease(&mut self, world: &mut World, rng: &mut Rng) -> Result<()> {
        let (link, mut agents) = (rng.usize(STEADY_DIRECT), 0..world.agents.len());
        match rng.u8(..3) {
            0 => agents.for_each(|agent| self.kill_agent(world, agent)),
            1 => agents.try_for_each(|agent| self.freeze_agent(world, agent))?,
            _ => self.unplug(world, HUB_PORT)?,
        }
        let mut operator = world.operator();
        let is_confirmed = operator.change(link, Change::Disable, &world.probes)?;
        let is_near = |end: &Instant| end.saturating_duration_since(Instant::now()) < 2 * LEASE;
        // The fault before may have left so little of the lease that the command waits it out.
        let end =
            is_confirmed.then(Instant::now).or(operator.links[link].lease_end.filter(is_near));
        let end =
            end.with_context(|| format!("no near end is stated: {:?}", operator.diary.last()))?;
        sleep_until(end);
        world.probes.hurry();
        sleep_until(end + AFTER_LEASE);
        self.lifts.push(Lift::Reopen(link));
        Ok(())
    }

    fn unplug(&mut self, world: &World, port: u8) -> Result<()> {
        self.deeds.push(format!("cut port {port} off the switch"));
        self.lifts.push(Lift::Reconnect(port));
        world.lab.underlay.set_connected(port, false)
    }

    fn part(&mut self, world: &World, ports: [u8; 2]) -> Result<()> {
        self.deeds.push(format!("drop all between the switch's ports {ports:?}"));
        self.lifts.push(Lift::Rejoin(ports));
        world.lab.underlay.set_apart(ports, true)
    }

    fn freeze_agent(&mut self, world: &World, agent: usize) -> Result<()> {
        self.deeds.push(format!("kill -STOP smm-agent on {}", world.agents[agent].host.name()));
        self.lifts.push(Lift::ThawAgent(agent));
        signal(&world.agents[agent], Signal::SIGSTOP)
    }

    fn kill_agent(&mut self, world: &mut World, agent: usize) {
        world.agents[agent].kill();
        self.deeds.push(format!("kill -9 smm-agent on {}", world.agents[agent].host.name()));
        self.lifts.push(Lift::StartAgent(agent));
    }

    fn sh(&mut self, host: &Host, script: &str) -> Result<()> {
        self.deeds.push(format!("on {}: {script}", host.name()));
        host.sh(script).map(drop)
    }
}

fn signal(agent: &Agent, signal: Signal) -> Result<()> {
    Ok(kill(Pid::from_raw(agent.id()?.try_into()?), signal)?)
}

fn pick<T>(rng: &mut Rng, choices: Vec<T>) -> Result<T> {
    rng.choice(choices).context("this kind of fault has no way to strike")
}

fn sql(hub: &Host, statement: &str) -> Result<Connection> {
    let run = || {
        let connection = Connection::open(DATABASE)?;
        connection.execute_batch(statement).map(|()| connection)
    };
    hub.enter(|| run().map_err(std::io::Error::other))
}

/// SQLite looks its files up by name again as it closes, so that too happens on the hub.
fn close(hub: &Host, connection: Connection) -> Result<()> {
    hub.enter(|| connection.close().map_err(|(_, error)| std::io::Error::other(error)))
}
