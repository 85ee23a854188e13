//! Notices what kills open connections without a word: a new address at either end, or a suspend.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use smm_model::Time;

use crate::routes;

/// A suspend looks like a step of the wall clock, and after either the hub should hear from us.
const STEP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Surroundings(Option<Look>);

struct Look {
    hub: SocketAddr,
    own: Option<IpAddr>,
    wall: Time,
    at: Instant,
}

impl Surroundings {
    /// What has changed since the last call, if anything has.
    pub fn change(&mut self, hub: SocketAddr) -> Option<&'static str> {
        let own = routes::socket_to(hub).and_then(|socket| socket.local_addr()).ok();
        let (own, wall, at) = (own.map(|own| own.ip()), Time::now(), Instant::now());
        let before = self.0.replace(Look { hub, own, wall, at })?;
        if hub != before.hub {
            Some("the hub is tried at another address")
        } else if own != before.own && own.is_some() {
            Some("this machine has a new address")
        } else if wall.distance(before.wall + (at - before.at)) > STEP {
            Some("this machine was suspended, or its clock stepped")
        } else {
            None
        }
    }
}
