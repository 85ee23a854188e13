//! `smm-control backup`

use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use smm_daemon::file;
use smm_model::Time;
use smm_model::mesh::files;
use smm_model::text::count;

use super::encryption;
use super::workspace::{SUFFIX, Workspace, named, require_roots_alone};
use crate::reconcile::MeshFolder;
use crate::settings::{Recipient, Settings};

const SCHEDULED: &str = "smm-daily-";
const BY_HAND: &str = "smm-";

/// With `scheduled`, older scheduled archives are deleted and the copy command runs.
pub fn run(settings: &Settings, scheduled: bool, recipients: &[String]) -> Result<()> {
    ensure!(Uid::effective().is_root(), "backup must run as root; use sudo");
    let mesh_folder = MeshFolder(settings.mesh_folder.clone());
    if scheduled && mesh_folder.mesh_if_any()?.is_none() {
        return Ok(());
    }
    mesh_folder.mesh()?;
    let given_none = recipients.is_empty();
    let recipients = match recipients {
        [] => settings.backup.recipients.clone(),
        given => Recipient::list(&given.join(",")).context("--recipient is wrong")?,
    };
    let is_encrypted = !recipients.is_empty();
    ensure!(is_encrypted || given_none, "--recipient is empty, so no backup was made");
    let workspace = Workspace::open(settings, recipients)?;
    let path = workspace.back_up(settings, if scheduled { SCHEDULED } else { BY_HAND })?;
    println!("{}", path.display());
    file::replace(
        &settings.mesh_folder.join(files::LAST_BACKUP),
        format!("{}\n", Time::now()),
        0o640,
    )?;
    if is_encrypted {
        warn_of_clear_archives(&settings.backup.folder)?;
    }
    if scheduled {
        rotate(&settings.backup.folder, settings.backup.kept, &path)?;
        settings.backup.command.iter().try_for_each(|command| copy_away(command, &path))?;
    }
    Ok(())
}

/// The newest stays whatever its name, since the clock may have been ahead before.
fn rotate(folder: &Path, kept: usize, newest: &Path) -> Result<()> {
    let others = named(folder, SCHEDULED)?.into_iter().filter(|path| path != newest);
    let archives = others.filter(|path| {
        path.to_string_lossy().trim_end_matches(encryption::SUFFIX).ends_with(SUFFIX)
    });
    archives.rev().skip(kept - 1).try_for_each(|path| file::remove(&path).map(drop))
}

fn warn_of_clear_archives(folder: &Path) -> Result<()> {
    let ours = [named(folder, BY_HAND)?, named(folder, "replaced-")?].concat();
    let clear = ours.iter().filter(|path| !path.to_string_lossy().ends_with(encryption::SUFFIX));
    if let number @ 1.. = clear.count() {
        let (folder, backups) = (folder.display(), count(number, "earlier backup"));
        eprintln!("warning: {folder} still holds {backups} with the hub's keys in the clear");
    }
    Ok(())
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
