//! `smm-control restore`

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde_json::json;
use smm_api::RequestState;
use smm_daemon::file::{self, Draft};
use smm_daemon::service;
use smm_daemon::wireguard::Interface;
use smm_model::mesh::files;

use super::archive::{self, Unpacked};
use super::revival::Access;
use super::{Desk, add_barriers, audit, copy_from_data, copy_roots_files, roots_files};
use crate::access::requests;
use crate::clock::SystemClock;
use crate::identity::authority;
use crate::settings::Settings;
use crate::store::{self, Store};
use crate::{init, serve};

const DAEMONS: [&str; 2] = ["smm-control.service", "smm-firewall.service"];
const JOURNALS: [&str; 2] = ["control.db-wal", "control.db-shm"];

pub fn run(settings: &Settings, path: &Path, yes: bool) -> Result<()> {
    ensure!(Uid::effective().is_root(), "restore must run as root; use sudo");
    let desk = Desk::open(&settings.backup.folder)?;
    let unpacked = desk.scratch("unpacked")?;
    let refused = || format!("nothing was restored from {}", path.display());
    let Unpacked { made_at, mesh, store } =
        archive::unpack(path, &unpacked).with_context(refused)?;
    let text = file::read(&unpacked.join(archive::SETTINGS))?.unwrap_or_default();
    let restored = Settings::with_environment(&text).with_context(refused)?;
    init::refuse_node().with_context(refused)?;
    init::refuse_overlap(mesh.network, "restore on a machine without that network")
        .with_context(refused)?;

    println!("This backup is of the hub {}, from {made_at:.0}.", mesh.endpoint);
    // Their jobs may be long over, and an operator may have denied or cut them since.
    store.write(|db| {
        db.resume_clock_from(made_at)?;
        let open = db.open_requests(None)?;
        requests::end_all(db, open, RequestState::Ended, "the hub was restored from a backup")
    })?;
    let present = copy_of_present(settings, &desk, "present");
    // A database that is absent or damaged lets nothing in.
    let now = present.and_then(|present| Ok(present.read(Access::of)?)).unwrap_or_default();
    let then = store.read(Access::of)?;
    list("Restoring it brings back to life", then.beyond(&now));
    list("It does not hold, so these end", now.beyond(&then));
    ensure!(yes || is_confirmed()?, "not confirmed; nothing changed");
    let actor = std::env::var("SUDO_USER").unwrap_or("root".into());
    let finish = || {
        let present = copy_of_present(settings, &desk, "stopped");
        let lost = audit::carry_over(present, &store, &settings.mesh_folder)?;
        store.write(|db| {
            crate::orders::abort_all(db)?;
            db.begin_new_history()?;
            db.emit("hub.restored", "mesh", &json!({"madeAt": made_at}))?;
            db.audit(&actor, "hub.restore", "mesh", &json!({"madeAt": made_at, "lost": lost}))
        })?;
        lost.inspect(|lost| eprintln!("warning: {lost}"));
        let ready = desk.scratch("ready")?;
        store::snapshot(&unpacked, &ready).map(|()| ready.join(store::FILE))
    };

    service::stop_units(&DAEMONS)?;
    let prepared = prepare(settings, &restored, &desk, finish);
    let (locks, database) =
        prepared.with_context(refused).inspect_err(|_| drop(service::start_units(&DAEMONS)))?;
    replace(&restored, &unpacked, database).context(
        "the restore is half done, so the hub is left stopped; mend the cause and run it again",
    )?;
    drop(locks);
    let started = service::start_units(&init::UNITS);
    println!("Restored. Nodes look for the hub at {}, so that must lead here.", mesh.endpoint);
    if restored.mesh_folder.join(files::DISABLED).exists() {
        println!("The mesh is disabled; `smm-firewall enable` brings it back.");
    }
    if !started? {
        println!("Next: start `smm-firewall run` and `smm-control serve`.");
    }
    Ok(())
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

fn copy_of_present(settings: &Settings, desk: &Desk, name: &str) -> Result<Store> {
    let copy = desk.scratch(name)?;
    store::snapshot(&settings.data_folder, &copy)?;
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
    desk: &Desk,
    finish: impl FnOnce() -> Result<PathBuf>,
) -> Result<([File; 2], Draft)> {
    init::make_folders(settings)?;
    smm_daemon::barriers::read(&settings.mesh_folder)?;
    let data = &settings.data_folder;
    let no_control = serve::claim(data).context("stop smm-control first")?;
    let mesh_lock = settings.mesh_folder.join(files::LOCK);
    let no_repair = archive::create(&mesh_lock).or_else(|_| File::open(&mesh_lock))?;
    no_repair.lock()?;

    // What cannot be made into a sound archive is kept as it is.
    if let Ok(archive) = desk.back_up(present, "smm-replaced-") {
        println!("What it replaces is kept in {}; restoring that undoes this.", archive.display());
    } else {
        keep_files(settings, desk)?;
    }
    let mut database = File::open(finish()?)?;
    let draft = file::as_owner_of(data, || {
        let mut draft = file::draft(&data.join(store::FILE), 0o600)?;
        io::copy(&mut database, &mut draft).and_then(|_| draft.sync_all())?;
        Ok(draft)
    });
    Ok((
        [no_control, no_repair],
        draft.with_context(|| format!("cannot write in {}", data.display()))?,
    ))
}

fn keep_files(settings: &Settings, desk: &Desk) -> Result<()> {
    let kept = desk.scratch("kept")?;
    for name in [store::FILE, JOURNALS[0], authority::FILE] {
        copy_from_data(&settings.data_folder, name, &kept)?;
    }
    copy_roots_files(settings, &kept)?;
    if fs::read_dir(&kept)?.next().is_some() {
        let place = desk.fresh_name("replaced-", "");
        fs::rename(kept, &place).and_then(|()| desk.lock.sync_all())?;
        println!("The files that it replaces are kept in {}.", place.display());
    }
    Ok(())
}

/// If it is cut off, running it again finishes the job.
fn replace(settings: &Settings, unpacked: &Path, database: Draft) -> Result<()> {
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
    file::as_owner_of(data, || {
        file::replace(&data.join(authority::FILE), authority, 0o600)?;
        JOURNALS.iter().try_for_each(|name| file::remove(&data.join(name)).map(drop))?;
        Ok(database.commit()?)
    })
}
