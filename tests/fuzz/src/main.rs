//! libFuzzer's way in. `SMM_FUZZ_TARGET` names the target.

#![no_main]

use std::sync::LazyLock;

use smm_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("SMM_FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("SMM_FUZZ_TARGET must name a file in tests/fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
