//! The types of events that a user can choose, against those that control writes.

use std::fs;
use std::path::Path;

use smm_api::EVENT_TYPES;

use crate::repository;

/// The types that are spelt out where they are written.
fn written(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|it| written(&it.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let calls = [".emit(", ".announce("].into_iter().flat_map(|call| text.split(call).skip(1));
    calls
        .filter_map(|it| Some(it.trim_start().strip_prefix('"')?.split_once('"')?.0.into()))
        .collect()
}

#[test]
fn every_event_that_control_writes_can_be_chosen() {
    let mut types = written(&repository().join("control/src"));
    assert!(types.iter().any(|it| it == "request.pending"));
    types.retain(|it| !EVENT_TYPES.contains(&it.as_str()));
    assert!(types.is_empty(), "add these to EVENT_TYPES in crates/api: {types:?}");
}
