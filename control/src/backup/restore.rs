//! `smm-control restore`

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde_json::json;
use smm_daemon::file;
use smm_daemon::service;
use smm_daemon::wireguard::Interface;
use smm_model::mesh::{Mesh, files};
use smm_model::text::count;

use super::archive::{self, Unpacked};
use super::audit;
use super::comparison::Openings;
use super::contents::{add_barriers, copy_from_data, copy_roots_files, roots_files};
use super::destination::{Destination, JOURNALS};
use super::workspace::Workspace;
use super::{encryption, moving};
use crate::clock::SystemClock;
use crate::commands::restore::Restore;
use crate::diagnostics::doctor::UNITS;
use crate::diagnostics::status::dropped_links;
use crate::failover::Membership;
use crate::identity::authority;
use crate::identity::ca_file::CaFile;
use crate::reconcile::MeshFolder;
use crate::settings::{self, Settings};
use crate::store::{self, Author, Location, Store, Witness};
use crate::{init, serve};

const DAEMONS: [&str; 2] = ["smm-control.service", "smm-firewall.service"];

#[derive(clap::Args)]
pub struct Options {
    /// A file that `smm-control backup` wrote
    archive: PathBuf,
    /// For an encrypted backup, the file with its age private key
    #[arg(long, short, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Also bring back what the hub has closed or revoked since the backup
    #[arg(long)]
    revive: bool,
    /// Restore into SQLite, as when the hub's PostgreSQL is gone for good
    #[arg(long)]
    sqlite: bool,
    /// List what it would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(settings: &Settings, options: &Options) -> Result<()> {
    let &Options { archive: ref path, ref identity, revive, sqlite, dry_run, yes } = options;
    ensure!(Uid::effective().is_root(), "restore must run as root; use sudo");
    let refused = || format!("nothing was restored from {}", path.display());
    let (content, of_identity) =
        encryption::open(path, identity.as_deref()).with_context(refused)?;
    let own = &settings.backup.recipients;
    let workspace =
        Workspace::open(settings, if own.is_empty() { of_identity } else { own.clone() })?;
    let unpacked = workspace.scratch("unpacked")?;
    show_step("Checking the archive");
    let Unpacked { made_at, mesh, store } =
        archive::unpack(content, &unpacked).with_context(refused)?;
    let endpoint = mesh.endpoint.clone();
    let mesh = keep_own_place(settings, mesh, &unpacked).with_context(refused)?;
    if sqlite {
        moving::require_alone(&settings.data_folder).with_context(refused)?;
    }
    let text = file::read(&unpacked.join(archive::SETTINGS))?.unwrap_or_default();
    let restored = Settings::with_environment(&text).with_context(refused)?;
    let location = if sqlite { Location::File } else { Location::read(&restored.data_folder)? };
    init::refuse_node().with_context(refused)?;
    init::refuse_overlap(mesh.network, "restore on a machine without that network")
        .with_context(refused)?;

    println!("This backup is of the hub {endpoint}, from {made_at:.0}.");
    if keep_later_ca(settings, &workspace.scratch("ca")?, &unpacked)? {
        println!("The CA has been rotated since, and stays as it is now.");
    }
    let restore = Restore { made_at, last_record: store.read(|db| db.newest_record())? };
    let present = copy_of(&settings.data_folder, &workspace, "present").ok();
    let acknowledged = Witness::read(&settings.mesh_folder).map_or(0, |it| it.acknowledged());
    let copy = copy_of(&unpacked, &workspace, "preview")?;
    preview(&restore, &copy, present.as_ref(), acknowledged, revive)?;
    if !own.is_empty() && restored.backup.recipients != *own {
        eprintln!(
            "warning: the backup's settings have another Control__BackupRecipients, or none; set it again after the restore"
        );
    }
    if dry_run {
        println!("This was a dry run; nothing changed.");
        return Ok(());
    }
    ensure!(yes || is_confirmed()?, "not confirmed; nothing changed");
    let actor = std::env::var("SUDO_USER").unwrap_or("root".into());
    let finish = || {
        keep_later_ca(settings, &workspace.scratch("stopped-ca")?, &unpacked)?;
        let present = copy_of(&settings.data_folder, &workspace, "stopped");
        let (lost, is_read) = audit::carry_over(&present, &store, &settings.mesh_folder)?;
        restore.end_what_was_under_way(&store)?;
        if let (Ok(present), true) = (&present, is_read && !revive) {
            restore.keep_closed(&store, present)?;
        }
        let carried = present.as_ref().ok().filter(|_| lost.is_none()).and_then(|present| {
            present.read(|it| store.write(|db| db.restore_access_history(made_at, Some(it)))).ok()
        });
        if carried.is_none() {
            store.write(|db| db.restore_access_history(made_at, None))?;
        }
        store.write(|db| {
            db.begin_new_history()?;
            db.emit("hub.restored", "mesh", &json!({"madeAt": made_at}))?;
            db.audit(
                &Author::named(&actor),
                "hub.restore",
                "mesh",
                json!({"madeAt": made_at, "lost": lost, "revive": revive}),
            )
        })?;
        lost.inspect(|lost| eprintln!("warning: {lost}"));
        if let dropped @ 1.. = store.read(dropped_links)? {
            let links = count(dropped, "Link");
            eprintln!(
                "warning: the policy file has dropped {links}, still open; `smm apply` closes that"
            );
        }
        let ready = workspace.scratch("ready")?;
        store::snapshot(&unpacked, &ready).map(|()| ready)
    };

    show_step("Stopping the hub");
    service::stop_units(&DAEMONS)?;
    show_step("Saving its present state, and preparing the database");
    let prepared = prepare(settings, &restored, &location, &workspace, finish);
    let (locks, database) =
        prepared.with_context(refused).inspect_err(|_| drop(service::start_units(&DAEMONS)))?;
    let replaced = replace(&restored, &unpacked, database);
    replaced.and_then(|()| moving::set_key_mode(&restored.mesh_folder, &location)).context(
        "the restore is half done, so the hub is left stopped; mend the cause and run it again",
    )?;
    drop(locks);
    show_step("Starting the hub");
    let started = service::start_units(&UNITS);
    println!("Restored. Nodes look for the hub at {}, so that must lead here.", mesh.endpoint);
    if let Some(ports) = mesh.forwarding(restored.api_port) {
        println!("The router must forward {ports} on this machine.");
    }
    if smm_daemon::copies::disabled_at(&restored.mesh_folder).is_some() {
        println!("The mesh is disabled; `smm-firewall enable` brings it back.");
    }
    if !started? {
        println!("Next: start `smm-firewall run` and `smm-control serve`.");
    }
    Ok(())
}

/// The backup may be another hub's. One that has had a standby keeps its own endpoint and settings.
fn keep_own_place(settings: &Settings, archived: Mesh, unpacked: &Path) -> Result<Mesh> {
    let (data, folder) = (&settings.data_folder, MeshFolder(settings.mesh_folder.clone()));
    if !data.exists() || file::as_owner_of(data, || Membership::read(data))?.roster.hubs.is_empty()
    {
        return Ok(archived);
    }
    let own = folder.mesh()?;
    if own.hub_public_key != archived.hub_public_key {
        return moving::require_alone(data).map(|()| archived);
    }
    for (name, path) in
        [(files::MESH, folder.0.join(files::MESH)), (archive::SETTINGS, settings::FILE.into())]
    {
        file::replace(&unpacked.join(name), file::read(&path)?.unwrap_or_default(), 0o600)?;
    }
    Ok(own)
}

/// The backup's CA would lock out all who have moved on from it, and accept its own certificates again.
fn keep_later_ca(settings: &Settings, scratch: &Path, unpacked: &Path) -> Result<bool> {
    let read = |folder: &Path| {
        CaFile::parse(&file::read(&folder.join(authority::FILE))?.unwrap_or_default())
    };
    let present = copy_from_data(&settings.data_folder, authority::FILE, scratch)
        .and_then(|()| read(scratch));
    let archived = read(unpacked)?;
    let is_later = present.is_ok_and(|present| present.is_later_than(&archived));
    if is_later {
        fs::rename(scratch.join(authority::FILE), unpacked.join(authority::FILE))?;
    }
    Ok(is_later)
}

fn show_step(step: &str) {
    if io::stderr().is_terminal() {
        eprintln!("{step}...");
    }
}

fn is_confirmed() -> Result<bool> {
    let action = "replace this hub's state with the backup";
    ensure!(
        io::stdin().is_terminal(),
        "this would {action}, and there is no terminal to ask on; --yes goes ahead without asking"
    );
    eprint!("Really {action}? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
}

/// Says what the restore will do, by doing it to a copy.
fn preview(
    restore: &Restore,
    copy: &Store,
    present: Option<&Store>,
    acknowledged: u64,
    revive: bool,
) -> Result<()> {
    restore.end_what_was_under_way(copy)?;
    let then = copy.read(Openings::of)?;
    // A database that is absent or damaged lets nothing in.
    let (present, now) = present.and_then(|it| Some((it, it.read(Openings::of).ok()?))).unzip();
    let newest = present.and_then(|present| present.read(|db| db.newest_record()).ok());
    // Nor does one that has gone back, which may take a disabled Link for open.
    let now = now.filter(|_| newest >= Some(acknowledged));
    if !revive && newest < Some(restore.last_record.max(acknowledged)) {
        println!(
            "This machine cannot tell what has been closed or revoked since, so read the list with care."
        );
    }
    present.filter(|_| !revive).map_or(Ok(()), |present| restore.keep_closed(copy, present))?;
    let (after, now) = (copy.read(Openings::of)?, now.unwrap_or_default());
    if !revive {
        list(
            "The hub has closed these since, and they stay closed unless you add --revive",
            then.beyond(&after),
        );
    }
    list("Restoring it brings back to life", after.beyond(&now));
    list("It does not hold, so these end", now.beyond(&after));
    Ok(())
}

fn copy_of(folder: &Path, workspace: &Workspace, name: &str) -> Result<Store> {
    let copy = workspace.scratch(name)?;
    store::snapshot(folder, &copy)?;
    Store::open(&copy, Arc::new(SystemClock))
}

fn list(heading: &str, lines: Vec<String>) {
    println!("{heading}:{}", if lines.is_empty() { " nothing" } else { "" });
    lines.iter().for_each(|line| println!("  {line}"));
}

/// All that needs room or can be refused. It changes nothing that the hub runs on, and gives the
/// locks that keep the daemons out and the new database, not yet in place. `finish` makes that
/// database, once control can no longer write to the present one.
fn prepare(
    present: &Settings,
    settings: &Settings,
    location: &Location,
    workspace: &Workspace,
    finish: impl FnOnce() -> Result<PathBuf>,
) -> Result<([File; 2], Destination)> {
    init::make_folders(settings)?;
    smm_daemon::barriers::read(&settings.mesh_folder)?;
    let data = &settings.data_folder;
    let no_control = serve::claim(data).context("stop smm-control first")?;
    let mesh_lock = settings.mesh_folder.join(files::LOCK);
    let no_repair = archive::create(&mesh_lock).or_else(|_| File::open(&mesh_lock))?;
    no_repair.lock()?;

    let database = Destination::prepare(location, data, || {
        // What cannot be made into a sound archive is kept as it is.
        if let Ok(archive) = workspace.back_up(present, "smm-replaced-") {
            println!(
                "What it replaces is kept in {}; restoring that undoes this.",
                archive.display()
            );
        } else {
            keep_files(settings, workspace)?;
        }
        finish()
    })?;
    Ok(([no_control, no_repair], database))
}

fn keep_files(settings: &Settings, workspace: &Workspace) -> Result<()> {
    let kept = workspace.scratch("kept")?;
    for name in [store::FILE, JOURNALS[0], authority::FILE] {
        copy_from_data(&settings.data_folder, name, &kept)?;
    }
    if Location::read(&settings.data_folder).is_ok_and(|it| it.server().is_some()) {
        // It may be out of reach, or empty.
        let _ = store::snapshot(&settings.data_folder, &kept);
    }
    copy_roots_files(settings, &kept)?;
    if fs::read_dir(&kept)?.next().is_some() {
        let place = workspace.keep(&kept, "replaced-")?;
        println!("The files that it replaces are kept in {}.", place.display());
    }
    Ok(())
}

/// If it is cut off, running it again finishes the job.
fn replace(settings: &Settings, unpacked: &Path, database: Destination) -> Result<()> {
    // Without the interface, smm-firewall starts cold, and no present Link meets a restored peer.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    runtime.block_on(async { Interface::connect()?.remove().await })?;
    for (name, path, mode) in roots_files(settings) {
        match file::read(&unpacked.join(name))? {
            Some(text) => file::replace(&path, text, mode)?,
            // Nothing but `enable` undoes a disable.
            None if name == files::DISABLED => {}
            None => drop(file::remove(&path)?),
        }
    }
    // Nothing but `unblock` lifts a block, and a cut that waited for the database now gets one.
    add_barriers(unpacked, &settings.mesh_folder)?;
    let (data, authority) = (&settings.data_folder, fs::read(unpacked.join(authority::FILE))?);
    file::as_owner_of(data, || file::replace(&data.join(authority::FILE), authority, 0o600))?;
    database.commit(data)
}
