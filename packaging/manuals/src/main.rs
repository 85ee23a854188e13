//! Writes a program's man pages and shell completions from its own command line.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

#[derive(Parser)]
struct Cli {
    program: String,
    /// The folder that stands for /usr/share
    share: PathBuf,
}

fn main() -> Result<()> {
    let Cli { program, share } = Cli::parse();
    let commands = [
        smm::command(),
        smm_agent::cli::Cli::command(),
        smm_control::cli::Cli::command(),
        smm_policy_helper::firewall::Cli::command(),
    ];
    let command = commands.into_iter().find(|command| command.get_name() == program);
    let command = command.with_context(|| format!("smm has no program named {program}"))?;
    for (shell, name) in COMPLETIONS {
        clap_complete::generate_to(shell, &mut command.clone(), &program, folder(&share, name)?)?;
    }
    Ok(clap_mangen::generate_to(command, folder(&share, "man/man1")?)?)
}

fn folder(share: &Path, name: &str) -> Result<PathBuf> {
    let path = share.join(name);
    fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(path)
}
