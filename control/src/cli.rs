//! The commands of `smm-control`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::settings::Settings;
use crate::{alone, api, backup, init, join, serve};

/// The smm control service. Its settings are in /etc/smm/control.env.
#[derive(Parser)]
#[command(name = "smm-control", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make this machine the hub (as root; safe to repeat)
    Init(init::Options),
    /// Make this machine a standby hub, with the code that `smm hub add` printed (as root)
    Join(join::Options),
    /// Declare this the only hub, when the database and the other hubs are gone (as root)
    Alone(alone::Options),
    /// Print the API's OpenAPI document
    Openapi,
    /// Serve the API and keep the kernel equal to the policy
    Serve,
    /// Write an archive of all that a new hub needs, and print its path (as root)
    Backup {
        /// As the daily timer does: also delete the oldest daily ones, and run the copy command
        #[arg(long)]
        scheduled: bool,
        /// Encrypt it to this age public key; repeat for more [default: Control__BackupRecipients]
        #[arg(long, short, value_name = "AGE1…")]
        recipient: Vec<String>,
    },
    /// Replace this hub's state with a backup's, but keep closed what it has closed since (as root)
    Restore(backup::restore::Options),
    /// Choose where the database is kept
    #[command(subcommand)]
    Store(StoreCommand),
}

#[derive(Subcommand)]
enum StoreCommand {
    /// Move the database to PostgreSQL, or back to SQLite; open Links stay open (as root)
    Move(backup::moving::Options),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        smm_daemon::service::start_logging();
        let settings = Settings::load;
        match self.command {
            Command::Init(options) => init::run(&settings()?, options)?,
            Command::Join(options) => join::run(&options)?,
            Command::Alone(options) => alone::run(&settings()?, &options)?,
            Command::Openapi => writeln!(std::io::stdout(), "{}", api::document()?)?,
            Command::Serve => serve::run(settings()?)?,
            Command::Backup { scheduled, recipient } => {
                backup::create::run(&settings()?, scheduled, &recipient)?
            }
            Command::Restore(options) => backup::restore::run(&settings()?, &options)?,
            Command::Store(StoreCommand::Move(options)) => {
                backup::moving::run(&settings()?, &options)?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
