//! Reads a process's command line.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use smm_model::text::may_be_key;

use super::failure::{Failure, USAGE};
use super::output::note;
use super::star;

/// Help, the version and usage errors are printed here, and give the code to exit with.
pub fn parse<T: Parser>() -> Result<T, ExitCode> {
    let mut own = Vec::from_iter(std::env::args_os());
    let others = own.split_off(own.iter().position(|word| word == "--").unwrap_or(own.len()));
    // clap would take the arrow of `a '->' b` for an option.
    own.dedup_by(|word, before| word == "->" && !before.as_encoded_bytes().starts_with(b"-"));
    T::try_parse_from(own.iter().chain(&others)).map_err(|error| refuse(&error, &own))
}

/// Whether it starts as a secret code does. No message repeats one.
pub fn may_be_code(word: &str) -> bool {
    ["SMMKEY1-", "SMMNODE1-", "SMMDEV1-"].iter().any(|prefix| word.trim().starts_with(prefix))
}

fn refuse(error: &clap::Error, words: &[OsString]) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let keys = words
        .iter()
        .filter_map(|word| word.to_str())
        .filter(|word| may_be_key(word) || may_be_code(word));
    let text = keys.fold(error.render().to_string(), |text, key| text.replace(key, "…"));
    let star = star::hint(&text);
    if words.iter().any(|word| word == "--json") {
        // Where a subcommand is missing, the text is the whole help.
        let detail = text.strip_prefix("error: ").and_then(|text| text.split("\n\n").next());
        let detail = Vec::from_iter(detail.unwrap_or("a command is missing").split_whitespace());
        let tips = text.lines().filter_map(|line| line.trim().strip_prefix("tip: "));
        tips.chain(star).fold(Failure::usage(detail.join(" ")), Failure::hint).print_json();
    }
    text.lines().for_each(note);
    star.inspect(|hint| note(&format!("  {hint}")));
    USAGE.into()
}
