//! The narrated tour. Each line about traffic reports packets that were just sent.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{Host, Hub, Lab, Node, Outcome, eventually};

/// Time for the reader, and for a stream to gather numbers.
const BEAT: Duration = Duration::from_secs(1);

pub fn run(lab: &Lab, [agent, home, db]: &[Node; 3]) -> Result<()> {
    let hub = &lab.hub;
    let ssh = agent.tcp(home, 22);
    show(hub, "smm node list")?;

    heading("1. Without a Link, nothing passes");
    blocked(&ssh)?;
    blocked(&agent.tcp(db, 5432))?;

    heading("2. A Link opens one port, and the name works");
    show(hub, &format!("smm link add {ssh} --reason deploy"))?;
    passes(&ssh)?;
    call_by_name(&ssh)?;
    blocked(&agent.tcp(home, 80))?;

    heading("3. The reverse direction stays shut");
    blocked(&home.tcp(agent, 22))?;

    heading("4. Disabling a Link cuts its live connections");
    cut_a_stream(hub, &ssh)?;

    heading("5. A timed Link ends by itself");
    outlive_a_timed_link(hub, &agent.tcp(db, 5432))?;

    heading("6. A rule planted behind smm's back is removed");
    plant_a_rule(hub, &db.tcp(home, 22))?;

    heading("7. Losing the firewall closes the mesh, and it heals");
    flush_the_ruleset(hub, &home.tcp(db, 5432), &ssh)?;

    heading("8. Ask why, and give a job access for just as long as it runs");
    run_a_job(hub, &agent.tcp(db, 22))
}

fn run_a_job(hub: &Hub, path: &Path) -> Result<()> {
    let why = format!("smm why {path}");
    print(&why, &hub.host.attempt(&why)?);
    show(hub, &format!("smm grant add {path} --max 1h"))?;
    let (host, target) = (&path.source.host, path.target.name());
    let wish = format!("with {target} {} --for 30m --", path.port);
    println!("   {}$ smm-agent {wish} sh -c 'echo deploying; cat'", host.name());
    let mut command = Host::command("smm-agent");
    command.args(wish.split(' ')).args(["sh", "-c", "echo '     deploying'; cat"]);
    let mut job = host.spawn(command.stdin(Stdio::piped()))?;
    eventually("the job has its Link", || path.is_open())?;
    passes(path)?;
    drop(job.stdin.take());
    println!("   (the job has ended, with {})", job.wait()?);
    blocked(path)
}

fn call_by_name(path: &Path) -> Result<()> {
    let (source, name) = (&path.source.host, format!("{}.smm", path.target.name()));
    eventually(&format!("{name} resolves"), || Ok(source.resolve(&name)?.is_some()))?;
    let _listener =
        path.target.host.bind(|| TcpListener::bind((path.target.address, path.port)))?;
    let reached = source.enter(|| TcpStream::connect((name.as_str(), path.port))?.peer_addr())?;
    println!("   {} connected to {name}:{}, which is {reached}", source.name(), path.port);
    Ok(())
}

fn cut_a_stream(hub: &Hub, path: &Path) -> Result<()> {
    let stream = Stream::open(path)?;
    sleep(BEAT);
    let [forth, back] = stream.directions();
    println!("   a stream is running: {} messages there, {} back", forth.received, back.received);
    show(hub, &format!("smm link disable {path}"))?;
    let returned = Instant::now();
    let sent = || stream.directions().iter().map(|direction| direction.sent).sum::<u64>();
    let before = sent();
    sleep(BEAT);
    stream.expect_cut_since(returned)?;
    println!("   of {} messages sent since the command returned, none arrived", sent() - before);
    Ok(())
}

fn outlive_a_timed_link(hub: &Hub, path: &Path) -> Result<()> {
    let start = Instant::now();
    show(hub, &format!("smm link add {path} --for 4s"))?;
    let stream = Stream::open(path)?;
    passes(path)?;
    eventually("the stream has stopped", || Ok(stream.last_delivered()?.elapsed() > BEAT))?;
    let lasted = stream.last_delivered()? - start;
    println!("   a live stream stopped after {:.1} s", lasted.as_secs_f64());
    blocked(path)
}

fn plant_a_rule(hub: &Hub, path: &Path) -> Result<()> {
    println!("   $ nft '{}'\n   $ nft '{}'", path.add_rule(), path.add_element());
    hub.plant(path)?;
    let took = eventually("the rule is gone", || Ok(hub.rules(path)?.is_empty()))?;
    println!("   gone after {} ms, and on the record:", took.as_millis());
    hub.settle()?;
    let audit = hub.smm("audit")?;
    audit.lines().filter(|line| line.contains("orphan")).for_each(|line| println!("     {line}"));
    blocked(path)
}

fn flush_the_ruleset(hub: &Hub, linked: &Path, unlinked: &Path) -> Result<()> {
    show(hub, &format!("smm link add {linked}"))?;
    passes(linked)?;
    println!("   (freezing smm-firewall, which would mend the table too fast to watch)");
    let freeze = hub.freeze_firewall()?;
    show(hub, "nft flush ruleset")?;
    blocked(linked)?;
    blocked(unlinked)?;
    drop(freeze);
    let took = eventually("the Link is back", || linked.is_open())?;
    println!("   (thawed: traffic passed again within {} ms)", took.as_millis());
    passes(linked)?;
    blocked(unlinked)?;
    hub.settle()?;
    show(hub, "smm link list --history")
}

fn heading(text: &str) {
    sleep(BEAT);
    println!("\n{text}");
}

fn show(hub: &Hub, line: &str) -> Result<()> {
    let outcome = hub.host.attempt(line)?;
    print(line, &outcome);
    outcome.success().map(drop)
}

fn print(line: &str, outcome: &Outcome) {
    println!("   $ {line}");
    outcome.stdout.lines().chain(outcome.stderr.lines()).for_each(|line| println!("     {line}"));
}

fn passes(path: &Path) -> Result<()> {
    expect_open(std::slice::from_ref(path)).map(|()| verdict(path, "passes"))
}

fn blocked(path: &Path) -> Result<()> {
    expect_closed(std::slice::from_ref(path)).map(|()| verdict(path, "blocked"))
}

fn verdict(path: &Path, word: &str) {
    let route = format!("{} -> {}:{}", path.source.name(), path.target.name(), path.port);
    println!("   {route:<24}{word}");
}
