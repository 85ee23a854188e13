//! Reads the machine. What cannot be read is left out.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::statvfs::statvfs;
use procfs::{Current, CurrentSI, KernelStats, LoadAverage, Meminfo, MountEntry, Uptime};
use smm_api::{Disk, Health, MAX_SAMPLE_ITEMS, Traffic, Usage};

const SYSTEMD_PATIENCE: Duration = Duration::from_secs(5);
const MAX_NAME: usize = 200;

/// Remembers the CPU's ticks, since its use is a difference. The first is since boot.
#[derive(Default)]
pub struct Gauge(Usage);

impl Gauge {
    pub async fn read(&mut self) -> Health {
        let memory = Meminfo::current().ok();
        let usage = |total: u64, free: u64| Usage { used: total.saturating_sub(free), total };
        Health {
            resources: Vec::new(),
            cpu_percent: self.cpu(),
            load: LoadAverage::current().ok().map(|load| [load.one, load.five, load.fifteen]),
            memory: memory.as_ref().and_then(|m| Some(usage(m.mem_total, m.mem_available?))),
            swap: memory.map(|memory| usage(memory.swap_total, memory.swap_free)),
            disks: disks(),
            interfaces: interfaces(),
            uptime_seconds: Uptime::current().ok().map(|up| up.uptime_duration().as_secs()),
            handshake_age_seconds: None,
            failed_units: failed_units().await,
        }
    }

    fn cpu(&mut self) -> Option<f32> {
        let ticks = KernelStats::current().ok()?.total;
        let interrupts = [ticks.irq, ticks.softirq, ticks.steal].into_iter().flatten().sum::<u64>();
        let used = ticks.user + ticks.nice + ticks.system + interrupts;
        let now = Usage { used, total: used + ticks.idle + ticks.iowait.unwrap_or(0) };
        let before = std::mem::replace(&mut self.0, now);
        let (used, total) =
            (now.used.checked_sub(before.used)?, now.total.checked_sub(before.total)?);
        Usage { used, total }.percent()
    }
}

fn disks() -> Vec<Disk> {
    let mut mounts = procfs::mounts().unwrap_or_default();
    // Of several mounts of one device, the one nearest the root names it.
    mounts.sort_by_key(|mount| mount.fs_file.len());
    let mut devices = BTreeSet::new();
    let local =
        mounts.iter().filter(|mount| is_local_disk(mount) && devices.insert(&mount.fs_spec));
    local.filter_map(|mount| disk(&mount.fs_file)).take(MAX_SAMPLE_ITEMS).collect()
}

/// Asking a network file system can hang, and an image is always full.
fn is_local_disk(mount: &MountEntry) -> bool {
    let is_image = matches!(mount.fs_vfstype.as_str(), "squashfs" | "iso9660" | "erofs" | "udf");
    let is_device = mount.fs_spec.starts_with("/dev/") || mount.fs_vfstype == "zfs";
    (is_device || mount.fs_file == "/") && !is_image && !mount.fs_vfstype.starts_with("fuse.")
}

/// As `df` does, this counts the blocks that are reserved for root neither as used nor as there.
#[allow(clippy::useless_conversion, reason = "these are narrower on 32 bits")]
fn disk(mount: &str) -> Option<Disk> {
    let mount = mount.replace("\\040", " ");
    let found = statvfs(mount.as_str()).ok()?;
    let usage = |all: u64, free: u64, available: u64, size: u64| {
        let used = all.saturating_sub(free).saturating_mul(size);
        Usage { used, total: used.saturating_add(available.saturating_mul(size)) }
    };
    let (blocks, size) = (found.blocks().into(), found.fragment_size().into());
    Some(Disk {
        mount: mount.chars().take(MAX_NAME).collect(),
        bytes: usage(blocks, found.blocks_free().into(), found.blocks_available().into(), size),
        inodes: usage(
            found.files().into(),
            found.files_free().into(),
            found.files_available().into(),
            1,
        ),
    })
}

/// The busiest. A container's veth would count its traffic a second time.
fn interfaces() -> Vec<Traffic> {
    let all = procfs::net::dev_status().unwrap_or_default().into_values();
    let mut traffic: Vec<Traffic> = all
        .filter(|device| device.name != "lo" && !device.name.starts_with("veth"))
        .map(|d| Traffic { name: d.name, received_bytes: d.recv_bytes, sent_bytes: d.sent_bytes })
        .collect();
    traffic
        .sort_by_key(|t| (Reverse(t.received_bytes.saturating_add(t.sent_bytes)), t.name.clone()));
    traffic.truncate(MAX_SAMPLE_ITEMS);
    traffic
}

async fn failed_units() -> Option<Vec<String>> {
    Path::new("/run/systemd/system").exists().then_some(())?;
    let listing = tokio::process::Command::new("systemctl")
        .args(["list-units", "--failed", "--plain", "--no-legend", "--full"])
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(SYSTEMD_PATIENCE, listing).await.ok()?.ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let names = text.lines().filter_map(|line| line.split_whitespace().next());
    output.status.success().then(|| names.take(MAX_SAMPLE_ITEMS).map(String::from).collect())
}
