//! `smm-control backup`

use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use smm_daemon::file;
use smm_model::Time;
use smm_model::mesh::files;

use super::workspace::{SUFFIX, Workspace, named, require_roots_alone};
use crate::reconcile::MeshFolder;
use crate::settings::Settings;

const SCHEDULED: &str = "smm-daily-";
const BY_HAND: &str = "smm-";

/// With `scheduled`, older scheduled archives are deleted and the copy command runs.
pub fn run(settings: &Settings, scheduled: bool) -> Result<()> {
    ensure!(Uid::effective().is_root(), "backup must run as root; use sudo");
    let mesh_folder = MeshFolder(settings.mesh_folder.clone());
    if scheduled && mesh_folder.mesh_if_any()?.is_none() {
        return Ok(());
    }
    mesh_folder.mesh()?;
    let workspace = Workspace::open(&settings.backup.folder)?;
    let path = workspace.back_up(settings, if scheduled { SCHEDULED } else { BY_HAND })?;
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

/// The newest stays whatever its name, since the clock may have been ahead before.
fn rotate(folder: &Path, kept: usize, newest: &Path) -> Result<()> {
    let others = named(folder, SCHEDULED)?.into_iter().filter(|path| path != newest);
    let archives = others.filter(|path| path.to_string_lossy().ends_with(SUFFIX));
    archives.rev().skip(kept - 1).try_for_each(|path| file::remove(&path).map(drop))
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
