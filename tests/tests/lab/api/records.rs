//! What the hub keeps, for how long, and that keeping it holds up no disable.

use std::fs::OpenOptions;
use std::process::Stdio;
use std::time::Instant;

use anyhow::Result;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde_json::json;
use smm_lab::api::Api;
use smm_lab::probe::Stream;
use smm_lab::{Lab, clock, eventually};
use smm_model::Time;

/// The byte of its `-shm` file that SQLite locks while it writes to a database.
const WRITER_LOCK: libc::off_t = 120;

#[test]
fn a_disable_does_not_wait_for_metrics_that_cannot_be_written() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let agent = Api::invited(&lab.add_host("c")?, &lab.hub, "node add c")?;
    let paths = [a.udp(&b, 1)];
    lab.hub.allow(&paths)?;
    let stream = Stream::open(&paths[0])?;

    let index = "/var/lib/smm/control/metrics.db-shm";
    let writer = lab.hub.host.enter(|| OpenOptions::new().write(true).open(index))?;
    let lock = libc::flock {
        l_type: libc::F_WRLCK.try_into()?,
        l_whence: libc::SEEK_SET.try_into()?,
        l_start: WRITER_LOCK,
        l_len: 1,
        l_pid: 0,
    };
    eventually("the lock is ours", || Ok(fcntl(&writer, FcntlArg::F_SETLK(&lock)).is_ok()))?;
    let mut curl = agent.curl("/api/v1/agent/heartbeat?[1-32]");
    curl.args(["--parallel", "--parallel-max", "8", "-d", &heartbeat().to_string()]);
    let mut reports = agent.host.spawn(curl.stdout(Stdio::null()).stderr(Stdio::null()))?;
    eventually("reports are waiting", || {
        Ok(lab.hub.host.run("ss -Htn sport = :7443")?.lines().count() >= 8)
    })?;

    lab.hub.disable(&paths)?;
    stream.expect_cut_since(Instant::now())?;
    assert!(reports.try_wait()?.is_none() && lab.hub.metrics("c")?.is_empty());
    drop(writer);
    reports.wait()?;
    assert_eq!(lab.hub.metrics("c")?.len(), 1);
    Ok(())
}

#[test]
fn each_kind_of_record_is_kept_for_its_own_time() -> Result<()> {
    let mut lab = Lab::named(&[("Control__EventRetentionDays", "30")])?;
    let agent = Api::invited(&lab.add_host("a")?, &lab.hub, "node add a")?;
    agent.post("/api/v1/agent/heartbeat", &heartbeat())?.expect(200)?;
    lab.hub.smm("operator add early")?;

    for (days, metrics, events, audit) in [
        (6, true, true, true),
        (8, false, true, true),
        (31, false, false, true),
        (91, false, false, false),
    ] {
        lab.hub.settings.extend(clock::shifted(days * 24 * 60 * 60));
        lab.hub.start_control()?;
        eventually(&format!("the right records are left after {days} days"), || {
            let kept = (
                !lab.hub.metrics("a")?.is_empty(),
                lab.hub.count_events("identity.enrolled")? > 0,
                lab.hub.smm("audit --json")?.contains("early"),
            );
            Ok(kept == (metrics, events, audit))
        })?;
    }
    Ok(())
}

fn heartbeat() -> serde_json::Value {
    let now = Time::now();
    json!({"agentVersion": "1.0.0", "sentAt": now, "samples": [{"takenAt": now}]})
}
