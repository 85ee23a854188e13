//! `smm-firewall`: keeps the guard, the base chains and `smm0` in place, and holds the master switch.

mod blocks;
pub(crate) mod daemon;
mod egress;
mod fence;
mod flows;
pub(crate) mod guard;
mod handover;
pub(crate) mod inspect;
mod lease_end;
mod sharing;
mod sightings;
mod socket;
mod status;
pub(crate) mod switch;
mod tunnel;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use smm_daemon::{barriers, copies};
use smm_model::barrier::CutScope;
use smm_model::mesh::files;

use self::switch::{is_disabled, set_up, take_down};
use self::tunnel::Tunnel;
use crate::folder;

/// Keeps the hub's firewall in place. No command needs the control service.
#[derive(Parser)]
#[command(name = "smm-firewall", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Set up the guard, the base chains and smm0, then mend them whenever they drift
    Run,
    /// Check each part, and exit 1 unless the mesh is up and whole
    Status {
        /// Print the checks as JSON
        #[arg(long)]
        json: bool,
    },
    /// Cut off one node or one Link on every hub, until `unblock`
    #[command(override_usage = usage("block"))]
    Block {
        #[command(flatten)]
        subject: blocks::Subject,
        /// List the Links that it would cut, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Lift a block, and its copies on other hubs
    #[command(override_usage = usage("unblock"))]
    Unblock(blocks::Subject),
    /// Write the guard and the base chains again, and ask control for a pass
    Restore,
    /// Take the whole mesh down on every hub, also across reboots, until `enable`
    Disable {
        /// List the Links that it would cut, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Undo `disable`
    Enable,
    /// Close the mesh, then remove the table and the guard, before smm is uninstalled
    Teardown,
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(nix::unistd::Uid::effective().is_root(), "smm-firewall must run as root; use sudo");
        smm_daemon::service::start_logging();
        match self.command {
            Command::Run => daemon::run()?,
            Command::Status { json } => return status::print(json),
            Command::Block { subject, dry_run: true } => blocks::preview(Some(subject))?,
            Command::Block { subject, .. } => blocks::block(subject)?,
            Command::Unblock(subject) => blocks::unblock(subject)?,
            Command::Restore => restore()?,
            Command::Disable { dry_run: true } => blocks::preview(None)?,
            Command::Disable { .. } => disable()?,
            Command::Enable => enable()?,
            Command::Teardown => teardown()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn usage(verb: &str) -> String {
    format!(
        "smm-firewall {verb} <NODE>\n       smm-firewall {verb} <SOURCE> <TARGET> <PORT> [--udp]"
    )
}

fn restore() -> Result<()> {
    let mesh = folder::mesh()?;
    let _lock = folder::lock()?;
    ensure!(!is_disabled(), "the mesh is disabled; `smm-firewall enable` brings it back");
    set_up(&mesh, &mut Tunnel::open()?)?;
    folder::request_pass()?;
    println!("The base chains are in place, and control is asked to check every Link.");
    Ok(())
}

fn disable() -> Result<()> {
    let was_disabled = folder::path(files::DISABLED).exists();
    let was_up = switch::disable(|| folder::raise_flag(files::DISABLED))?;
    match was_disabled && !was_up {
        true => println!("The mesh is already disabled; nothing changed."),
        false => {
            println!("The mesh is disabled, also across reboots, until `smm-firewall enable`.")
        }
    }
    lease_end::announce();
    sharing::confirm_disable()
}

fn enable() -> Result<()> {
    let mesh = folder::mesh()?;
    let _lock = folder::lock()?;
    if is_disabled() {
        let origins = folder::lock_gate().and_then(|_lock| {
            barriers::note_lifting(folder::root(), CutScope::All)?;
            sharing::lift(None, copies::own_disable(folder::root()))
        })?;
        smm_daemon::file::remove(&folder::path(files::DISABLED))?;
        set_up(&mesh, &mut Tunnel::open()?)?;
        folder::request_pass()?;
        println!("The mesh is enabled. Control now reopens the active Links.");
        sharing::tell_of_origins(&origins);
    } else {
        println!("The mesh is already enabled; nothing changed.");
    }
    Ok(())
}

/// Stores nothing, so the next `run` brings the mesh back unless it was disabled.
fn teardown() -> Result<()> {
    // On a machine that is no hub, an `smm0` is the agent's.
    if !folder::path(files::MESH).try_exists()? {
        println!("This machine is no hub; nothing changed.");
        return Ok(());
    }
    ensure!(
        !daemon::is_running()?,
        "`smm-firewall run` would bring the mesh back; stop it first: systemctl stop smm-firewall"
    );
    let _lock = folder::lock()?;
    take_down(&Tunnel::open()?)?;
    match folder::mesh() {
        Ok(mesh) => guard::remove(mesh.network)?,
        Err(error) => tracing::warn!("the guard stays until the next boot: {error:#}"),
    }
    println!("The mesh is closed, and its interface and rules are removed.");
    Ok(())
}
