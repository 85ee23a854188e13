//! Traffic on every path all the time, and the judge of each packet that arrives.

use std::io::Read;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::Path;
use socket2::{Domain, Protocol, Socket, Type};

use crate::flow::{Flow, Way};

const TICK: Duration = Duration::from_millis(75);
/// Each path gets a new connection once in this many ticks.
const KNOCK_TICKS: usize = 2;

pub struct Probes {
    state: Arc<Mutex<State>>,
    pump: Thread,
}

/// What arrived, and how much was tried where nothing may arrive.
#[derive(Clone, Default)]
pub struct Tally {
    pub delivered: u64,
    pub forbidden_sent: u64,
    pub leaked: u64,
    /// The first leak of each path and way since the last look.
    pub leaks: Vec<String>,
    /// Whether any leaked, by [`Way`].
    pub ways: [bool; 3],
}

struct State {
    watches: Vec<Watch>,
    /// One for each host. It sees a SYN whether or not the answer gets back.
    taps: Vec<(String, Socket)>,
    tally: Tally,
    trouble: Option<anyhow::Error>,
}

struct Watch {
    flow: Flow,
    /// A packet sent after this moment must not arrive.
    forbidden_from: Option<Instant>,
    /// When the path last closed before that. A TCP stream from earlier is forbidden for good.
    cut_at: Option<Instant>,
    /// When the newest packet that arrived was sent, by [`Way`].
    newest: [Option<Instant>; 3],
    has_leaked: [bool; 3],
}

impl Probes {
    /// Every path starts out forbidden. Paths are named by their index from then on.
    pub fn start(paths: &[Path]) -> Result<Self> {
        let (mut watches, mut taps) = (Vec::new(), Vec::<(String, Socket)>::new());
        for path in paths {
            let (flow, forbidden_from) = (Flow::open(path)?, Some(Instant::now()));
            let (cut_at, newest, has_leaked) = Default::default();
            watches.push(Watch { flow, forbidden_from, cut_at, newest, has_leaked });
            if taps.iter().all(|(host, _)| host != path.target.name()) {
                let open = || Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP));
                let tap = path.target.host.enter(open)?;
                tap.set_nonblocking(true)?;
                taps.push((path.target.name().into(), tap));
            }
        }
        let state = State { watches, taps, tally: Tally::default(), trouble: None };
        let state = Arc::new(Mutex::new(state));
        let weak = Arc::downgrade(&state);
        let pump = thread::spawn(move || {
            for tick in 0.. {
                let Some(state) = weak.upgrade() else { break };
                lock(&state).turn(tick);
                drop(state);
                thread::park_timeout(TICK);
            }
        });
        Ok(Self { state, pump: pump.thread().clone() })
    }

    /// Sends on every path now, as the moment after a cut or a fault is the likeliest to leak.
    pub fn hurry(&self) {
        self.pump.unpark();
    }

    /// Judges what has arrived so far by the old rule, and all else by the new one. So a packet
    /// that waited in a queue until its Link was opened is no leak, unless its stream was cut.
    pub fn forbid(&self, path: usize, from: Option<Instant>) {
        let mut state = lock(&self.state);
        state.collect();
        let watch = &mut state.watches[path];
        let before = std::mem::replace(&mut watch.forbidden_from, from);
        watch.cut_at = watch.cut_at.max(before.filter(|before| *before < Instant::now()));
        self.hurry();
    }

    /// A way in which nothing sent after `moment` has crossed the path, if there is one.
    pub fn silent_since(&self, path: usize, moment: Instant) -> Option<Way> {
        let newest = lock(&self.state).watches[path].newest;
        Way::ALL.into_iter().find(|way| newest[*way as usize] < Some(moment))
    }

    /// The tally since the last call. A probe that could not send is an error, never a silence.
    pub fn take_tally(&self) -> Result<Tally> {
        let mut state = lock(&self.state);
        state.collect();
        state.watches.iter_mut().for_each(|watch| watch.has_leaked = [false; 3]);
        state.trouble.take().map_or_else(|| Ok(std::mem::take(&mut state.tally)), Err)
    }
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.delivered += other.delivered;
        self.forbidden_sent += other.forbidden_sent;
        self.leaked += other.leaked;
        self.leaks.extend(other.leaks);
        self.ways = std::array::from_fn(|way| self.ways[way] || other.ways[way]);
    }
}

impl State {
    fn turn(&mut self, tick: usize) {
        self.collect();
        for (index, watch) in self.watches.iter_mut().enumerate() {
            let is_forbidden = watch.forbidden_from.is_some_and(|from| from < Instant::now());
            match watch.flow.send((tick + index).is_multiple_of(KNOCK_TICKS)) {
                Ok(sent) if is_forbidden => self.tally.forbidden_sent += sent,
                Ok(_) => {}
                Err(error) => self.trouble = Some(error),
            }
        }
    }

    fn collect(&mut self) {
        let mut packet = [0; 128];
        for (_, tap) in &mut self.taps {
            while let Ok(length) = tap.read(&mut packet) {
                let Some((from, to)) = ends_of_syn(&packet[..length]) else { continue };
                for watch in &mut self.watches {
                    if let Some(sent) = watch.flow.knocked(from, to) {
                        watch.judge(Way::New, sent, None, &mut self.tally);
                    }
                }
            }
        }
        for watch in &mut self.watches {
            let connected = watch.flow.connected_at();
            for (way, sent) in watch.flow.receive() {
                watch.judge(way, sent, connected, &mut self.tally);
            }
        }
    }
}

impl Watch {
    fn judge(&mut self, way: Way, sent: Instant, connected: Option<Instant>, tally: &mut Tally) {
        let newest = &mut self.newest[way as usize];
        *newest = Some(sent).max(*newest);
        let cut_at = self.cut_at.filter(|cut| connected.is_some_and(|connected| connected < *cut));
        let Some(from) = cut_at.or(self.forbidden_from).filter(|from| sent > *from) else {
            return tally.delivered += 1;
        };
        tally.leaked += 1;
        tally.ways[way as usize] = true;
        if !std::mem::replace(&mut self.has_leaked[way as usize], true) {
            let (path, late) = (&self.flow.path, sent - from);
            tally.leaks.push(format!("{way} crossed `{path}`, sent {late:.1?} after it closed"));
        }
    }
}

type End = (Ipv4Addr, u16);

fn ends_of_syn(packet: &[u8]) -> Option<(End, End)> {
    const SYN: u8 = 0x02;
    const ACK: u8 = 0x10;
    let segment = packet.get(usize::from(packet.first()? & 0x0f) * 4..)?;
    let end = |address: usize, port: usize| {
        let address = Ipv4Addr::from(*packet.get(address..)?.first_chunk::<4>()?);
        Some((address, u16::from_be_bytes(*segment.get(port..)?.first_chunk()?)))
    };
    end(12, 0).zip(end(16, 2)).filter(|_| segment.get(13).is_some_and(|f| f & (SYN | ACK) == SYN))
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
