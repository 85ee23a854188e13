//! Writes a program's man pages and shell completions from its own command line.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use clap_complete::env::Shells;
use clap_complete::{Generator, Shell};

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
        let mut script = Vec::new();
        match program.as_str() {
            "smm" => script = asking_smm(shell)?,
            _ => clap_complete::generate(shell, &mut command.clone(), &program, &mut script),
        }
        fs::write(folder(&share, name)?.join(shell.file_name(&program)), script)?;
    }
    Ok(clap_mangen::generate_to(command, folder(&share, "man/man1")?)?)
}

/// A script that has `smm` itself complete each word, since only the hub knows the nodes.
fn asking_smm(shell: Shell) -> Result<Vec<u8>> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("clap has no such shell")?;
    completer.write_registration(smm::COMPLETION_VARIABLE, "smm", "smm", "smm", &mut script)?;
    if shell == Shell::Zsh {
        // zsh loads the file at the first Tab, which must be answered too.
        script.extend(b"_clap_dynamic_completer_smm \"$@\"\n");
    }
    Ok(script)
}

fn folder(share: &Path, name: &str) -> Result<PathBuf> {
    let path = share.join(name);
    fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(path)
}
