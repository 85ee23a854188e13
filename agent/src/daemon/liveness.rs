//! Whether the hub answers through the tunnel, judged on a clock that cannot step.

use std::time::{Duration, Instant};

use smm_daemon::wireguard::device::Peer;
use smm_model::Time;
use smm_model::mesh::HANDSHAKE_LIFE;

/// WireGuard answers data within 10 s, and shakes hands again after 15 s if that answer is lost.
pub const SILENCE: Duration = Duration::from_secs(20);
/// A keepalive asks for no answer.
const KEEPALIVE_BYTES: u64 = 32;

#[derive(Default)]
pub struct Liveness {
    last: Option<(Peer, Instant)>,
    /// When the last handshake was first seen, and how old it was then.
    handshake: Option<(Instant, Duration)>,
    unanswered_since: Option<Instant>,
}

impl Liveness {
    pub fn observe(&mut self, hub: &Peer, wall: Time, now: Instant) {
        let Some((before, then)) = self.last.replace((hub.clone(), now)) else {
            self.handshake = hub.last_handshake.map(|at| (now, wall.since(at)));
            return;
        };
        let has_shaken_hands =
            hub.last_handshake.is_some() && hub.last_handshake != before.last_handshake;
        if hub.last_handshake != before.last_handshake {
            self.handshake = hub.last_handshake.map(|_| (now, Duration::ZERO));
        }
        let keepalives = KEEPALIVE_BYTES * (2 + (now - then).as_secs());
        if has_shaken_hands || hub.has_answered_since(&before) {
            self.unanswered_since = None;
        } else if hub.sent_bytes > before.sent_bytes + keepalives
            || hub.received_bytes > before.received_bytes
        {
            self.unanswered_since.get_or_insert(now);
        }
    }

    pub fn handshake_age(&self, now: Instant) -> Option<Duration> {
        self.handshake.map(|(seen, age)| age + (now - seen))
    }

    /// For how long an answer has been owed, if that is too long.
    pub fn silence(&self, now: Instant) -> Option<Duration> {
        self.unanswered_since.map(|since| now - since).filter(|span| *span >= SILENCE)
    }

    pub fn is_alive(&self, now: Instant) -> bool {
        self.handshake_age(now).is_some_and(|age| age < HANDSHAKE_LIFE)
            && self.silence(now).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND: Duration = Duration::from_secs(2);

    /// Whether the tunnel counts as alive after these rounds, in each of which this much is sent
    /// and received, and the wall clock steps by this many hours.
    fn is_alive_after(rounds: u32, sent: u64, received: u64, step: i64) -> bool {
        let (start, wall) = (Instant::now(), Time::now());
        let mut hub = Peer { last_handshake: Some(wall), received_bytes: 92, ..Peer::default() };
        let mut liveness = Liveness::default();
        for round in 0..=rounds {
            let wall = Time::from_millis(wall.millis() + step * i64::from(round) * 3_600_000);
            liveness.observe(&hub, wall, start + ROUND * round);
            hub.sent_bytes += sent;
            hub.received_bytes += received;
        }
        liveness.is_alive(start + ROUND * rounds)
    }

    #[test]
    fn data_that_goes_unanswered_for_twenty_seconds_means_a_dead_tunnel() {
        assert!(is_alive_after(10, 148, 0, 0));
        assert!(!is_alive_after(11, 148, 0, 0));
        assert!(is_alive_after(11, 148, 32, 0));
    }

    #[test]
    fn a_hub_that_keeps_asking_for_a_handshake_does_not_hear_us() {
        assert!(!is_alive_after(11, 92, 148, 0));
    }

    #[test]
    fn keepalives_need_no_answer() {
        assert!(is_alive_after(60, 64, 0, 0));
    }

    #[test]
    fn a_handshake_ages_whichever_way_the_wall_clock_steps() {
        for step in [-1, 1] {
            assert!(is_alive_after(89, 0, 0, step));
            assert!(!is_alive_after(90, 0, 0, step));
        }
    }
}
