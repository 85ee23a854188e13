//! The chain `fence`, which every packet of `smm0` and of WireGuard's port walks.
//!
//! It is empty on a lone hub. On any other it ends in a `drop`, and while it is open this is first:
//!
//! ```text
//! meta time < END meta nfproto @fence_timer return
//! ```
//!
//! The set's timeout holds if the wall clock is set back. The time holds if the commit came late,
//! after a suspend, and in a saved ruleset. All is written over netlink, since nft may list every
//! element of the table before it changes one.

use std::time::Duration;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE};
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_daemon::clock::Reading;
use smm_daemon::netlink::{self, Request, bytes_of, nested, text};
use smm_model::fence::FenceOrder;
use smm_model::mesh::files;

use super::read::{ELEMENTS, FAMILY_INET, IN_CONTAINER, IN_TABLE, NFTABLES};
use super::{FENCE, FENCE_TIMER, Reader, SET, STAMP, TABLE};
use crate::folder;

// From linux/netfilter/nfnetlink.h and nf_tables.h.
const BATCH: [u16; 2] = [16, 17];
const NEW_RULE: u16 = NFTABLES | 6;
const DELETE_RULE: u16 = NFTABLES | 8;
const NEW_ELEMENT: u16 = NFTABLES | 12;
const DELETE_ELEMENT: u16 = NFTABLES | 14;
const META_NFPROTO: u32 = 15;
const META_TIME: u32 = 30;
const TO_NETWORK_ORDER: u32 = 1;
const LESS_THAN: u32 = 2;
const REGISTER: u32 = 1;
const DROP: i32 = 0;
const RETURN: i32 = -5;
const IP_VERSIONS: [u8; 2] = [2, 10];

/// The kernel counts in ticks of up to this length, and takes a timeout of no tick for none.
const TICK: Duration = Duration::from_millis(10);
const LONGEST_OPENING: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Alone,
    Open,
    Shut,
}

/// Anything but a clear "no such file" counts as fenced.
pub fn is_fenced() -> bool {
    folder::path(files::FENCED).try_exists().unwrap_or(true)
}

/// `None` if there is no such chain.
pub fn state() -> Result<Option<State>> {
    let mut reader = Reader::open()?;
    if reader.hook(FENCE)?.is_none() {
        return Ok(None);
    }
    Ok(Some(match reader.count_rules(FENCE)? {
        0 => State::Alone,
        1 => State::Shut,
        _ if reader.has_elements(FENCE_TIMER)? => State::Open,
        _ => State::Shut,
    }))
}

/// Makes the chain agree with the file on whether the hub is alone.
pub fn follow_file() -> Result<()> {
    loop {
        let order = match (state()?, is_fenced()) {
            (Some(State::Alone), true) => FenceOrder::Closed,
            (Some(State::Open | State::Shut), false) => FenceOrder::Alone,
            _ => return Ok(()),
        };
        write(order)?;
    }
}

/// One transaction, with smm's stamp.
pub fn write(order: FenceOrder) -> Result<()> {
    let mut batch = vec![
        frame(BATCH[0]),
        change(DELETE_RULE, FENCE, None),
        change(DELETE_ELEMENT, FENCE_TIMER, None),
    ];
    if let FenceOrder::OpenUntil(end) = order {
        let now = Reading::now();
        let left = end.saturating_sub(now.uptime).min(LONGEST_OPENING);
        if left >= TICK {
            let timeout = DefaultNla::new(4, (left.as_millis() as u64).to_be_bytes().into());
            let timers = IP_VERSIONS.map(|it| nested(1, &[value(1, &[it]), timeout.clone()]));
            batch.push(change(NEW_ELEMENT, FENCE_TIMER, Some(nested(ELEMENTS, &timers))));
            batch.push(rule(&opening((now.time + left).millis())));
        }
    }
    batch.extend((order != FenceOrder::Alone).then(|| rule(&[verdict(DROP)])));
    let stamp = STAMP.flow().map(|it| nested(ELEMENTS, &[nested(1, &[value(1, &it.to_bytes())])]));
    batch.extend([NEW_ELEMENT, DELETE_ELEMENT].map(|kind| change(kind, SET, stamp.clone())));
    batch.push(frame(BATCH[1]));
    netlink::ask(NETLINK_NETFILTER, &batch).map(drop).context("cannot write the fence's rules")
}

fn opening(end_millis: i64) -> [DefaultNla; 6] {
    let end = u64::try_from(end_millis).unwrap_or(0).saturating_mul(1_000_000);
    let swap = [(1, REGISTER), (2, REGISTER), (3, TO_NETWORK_ORDER), (4, 8), (5, 8)];
    [
        expression("meta", &[number(1, REGISTER), number(2, META_TIME)]),
        expression("byteorder", &swap.map(|(kind, it)| number(kind, it))),
        expression(
            "cmp",
            &[number(1, REGISTER), number(2, LESS_THAN), value(3, &end.to_be_bytes())],
        ),
        expression("meta", &[number(1, REGISTER), number(2, META_NFPROTO)]),
        expression("lookup", &[text(1, FENCE_TIMER), number(2, REGISTER)]),
        verdict(RETURN),
    ]
}

fn rule(expressions: &[DefaultNla]) -> Request {
    change(NEW_RULE, FENCE, Some(nested(4, expressions)))
}

/// A deletion with no content empties the chain or the set.
fn change(kind: u16, container: &str, content: Option<DefaultNla>) -> Request {
    let place = [text(IN_TABLE, TABLE), text(IN_CONTAINER, container)];
    let attributes = Vec::from_iter(place.into_iter().chain(content));
    let adding = matches!(kind, NEW_RULE | NEW_ELEMENT).then_some(NLM_F_CREATE | NLM_F_APPEND);
    let payload = [vec![FAMILY_INET, 0, 0, 0], bytes_of(&&attributes[..])].concat();
    Request { kind, flags: NLM_F_ACK | adding.unwrap_or(0), payload }
}

fn frame(kind: u16) -> Request {
    Request { kind, flags: 0, payload: [[0, 0], (NFTABLES >> 8).to_be_bytes()].concat() }
}

fn verdict(code: i32) -> DefaultNla {
    let verdict = nested(2, &[nested(2, &[number(1, code.cast_unsigned())])]);
    expression("immediate", &[number(1, 0), verdict])
}

fn expression(name: &str, attributes: &[DefaultNla]) -> DefaultNla {
    nested(1, &[text(1, name), nested(2, attributes)])
}

fn value(kind: u16, bytes: &[u8]) -> DefaultNla {
    nested(kind, &[DefaultNla::new(1, bytes.into())])
}

fn number(kind: u16, value: u32) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}
