//! Finds a `*` that the shell has turned into file names.

use std::collections::BTreeSet;
use std::ffi::OsString;

/// Advice for a command that was refused with `message`. Files may be named as nodes are, so this
/// never refuses a command itself.
pub fn hint(message: &str) -> Option<&'static str> {
    let words = Vec::from_iter(std::env::args_os().skip(1));
    let names = std::fs::read_dir(".").ok()?.filter_map(|entry| Some(entry.ok()?.file_name()));
    let visible = names.filter(|name| !name.as_encoded_bytes().starts_with(b"."));
    let files: BTreeSet<OsString> = visible.take(words.len() + 1).collect();
    let is_likely = match Vec::from_iter(&files)[..] {
        [] => false,
        [only] => {
            let name = only.to_string_lossy();
            words.contains(only)
                && message.split(['"', '\'']).any(|it| it.eq_ignore_ascii_case(&name))
        }
        _ => words.windows(files.len()).any(|run| files == run.iter().cloned().collect()),
    };
    is_likely
        .then_some("the shell seems to have put file names in place of *; write it in quotes: '*'")
}
