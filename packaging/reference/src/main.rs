//! `make docs`: writes the manual's pages of commands and of settings from the code.

mod commands;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;

const NOTICE: &str = "<!-- `make docs` writes this page from the code. Do not edit it. -->\n\n";

fn main() -> Result<()> {
    for (path, text) in pages() {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn pages() -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference");
    let programs = [
        smm::command(),
        smm_agent::cli::Cli::command(),
        smm_control::cli::Cli::command(),
        smm_policy_helper::firewall::Cli::command(),
    ];
    programs
        .into_iter()
        .map(|program| (program.get_name().to_owned(), commands::page(program)))
        .chain([("settings".to_owned(), settings::page())])
        .map(|(name, text)| (folder.join(format!("{name}.md")), format!("{NOTICE}{text}")))
        .collect()
}

/// Text that Markdown shows as it is, on one line of a table. Its code spans stay code.
fn cell(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    let parts = line.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => part.replace('<', "\\<").replace('*', "\\*"),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_is_what_the_code_says() {
        for (path, text) in pages() {
            let written = fs::read_to_string(&path).unwrap_or_default();
            assert!(written == text, "{} is stale: run `make docs`", path.display());
        }
    }

    #[test]
    fn help_cannot_break_out_of_its_cell() {
        assert_eq!(cell("a|b\n <c> * `<d|*>`"), r"a\|b \<c> \* `<d\|*>`");
    }
}
