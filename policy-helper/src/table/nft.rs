//! Runs nft, for the parts of the table that are kept as text.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::{Origin, Transaction};

const NFT: &str = "/usr/sbin/nft";

pub fn require() -> Result<()> {
    ensure!(Path::new(NFT).exists(), "{NFT} is missing; install the nftables package");
    Ok(())
}

/// As [`load`], marked as smm's own. The script must leave the set `live` in place.
pub fn load_stamped(script: &str) -> Result<()> {
    load(&format!("{script}{}", Transaction::default().by(Origin::Control)))
}

/// Loads a script in nft's text syntax, as one transaction.
pub fn load(script: &str) -> Result<()> {
    let mut command = Command::new(NFT);
    command.args(["--file", "-"]).env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    die_with_parent(&mut command);
    let mut child = command.spawn().with_context(|| format!("cannot start {NFT}"))?;
    let mut stdin = child.stdin.take().context("nft has no standard input")?;
    let output = std::thread::scope(|scope| {
        // If nft stops reading, its own message says why.
        scope.spawn(move || stdin.write_all(script.as_bytes()));
        child.wait_with_output()
    })?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().next().unwrap_or_default();
    ensure!(output.status.success(), "nft failed ({}): {cause}", output.status);
    Ok(())
}

/// nft 0.9.8 crashes at each change of an element while any range has a counter, so no Link could
/// be cut. 1.0.6 is the oldest that has been seen to cope, so no older or unknown one is trusted to.
pub(super) fn reads_counted_ranges() -> bool {
    let said = Command::new(NFT).arg("--version").env_clear().stdin(Stdio::null()).output();
    let said = said.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    version(&said) >= vec![1, 0, 6]
}

/// From a line like `nftables v1.0.6 (Lester Gooch #5)`.
fn version(said: &str) -> Vec<u32> {
    let word = said.split_whitespace().nth(1).unwrap_or_default().trim_start_matches('v');
    word.split('.').map_while(|number| number.parse().ok()).collect()
}

/// An nft that outlived its parent would commit after the lock had passed to the next call, and
/// could reopen a Link that the next call closed.
#[allow(unsafe_code)]
fn die_with_parent(command: &mut Command) {
    let parent = nix::unistd::getpid();
    let in_child = move || {
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        let orphaned = nix::unistd::getppid() != parent;
        if orphaned { Err(nix::errno::Errno::ESRCH.into()) } else { Ok(()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(in_child) };
}
