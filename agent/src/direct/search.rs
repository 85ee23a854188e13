//! Decides at which address to try one peer next. It does no I/O.
//!
//! Both nodes send handshakes, since a NAT or a stateful firewall lets in only what answers its own side.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use smm_api::Detour;
use smm_model::Time;

/// For so long the tries follow each other quickly, and each begins with a handshake.
const EAGERNESS: Duration = Duration::from_secs(8);
const QUICK_TRY: Duration = Duration::from_millis(900);
/// WireGuard itself repeats a handshake every 5 s.
const SLOW_TRY: Duration = Duration::from_secs(6);
/// A path that has just failed may come back by itself.
const AFTER_LOSS: Duration = Duration::from_secs(3);
/// How long a tunnel that is up may go without an answer to its probes.
const AFTER_HANDSHAKE: Duration = Duration::from_secs(15);
const PROBES_TAKE: Duration = Duration::from_secs(3);
/// WireGuard shakes hands every two minutes while the tunnel works.
const HANDSHAKE_MEMORY: Duration = Duration::from_secs(150);

pub struct Search {
    candidates: Vec<SocketAddr>,
    began_at: Instant,
    next_try: Instant,
    tries: usize,
    /// The last that WireGuard has reported, and when one was last seen that no answer followed.
    handshake: (Option<Time>, Option<Instant>),
}

pub struct Try {
    pub endpoint: SocketAddr,
    /// Only a new peer shakes hands at once.
    pub is_afresh: bool,
}

impl Search {
    /// `is_known` if the interface has the peer already, as after a restart of the agent.
    pub fn new(now: Instant, is_known: bool) -> Self {
        let next_try = if is_known { now + AFTER_LOSS } else { now };
        Self { candidates: Vec::new(), began_at: now, next_try, tries: 0, handshake: (None, None) }
    }

    pub fn step(
        &mut self,
        now: Instant,
        candidates: Vec<SocketAddr>,
        handshake: Option<Time>,
        is_in_use: bool,
    ) -> Option<Try> {
        if is_in_use {
            *self = Self { candidates, handshake: (handshake, None), ..Self::new(now, true) };
            return None;
        } else if handshake.is_some() && handshake != self.handshake.0 {
            (self.handshake, self.next_try) = ((handshake, Some(now)), now + AFTER_HANDSHAKE);
        }
        if candidates != self.candidates {
            (self.candidates, self.began_at, self.tries) = (candidates, now, 0);
            self.next_try = self.next_try.min(now + AFTER_LOSS);
        }
        if now < self.next_try || self.candidates.is_empty() {
            return None;
        }
        // The first candidate has every other slow try, so that a NAT does not forget it.
        let is_afresh = self.is_eager(now);
        let turn = if is_afresh { self.tries } else { self.tries % 2 * (1 + self.tries / 2) };
        (self.tries, self.next_try) =
            (self.tries + 1, now + if is_afresh { QUICK_TRY } else { SLOW_TRY });
        Some(Try { endpoint: self.candidates[turn % self.candidates.len()], is_afresh })
    }

    pub fn is_eager(&self, now: Instant) -> bool {
        now - self.began_at < EAGERNESS
    }

    /// Why no path is in use.
    pub fn detour(&self, now: Instant) -> Detour {
        match self.handshake.1.map(|at| now - at) {
            Some(age) if age < HANDSHAKE_MEMORY && (age >= PROBES_TAKE || !self.is_eager(now)) => {
                Detour::Filtered
            }
            _ if self.is_eager(now) => Detour::Searching,
            _ => Detour::NoPath,
        }
    }
}
