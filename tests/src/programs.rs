//! The programs that the lab's hosts run. Their own folder may be closed to other users, so they
//! are copied, but only once: a debug build is over 100 MB, and a test run boots thousands of hosts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, process};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};

use crate::thread::on_spare_thread;

pub const HELPER: &str = "/usr/libexec/smm/smm-policy-helper";
const FOLDER: &str = "/media";

/// A mount namespace whose `FOLDER` holds the copies. Each host's is made from it.
static NAMESPACE: LazyLock<File> = LazyLock::new(|| {
    let made = on_spare_thread(|| {
        unshare(CloneFlags::CLONE_NEWNS)?;
        let script =
            format!("mount --make-rprivate /; mount -t tmpfs -o mode=755 programs {FOLDER}");
        process::Command::new("sh")
            .args(["-ec", &script])
            .status()?
            .success()
            .then_some(())
            .ok_or(io::ErrorKind::Other)?;
        File::open("/proc/thread-self/ns/mnt")
    });
    made.expect("root can mount a tmpfs in a namespace of its own")
});

static COPIES: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());

/// The program under test: from `SMM_BIN_DIR`, or else as cargo has built it.
pub fn tested(program: &str) -> Result<PathBuf> {
    env::var_os("SMM_BIN_DIR").map_or_else(|| built(program), |it| Ok(Path::new(&it).join(program)))
}

/// The program that cargo has built, whatever `SMM_BIN_DIR` says.
pub fn built(program: &str) -> Result<PathBuf> {
    let mut folder = env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    Ok(folder.join(program))
}

/// Where every host finds its copy of a program of this machine.
pub fn shared_copy(source: &Path) -> Result<PathBuf> {
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(copy) = copies.get(source) {
        return Ok(copy.clone());
    }
    let mut original = File::open(source).with_context(|| {
        format!("cannot open {source:?}; run `cargo build --workspace` or set SMM_BIN_DIR")
    })?;
    let folder = Path::new(FOLDER).join(copies.len().to_string());
    let copy = folder.join(source.file_name().context("a program has a name")?);
    on_spare_thread(|| {
        enter()?;
        fs::create_dir(&folder)?;
        io::copy(
            &mut original,
            &mut File::options().write(true).create_new(true).mode(0o755).open(&copy)?,
        )
    })?;
    copies.insert(source.into(), copy.clone());
    Ok(copy)
}

/// Where every host that boots from now on finds a folder of this machine.
pub fn shared_folder(source: &Path) -> Result<PathBuf> {
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(folder) = copies.get(source) {
        return Ok(folder.clone());
    }
    let folder = Path::new(FOLDER).join(copies.len().to_string());
    let mounted = on_spare_thread(|| {
        enter()?;
        fs::create_dir(&folder)?;
        process::Command::new("mount").args(["--bind", "-o", "ro"]).args([source, &folder]).status()
    })?;
    ensure!(mounted.success(), "cannot share {source:?} with the lab's hosts");
    copies.insert(source.into(), folder.clone());
    Ok(folder)
}

/// Moves a spare thread to where it sees the copies.
pub fn enter() -> io::Result<()> {
    Ok(setns(&*NAMESPACE, CloneFlags::CLONE_NEWNS)?)
}
