//! The files that a backup holds, and where each lives on the hub.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use smm_daemon::{barriers, copies, file};
use smm_model::mesh::files;

use super::archive;
use crate::clock::SystemClock;
use crate::identity::authority;
use crate::settings::{self, Settings};
use crate::store::{self, Location, Store, Unfit, Witness};

/// Where each file of an archive lives, apart from those of the data folder.
pub fn roots_files(settings: &Settings) -> Vec<(&'static str, PathBuf, u32)> {
    let of_mesh = [
        (files::PRIVATE_KEY, 0o600),
        (files::ENDPOINTS, 0o600),
        (files::NODES, 0o640),
        (files::MESH, 0o640),
        (files::DISABLED, 0o640),
    ];
    let of_mesh = of_mesh.map(|(name, mode)| (name, settings.mesh_folder.join(name), mode));
    [(archive::SETTINGS, settings::FILE.into(), 0o644)].into_iter().chain(of_mesh).collect()
}

pub fn gather(settings: &Settings, into: &Path) -> Result<()> {
    let data = &settings.data_folder;
    // A cut leaves its file only once the database has it, so in this order one of them holds it.
    add_barriers(&settings.mesh_folder, into)?;
    current_snapshot(settings, into).map_err(|error| match error.is::<Unfit>() {
        true => error.context("no backup was made, so that no good one is pushed out"),
        false => error,
    })?;
    copy_from_data(data, authority::FILE, into)?;
    copy_roots_files(settings, into)
}

/// As [`store::snapshot`], but it refuses a database that has gone back.
pub fn current_snapshot(settings: &Settings, into: &Path) -> Result<()> {
    let (data, witness) = (&settings.data_folder, Witness::read(&settings.mesh_folder)?);
    if let Location::Postgres(server) = Location::read(data)? {
        store::snapshot(data, into)?;
        let newest = Store::open(into, Arc::new(SystemClock))?.read(|db| db.newest_record())?;
        return witness.require_record(&server, Some(newest));
    }
    let database = data.join(store::FILE);
    file::as_owner_of(data, || witness.require_current(&database))?;
    ensure!(database.exists(), "there is no database yet; start smm-control first");
    store::snapshot(data, into)
}

/// Adds one folder's blocks, copies and cuts to another's.
pub fn add_barriers(from: &Path, to: &Path) -> Result<()> {
    let (blocks, cuts) = (barriers::own_blocks(from)?, barriers::cuts(from)?);
    let copied = copies::read(from)?;
    copies::edit(to, |kept| {
        kept.merge(&copied, &[]);
        Ok(())
    })?;
    barriers::edit_blocks(to, |kept| {
        let new = blocks.into_iter().filter(|new| !kept.iter().any(|it| it.subject == new.subject));
        kept.extend(new.collect::<Vec<_>>());
        Ok(())
    })?;
    let edited = barriers::edit_cuts(to, |kept| {
        kept.extend(cuts.into_iter().filter(|new| !kept.contains(new)).collect::<Vec<_>>());
        Ok(())
    });
    edited.map(drop)
}

pub fn copy_roots_files(settings: &Settings, into: &Path) -> Result<()> {
    for (name, path, _) in roots_files(settings) {
        if let Some(text) = file::read(&path)? {
            file::replace(&into.join(name), text, 0o600)?;
        }
    }
    Ok(())
}

/// Copies a file of control's, if there is one.
pub fn copy_from_data(folder: &Path, name: &str, into: &Path) -> Result<()> {
    let path = folder.join(name);
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    let open = || Ok(File::options().read(true).custom_flags(flags).open(&path));
    let copy = || -> Result<()> {
        let mut source = match file::as_owner_of(folder, open)? {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            source => source?,
        };
        ensure!(source.metadata()?.is_file(), "it is no regular file");
        let mut copy = archive::create(&into.join(name))?;
        Ok(io::copy(&mut source, &mut copy).and_then(|_| copy.sync_all())?)
    };
    copy().with_context(|| format!("cannot copy {}", path.display()))
}
