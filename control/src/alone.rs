//! `smm-control alone`: root's word that no other hub is left.

use anyhow::{Context, Result, ensure};
use clap::Args;
use nix::unistd::Uid;
use smm_daemon::{file, service};

use crate::failover::{Failover, Membership};
use crate::reconcile::MeshFolder;
use crate::serve;
use crate::settings::Settings;
use crate::store::Witness;

const CONTROL: [&str; 1] = ["smm-control.service"];
/// Agents may have followed takeovers that this hub has missed.
const EPOCH_LEAP: u64 = 1_000_000;

#[derive(Args)]
pub struct Options {
    /// Confirm that every other hub is switched off for good
    #[arg(long, short)]
    yes: bool,
}

pub fn run(settings: &Settings, options: &Options) -> Result<()> {
    ensure!(Uid::effective().is_root(), "alone must run as root; use sudo");
    let data = &settings.data_folder;
    let read = || file::as_owner_of(data, || Membership::read(data));
    let others = Vec::from_iter(read()?.others().map(|hub| hub.name.to_string())).join(", ");
    if others.is_empty() {
        println!("This hub is alone already; nothing changed.");
        return Ok(());
    }
    ensure!(
        options.yes,
        "this hub would forward with no regard to {others}, and what one of them has disabled may \
         pass here\n  switch them off for good, and then add --yes"
    );
    service::stop_units(&CONTROL)?;
    let no_control = serve::claim(data).context("stop smm-control first")?;
    let mut membership = read()?;
    let acknowledged = Witness::read(&settings.mesh_folder)?.acknowledged();
    let has_links = membership.is_incumbent() || membership.rehearsed >= Some(acknowledged);
    let mesh = MeshFolder(settings.mesh_folder.clone()).mesh()?;
    let (name, roster) = (membership.name.clone(), &mut membership.roster);
    roster.hubs = vec![Failover::address(name.clone(), settings, &mesh)];
    (roster.epoch, roster.active) = (roster.epoch + EPOCH_LEAP, Some(name));
    membership.served = has_links.then_some(roster.epoch);
    file::as_owner_of(data, || membership.write(data))?;
    drop(no_control);

    println!("{} is now the only hub.", membership.name);
    match has_links {
        true => {
            println!("It forwards the Links that its kernel has, until the database says more.")
        }
        false => println!("Its kernel is behind, so it forwards nothing until it has a database."),
    }
    if !service::start_units(&CONTROL)? {
        println!("Next: start `smm-control serve`.");
    }
    Ok(())
}
