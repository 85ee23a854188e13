//! `smm-control store move`

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Uid;
use serde_json::json;
use smm_daemon::{file, service};
use smm_model::mesh::files;
use smm_model::text::without_bom;

use super::contents::current_snapshot;
use super::destination::{Destination, JOURNALS};
use super::workspace::Workspace;
use crate::clock::SystemClock;
use crate::failover::Membership;
use crate::reconcile::MeshFolder;
use crate::serve;
use crate::settings::Settings;
use crate::store::{self, Author, Location, Server, SoleUse, Store, Witness};

const CONTROL: [&str; 1] = ["smm-control.service"];

#[derive(clap::Args)]
pub struct Options {
    /// postgres://USER@HOST/DATABASE, or sqlite
    #[arg(value_name = "URL|sqlite")]
    target: String,
    /// Read the password from this file, so that other users cannot see it
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Delete what an earlier move has left in that PostgreSQL database
    #[arg(long)]
    replace: bool,
}

pub fn run(settings: &Settings, options: &Options) -> Result<()> {
    ensure!(Uid::effective().is_root(), "store move must run as root; use sudo");
    MeshFolder(settings.mesh_folder.clone()).mesh()?;
    let (data, target) = (&settings.data_folder, options.location()?);
    let source = Location::read(data)?;
    if source == target {
        println!("The database is in {target} already; nothing changed.");
        return Ok(());
    }
    require_alone(data)?;
    if let Location::Postgres(server) = &target {
        ensure!(
            source.to_string() != target.to_string(),
            "the database is there already; to change the password or the CA, edit {}",
            data.join(store::LOCATION_FILE).display()
        );
        let is_free = options.replace || SoleUse::take(server)?.is_blank()?;
        ensure!(is_free, "{server} holds a hub's data; if no hub uses that, --replace deletes it");
    }
    let workspace = Workspace::open(settings, settings.backup.recipients.clone())?;
    service::stop_units(&CONTROL)?;
    let moved = carry(settings, &source, &target, &workspace);
    let started = service::start_units(&CONTROL);
    moved?;
    println!("The database is now in {target}, and every row was checked.");
    match source {
        Location::File => {
            println!("The old one is kept as {}.", moved_aside(data, store::FILE).display())
        }
        Location::Postgres(old) => {
            println!("{old} is no longer used, and still holds the old data.")
        }
    }
    if !started? {
        println!("Next: start `smm-control serve`.");
    }
    Ok(())
}

/// The other hubs would go on with the database that this one leaves.
pub fn require_alone(data: &Path) -> Result<()> {
    let membership = file::as_owner_of(data, || Membership::read(data))?;
    let others = Vec::from_iter(membership.others().map(|hub| hub.name.as_str())).join(", ");
    ensure!(
        others.is_empty(),
        "this hub shares its database with {others}; first `smm hub remove` those, or run `smm-control alone`"
    );
    Ok(())
}

/// Control may read the WireGuard key only where it may have to hand it to a standby.
pub fn set_key_mode(mesh_folder: &Path, location: &Location) -> Result<()> {
    let (path, mode) =
        (mesh_folder.join(files::PRIVATE_KEY), location.server().map_or(0o600, |_| 0o640));
    fs::set_permissions(&path, Permissions::from_mode(mode))
        .with_context(|| format!("cannot set the mode of {}", path.display()))
}

fn carry(
    settings: &Settings,
    source: &Location,
    target: &Location,
    workspace: &Workspace,
) -> Result<()> {
    let (data, mut record) = (&settings.data_folder, 0);
    let mut switch = || {
        let no_control = serve::claim(data).context("stop smm-control first")?;
        let destination = Destination::prepare(target, data, || {
            let (copy, ready) = (workspace.scratch("copy")?, workspace.scratch("ready")?);
            current_snapshot(settings, &copy)?;
            let by = Author::named(&std::env::var("SUDO_USER").unwrap_or("root".into()));
            let details = json!({"from": source.to_string(), "to": target.to_string()});
            record = Store::open(&copy, Arc::new(SystemClock))?.write(|db| {
                db.require_sound()?;
                db.audit(&by, "store.move", "mesh", details).and_then(|()| db.newest_record())
            })?;
            store::snapshot(&copy, &ready).map(|()| ready)
        })?;
        if let Destination::Postgres { sole_use, .. } = &destination {
            sole_use.forget_hubs()?;
        }
        destination.commit(data).map(|()| no_control)
    };
    let _no_control = switch().with_context(|| format!("the database stays in {source}"))?;
    let tidy = || {
        // The old database lacks this record, and so can never pass for the live one.
        Witness::read(&settings.mesh_folder)?.note(record, None);
        for name in [store::FILE].into_iter().chain(JOURNALS).filter(|_| *source == Location::File)
        {
            let (path, aside) = (data.join(name), moved_aside(data, name));
            file::as_owner_of(data, || match path.try_exists()? {
                true => Ok(fs::rename(&path, aside)?),
                false => file::remove(&aside).map(drop),
            })?;
        }
        set_key_mode(&settings.mesh_folder, target)
    };
    tidy()
        .with_context(|| format!("the database is now in {target}, but the move is not tidied up"))
}

fn moved_aside(data: &Path, name: &str) -> PathBuf {
    data.join(format!("moved-{name}"))
}

impl Options {
    fn location(&self) -> Result<Location> {
        if self.target.eq_ignore_ascii_case("sqlite") {
            return Ok(Location::File);
        }
        let server = Server::parse(&self.target)?;
        let Some(path) = &self.password_file else { return Ok(Location::Postgres(server)) };
        let text = fs::read_to_string(path).context("cannot read what --password-file names")?;
        match Vec::from_iter(without_bom(&text).lines().filter(|line| !line.trim().is_empty()))[..]
        {
            [password] => Ok(Location::Postgres(server.with_password(password.into()))),
            _ => bail!("the file that --password-file names must hold one line"),
        }
    }
}
