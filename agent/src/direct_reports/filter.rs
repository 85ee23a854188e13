//! Has the kernel drop the news of every connection that did not come to this node directly.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use nix::libc::{
    BPF_ABS, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_MISC, BPF_RET,
    SKF_AD_NLATTR, SKF_AD_NLATTR_NEST, SKF_AD_OFF,
};
use smm_daemon::conntrack::{MARK, TUPLE_ORIG};
use smm_daemon::flows::Listener;
use smm_model::direct::marks::{DIRECT, PICKED_UP};
use socket2::{SockFilter, SockRef};

/// Netlink's header and netfilter's.
const HEADERS: u32 = 20;
const ATTRIBUTE_HEADER: u32 = 4;
const ADDRESSES: u16 = 1;
const DESTINATION: u16 = 2;
const COPY_TO_INDEX: u32 = BPF_MISC;

/// A step of classic BPF.
#[derive(Clone, Copy)]
enum Step {
    Do(u32, u32),
    /// The news is dropped unless the test comes out so.
    Require(u32, u32, bool),
    /// The news is kept if the test holds.
    KeepIf(u32, u32),
}

pub fn attach(listener: &Listener, own: Ipv4Addr) -> Result<()> {
    let start = [Step::Do(BPF_LD | BPF_IMM, HEADERS)];
    let value = [Step::Do(COPY_TO_INDEX, 0), Step::Do(BPF_LD | BPF_IND, ATTRIBUTE_HEADER)];
    let steps = [
        &start[..],
        &find(SKF_AD_NLATTR, MARK),
        &value,
        &[Step::Require(BPF_JSET, DIRECT, true), Step::KeepIf(BPF_JSET, PICKED_UP)],
        &start,
        &find(SKF_AD_NLATTR, TUPLE_ORIG),
        &find(SKF_AD_NLATTR_NEST, ADDRESSES),
        &find(SKF_AD_NLATTR_NEST, DESTINATION),
        &value,
        &[Step::Require(BPF_JEQ, own.into(), true)],
    ];
    let filter = SockRef::from(listener).attach_filter(&assemble(&steps.concat()));
    filter.context("cannot filter conntrack's news")
}

/// Moves from one attribute's place to that of another, which follows it or lies within it.
fn find(search: i32, kind: u16) -> [Step; 3] {
    [
        Step::Do(BPF_LDX | BPF_IMM, kind.into()),
        Step::Do(BPF_LD | BPF_ABS, (SKF_AD_OFF + search).cast_unsigned()),
        Step::Require(BPF_JEQ, 0, false),
    ]
}

/// After the steps come the two verdicts: to keep, and to drop.
fn assemble(steps: &[Step]) -> Vec<SockFilter> {
    let instruction = |(at, step): (usize, &Step)| {
        let to_keep = (steps.len() - at - 1) as u8;
        let (code, if_true, if_false, operand) = match *step {
            Step::Do(code, operand) => (code, 0, 0, operand),
            Step::Require(test, operand, true) => (BPF_JMP | test, 0, to_keep + 1, operand),
            Step::Require(test, operand, false) => (BPF_JMP | test, to_keep + 1, 0, operand),
            Step::KeepIf(test, operand) => (BPF_JMP | test, to_keep, 0, operand),
        };
        SockFilter::new(code as u16, if_true, if_false, operand)
    };
    let verdicts = [u32::MAX, 0].map(|bytes| SockFilter::new(BPF_RET as u16, 0, 0, bytes));
    steps.iter().enumerate().map(instruction).chain(verdicts).collect()
}
