//! A listing of conntrack's table that is read in parts, for a reader with no room for the whole.

use anyhow::{Context, Result};

use netlink_sys::protocols::NETLINK_NETFILTER;

use crate::conntrack::{Entry, GET, bits};
use crate::netlink::{Attributes, Netlink, bytes_of};

pub struct Listing(Netlink);

impl Listing {
    /// Of the entries whose mark has all of these bits. The kernel leaves out the others.
    pub fn begin(marked: u32) -> Result<Self> {
        let payload = [vec![GET.1, 0, 0, 0], bytes_of(&&bits(marked)[..])].concat();
        let netlink = Netlink::open(NETLINK_NETFILTER)?.begin_dump(GET.0, payload);
        netlink.map(Self).context("cannot list connections")
    }

    /// Hands over the next hundred or so. False if they were the last.
    pub fn go_on(&mut self, mut each: impl FnMut(Entry<'_>)) -> Result<bool> {
        let each = |entry: &[u8]| each(Entry(Attributes::of_netfilter(entry)));
        self.0.read_part(each).context("cannot list connections")
    }
}
