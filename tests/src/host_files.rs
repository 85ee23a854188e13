//! Gives a lab host its own files. A script would start a dozen programs for each of thousands of hosts.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

const NONE: Option<&str> = None;
const OTHER_NFT: &str = "/run/lab/other-nft";
const START_NFT: &str = "/run/lab/start-nft";

/// Moves a spare thread into a new mount namespace, and sets that up. `/proc` is left to the host.
pub fn make(name: &str) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    make_read_only("/media")?;
    cover("/sys", "sysfs", "")?;
    cover("/run", "tmpfs", "mode=755")?;
    fs::create_dir_all("/run/lab/bin")?;
    env::var_os("SMM_NFT_DIR").iter().try_for_each(|folder| use_other_nft(folder.as_ref()))?;
    cover("/var/lib", "tmpfs", "mode=755")?;
    unless_absent(cover("/var/backups", "tmpfs", "mode=755"))?;
    cover("/tmp", "tmpfs", "")?;
    cover("/dev/shm", "tmpfs", "")?;
    for folder in ["/etc", "/usr/libexec"] {
        let [upper, work] = ["upper", "work"].map(|it| format!("/run/lab/layers{folder}/{it}"));
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        cover(folder, "overlay", &format!("lowerdir={folder},upperdir={upper},workdir={work}"))?;
        // The machine may itself be a hub.
        unless_absent(fs::remove_dir_all(format!("{folder}/smm")))?;
    }
    fs::create_dir("/usr/libexec/smm")?;
    replace("/etc/hosts", &format!("127.0.0.1 localhost {name}\n"))?;
    replace("/etc/resolv.conf", "nameserver 127.0.0.1\n")
}

fn use_other_nft(folder: &Path) -> io::Result<()> {
    fs::create_dir(OTHER_NFT)?;
    mount(Some(folder), OTHER_NFT, NONE, MsFlags::MS_BIND, NONE)?;
    make_read_only(OTHER_NFT)?;
    let script = format!("#!/bin/sh\nLD_LIBRARY_PATH={OTHER_NFT} exec {OTHER_NFT}/nft \"$@\"\n");
    // Had this process written it, another thread's child could hold it open, and it would not start.
    let write = format!("printf %s \"$0\" >{START_NFT}; chmod 755 {START_NFT}");
    let status = Command::new("sh").args(["-ec", &write, &script]).status()?;
    status.success().then_some(()).ok_or(ErrorKind::Other)?;
    Ok(mount(Some(START_NFT), "/usr/sbin/nft", NONE, MsFlags::MS_BIND, NONE)?)
}

fn cover(folder: &str, kind: &str, options: &str) -> io::Result<()> {
    Ok(mount(Some(kind), folder, Some(kind), MsFlags::empty(), Some(options))?)
}

fn make_read_only(folder: &str) -> io::Result<()> {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    Ok(mount(NONE, folder, NONE, flags, NONE)?)
}

/// The machine's file may be a symbolic link out of `/etc`.
fn replace(path: &str, text: &str) -> io::Result<()> {
    unless_absent(fs::remove_file(path))?;
    fs::write(path, text)
}

fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
