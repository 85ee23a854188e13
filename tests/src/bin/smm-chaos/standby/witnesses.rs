//! Shows when each hub forwards. Each has two plain peers that speak to no other hub, and a Link
//! between them that is never disabled.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::Path;

/// A datagram goes to each hub in turn.
const BEAT: Duration = Duration::from_millis(10);
/// A hub that has stepped down starts afresh, and so cannot be active again this soon.
const SHORTEST_ABSENCE: Duration = Duration::from_millis(200);
/// WireGuard's keys are good for at least a minute after their last packet.
const KEYS_LAST: Duration = Duration::from_secs(50);
/// Left alone, a peer with no keys would ask for them only every 5 s, and miss a takeover.
const ASKING_PAUSE: Duration = Duration::from_millis(300);

pub struct Witnesses(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sightings {
    pub crossed: u64,
    /// How often the datagrams began to cross the other hub.
    pub handovers: u64,
    /// Those that crossed one hub while the other was forwarding too.
    pub at_once: u64,
}

#[derive(Default)]
struct State {
    /// In the order of their arrival.
    crossings: Vec<Crossing>,
    /// For each hub, when its peers were last known to have keys.
    heard_at: [Option<Instant>; 2],
    trouble: Option<anyhow::Error>,
}

/// The hub was forwarding at some moment between the two.
#[derive(Clone, Copy)]
struct Crossing {
    hub: usize,
    sent: Instant,
    arrived: Instant,
}

impl Witnesses {
    /// With a UDP path through each hub.
    pub fn start(paths: [Path; 2]) -> Result<Self> {
        let (state, mut ends) = (Arc::<Mutex<State>>::default(), Vec::new());
        for Path { source, target, port, .. } in &paths {
            let sender = source.host.enter(|| UdpSocket::bind((source.address, 0)))?;
            let receiver = target.host.enter(|| UdpSocket::bind((target.address, *port)))?;
            sender.connect(receiver.local_addr()?)?;
            receiver.set_nonblocking(true)?;
            ends.push((sender, receiver));
        }
        let (weak, epoch) = (Arc::downgrade(&state), Instant::now());
        thread::spawn(move || {
            for (sender, _) in ends.iter().cycle() {
                let Some(state) = weak.upgrade() else { break };
                for (hub, (_, receiver)) in ends.iter().enumerate() {
                    let mut stamp = [0; 8];
                    while receiver.recv(&mut stamp).is_ok() {
                        let sent = epoch + Duration::from_secs_f64(f64::from_be_bytes(stamp));
                        let (mut state, arrived) = (lock(&state), Instant::now());
                        state.crossings.push(Crossing { hub, sent, arrived });
                        state.heard_at[hub] = Some(arrived);
                    }
                }
                // One that the sender's kernel refuses is lost like any other.
                let _ = sender.send(&epoch.elapsed().as_secs_f64().to_be_bytes());
                sleep(BEAT);
            }
        });
        let weak = Arc::downgrade(&state);
        thread::spawn(move || {
            while let Some(state) = weak.upgrade() {
                for (hub, path) in paths.iter().enumerate() {
                    if lock(&state).heard_at[hub].is_none_or(|at| at.elapsed() > KEYS_LAST) {
                        let asked = path.target.forget_keys().and(path.source.forget_keys());
                        asked.unwrap_or_else(|error| lock(&state).trouble = Some(error));
                    }
                }
                sleep(ASKING_PAUSE);
            }
        });
        Ok(Self(state))
    }

    /// For a hub that has lost its peers' keys.
    pub fn forget(&self, hub: usize) {
        lock(&self.0).heard_at[hub] = None;
    }

    /// Whether a datagram that was sent after `moment` has crossed this hub.
    pub fn has_crossed(&self, hub: usize, moment: Instant) -> bool {
        lock(&self.0).crossings.iter().rev().any(|it| it.hub == hub && it.sent > moment)
    }

    /// Since the last call.
    pub fn take_sightings(&self) -> Result<Sightings> {
        let mut state = lock(&self.0);
        let crossings = std::mem::take(&mut state.crossings);
        state.crossings.extend(crossings.last());
        state.trouble.take().map_or_else(|| Ok(judge(&crossings)), Err)
    }
}

/// Two hubs forwarded at once if one certainly did so just before the other, and again just after.
/// A datagram that a busy machine delays proves less, but never something false.
fn judge(crossings: &[Crossing]) -> Sightings {
    let is_amid_other = |&(at, own): &(usize, &Crossing)| {
        let is_other = |it: &&Crossing| it.hub != own.hub;
        let before =
            crossings[..at].iter().rev().filter(is_other).find(|it| it.arrived <= own.sent);
        let after = crossings[at..].iter().filter(is_other).find(|it| it.sent >= own.arrived);
        before
            .zip(after)
            .is_some_and(|(before, after)| after.arrived - before.sent < SHORTEST_ABSENCE)
    };
    Sightings {
        crossed: crossings.len() as u64,
        handovers: crossings.windows(2).filter(|pair| pair[0].hub != pair[1].hub).count() as u64,
        at_once: crossings.iter().enumerate().filter(is_amid_other).count() as u64,
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a hub, and the milliseconds at which the datagram was sent and arrived.
    fn at_once(crossings: &[(usize, u64, u64)]) -> u64 {
        let now = Instant::now();
        let at = |millis| now + Duration::from_millis(millis);
        let crossing =
            |&(hub, sent, arrived)| Crossing { hub, sent: at(sent), arrived: at(arrived) };
        judge(&Vec::from_iter(crossings.iter().map(crossing))).at_once
    }

    #[test]
    fn one_datagram_amid_those_of_the_other_hub_is_noticed() {
        assert_eq!(at_once(&[(0, 0, 5), (1, 10, 15), (0, 20, 25)]), 1);
    }

    #[test]
    fn a_datagram_that_arrives_late_after_a_handover_is_no_overlap() {
        assert_eq!(at_once(&[(0, 0, 5), (1, 30, 35), (0, 20, 60), (1, 70, 75)]), 0);
    }

    #[test]
    fn a_hub_may_be_active_again_once_it_could_have_started_afresh() {
        let back_at = |end| at_once(&[(0, 0, 5), (1, 10, 15), (0, 190, end)]);
        assert_eq!([199, 200].map(back_at), [1, 0]);
    }
}
