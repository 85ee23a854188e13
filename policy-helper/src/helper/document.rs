//! The JSON that an action takes on stdin.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use smm_model::helper::{Apply, Change};
use smm_model::text::printable;

const MAX_DOCUMENT: u64 = 64 << 20;

pub fn read() -> Result<Vec<u8>> {
    let mut document = Vec::new();
    std::io::stdin()
        .take(MAX_DOCUMENT + 1)
        .read_to_end(&mut document)
        .context("cannot read stdin")?;
    ensure!(
        document.len() as u64 <= MAX_DOCUMENT,
        "the document is over {} MiB",
        MAX_DOCUMENT >> 20
    );
    Ok(document)
}

pub fn parse<T: DeserializeOwned>(document: &[u8]) -> Result<T> {
    let document = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
    serde_json::from_slice(document).map_err(|cause| invalid("document", &cause))
}

/// A bad entry is refused alone; a bad document applies nothing.
pub fn parse_changes(document: &[u8]) -> Result<Apply<Result<Change>>> {
    let Apply::<Value> { version, changes, rule_handles, booted_at } = parse(document)?;
    let change = |entry| serde_json::from_value(entry).map_err(|cause| invalid("change", &cause));
    Ok(Apply {
        version,
        changes: changes.into_iter().map(change).collect(),
        rule_handles,
        booted_at,
    })
}

/// serde repeats a name that it does not know, whole and as it came.
fn invalid(what: &str, cause: &serde_json::Error) -> anyhow::Error {
    let cause: String = cause.to_string().chars().take(240).collect();
    anyhow!("invalid {what}: {}", printable(&cause))
}
