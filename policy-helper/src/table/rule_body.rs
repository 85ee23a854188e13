//! Recognises the rules that smm writes in `links`, in the kernel's own expressions.

use smm_daemon::netlink::Attributes;
use smm_model::helper::Path;
use smm_model::{LinkKey, Protocol};

const META_NFPROTO: u32 = 15;
const META_L4PROTO: u32 = 16;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const IPV4: u8 = 2;
const ACCEPT: u32 = 1;
const JUMP: u32 = (-3_i32).cast_unsigned();
const ECHO_REQUEST: u8 = 8;
const EQUAL: u32 = 0;
const AT_MOST: u32 = 3;
const AT_LEAST: u32 = 5;

/// The addresses of a rule that is exactly `ip saddr A ip daddr B PROTO dport PORT counter accept`
/// for this key's protocol and port, or its like for `ping` or `all`.
pub fn path(expressions: Attributes<'_>, key: &LinkKey) -> Option<Path> {
    let mut body = Body(expressions.items());
    (body.meta(META_NFPROTO)? == [IPV4]).then_some(())?;
    let from = <[u8; 4]>::try_from(body.payload(NETWORK_HEADER, 12)?).ok()?;
    let to = <[u8; 4]>::try_from(body.payload(NETWORK_HEADER, 16)?).ok()?;
    let right = body.carries(key)?
        && body.next("counter").is_some()
        && body.next("immediate")?.nested(2).nested(2).be32(1) == Some(ACCEPT)
        && body.0.next().is_none();
    right.then(|| Path { from: from.into(), to: to.into() })
}

pub fn only_jumps_to(expressions: Attributes<'_>, chain: &str) -> bool {
    let mut body = Body(expressions.items());
    let verdict = body.next("immediate").unwrap_or_default().nested(2).nested(2);
    verdict.be32(1) == Some(JUMP) && verdict.text(2) == Some(chain) && body.0.next().is_none()
}

struct Body<I>(I);

impl<'a, I: Iterator<Item = Attributes<'a>>> Body<I> {
    fn next(&mut self, name: &str) -> Option<Attributes<'a>> {
        self.0.next().filter(|found| found.text(1) == Some(name)).map(|found| found.nested(2))
    }

    fn carries(&mut self, key: &LinkKey) -> Option<bool> {
        let (first, last) = (key.port().first().to_be_bytes(), key.port().last().to_be_bytes());
        Some(match key.protocol() {
            Protocol::All => true,
            protocol if self.meta(META_L4PROTO)? != [protocol.number()] => false,
            Protocol::Ping => self.payload(TRANSPORT_HEADER, 0)? == [ECHO_REQUEST],
            _ if first == last => self.payload(TRANSPORT_HEADER, 2)? == first,
            _ => self.bounds(TRANSPORT_HEADER, 2)? == (&first[..], &last[..]),
        })
    }

    /// The value that this meta key is then compared with.
    fn meta(&mut self, key: u32) -> Option<&'a [u8]> {
        let load = self.next("meta").filter(|load| load.be32(2) == Some(key))?;
        compared(self.next("cmp")?, load.be32(1)?, EQUAL)
    }

    /// The value that the packet's bytes at this place are then compared with.
    fn payload(&mut self, header: u32, offset: u32) -> Option<&'a [u8]> {
        let register = self.load(header, offset)?;
        compared(self.next("cmp")?, register, EQUAL)
    }

    /// nft writes a range as two comparisons, and from 1.1 on as one expression.
    fn bounds(&mut self, header: u32, offset: u32) -> Option<(&'a [u8], &'a [u8])> {
        let (register, test) = (self.load(header, offset)?, self.0.next()?);
        let first = test.nested(2);
        match test.text(1)? {
            "range" => Some((compared(first, register, EQUAL)?, first.nested(4).get(1)?)),
            "cmp" => Some((
                compared(first, register, AT_LEAST)?,
                compared(self.next("cmp")?, register, AT_MOST)?,
            )),
            _ => None,
        }
    }

    /// Gives the register.
    fn load(&mut self, header: u32, offset: u32) -> Option<u32> {
        let load = self.next("payload")?;
        load.be32(1).filter(|_| load.be32(2) == Some(header) && load.be32(3) == Some(offset))
    }
}

fn compared(comparison: Attributes<'_>, register: u32, operator: u32) -> Option<&[u8]> {
    (comparison.be32(1) == Some(register) && comparison.be32(2) == Some(operator)).then_some(())?;
    comparison.nested(3).get(1)
}
