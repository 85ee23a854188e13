//! `smm-control backup` and `smm-control restore`, which run as root.
//!
//! Control's user owns the data folder and may have planted links in it, so root goes in only with
//! that user's rights. All else that root touches must be root's alone.

mod archive;
mod audit;
mod revival;

pub mod restore;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use smm_daemon::{barriers, file};
use smm_model::Time;
use smm_model::barrier::Barriers;
use smm_model::mesh::files;
use tempfile::TempDir;

use crate::identity::authority;
use crate::reconcile::MeshFolder;
use crate::settings::{self, Settings};
use crate::store::{self, Witness};

const SCHEDULED: &str = "smm-daily-";
const BY_HAND: &str = "smm-";
const SUFFIX: &str = ".tar.gz";

/// With `scheduled`, older scheduled archives are deleted and the copy command runs.
pub fn run(settings: &Settings, scheduled: bool) -> Result<()> {
    ensure!(Uid::effective().is_root(), "backup must run as root; use sudo");
    let mesh_folder = MeshFolder(settings.mesh_folder.clone());
    if scheduled && mesh_folder.mesh_if_any()?.is_none() {
        return Ok(());
    }
    mesh_folder.mesh()?;
    let desk = Desk::open(&settings.backup.folder)?;
    let path = desk.back_up(settings, if scheduled { SCHEDULED } else { BY_HAND })?;
    println!("{}", path.display());
    file::replace(
        &settings.mesh_folder.join(files::LAST_BACKUP),
        format!("{}\n", Time::now()),
        0o640,
    )?;
    if scheduled {
        rotate(&settings.backup.folder, settings.backup.kept, &path)?;
        settings.backup.command.iter().try_for_each(|command| copy_away(command, &path))?;
    }
    Ok(())
}

/// The backup folder, held for one command, and a place in it that is gone afterwards.
struct Desk {
    work: TempDir,
    folder: PathBuf,
    lock: File,
}

impl Desk {
    const WORK: &str = ".work-";

    fn open(folder: &Path) -> Result<Self> {
        // They would come along into control's folder.
        nix::unistd::setgroups(&[]).context("cannot give up root's groups")?;
        require_roots_alone(folder)?;
        if !folder.exists() {
            file::make_folder(folder, (0, 0), 0o700)?;
        }
        let lock = File::open(folder).and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.with_context(|| format!("cannot open {}", folder.display()))?;
        // A command that was killed has left keys behind.
        named(folder, Self::WORK)?.iter().try_for_each(fs::remove_dir_all)?;
        let work = TempDir::with_prefix_in(Self::WORK, folder)?;
        file::make_folder(work.path(), (0, 0), 0o700)?;
        Ok(Self { work, folder: folder.into(), lock })
    }

    fn back_up(&self, settings: &Settings, prefix: &str) -> Result<PathBuf> {
        let (gathered, draft) = (self.scratch("gathered")?, self.work.path().join("archive"));
        gather(settings, &gathered)?;
        archive::write(&gathered, &draft)?;
        fs::remove_dir_all(gathered)?;
        archive::unpack(&draft, &self.scratch("verified")?).context("the new archive is faulty")?;
        let path = self.fresh_name(prefix, SUFFIX);
        fs::rename(draft, &path).and_then(|()| self.lock.sync_all())?;
        Ok(path)
    }

    fn scratch(&self, name: &str) -> Result<PathBuf> {
        let path = self.work.path().join(name);
        file::make_folder(&path, (0, 0), 0o700).map(|()| path)
    }

    /// Names sort by age.
    fn fresh_name(&self, prefix: &str, suffix: &str) -> PathBuf {
        loop {
            let stamp = format!("{:.0}", Time::now()).replace(':', "");
            match self.folder.join(format!("{prefix}{stamp}{suffix}")) {
                path if path.exists() => std::thread::sleep(Duration::from_millis(200)),
                path => return path,
            }
        }
    }
}

/// Where each file of an archive lives, apart from those of the data folder.
fn roots_files(settings: &Settings) -> Vec<(&'static str, PathBuf, u32)> {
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

fn gather(settings: &Settings, into: &Path) -> Result<()> {
    let data = &settings.data_folder;
    // A cut leaves its file only once the database has it, so in this order one of them holds it.
    add_barriers(&settings.mesh_folder, into)?;
    let (witness, database) = (Witness::read(&settings.mesh_folder)?, data.join(store::FILE));
    file::as_owner_of(data, || witness.require_current(&database))
        .context("no backup was made, so that no good one is pushed out")?;
    ensure!(database.exists(), "there is no database yet; start smm-control first");
    store::snapshot(data, into)?;
    copy_from_data(data, authority::FILE, into)?;
    copy_roots_files(settings, into)
}

/// Adds one folder's blocks and cuts to another's.
fn add_barriers(from: &Path, to: &Path) -> Result<()> {
    let Barriers { blocks, cuts } = barriers::read(from)?;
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

fn copy_roots_files(settings: &Settings, into: &Path) -> Result<()> {
    for (name, path, _) in roots_files(settings) {
        if let Some(text) = file::read(&path)? {
            file::replace(&into.join(name), text, 0o600)?;
        }
    }
    Ok(())
}

/// Copies a file of control's, if there is one.
fn copy_from_data(folder: &Path, name: &str, into: &Path) -> Result<()> {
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

/// The newest stays whatever its name, since the clock may have been ahead before.
fn rotate(folder: &Path, kept: usize, newest: &Path) -> Result<()> {
    let others = named(folder, SCHEDULED)?.into_iter().filter(|path| path != newest);
    let archives = others.filter(|path| path.to_string_lossy().ends_with(SUFFIX));
    archives.rev().skip(kept - 1).try_for_each(|path| file::remove(&path).map(drop))
}

fn named(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let ours =
        entries.iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = ours.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

fn copy_away(command: &Path, archive: &Path) -> Result<()> {
    let run = || {
        require_roots_alone(command)?;
        let status = Command::new(command).arg(archive).stdout(io::stderr()).status()?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    };
    run().with_context(|| {
        format!("the archive is made, but Control__BackupCommand ({}) failed", command.display())
    })
}

/// Refuses a path that anybody but root could change or redirect, as far as it exists.
fn require_roots_alone(path: &Path) -> Result<()> {
    let real = path.ancestors().find_map(|part| part.canonicalize().ok()).unwrap_or_default();
    for part in path.ancestors().chain(real.ancestors()) {
        let Ok(found) = part.symlink_metadata() else { continue };
        // In a sticky folder such as /tmp, what is root's stays so.
        let is_shared = found.mode() & 0o022 != 0 && !found.is_symlink();
        let is_sticky_above = found.mode() & 0o1000 != 0 && part != path && part != real;
        ensure!(
            found.uid() == 0 && (!is_shared || is_sticky_above),
            "{} can be changed by users other than root; `chown root` and `chmod go-w` it, or choose another path than {}",
            part.display(),
            path.display()
        );
    }
    Ok(())
}
