//! The sets of Links that have closed before. After a takeover, the hub picks up no connection there.

use std::fmt::Write;

use smm_model::Time;
use smm_model::direct::Lane;
use smm_model::helper::Path;

use super::read::{LIVE, Shape};
use super::timeouts::timeout;
use super::{Flow, Slot, TABLE};

const LANES: &str = "closed_before";
const PAIRS: &str = "closed_before_wide";
/// nft's number for `ipv4_addr . ipv4_addr`.
const PAIR_TYPE: u32 = 7 << 6 | 7;
pub const SETS: [(&str, Shape); 2] =
    [(LANES, LIVE), (PAIRS, Shape { key_type: PAIR_TYPE, ..LIVE })];
/// As many as a user namespace takes at once.
const PER_COMMIT: usize = 1000;

/// The scripts that keep these in the sets until then.
pub fn scripts(lanes: &[Lane], pairs: &[Path], until: Time, now: Time) -> Vec<String> {
    let Some(seconds) = timeout(until, now) else { return Vec::new() };
    let lanes = Vec::from_iter(lanes.iter().map(|it| Slot::Flow(Flow::of_lane(it)).to_string()));
    let pairs = Vec::from_iter(pairs.iter().map(|Path { from, to }| format!("{from} . {to}")));
    let script = |set: &str, keys: &[String]| {
        let (bare, mut script) = (keys.join(", "), String::new());
        let timed = Vec::from_iter(keys.iter().map(|key| format!("{key} timeout {seconds}s")));
        // Adding over an element would keep its old timeout.
        for (verb, elements) in [("add", &bare), ("delete", &bare), ("add", &timed.join(", "))] {
            let _ = writeln!(script, "{verb} element inet {TABLE} {set} {{ {elements} }}");
        }
        script
    };
    let of_lanes = lanes.chunks(PER_COMMIT).map(|keys| script(LANES, keys));
    of_lanes.chain(pairs.chunks(PER_COMMIT).map(|keys| script(PAIRS, keys))).collect()
}
