//! As many jobs as a CI host brings, and the limits above that.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use smm_api::{MAX_OPEN_REQUESTS, MAX_REQUESTS_AN_HOUR};
use smm_lab::eventually;
use smm_lab::probe::{Stream, expect_closed};
use uuid::Uuid;

use super::{Job, MEMBER, Scene};

#[test]
fn sixty_jobs_at_once_all_run_and_the_link_closes_after_the_last() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let names: Vec<String> = (0..60).map(|n| format!("job{n}")).collect();
    let start = |name: &String| scene.start(name, MEMBER, "--for 10m");
    let mut jobs: Vec<Job> = names.iter().map(start).collect::<Result<_>>()?;
    for name in &names {
        eventually(&format!("{name} runs"), || Ok(scene.has_run(name)))?;
    }
    let paths = [scene.build.tcp(&scene.staging, 22)];
    let (stream, last) = (Stream::open(&paths[0])?, jobs.split_off(59));
    jobs.iter_mut().for_each(|job| drop(job.0.stdin.take()));
    for job in jobs {
        assert_eq!(job.finish()?, Some(7));
    }
    stream.expect_no_loss()?;
    for job in last {
        assert_eq!(job.finish()?, Some(7));
    }
    assert_eq!(names.iter().map(|name| scene.said(name)).collect::<String>(), "");
    expect_closed(&paths)
}

/// Each lease is a line to the agent, as `with` holds one. An operator's Link spares the helper.
#[test]
fn a_node_holds_a_thousand_leases_and_no_more() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let scene = Scene::granted(&[])?;
    scene.lab.hub.smm("link add build staging 22")?;
    let ask = |_| {
        let mut line = UnixStream::connect("/run/smm-agent/agent.sock")?;
        let wish = json!({"ask": "access", "id": Uuid::new_v4(), "target": "staging",
            "protocol": "tcp", "port": 22, "seconds": 3600, "lease": true});
        line.write_all(format!("{wish}\n").as_bytes()).map(|()| line)
    };
    let lines: Vec<UnixStream> =
        scene.build.host.enter(|| (0..MAX_OPEN_REQUESTS).map(ask).collect())?;
    for line in &lines {
        let mut answer = String::new();
        BufReader::new(line).read_line(&mut answer)?;
        assert_eq!(answer.parse::<Value>()?["state"]["state"], "approved", "{answer}");
    }
    let one_more = scene.agent.attempt("with staging 22 --for 1m -- true")?;
    one_more.refusal("already has 1000 requests").map(drop)
}

#[test]
fn a_node_makes_twenty_thousand_requests_an_hour_and_no_more() -> Result<()> {
    let scene = Scene::granted(&[])?;
    let job = || scene.agent.attempt("with staging 22 --for 1m -- true");
    job()?.success()?;
    let columns = "source, target, protocol, port, ttl_seconds, reason, local_user, lease, state, \
                   created_at, ends_at, renewed_at";
    let copies = format!(
        "WITH RECURSIVE n(i) AS (SELECT 3 UNION SELECT i + 1 FROM n WHERE i < {MAX_REQUESTS_AN_HOUR})
         INSERT INTO requests (id, {columns}) SELECT printf('%032x', i), {columns} FROM requests, n"
    );
    scene.lab.hub.host.enter(|| {
        let store = rusqlite::Connection::open("/var/lib/smm/control/control.db");
        store.and_then(|store| store.execute(&copies, [])).map_err(std::io::Error::other)
    })?;
    job()?.success()?;
    job()?.refusal("already has 20000 requests").map(drop)
}
