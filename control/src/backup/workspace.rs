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

use super::archive;
use super::contents::gather;
use crate::settings::Settings;

pub const SUFFIX: &str = ".tar.gz";

pub struct Workspace {
    work: TempDir,
    folder: PathBuf,
    pub lock: File,
}

impl Workspace {
    const WORK: &str = ".work-";

    pub fn open(folder: &Path) -> Result<Self> {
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

    pub fn back_up(&self, settings: &Settings, prefix: &str) -> Result<PathBuf> {
        let (gathered, draft) = (self.scratch("gathered")?, self.work.path().join("archive"));
        gather(settings, &gathered)?;
        archive::write(&gathered, &draft)?;
        fs::remove_dir_all(gathered)?;
        archive::unpack(&draft, &self.scratch("verified")?).context("the new archive is faulty")?;
        let path = self.fresh_name(prefix, SUFFIX);
        fs::rename(draft, &path).and_then(|()| self.lock.sync_all())?;
        Ok(path)
    }

    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let path = self.work.path().join(name);
        file::make_folder(&path, (0, 0), 0o700).map(|()| path)
    }

    /// Names sort by age.
    pub fn fresh_name(&self, prefix: &str, suffix: &str) -> PathBuf {
        loop {
            let stamp = format!("{:.0}", Time::now()).replace(':', "");
            match self.folder.join(format!("{prefix}{stamp}{suffix}")) {
                path if path.exists() => std::thread::sleep(Duration::from_millis(200)),
                path => return path,
            }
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
