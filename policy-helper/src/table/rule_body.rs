//! Recognises the one rule body that smm writes, in the kernel's own expressions.

use smm_daemon::netlink::Attributes;
use smm_model::LinkKey;
use smm_model::helper::Path;

const META_NFPROTO: u32 = 15;
const META_L4PROTO: u32 = 16;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const IPV4: u8 = 2;
const ACCEPT: u32 = 1;

/// The addresses of a rule that is exactly `ip saddr A ip daddr B PROTO dport PORT counter accept`
/// for this key's protocol and port.
pub fn path(expressions: Attributes<'_>, key: &LinkKey) -> Option<Path> {
    let mut body = Body(expressions.items());
    (body.meta(META_NFPROTO)? == [IPV4]).then_some(())?;
    let from = <[u8; 4]>::try_from(body.payload(NETWORK_HEADER, 12)?).ok()?;
    let to = <[u8; 4]>::try_from(body.payload(NETWORK_HEADER, 16)?).ok()?;
    let right = body.meta(META_L4PROTO)? == [key.protocol().number()]
        && body.payload(TRANSPORT_HEADER, 2)? == key.port().get().to_be_bytes()
        && body.next("counter").is_some()
        && body.next("immediate")?.nested(2).nested(2).be32(1) == Some(ACCEPT)
        && body.0.next().is_none();
    right.then(|| Path { from: from.into(), to: to.into() })
}

struct Body<I>(I);

impl<'a, I: Iterator<Item = Attributes<'a>>> Body<I> {
    fn next(&mut self, name: &str) -> Option<Attributes<'a>> {
        self.0.next().filter(|found| found.text(1) == Some(name)).map(|found| found.nested(2))
    }

    /// The value that this meta key is then compared with.
    fn meta(&mut self, key: u32) -> Option<&'a [u8]> {
        let load = self.next("meta").filter(|load| load.be32(2) == Some(key))?;
        self.equals(load.be32(1)?)
    }

    /// The value that the packet's bytes at this place are then compared with.
    fn payload(&mut self, header: u32, offset: u32) -> Option<&'a [u8]> {
        let load = self.next("payload")?;
        (load.be32(2) == Some(header) && load.be32(3) == Some(offset)).then_some(())?;
        self.equals(load.be32(1)?)
    }

    fn equals(&mut self, register: u32) -> Option<&'a [u8]> {
        let comparison = self.next("cmp")?;
        (comparison.be32(1) == Some(register) && comparison.be32(2) == Some(0)).then_some(())?;
        comparison.nested(3).get(1)
    }
}
