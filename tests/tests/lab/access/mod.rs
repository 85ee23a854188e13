//! Access that a node asks for, judged by packets.

mod crowd;
mod limits;
mod off_switches;
mod signals;
mod withdrawing;
mod words;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Agent, Lab, Node, eventually};

const MEMBER: u32 = 5001;
const OUTSIDER: u32 = 5002;

struct Scene {
    lab: Lab,
    agent: Agent,
    build: Node,
    staging: Node,
}

/// A `smm-agent with` whose command runs until its stdin closes.
struct Job(Child);

impl Scene {
    fn new(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut lab = Lab::named(settings)?;
        let staging = lab.join("staging")?;
        let (agent, build) = lab.add_agent("build")?;
        build.host.sh(&format!(
            "printf 'runner:x:{MEMBER}:{MEMBER}::/:/bin/sh\\nguest:x:{OUTSIDER}:{OUTSIDER}::/:/bin/sh\\n' >>/etc/passwd
             echo ci:x:5000:runner >>/etc/group"
        ))?;
        Ok(Self { lab, agent, build, staging })
    }

    fn granted(settings: &[(&'static str, &str)]) -> Result<Self> {
        let scene = Self::new(settings)?;
        scene.lab.hub.smm("grant add build staging 22 --max 1h --group ci").map(|_| scene)
    }

    fn with(&self, user: u32, options: &str, script: &str) -> Command {
        let mut command = self.agent.command(&format!("with staging 22 {options} -- sh -c"));
        command.arg(script).uid(user).gid(user);
        command
    }

    fn start(&self, name: &str, user: u32, options: &str) -> Result<Job> {
        let mut command = self.with(user, options, &format!("touch /tmp/{name}; cat; exit 7"));
        let log = self.build.host.enter(|| File::create(format!("/tmp/{name}.said")))?;
        self.build.host.spawn(command.stdin(Stdio::piped()).stderr(log)).map(Job)
    }

    fn said(&self, name: &str) -> String {
        self.build.host.read(&format!("/tmp/{name}.said")).unwrap_or_default()
    }

    #[track_caller]
    fn expect_said(&self, name: &str, text: &str) -> Result<()> {
        eventually(&format!("{name} says {text:?}"), || Ok(self.said(name).contains(text)))
            .with_context(|| self.said(name))
            .map(drop)
    }

    fn run(&self, name: &str, options: &str) -> Result<Job> {
        let job = self.start(name, MEMBER, options)?;
        eventually("the job runs", || Ok(self.has_run(name))).map(|_| job)
    }

    fn has_run(&self, name: &str) -> bool {
        self.build.host.read(&format!("/tmp/{name}")).is_ok()
    }

    fn pending(&self) -> Result<Value> {
        let find =
            || Ok(self.lab.hub.list("request list")?.into_iter().find(|r| r["state"] == "pending"));
        eventually("a request waits", || find().map(|found| found.is_some()))?;
        find()?.context("it has gone")
    }

    fn decide(&self, verb: &str, options: &str) -> Result<String> {
        self.lab.hub.smm(&format!(
            "request {verb} {} {options}",
            self.pending()?["id"].as_str().context("no id")?
        ))
    }
}

impl Job {
    fn finish(mut self) -> Result<Option<i32>> {
        drop(self.0.stdin.take());
        Ok(self.0.wait()?.code())
    }
}

#[test]
fn a_request_opens_nothing_until_a_person_approves_it_for_less() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    scene
        .agent
        .host
        .output(scene.agent.command("request Staging 22 --for 1h --reason").arg("\x1b[2Jfix"))?
        .success()?;
    expect_closed(&path)?;
    let list = hub.smm("request list")?;
    assert!(
        list.contains("root@build") && list.contains("fix") && !list.contains('\x1b'),
        "{list}"
    );
    let id = scene.pending()?["id"].as_str().context("no id")?.to_owned();
    hub.host.attempt(&format!("smm request approve {id} --for 2h"))?.refusal("shorten")?;
    hub.smm(&format!("request approve {id} --for 5s"))?;
    expect_open(&path)?;
    assert!(hub.smm(&format!("request approve {id}"))?.contains("nothing changed"));
    let record = hub.list("audit --action request.approve")?.remove(0);
    assert!(
        record["actor"] == "root" && record["details"]["requestedBy"] == "root@build",
        "{record}"
    );
    eventually("its time is up", || {
        Ok(hub.list("request list")?.is_empty() && hub.list("link list")?.is_empty())
    })?;
    expect_closed(&path)?;

    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| scene.agent.attempt("request staging 22 --for 1h --wait"));
        scene.decide("deny", "--reason frozen")?;
        waiter.join().ok().context("it panicked")??.refusal("denied by root: frozen")
    })?;
    let typo = scene.agent.attempt("request stagin 22 --for 1h")?.refusal("no node named")?;
    assert!(!typo.contains("staging"), "{typo}");
    expect_closed(&path)
}

#[test]
fn requests_are_limited_and_lapse() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    let ask =
        |scene: &Scene, port: u16| scene.agent.attempt(&format!("request staging {port} --for 1h"));
    (1..=20).try_for_each(|port| ask(&scene, port)?.success().map(drop))?;
    ask(&scene, 21)?.refusal("already has 20")?;
    scene.decide("deny", "")?;
    scene.lab.hub.settings.insert("Control__RequestSeconds", "2".into());
    scene.lab.hub.start_control()?;
    scene.agent.attempt("request staging 22 --for 1h --wait")?.refusal("lapsed")?;
    let id = scene.lab.hub.list("request list --history")?[0]["id"]
        .as_str()
        .context("no id")?
        .to_owned();
    scene.lab.hub.host.attempt(&format!("smm request approve {id}"))?.refusal("lapsed").map(drop)
}

#[test]
fn jobs_share_a_link_that_closes_with_the_last() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.udp(&scene.staging, 22)]);
    hub.smm("grant add build staging 22 --udp --max 1h --group ci")?;
    expect_closed(&path)?;
    let script = "getent hosts staging.smm; echo $SMM_TARGET_ADDRESS; kill $$";
    let named = scene.build.host.output(&mut scene.with(MEMBER, "--udp --for 1m", script))?;
    assert_eq!(
        (named.stdout.matches(&scene.staging.address.to_string()).count(), named.code),
        (2, Some(143))
    );

    let long = scene.run("long", "--udp --for 1h")?;
    let stream = Stream::open(&path[0])?;
    let short = scene.run("short", "--udp --for 5m")?;
    assert_eq!(hub.list("link list")?.len(), 1);
    assert_eq!(long.finish()?, Some(7));
    assert_eq!(hub.policy(&path[0])?["ttlMinutes"], 5);
    stream.expect_no_loss()?;
    let stream = Stream::open(&path[0])?;
    assert_eq!(short.finish()?, Some(7));
    stream.expect_cut_since(Instant::now())?;
    assert_eq!(scene.agent.attempt("with staging 22 --udp --for 1m -- /no/such")?.code, Some(127));
    assert!(hub.list("link list")?.is_empty());
    Ok(())
}

#[test]
fn what_a_grant_does_not_cover_waits_for_a_person() -> Result<()> {
    let scene = Scene::new(&[])?;
    let path = [scene.build.tcp(&scene.staging, 22)];
    scene.lab.hub.smm("grant add build staging 22 --max 1h --group ci")?;
    for (user, time, said) in
        [(OUTSIDER, "--for 1m", "the group ci"), (MEMBER, "--for 2h", "at most")]
    {
        let job = scene.start("refused", user, time)?;
        assert!(scene.pending()?["note"].to_string().contains(said));
        expect_closed(&path)?;
        scene.decide("deny", "")?;
        assert_eq!((job.finish()?, scene.has_run("refused")), (Some(125), false));
    }
    let job = scene.start("approved", OUTSIDER, "--for 1m")?;
    scene.decide("approve", "")?;
    expect_open(&path)?;
    assert_eq!(job.finish()?, Some(7));
    expect_closed(&path)
}

#[test]
fn a_lease_outlives_restarts_and_not_its_job_or_its_machine() -> Result<()> {
    let mut scene = Scene::new(&[("Control__LeaseSeconds", "6")])?;
    let path = [scene.build.udp(&scene.staging, 22)];
    scene.lab.hub.smm("grant add build staging 22 --udp --max 1h --group ci")?;
    let mut job = scene.run("killed", "--udp --for 1h")?;
    let stream = Stream::open(&path[0])?;
    scene.agent.start()?;
    scene.lab.hub.start_control()?;
    std::thread::sleep(std::time::Duration::from_secs(8));
    stream.expect_no_loss()?;
    job.0.kill()?;
    eventually("the Link has closed", || Ok(scene.lab.hub.list("link list")?.is_empty()))?;
    expect_closed(&path)?;

    let _job = scene.run("orphaned", "--udp --for 1h")?;
    expect_open(&path)?;
    scene.agent.kill();
    eventually("the Link has closed", || Ok(scene.lab.hub.list("link list")?.is_empty()))?;
    expect_closed(&path)
}

#[test]
fn no_lease_closes_an_operators_link() -> Result<()> {
    let scene = Scene::new(&[])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.tcp(&scene.staging, 22)]);
    hub.smm("grant add build staging 22 --max 1h --group ci")?;
    let job = scene.run("before", "--for 1h")?;
    hub.allow(&path)?;
    job.finish()?;
    scene.run("after", "--for 1h")?.finish()?;
    expect_open(&path)?;
    assert!(hub.policy(&path[0])?["expiresAt"].is_null());

    let job = scene.run("outlasting", "--for 1h")?;
    hub.smm("link add build staging 22 --for 1s")?;
    eventually("only the job's permit is left", || Ok(hub.list("permit list")?.len() == 1))?;
    expect_open(&path)?;
    job.finish()?;
    expect_closed(&path)
}

#[test]
fn a_disable_cuts_a_job_and_suspends_its_grant_until_it_is_resumed() -> Result<()> {
    let scene = Scene::new(&[("Control__LeaseSeconds", "3")])?;
    let (hub, path) = (&scene.lab.hub, [scene.build.udp(&scene.staging, 22)]);
    let grant = "grant add build staging 22 --udp --max 1h --group ci";
    hub.smm(grant)?;
    for (round, off) in ["link disable build staging 22 --udp", "link disable --node staging"]
        .into_iter()
        .enumerate()
    {
        let job = scene.run(&format!("cut{round}"), "--udp --for 1h")?;
        let stream = Stream::open(&path[0])?;
        hub.smm(off)?;
        stream.expect_cut_since(Instant::now())?;
        drop(stream);
        hub.smm(grant)?;
        let next = scene.start("next", MEMBER, "--udp --for 1h")?;
        assert!(scene.pending()?["note"].to_string().contains("suspended"));
        expect_closed(&path)?;
        scene.decide("deny", "")?;
        assert_eq!((job.finish()?, next.finish()?), (Some(7), Some(125)));
        hub.smm("grant resume build staging 22 --udp")?;
    }

    // Between jobs too.
    for is_repeat in [false, true] {
        let said = hub.smm("link disable build staging 22 --udp")?;
        assert_eq!(said.contains("nothing changed"), is_repeat, "{said}");
    }
    assert_eq!(hub.list("grant list")?[0]["suspendedBy"], "root");
    hub.smm("grant resume build staging 22 --udp")?;
    let _job = scene.run("removed", "--udp --for 1h")?;
    let stream = Stream::open(&path[0])?;
    hub.smm("grant remove build staging 22 --udp")?;
    stream.expect_cut_since(Instant::now())
}
