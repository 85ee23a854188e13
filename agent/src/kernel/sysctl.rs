//! The switches in `net.ipv4.conf.INTERFACE`.

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK};
use nix::libc::{AF_INET, IFLA_AF_SPEC, IFLA_IFNAME, NETLINK_ROUTE, RTM_SETLINK, ifinfomsg};
use smm_daemon::netlink::{self, Request, bytes_of, nested, text};

pub const FOLDER: &str = "/proc/sys/net/ipv4/conf";
pub const FORWARDING: Switch = Switch { name: "forwarding", number: 1, on: 1 };
/// On, it is loose: the way back may lead out by another interface.
pub const LOOSE_RP_FILTER: Switch = Switch { name: "rp_filter", number: 8, on: 2 };
pub const DISABLE_POLICY: Switch = Switch { name: "disable_policy", number: 16, on: 1 };
pub const SRC_VALID_MARK: Switch = Switch { name: "src_valid_mark", number: 24, on: 1 };

const IFLA_INET_CONF: u16 = 1;

pub struct Switch {
    name: &'static str,
    /// As in `linux/ip.h`.
    number: u16,
    /// The least value that counts as on.
    on: u32,
}

impl Switch {
    /// False if there is no such interface.
    pub fn is_on(&self, interface: &str) -> Result<bool> {
        let path = format!("{FOLDER}/{interface}/{}", self.name);
        Ok(smm_daemon::file::read(path.as_ref())?
            .is_some_and(|value| value.trim().parse().is_ok_and(|it: u32| it >= self.on)))
    }

    /// True if it was otherwise.
    pub fn set(&self, interface: &str, is_on: bool) -> Result<bool> {
        if self.is_on(interface)? == is_on {
            return Ok(false);
        }
        let setting =
            DefaultNla::new(self.number, (self.on * u32::from(is_on)).to_ne_bytes().into());
        let setting = nested(AF_INET as u16, &[nested(IFLA_INET_CONF, &[setting])]);
        let attributes = [text(IFLA_IFNAME, interface), nested(IFLA_AF_SPEC, &[setting])];
        let payload = [vec![0; size_of::<ifinfomsg>()], bytes_of(&&attributes[..])].concat();
        let request = Request { kind: RTM_SETLINK, flags: NLM_F_ACK, payload };
        let set = netlink::ask(NETLINK_ROUTE as isize, &[request]);
        set.map(|_| true).with_context(|| format!("cannot set {} on {interface}", self.name))
    }
}
