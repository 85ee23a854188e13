//! `with` and `request` for several Links, on a node that has joined.

use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use smm_lab::probe::{expect_closed, expect_open, ping};
use smm_lab::{Agent, Lab, Node, eventually};

use super::WAIT;

/// `build` has a grant for everything on `db-1`, and none for `cache`.
struct Scene {
    lab: Lab,
    agent: Agent,
    build: Node,
    db: Node,
    cache: Node,
}

impl Scene {
    fn new() -> Result<Self> {
        let (mut lab, [db, cache]) = Lab::with_nodes(["db-1", "cache"])?;
        let (agent, build) = lab.add_agent("build")?;
        lab.hub.smm("grant add build db-1 all --max 1h")?;
        Ok(Self { lab, agent, build, db, cache })
    }

    fn with(&self, targets: &str) -> Result<Child> {
        let mut with = self.agent.command(&format!("with {targets} --for 1m -- sh -c"));
        with.arg(format!("env >/tmp/env; {WAIT}")).stdin(Stdio::piped()).stderr(Stdio::null());
        self.build.host.spawn(&mut with)
    }

    fn has_run(&self) -> bool {
        self.build.host.read("/tmp/running").is_ok()
    }

    fn decide(&self, verb: &str) -> Result<()> {
        let pending = || {
            anyhow::Ok(
                self.lab.hub.list("request list")?.into_iter().find(|it| it["state"] == "pending"),
            )
        };
        eventually("a request waits", || Ok(pending()?.is_some()))?;
        let request = pending()?.context("it has gone")?;
        self.lab
            .hub
            .smm(&format!("request {verb} {}", request["id"].as_str().context("no id")?))
            .map(drop)
    }
}

#[test]
fn the_command_runs_once_every_target_is_open() -> Result<()> {
    let scene = Scene::new()?;
    let Scene { build, db, cache, .. } = &scene;
    let paths = [build.tcp(db, 80), build.tcp(db, 443), build.udp(cache, 53)];
    let mut job = scene.with("db-1:80,443,cache:53/udp")?;
    expect_open(&paths[..2])?;
    assert!(!scene.has_run());
    scene.decide("approve")?;
    eventually("the command runs", || Ok(scene.has_run()))?;
    expect_open(&paths)?;
    let seen = build.host.read("/tmp/env")?;
    for (name, node) in [("TARGET_ADDRESS", db), ("ADDRESS_DB_1", db), ("ADDRESS_CACHE", cache)] {
        assert!(seen.contains(&format!("SMM_{name}={}\n", node.address)), "{seen}");
    }
    assert!(job.wait()?.success());
    expect_closed(&paths)
}

#[test]
fn one_denial_withdraws_the_rest_and_the_command_does_not_run() -> Result<()> {
    let scene = Scene::new()?;
    let granted = [scene.build.tcp(&scene.db, 5432)];
    let mut job = scene.with("db-1:5432,cache:6379,6380")?;
    expect_open(&granted)?;
    scene.decide("deny")?;
    assert_eq!(job.wait()?.code(), Some(125));
    expect_closed(&granted)?;
    assert!(scene.lab.hub.list("request list")?.is_empty() && !scene.has_run());
    Ok(())
}

#[test]
fn a_request_with_an_unknown_target_leaves_none_behind() -> Result<()> {
    let scene = Scene::new()?;
    scene.agent.attempt("request db-1:5432,cache:6379,nowhere:22 --for 1m")?.refusal("nowhere")?;
    let is_empty = |list| anyhow::Ok(scene.lab.hub.list(list)?.is_empty());
    eventually("nothing is left", || Ok(is_empty("request list")? && is_empty("link list")?))?;
    expect_closed(&[scene.build.tcp(&scene.db, 5432)])
}

#[test]
fn wide_requests_outlive_the_command_and_are_shown_as_typed() -> Result<()> {
    let scene = Scene::new()?;
    let Scene { agent, build, db, .. } = &scene;
    let asked =
        agent.attempt("request db-1:ping,db-1:30000-32767 --for 1m --wait --json")?.json()?;
    assert_eq!(asked.as_array().map(Vec::len), Some(2), "{asked}");
    assert!(ping(build, db)?);
    expect_open(&[build.tcp(db, 30000), build.tcp(db, 32767)])?;
    expect_closed(&[build.tcp(db, 32768)])?;
    for command in ["links", "requests"] {
        let shown = agent.attempt(command)?.success()?;
        assert!(shown.contains(" ping ") && shown.contains(" 30000-32767/tcp "), "{shown}");
    }
    let shown = agent.attempt("leave --dry-run")?.success()?;
    assert!(shown.contains("db-1 ping\n") && shown.contains("db-1 tcp/30000-32767\n"), "{shown}");
    Ok(())
}
