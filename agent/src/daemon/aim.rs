//! Which of the hub's addresses the tunnel points at.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use smm_daemon::wireguard::device::Peer;
use smm_model::Time;

/// How long one of the hub's several addresses is tried: two handshakes and their answers.
const TRIAL: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Aim(Option<Pointed>);

/// Where the peer was last pointed.
struct Pointed {
    at: SocketAddr,
    /// When it was pointed there, or last answered.
    since: Instant,
    /// The last handshake while it still pointed there.
    handshake: Option<Time>,
}

impl Aim {
    /// Where to point the peer, if that is not where it points. That address is moved to the front.
    pub fn correct(
        &mut self,
        addresses: &mut [IpAddr],
        port: u16,
        hub: &Peer,
        is_alive: bool,
    ) -> Option<SocketAddr> {
        let in_use =
            addresses.iter().position(|address| Some(*address) == hub.endpoint.map(|at| at.ip()));
        match (&self.0, in_use) {
            (_, Some(index)) if is_alive => addresses.rotate_left(index),
            (Some(last), Some(_)) if last.since.elapsed() > TRIAL => addresses.rotate_left(1),
            _ => {}
        }
        let wanted = SocketAddr::new(*addresses.first()?, port);
        let (is_there, handshake) = (hub.endpoint == Some(wanted), hub.last_handshake);
        match &mut self.0 {
            Some(last) if last.at == wanted && is_there => {
                last.handshake = handshake;
                if is_alive {
                    last.since = Instant::now();
                }
            }
            // The hub itself spoke from elsewhere, as after a restore, and its name has yet to follow.
            Some(last) if last.at == wanted && is_alive && handshake > last.handshake => {
                return None;
            }
            last => *last = Some(Pointed { at: wanted, since: Instant::now(), handshake }),
        }
        (!is_there).then_some(wanted)
    }
}
