//! The commands of `smm-agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use smm_terminal::{Failure, Report, failure};

use crate::settings::Settings;
use crate::state::State;
use crate::{daemon, doctor, hosts, membership, status};

/// The smm host agent. Its settings are in /etc/smm/agent.env.
#[derive(Parser)]
#[command(name = "smm-agent", version)]
pub struct Cli {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Join a hub with the code from `smm node add` (as root; safe to repeat)
    Join {
        /// Read the code from this file [default: a hidden prompt, or stdin]
        #[arg(long, value_name = "PATH")]
        code_file: Option<PathBuf>,
        // Taken only to be refused, since clap's refusal would repeat it.
        #[arg(hide = true)]
        code: Vec<String>,
    },
    /// Keep the tunnel up and report health, until stopped
    Run {
        /// Leave /etc/hosts to `smm-agent sync-hosts`, and so need no root
        #[arg(long)]
        no_hosts: bool,
    },
    /// Say what works and what does not
    Status,
    /// As `status`, and check the firewall and listener behind each inbound Link, and the MTU
    Doctor,
    /// Show what this node may reach
    Links,
    /// Leave the mesh, and remove the tunnel, the names and the keys (as root)
    Leave {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Bring the names in /etc/hosts up to date once (as root)
    SyncHosts,
}

pub fn main() -> ExitCode {
    let Cli { json, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return failure::usage(&error),
    };
    let done = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(anyhow::Error::from)?;
        let report = tokio::task::LocalSet::new().block_on(&runtime, command.run());
        // A name lookup cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_background();
        report?.map_or(Ok(()), |report| report.print(json))
    };
    done().map_or_else(|failure: Failure| failure.print(json), |()| ExitCode::SUCCESS)
}

impl Command {
    async fn run(self) -> Result<Option<Report>, Failure> {
        Ok(Some(match self {
            Self::Join { code, .. } if !code.is_empty() => {
                return Err(Failure::usage(
                    "a code is not taken as an argument, which others can see",
                )
                .hint("run `smm-agent join` and paste it, pipe it in, or use --code-file PATH"));
            }
            Self::Join { code_file, .. } => membership::join(code_file.as_deref()).await?,
            Self::Leave { yes } => membership::leave(yes).await?,
            Self::Status => status::show().await?,
            Self::Doctor => doctor::run().await,
            Self::Links => status::links().await?,
            Self::Run { no_hosts } => {
                daemon::run(Settings::load()?, !no_hosts).await?;
                return Ok(None);
            }
            Self::SyncHosts => {
                let state = State::create()?;
                let _lock = state.lock()?;
                let view = state.view().ok().flatten();
                let wanted = Settings::load()?.manage_hosts;
                hosts::update(view.as_ref().filter(|_| wanted))?;
                return Ok(None);
            }
        }))
    }
}
