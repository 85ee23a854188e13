//! Bash splits a word at each colon. This puts `tag:NAME` together again.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap_complete::env::{self, EnvCompleter};

pub struct Bash;

impl EnvCompleter for Bash {
    fn name(&self) -> &'static str {
        env::Bash.name()
    }

    fn is(&self, name: &str) -> bool {
        env::Bash.is(name)
    }

    fn write_registration(
        &self,
        var: &str,
        name: &str,
        bin: &str,
        completer: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        env::Bash.write_registration(var, name, bin, completer, out)
    }

    fn write_complete(
        &self,
        command: &mut clap::Command,
        mut words: Vec<OsString>,
        folder: Option<&Path>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let index = std::env::var("_CLAP_COMPLETE_INDEX").ok().and_then(|it| it.parse().ok());
        words.truncate(index.unwrap_or(0_usize) + 1);
        let (words, before) = rejoin(words);
        let index = words.len().saturating_sub(1);
        let found = clap_complete::engine::complete(command, words, index, folder)?;
        let values = found.iter().map(|it| it.get_value().to_string_lossy());
        let rests = values.filter_map(|it| it.strip_prefix(&before).map(String::from));
        let separator = std::env::var("_CLAP_IFS").unwrap_or("\n".into());
        write!(out, "{}", Vec::from_iter(rests).join(&separator))
    }
}

/// The words as they were typed, and the start of the last one, which bash will not replace.
fn rejoin(mut words: Vec<OsString>) -> (Vec<OsString>, String) {
    // A colon that was typed last arrives as an empty word. `node tag` is a command.
    if let [.., before, tag, last] = &words[..]
        && before != "node"
        && tag == "tag"
        && last.is_empty()
    {
        words.insert(words.len() - 1, ":".into());
    }
    let (mut whole, mut before) = (Vec::<OsString>::new(), String::new());
    for word in words {
        match whole.last_mut() {
            Some(last) if word == ":" || last.as_encoded_bytes().ends_with(b":") => {
                before = last.to_string_lossy().into();
                last.push(word);
            }
            _ => {
                before.clear();
                whole.push(word);
            }
        }
    }
    (whole, before)
}
