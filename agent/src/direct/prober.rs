//! Probes the direct paths, and keeps the table's sets of those in use.
//!
//! It has a thread of its own, so that a slow disk delays no answer. A source probes from a port that
//! changes, so its probes are new connections to the target's firewall, as the Links' own are.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::libc::NETLINK_NETFILTER;
use nix::poll::{PollFd, PollFlags, poll};
use smm_daemon::netlink::Netlink;
use smm_host_firewall::DIRECT_TABLE;
use smm_model::direct::{DIRECT_INTERFACE, PROBE_PORT};
use socket2::{Domain, Socket, Type};
use tokio::sync::Notify;

use super::channel::{Action, Channel, Kind, MESSAGE_LENGTH};
use super::guard::STEERED;
use super::sets::HEARD_LIFE;
use super::side::{Pairing, Side};
use smm_daemon::nftables::{self, Set, Table};

const BUSY_TICK: Duration = Duration::from_millis(25);
const IDLE_TICK: Duration = Duration::from_millis(50);
/// With no traffic, this is how often the paths are looked at.
const IDLE_LOOK: Duration = Duration::from_millis(250);
const PORT_LIFE: Duration = Duration::from_secs(30);
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(2);
/// A peer that floods must not keep the paths from being looked at.
const MESSAGES_PER_TURN: usize = 256;
const STACK: usize = 128 << 10;

/// Its thread ends when it is dropped.
pub struct Prober {
    shared: Arc<Mutex<Shared>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    wanted: BTreeSet<Pairing>,
    in_use: BTreeSet<Pairing>,
    is_stopping: bool,
}

struct Worker {
    shared: Arc<Mutex<Shared>>,
    changes: Arc<Notify>,
    own: Ipv4Addr,
    /// By side.
    sockets: [UdpSocket; 2],
    port_taken_at: Instant,
    kernel: Netlink,
    paths: BTreeMap<Pairing, Path>,
    started_at: Instant,
    next_look: Instant,
}

#[derive(Default)]
struct Path {
    channel: Channel,
    /// A target learns it from the source's probes.
    far_port: Option<u16>,
    is_in_use: bool,
    is_given_up: bool,
}

impl Prober {
    /// For one `smm1`. It notifies `changes` when a path comes into use or leaves it.
    pub fn start(own: Ipv4Addr, changes: Arc<Notify>) -> Result<Self> {
        let listener =
            bind(own, PROBE_PORT).with_context(|| format!("cannot take UDP port {PROBE_PORT}"))?;
        let (shared, now) = (Arc::<Mutex<Shared>>::default(), Instant::now());
        let worker = Worker {
            shared: shared.clone(),
            changes,
            own,
            sockets: [bind(own, 0)?, listener],
            port_taken_at: now,
            kernel: Netlink::open(NETLINK_NETFILTER as isize)?.for_small_dumps(),
            paths: BTreeMap::new(),
            started_at: now,
            next_look: now,
        };
        let thread = std::thread::Builder::new().name("prober".into()).stack_size(STACK);
        Ok(Self { shared, thread: Some(thread.spawn(|| worker.run())?) })
    }

    /// Gives those that are in use.
    pub fn follow(&self, wanted: &BTreeSet<Pairing>) -> BTreeSet<Pairing> {
        let mut shared = lock(&self.shared);
        shared.wanted.clone_from(wanted);
        &shared.in_use & wanted
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        lock(&self.shared).is_stopping = true;
        // The next one needs the port.
        self.thread.take().map(JoinHandle::join);
    }
}

impl Worker {
    fn run(mut self) {
        let mut next_tick = Instant::now();
        while !lock(&self.shared).is_stopping {
            let mut waiting =
                self.sockets.each_ref().map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN));
            let left = next_tick.saturating_duration_since(Instant::now()).as_millis() as u16;
            let _ = poll(&mut waiting, left + 1);
            Side::BOTH.into_iter().for_each(|side| self.receive(side));
            if next_tick <= Instant::now() {
                next_tick = Instant::now() + self.tick().unwrap_or(IDLE_TICK);
            }
        }
    }

    /// Gives the time until the next. It fails while the table is missing, and then nothing is in use.
    fn tick(&mut self) -> Result<Duration> {
        let (now, busy) = (Instant::now(), self.read(Side::sent)?);
        if busy.is_empty() && now < self.next_look {
            return Ok(IDLE_TICK);
        }
        self.next_look = now + IDLE_LOOK;
        self.follow_wishes(now);
        let (heard, mut table) = (self.read(Side::heard)?, Table::change(DIRECT_TABLE));
        let mut messages = Vec::new();
        for (&(side, peer), path) in &mut self.paths {
            let left = heard.get(&(side, peer));
            path.is_in_use = left.is_some();
            let action = match (left, std::mem::take(&mut path.is_given_up)) {
                (None, _) => path.channel.search(now),
                (Some(_), true) => Some(Action::Close),
                (Some(left), false) => path.channel.watch(
                    now,
                    HEARD_LIFE.saturating_sub(*left),
                    busy.contains_key(&(side, peer)),
                ),
            };
            match action {
                None => continue,
                Some(Action::Probe) => messages.push(((side, peer), Kind::Probe)),
                Some(Action::Open) => {
                    table.insert(side.heard().name, [(peer.octets(), None)]);
                    path.is_in_use = true;
                }
                Some(Action::Close) => {
                    table.delete(side.heard().name, &[peer.octets()]);
                    messages.push(((side, peer), Kind::Farewell));
                    path.is_in_use = false;
                }
            }
        }
        messages.into_iter().for_each(|(pairing, kind)| self.send(pairing, kind, self.stamp()));
        table.write()?;
        self.publish(self.paths.iter().filter(|(_, it)| it.is_in_use).map(|(at, _)| *at).collect());
        Ok(if busy.is_empty() { IDLE_TICK } else { BUSY_TICK })
    }

    fn follow_wishes(&mut self, now: Instant) {
        let wanted = lock(&self.shared).wanted.clone();
        self.paths.retain(|pairing, _| wanted.contains(pairing));
        for pairing in wanted {
            let far_port = (pairing.0 == Side::Outbound).then_some(PROBE_PORT);
            self.paths.entry(pairing).or_insert(Path { far_port, ..Path::default() });
        }
        if now - self.port_taken_at >= PORT_LIFE
            && let Ok(socket) = bind(self.own, 0)
        {
            (self.sockets[Side::Outbound as usize], self.port_taken_at) = (socket, now);
            self.paths.values_mut().for_each(|path| path.channel.hasten());
        }
    }

    fn receive(&mut self, side: Side) {
        let mut message = [0; MESSAGE_LENGTH];
        for _ in 0..MESSAGES_PER_TURN {
            let Ok((_, SocketAddr::V4(from))) = self.sockets[side as usize].recv_from(&mut message)
            else {
                return;
            };
            let ([kind, stamp @ ..], pairing, now) = (message, (side, *from.ip()), self.stamp());
            let Some(path) = self.paths.get_mut(&pairing) else { continue };
            let took = u32::from_be_bytes(now).wrapping_sub(u32::from_be_bytes(stamp));
            let took = Duration::from_millis(took.into());
            if !path.is_in_use || kind == Kind::Farewell as u8 {
                self.next_look = self.started_at;
            }
            if kind == Kind::Answer as u8 && took <= LONGEST_ROUND_TRIP {
                path.channel.answered(took);
            } else if kind == Kind::Farewell as u8 {
                path.is_given_up = true;
            } else if kind == Kind::Probe as u8 {
                path.far_port = Some(from.port());
                if !path.is_in_use {
                    path.channel.hasten();
                }
                self.send(pairing, Kind::Answer, stamp);
            }
        }
    }

    /// One that cannot be sent is as one that is lost.
    fn send(&self, pairing @ (side, peer): Pairing, kind: Kind, stamp: [u8; 4]) {
        if let Some(port) = self.paths.get(&pairing).and_then(|path| path.far_port) {
            let _ = self.sockets[side as usize]
                .send_to(&[&[kind as u8][..], &stamp].concat(), (peer, port));
        }
    }

    fn stamp(&self) -> [u8; 4] {
        (self.started_at.elapsed().as_millis() as u32).to_be_bytes()
    }

    /// The time that each element has left.
    fn read(&mut self, set_of: fn(Side) -> Set) -> io::Result<BTreeMap<Pairing, Duration>> {
        let mut all = BTreeMap::new();
        let has_paths = |side: &Side| self.paths.keys().any(|(own, _)| own == side);
        for side in Vec::from_iter(Side::BOTH.into_iter().filter(has_paths)) {
            let found = nftables::elements_by(&mut self.kernel, DIRECT_TABLE, set_of(side).name);
            if found.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                self.publish(BTreeSet::new());
            }
            all.extend(found?.into_iter().filter_map(|element| {
                Some(((side, <[u8; 4]>::try_from(element.key).ok()?.into()), element.left?))
            }));
        }
        Ok(all)
    }

    fn publish(&self, in_use: BTreeSet<Pairing>) {
        let mut shared = lock(&self.shared);
        if shared.in_use != in_use {
            shared.in_use = in_use;
            self.changes.notify_one();
        }
    }
}

fn bind(own: Ipv4Addr, port: u16) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), None)?;
    socket.bind_device(Some(DIRECT_INTERFACE.as_bytes()))?;
    socket.set_mark(STEERED)?;
    socket.bind(&SocketAddr::from((own, port)).into())?;
    Ok(socket.into())
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
