//! The chain `fence`, which every packet of `smm0` and of WireGuard's port walks.
//!
//! It is empty on a lone hub. On any other it ends in a `drop`, and while it is open this is first:
//!
//! ```text
//! meta time < END meta nfproto @fence_timer return
//! ```
//!
//! The set's timeout holds if the wall clock is set back. The time holds if the commit came late,
//! after a suspend, and in a saved ruleset.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc::NFT_RETURN;
use smm_daemon::clock::Reading;
use smm_daemon::nftables::expressions::{Key, discard, is_before, verdict};
use smm_model::fence::FenceOrder;
use smm_model::mesh::files;

use super::{FENCE, FENCE_TIMER, Session};
use crate::folder;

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
    let mut session = Session::open()?;
    if session.hook(FENCE)?.is_none() {
        return Ok(None);
    }
    Ok(Some(match session.count_rules(FENCE)? {
        0 => State::Alone,
        1 => State::Shut,
        _ if session.has_elements(FENCE_TIMER)? => State::Open,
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
    let written = Session::open()?.commit_stamped(|changes| {
        changes.empty_chain(FENCE);
        changes.empty_set(FENCE_TIMER);
        if let FenceOrder::OpenUntil(end) = order {
            let now = Reading::now();
            let left = end.saturating_sub(now.uptime).min(LONGEST_OPENING);
            if left >= TICK {
                changes.insert(FENCE_TIMER, IP_VERSIONS.map(|it| ([it], Some(left))));
                let is_timely = [is_before(now.time + left), Key::IpVersion.is_among(FENCE_TIMER)];
                changes.rule(FENCE, &[&is_timely.concat(), &verdict(NFT_RETURN, None)]);
            }
        }
        if order != FenceOrder::Alone {
            changes.rule(FENCE, &[&discard()]);
        }
    });
    written.context("cannot write the fence's rules")
}
