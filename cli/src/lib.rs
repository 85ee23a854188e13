//! `smm`, the operator's command.

mod failure;
mod journal;
mod lifetime;
mod links;
mod nodes;
mod ports;
mod status;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use smm_client::{CONTROL, Client};
use smm_model::mesh::CONTROL_SOCKET;

use crate::failure::Failure;
use crate::terminal::Report;

const EXAMPLES: &str = "\
Examples:
  smm node add home --public-key KEY > smm0.conf
  smm link add ai-agent home 22 --for 30m --reason \"deploy\"
  smm link list
  smm link disable ai-agent home 22";

/// The whole command line, for man pages and completions.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Does what the process's arguments ask.
pub async fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return failure::usage(&error),
    };
    let json = cli.json;
    dispatch(cli).await.map_or_else(|failure| failure.print(json), |()| ExitCode::SUCCESS)
}

/// Opens and closes Links between the nodes of a WireGuard mesh.
///
/// Nothing passes between nodes until a Link lets it: one source, one target, one port.
#[derive(Parser)]
#[command(name = "smm", version, after_help = EXAMPLES)]
struct Cli {
    /// Print the API's objects
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// The socket of smm-control
    #[arg(long, global = true, display_order = 100, value_name = "PATH")]
    #[arg(env = "SMM_SOCKET", default_value = CONTROL_SOCKET)]
    socket: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add, list, show and remove nodes
    #[command(subcommand)]
    Node(nodes::Command),
    /// Open, close, extend and list Links
    #[command(subcommand)]
    Link(links::Command),
    /// Compare the kernel with the policy now, and mend what differs
    Reconcile,
    /// Show the state of the hub
    Status,
    /// Show what has happened, oldest first
    Events(journal::Events),
    /// Show who did what, newest first
    Audit(journal::Audit),
}

async fn dispatch(cli: Cli) -> Result<(), Failure> {
    let client = Client::unix(&cli.socket)?;
    let report: Report = match cli.command {
        Command::Node(command) => command.run(&client).await?,
        Command::Link(command) => command.run(&client).await?,
        Command::Reconcile => status::reconcile(&client).await?,
        Command::Status => status::show(&client).await?,
        Command::Audit(audit) => audit.run(&client).await?,
        Command::Events(events) => return events.run(&client, cli.json).await,
    };
    report.print(cli.json)
}

fn route(path: &str) -> String {
    format!("{CONTROL}{path}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_line_is_consistent() {
        super::command().debug_assert();
    }
}
