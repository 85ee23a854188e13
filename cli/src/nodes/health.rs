//! How a node's samples are put into words. What was not measured is a dash, never a zero.

use std::time::Duration;

use smm_api::{Disk, Health, MetricPoint, Usage};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{bytes, fields, table};
use smm_model::NodeId;

pub const HEADLINE: [&str; 5] = ["CPU", "LOAD", "MEMORY", "DISK", "FAILED UNITS"];

/// Well short of where certificates fail, and well past a slow request.
const NOTABLE_SKEW: Duration = Duration::from_mins(1);

pub fn headline(point: Option<&MetricPoint>) -> [String; 5] {
    let cells = point.map(|point| {
        [
            point.cpu_percent.map(percent),
            point.load1.map(|load| format!("{load:.2}")),
            point.memory_percent.map(percent),
            point.disk_percent.map(percent),
            point.failed_units.map(|units| units.to_string()),
        ]
    });
    cells.unwrap_or_default().map(or_dash)
}

pub fn summary(health: &Health) -> Vec<String> {
    let span = |seconds| roughly(Duration::from_secs(seconds));
    let units =
        |units: &Vec<String>| if units.is_empty() { "none".into() } else { units.join(", ") };
    fields([
        ("Uptime", health.uptime_seconds.map(span)),
        ("Handshake age", health.handshake_age_seconds.map(span)),
        ("Load", health.load.map(|load| load.map(|load| format!("{load:.2}")).join(" "))),
        ("Memory", health.memory.and_then(fullness)),
        ("Swap", health.swap.and_then(fullness)),
        ("Failed units", health.failed_units.as_ref().map(units)),
    ])
}

pub fn disks(health: &Health) -> Vec<String> {
    let row = |disk: &Disk| {
        let inodes = disk.inodes.percent().map(percent);
        vec![disk.mount.clone(), or_dash(fullness(disk.bytes)), or_dash(inodes)]
    };
    match health.disks.is_empty() {
        true => Vec::new(),
        false => table(&["MOUNT", "USED", "INODES"], health.disks.iter().map(row)),
    }
}

pub fn history(points: &[MetricPoint]) -> Vec<String> {
    let row = |point: &MetricPoint| {
        [&[format!("{:.0}", point.taken_at)][..], &headline(Some(point))].concat()
    };
    match points.is_empty() {
        true => Vec::new(),
        false => table(&[&["TIME"][..], &HEADLINE].concat(), points.iter().map(row)),
    }
}

pub fn clock_warning(name: &NodeId, skew_seconds: i64) -> Option<String> {
    let skew = Duration::from_secs(skew_seconds.unsigned_abs());
    let way = if skew_seconds > 0 { "ahead of" } else { "behind" };
    (skew >= NOTABLE_SKEW).then(|| {
        format!(
            "the clock of {name} is {} {way} the hub's; turn on NTP: `timedatectl set-ntp true`",
            roughly(skew)
        )
    })
}

fn fullness(usage: Usage) -> Option<String> {
    Some(format!("{} of {}", percent(usage.percent()?), bytes(usage.total)))
}

fn percent(value: f32) -> String {
    format!("{value:.0}%")
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".into())
}
