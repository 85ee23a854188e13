//! The checks that need no privilege: units, the clock, disk space and backups.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use smm_model::Time;
use smm_model::check::Check;
use smm_model::mesh::files;
use smm_model::text::without_bom;

pub const UNITS: [&str; 3] = ["smm-firewall.service", "smm-control.service", "smm-backup.timer"];
const MAX_BACKUP_AGE: Duration = Duration::from_hours(48);
const MIB: u64 = 1 << 20;

pub async fn units() -> Vec<Check> {
    if !has_systemd() {
        let fix = "have your init system start `smm-firewall run` and `smm-control serve`";
        return vec![Check::warning(
            "units",
            "no systemd, so what starts at boot is not known",
            fix,
        )];
    }
    let mut faults = Vec::new();
    for unit in UNITS {
        let question = ["show", "-p", "LoadState,ActiveState,UnitFileState", unit];
        faults.extend(match ask("systemctl", &question).await {
            Some(shown) => unit_fault(unit, &shown),
            None => {
                let detail = format!("systemd does not say how {unit} is");
                Some(Check::warning("units", detail, format!("systemctl status {unit}")))
            }
        });
    }
    if ask("systemctl", &["is-failed", "smm-backup.service"]).await.is_some() {
        let fix = "journalctl -u smm-backup  # mend that, then: sudo systemctl start smm-backup";
        faults.push(Check::fault(
            "units",
            "the last daily backup, or its copy off the host, failed",
            fix,
        ));
    }
    if faults.is_empty() { vec![Check::ok("units", "active, and enabled at boot")] } else { faults }
}

pub async fn clock() -> Check {
    let fix = "sudo timedatectl set-ntp true  # needs systemd-timesyncd or chrony";
    match ask("timedatectl", &["show", "-p", "NTPSynchronized", "--value"]).await.as_deref() {
        Some("yes") => Check::ok("clock", "synchronised"),
        Some("no") => {
            Check::warning("clock", "not synchronised; deadlines and certificates rely on it", fix)
        }
        _ => Check::warning("clock", "cannot tell whether it is synchronised", fix),
    }
}

pub fn disk(folder: &Path) -> Check {
    let shown = folder.display();
    let fix = format!("free some space on the file system of {shown}");
    let stats = match nix::sys::statvfs::statvfs(folder) {
        Ok(stats) => stats,
        Err(error) => return Check::fault("disk", format!("cannot measure {shown}: {error}"), fix),
    };
    let free = (u128::from(stats.blocks_available()) * u128::from(stats.fragment_size()))
        / u128::from(MIB);
    let detail = format!("{free} MiB free for {shown}");
    match free {
        _ if stats.files() > 0 && stats.files_available() < 100 => {
            Check::fault("disk", format!("hardly an inode is free for {shown}"), fix)
        }
        ..100 => Check::fault("disk", detail, fix),
        100..500 => Check::warning("disk", detail, fix),
        _ => Check::ok("disk", detail),
    }
}

pub fn backup(mesh_folder: &Path, now: Time) -> Check {
    let fault = |detail: String| Check::fault("backup", detail, "sudo smm-control backup");
    let path = mesh_folder.join(files::LAST_BACKUP);
    let last = match smm_daemon::file::read(&path) {
        Ok(last) => last,
        Err(error) => return fault(format!("{error:#}")),
    };
    let Some(last) = last else {
        // The key is written once, when the hub is set up.
        let key = mesh_folder.join(files::PRIVATE_KEY).metadata().and_then(|key| key.modified());
        return match key.is_ok_and(|at| at.elapsed().unwrap_or_default() < MAX_BACKUP_AGE) {
            true => Check::ok("backup", "none yet, on a hub under 2 days old"),
            false => fault("there has been no backup".into()),
        };
    };
    match serde_json::from_value::<Time>(without_bom(&last).trim().into()) {
        Ok(at) if now.since(at) <= MAX_BACKUP_AGE => {
            Check::ok("backup", format!("the last was at {at}"))
        }
        Ok(at) => fault(format!("the last was at {at}, over 2 days ago")),
        Err(_) => fault(format!("{} holds no time", path.display())),
    }
}

fn unit_fault(unit: &str, shown: &str) -> Option<Check> {
    let of = |name| shown.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("unknown");
    let enable = format!("sudo systemctl enable --now {unit}");
    let (detail, fix) = match (of("LoadState="), of("ActiveState="), of("UnitFileState=")) {
        ("not-found", ..) => ("is not installed".into(), "install smm's hub package".into()),
        ("masked", ..) => ("is masked".into(), format!("sudo systemctl unmask {unit} && {enable}")),
        (_, "active", "enabled") => return None,
        (_, "active", _) => ("will not start at boot".into(), enable),
        (_, state, _) => (format!("is {state}"), enable),
    };
    Some(Check::fault("units", format!("{unit} {detail}"), fix))
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    has_systemd().then_some(())?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_remove("NOTIFY_SOCKET").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(3), command.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_must_run_now_and_at_boot() {
        let detail = |load, active, file| {
            let shown = format!("LoadState={load}\nActiveState={active}\nUnitFileState={file}");
            unit_fault("u", &shown).map(|check| check.detail)
        };
        assert_eq!(detail("loaded", "active", "enabled"), None);
        assert_eq!(detail("loaded", "active", "disabled").unwrap(), "u will not start at boot");
        assert_eq!(detail("loaded", "failed", "enabled").unwrap(), "u is failed");
        assert_eq!(detail("masked", "inactive", "masked").unwrap(), "u is masked");
        assert_eq!(detail("not-found", "inactive", "").unwrap(), "u is not installed");
    }
}
