//! The backup folder, held for one command, and a place in it that is gone afterwards.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_daemon::file;
use smm_model::Time;
use tempfile::TempDir;

use super::contents::gather;
use super::{archive, encryption};
use crate::settings::{Recipient, Settings};

pub const SUFFIX: &str = ".tar.gz";

/// Beside the mesh folder, and so on the disk that has the hub's keys anyway.
const CLEAR_WORK: &str = "backup-work";

pub struct Workspace {
    output: Place,
    /// For all that is not encrypted, if backups are: the backup folder may be somebody else's disk.
    apart: Option<Place>,
    recipients: Vec<Recipient>,
}

/// A locked folder, with a temporary one in it.
struct Place {
    work: TempDir,
    folder: PathBuf,
    lock: File,
}

impl Workspace {
    pub fn open(settings: &Settings, recipients: Vec<Recipient>) -> Result<Self> {
        // They would come along into control's folder.
        nix::unistd::setgroups(&[]).context("cannot give up root's groups")?;
        let output = Place::open(&settings.backup.folder)?;
        let beside = settings.mesh_folder.with_file_name(CLEAR_WORK);
        // Opening it also clears what a killed command has left there.
        let apart = (!recipients.is_empty() || beside.exists()).then(|| Place::open(&beside));
        let apart = apart.transpose()?.filter(|_| !recipients.is_empty());
        Ok(Self { output, apart, recipients })
    }

    pub fn back_up(&self, settings: &Settings, prefix: &str) -> Result<PathBuf> {
        let (gathered, draft) = (self.scratch("gathered")?, self.clear().join("archive"));
        gather(settings, &gathered)?;
        archive::write(&gathered, &draft)?;
        fs::remove_dir_all(gathered)?;
        archive::unpack(File::open(&draft)?, &self.scratch("verified")?)
            .context("the new archive is faulty")?;
        self.publish(&draft, prefix, SUFFIX)
    }

    /// Moves a scratch folder to the backup folder, as one archive if it must be encrypted.
    pub fn keep(&self, files: &Path, prefix: &str) -> Result<PathBuf> {
        if self.recipients.is_empty() {
            return self.publish(files, prefix, "");
        }
        let packed = self.clear().join("packed");
        archive::write_loose(files, &packed)?;
        self.publish(&packed, prefix, SUFFIX)
    }

    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let path = self.clear().join(name);
        file::make_folder(&path, (0, 0), 0o700).map(|()| path)
    }

    fn clear(&self) -> &Path {
        self.apart.as_ref().unwrap_or(&self.output).work.path()
    }

    fn publish(&self, clear: &Path, prefix: &str, suffix: &str) -> Result<PathBuf> {
        if self.recipients.is_empty() {
            return self.output.take_in(clear, prefix, suffix);
        }
        let encrypted = self.output.work.path().join(format!("{prefix}encrypted"));
        encryption::encrypt(clear, &self.recipients, &encrypted)?;
        self.output.take_in(&encrypted, prefix, &format!("{suffix}{}", encryption::SUFFIX))
    }
}

impl Place {
    const WORK: &str = ".work-";

    fn open(folder: &Path) -> Result<Self> {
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

    /// Under a fresh name. Names sort by age.
    fn take_in(&self, draft: &Path, prefix: &str, suffix: &str) -> Result<PathBuf> {
        loop {
            let stamp = format!("{:.0}", Time::now()).replace(':', "");
            let path = self.folder.join(format!("{prefix}{stamp}{suffix}"));
            if !path.exists() {
                fs::rename(draft, &path).and_then(|()| self.lock.sync_all())?;
                return Ok(path);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

pub fn named(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let ours =
        entries.iter().filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = ours.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

/// Refuses a path that anybody but root could change or redirect, as far as it exists.
pub fn require_roots_alone(path: &Path) -> Result<()> {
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
