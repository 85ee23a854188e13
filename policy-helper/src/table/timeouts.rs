//! The kernel counts an element's life in whole seconds.

use std::num::NonZeroU32;
use std::time::Duration;

use smm_model::Time;

/// Rounding to a second moves a deadline by up to half of one. Anything more is replaced.
pub const ROUNDING: Duration = Duration::from_millis(750);
/// A saved ruleset must load again, and nft reads no number of seconds that has more than eight digits.
const MAX_TIMEOUT: u64 = 99_999_999;

/// The time left, to the nearest second.
pub fn timeout(deadline: Time, now: Time) -> Option<NonZeroU32> {
    let left = deadline.since(now) + Duration::from_millis(500);
    NonZeroU32::new(left.as_secs().min(MAX_TIMEOUT) as u32)
}
