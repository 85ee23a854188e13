//! `smm`, the operator's command.

mod access;
mod blocks;
mod ca;
mod completion;
mod connection;
mod console;
mod diagnostics;
mod doctor;
mod file;
mod filters;
mod fleet;
mod grounds;
mod history;
mod hubs;
mod identity;
mod journal;
mod keys;
mod links;
mod nodes;
mod notify;
mod orders;
mod path;
mod permits;
mod policy;
mod preview;
mod progress;
mod routes;
mod status;
mod words;

pub use completion::{COMPLETION_VARIABLE, answer_shell};

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use smm_client::Client;
use smm_client::terminal::{Failure, arguments, note};

use crate::connection::Connection;
use crate::identity::{Profile, Session};
use crate::preview::DryRun;

const EXAMPLES: &str = "\
Examples:
  smm node add home
  smm link add ai-agent home 22 --for 30m --reason \"deploy\"
  smm link add tag:web db-1 5432
  smm link list --to home
  smm link disable ai-agent home:ssh
  smm node remove home --dry-run";

/// The whole command line, for man pages and completions.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Does what the process's arguments ask.
pub async fn run() -> ExitCode {
    let cli: Cli = match arguments::parse() {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    let json = cli.json;
    let is_why = matches!(&cli.command, Command::Hub(it) if matches!(**it, HubCommand::Why(_)));
    let outcome = dispatch(cli).await.map_err(|failure| match is_why {
        true => failure.or_exit(diagnostics::UNKNOWN),
        false => failure.explain(links::unconfirmed),
    });
    outcome.map_or_else(|failure| failure.explain_star().print(json), |()| ExitCode::SUCCESS)
}

/// Opens and closes Links between the nodes of a WireGuard mesh.
///
/// Nothing passes between nodes until a Link lets it: one source, one target, and a port or a range.
/// Where a command takes a node, tag:NAME stands for all with that tag, and '*' for every node.
#[derive(Parser)]
#[command(name = "smm", version, after_help = EXAMPLES)]
struct Cli {
    /// Print the outcome as JSON, errors too
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// The hub's socket [default: the stored login, or else /run/smm/control.sock]
    #[arg(long, global = true, display_order = 100, value_name = "PATH")]
    #[arg(env = "SMM_SOCKET")]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Hub(Box<HubCommand>),
    /// Trade a code or a single sign-on for a certificate, so that commands here go to that hub
    Login(identity::Login),
    /// Forget this machine's login
    Logout(DryRun),
}

#[derive(Subcommand)]
enum HubCommand {
    /// Add, list, tag, rename, quarantine, replace and remove nodes
    #[command(subcommand)]
    Node(nodes::Command),
    /// Add, list and revoke keys, each of which enrols many machines
    #[command(subcommand)]
    Key(keys::KeyCommand),
    /// Add, list and revoke trusts, which let CI jobs join with an OIDC token
    #[command(subcommand)]
    Trust(keys::TrustCommand),
    /// Open, close, extend and list Links, and undo a closing
    #[command(subcommand)]
    Link(links::Command),
    /// List the reasons that Links are open, or end one
    #[command(subcommand)]
    Permit(permits::Command),
    /// List the disables, quarantines and drains that keep Links closed
    #[command(subcommand)]
    Block(blocks::Command),
    /// Walk a path, and stop at the first thing in the way; exits 1 if there is one, and 3 if it cannot tell
    Why(path::Path),
    /// List the attempts that the hub has refused in the last hour
    Denied(diagnostics::Denied),
    /// List who could reach a node at a past moment, and under which permit; exits 3 if it cannot tell
    Access(history::Access),
    /// List who did reach a node: each connection, with its times, bytes and permit
    Flows(history::Flows),
    /// List, approve and deny the nodes' requests for access
    #[command(subcommand)]
    Request(access::requests::Command),
    /// Let a node's jobs get one Link without asking a person
    #[command(subcommand)]
    Grant(access::grants::Command),
    /// Check a policy file, list its revisions, or export the Links as one
    #[command(subcommand)]
    Policy(policy::Command),
    /// Show what applying a policy file would open and close
    Plan(policy::MakePlan),
    /// Make the Links equal to a policy file
    Apply(policy::Apply),
    /// Restart a unit across nodes, in checked batches
    #[command(subcommand)]
    Rollout(orders::rollout::Command),
    /// Watch and steer change orders
    #[command(subcommand)]
    Change(orders::Command),
    /// Compare the kernel with what should be open now, and mend what differs
    Reconcile,
    /// Show the state of the hub
    Status,
    /// Print a one-time link that signs a browser in to the web console
    Console,
    /// Check the hub, print the fix for each fault, and exit 1 if there is one
    Doctor,
    /// Show what has happened, oldest first
    Events(journal::Events),
    /// Show who did what, newest first
    Audit(journal::Audit),
    /// Tell a chat or a webhook of chosen events
    #[command(subcommand)]
    Notify(notify::Command),
    /// Add, list, promote and remove standby hubs
    #[command(subcommand)]
    Hub(hubs::Command),
    /// Show and rotate the hub's certificate authority
    #[command(subcommand)]
    Ca(ca::Command),
    /// Add, list and revoke those who manage the mesh from elsewhere
    #[command(subcommand)]
    Operator(identity::Operator),
    /// Add, list, rotate and revoke the logins on an operator's devices
    #[command(subcommand)]
    Device(identity::Device),
    /// Set up single sign-on, and give the provider's groups roles
    #[command(subcommand)]
    Sso(identity::Sso),
    /// Add, list and revoke programs that may read one node's Links
    #[command(subcommand)]
    Automation(identity::Automation),
    /// Show which hub commands go to, and who it takes you for
    Whoami,
}

impl HubCommand {
    async fn run(
        self,
        client: &Client,
        session: Option<&Session>,
        json: bool,
    ) -> Result<(), Failure> {
        let report = match self {
            Self::Node(command) => command.run(client).await?,
            Self::Key(command) => command.run(client).await?,
            Self::Trust(command) => command.run(client).await?,
            Self::Link(command) => command.run(client).await?,
            Self::Permit(command) => command.run(client).await?,
            Self::Block(command) => command.run(client).await?,
            Self::Why(path) => diagnostics::why(client, path).await?,
            Self::Denied(denied) => denied.run(client).await?,
            Self::Access(access) => access.run(client, json).await?,
            Self::Flows(flows) => flows.run(client, json).await?,
            Self::Request(command) => command.run(client).await?,
            Self::Grant(command) => command.run(client).await?,
            Self::Policy(command) => command.run(client).await?,
            Self::Plan(plan) => plan.run(client).await?,
            Self::Apply(apply) => apply.run(client, json).await?,
            Self::Rollout(command) => command.run(client, json).await?,
            Self::Change(command) => command.run(client, json).await?,
            Self::Reconcile => status::reconcile(client).await?,
            Self::Status => status::show(client).await?,
            Self::Console => console::link(client).await?,
            Self::Doctor => doctor::run(client).await?,
            Self::Notify(command) => command.run(client).await?,
            Self::Hub(command) => command.run(client).await?,
            Self::Ca(command) => command.run(client).await?,
            Self::Audit(audit) => audit.run(client).await?,
            Self::Events(events) => return events.run(client, json).await,
            Self::Operator(command) => command.run(client).await?,
            Self::Device(command) => command.run(client, session).await?,
            Self::Sso(command) => command.run(client).await?,
            Self::Automation(command) => command.run(client).await?,
            Self::Whoami => identity::whoami(client, session).await?,
        };
        report.print(json)
    }
}

async fn dispatch(Cli { json, socket, command }: Cli) -> Result<(), Failure> {
    let command = match command {
        Command::Hub(command) => match *command {
            HubCommand::Policy(policy::Command::Check { file }) => {
                return policy::check(&file)?.print(json);
            }
            command => command,
        },
        Command::Logout(DryRun { dry_run }) => return identity::logout(dry_run)?.print(json),
        Command::Login(login) => {
            let mut report = login.run().await?;
            let unused = "commands pass over the login while --socket or SMM_SOCKET is given";
            report.warnings.extend(socket.map(|_| unused.into()));
            return report.print(json);
        }
    };
    let Connection { client, login } = Connection::choose(socket.as_deref())?;
    let outcome = match &login {
        Some((profile, session)) => {
            let outcome = run_logged_in(command, &client, profile, session, json).await;
            profile.remember_hubs(session, &client);
            outcome
        }
        None => command.run(&client, None, json).await,
    };
    outcome.map_err(|failure| failure.at(client.whereabouts()))
}

/// Renewal waits until the command has succeeded, or goes beside one that has no end.
async fn run_logged_in(
    command: HubCommand,
    client: &Client,
    profile: &Profile,
    session: &Session,
    json: bool,
) -> Result<(), Failure> {
    if stderr().is_terminal() && !matches!(command, HubCommand::Status | HubCommand::Whoami) {
        note(&format!("On {}.", client.whereabouts()));
    }
    let is_endless = matches!(&command, HubCommand::Events(events) if events.follow);
    let work = command.run(client, Some(session), json);
    if is_endless {
        return tokio::select! {
            outcome = work => outcome,
            never = profile.keep_renewed() => match never {},
        };
    }
    work.await?;
    profile.renew_if_due(session, client).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_line_is_consistent() {
        super::command().debug_assert();
    }

    #[test]
    fn every_command_and_argument_has_help() {
        let mut commands = vec![super::command()];
        while let Some(command) = commands.pop() {
            assert!(command.get_about().is_some(), "{command}");
            for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
                assert!(arg.get_help().is_some(), "{command} {}", arg.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
