//! What the machine is, and how much of it a process uses.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::libc;
use procfs::process::{Process, all_processes};

pub fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let nft = smm_lab::Host::command("nft").arg("--version").output().context("cannot run nft")?;
    let nft = String::from_utf8_lossy(&nft.stdout);
    Ok(format!(
        "{} cores ({}), Linux {}, {}; load average {} at the start.",
        std::thread::available_parallelism()?,
        model.unwrap_or(std::env::consts::ARCH),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        nft.split(" (").next().unwrap_or_default(),
        fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default(),
    ))
}

/// Resident megabytes: now, and at their peak.
pub fn resident(id: u32) -> Result<(f64, f64)> {
    let status = Process::new(id.try_into()?)?.status()?;
    let megabytes = |kibibytes: u64| kibibytes as f64 * 1024.0 / 1e6;
    status.vmrss.map(megabytes).zip(status.vmhwm.map(megabytes)).context("the process has ended")
}

/// The processor time of a process, its past threads and its past children.
pub fn processor_time(id: u32) -> Result<Duration> {
    let stat = Process::new(id.try_into()?)?.stat()?;
    let children = (stat.cutime + stat.cstime) as f64 / procfs::ticks_per_second() as f64;
    Ok(own_time(stat.pid)? + Duration::from_secs_f64(children))
}

/// The `wireguard-go` of that interface in the same network as this process. The kernel's WireGuard
/// has none.
pub fn wireguard_go_beside(id: u32, interface: &str) -> Result<Option<u32>> {
    let serves = |id: u32| {
        fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|it| it.contains(interface))
    };
    let network = |id: u32| fs::read_link(format!("/proc/{id}/ns/net")).ok();
    let stats = all_processes()?.filter_map(|process| process.ok()?.stat().ok());
    let mut ids = stats.filter(|stat| stat.comm == "wireguard-go").map(|s| s.pid.cast_unsigned());
    Ok(ids.find(|other| network(*other) == network(id) && serves(*other)))
}

/// `/proc` counts in ticks of 10 ms, and the agent's budget for a minute is six of them.
#[allow(unsafe_code)]
fn own_time(id: libc::pid_t) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes only to the local that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(id, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(read, "process {id} has no clock");
    Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?))
}
