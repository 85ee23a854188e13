//! From one pasted code to a node in the mesh.

use std::fs::File;
use std::process::Stdio;
use std::thread;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Agent, Lab, Spy, eventually};
use smm_model::code::Code;

#[test]
fn a_node_behind_nat_joins_once_however_often_it_is_told_to() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (_agent, a) = lab.add_agent("a")?;
    let mut agent = Agent::install(lab.add_host_behind_nat("home")?)?;
    let code = lab.hub.smm("node add home")?;
    lab.hub.smm("link add a home 22")?;
    agent.join(&code[..code.len() / 2])?.refusal("cut short")?;
    agent.join(&format!("  '{}\r\n {}'\r\n", &code[..80], code[80..].trim()))?.success()?;
    let home = agent.connect(&lab.hub)?;
    expect_open(&[a.tcp(&home, 22)])?;
    expect_closed(&[home.tcp(&a, 22), a.tcp(&home, 80)])?;
    lab.hub.expect_status("home", "online")?;
    assert_eq!(home.host.run("ss -Hltn")?, "");
    agent.attempt("status")?.success()?;

    let state = || {
        Ok::<_, anyhow::Error>([
            lab.hub.smm("audit --json")?,
            home.host.run("wg show smm0 public-key")?,
        ])
    };
    let before = state()?;
    agent.join(&lab.hub.smm("node add home")?)?.success()?;
    agent.join(&code)?.success()?;
    assert_eq!(state()?, before);
    expect_open(&[a.tcp(&home, 22)])
}

#[test]
fn of_two_joins_that_race_for_a_code_one_wins() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let mut firewalls = [Agent::install(lab.add_host("a")?)?, Agent::install(lab.add_host("a")?)?];
    let code = lab.hub.smm("node add a")?;
    let [first, second] = thread::scope(|scope| {
        let joins = firewalls.each_ref().map(|agent| scope.spawn(|| agent.join(&code)));
        joins.map(|join| join.join().map_err(|_| anyhow!("a join panicked"))?)
    });
    let (first, second) = (first?, second?);
    let (winner, lost) = if first.succeeded() { (0, second) } else { (1, first) };
    lost.refusal("already been used")?;
    firewalls[winner].connect(&lab.hub)?;
    assert_eq!(lab.hub.host.run("wg show smm0 peers")?.lines().count(), 1);
    Ok(())
}

#[test]
fn a_join_whose_answer_was_lost_is_repeated() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let spy = Spy::attach(&mut lab.hub)?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    let code = lab.hub.smm("node add a")?;
    agent.host.write("/tmp/code", &code)?;

    // The hub spends the code, and then waits for the helper before it answers.
    spy.inject("while [ -s fault ]; do sleep 0.05; done")?;
    let input = agent.host.enter(|| File::open("/tmp/code"))?;
    let mut join = agent.host.spawn(agent.command("join").stdin(input).stderr(Stdio::null()))?;
    eventually("the code is spent", || Ok(lab.hub.count_events("identity.enrolled")? == 1))?;
    join.kill()?;
    assert!(!join.wait()?.success());
    spy.inject("")?;

    agent.join(&code)?.success()?;
    agent.connect(&lab.hub)?;
    lab.hub.expect_status("a", "online")
}

#[test]
fn an_overlapping_network_is_refused_by_name_and_the_code_stays_good() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    agent.host.sh("ip link add office up type bridge; ip address add 10.77.3.9/24 dev office")?;
    let code = lab.hub.smm("node add a")?;
    let message = agent.join(&code)?.refusal("office")?;
    assert!(message.contains("10.77.3.") && message.contains("10.77.0.0/20"), "{message}");
    agent.host.run("ip link delete office")?;
    agent.join(&code)?.success()?;
    agent.connect(&lab.hub).map(drop)
}

#[test]
fn no_secret_reaches_a_log_an_event_the_audit_or_the_database() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    let codes = [
        lab.hub.smm("node add a")?,
        lab.hub.smm("operator add alice")?,
        lab.hub.smm("node add unused")?,
    ];
    let joined = agent.join(&codes[0])?;
    agent.connect(&lab.hub)?;
    lab.hub.expect_report("a")?;
    for code in &codes[..2] {
        let api = Api::stranger(&agent.host, code)?;
        let (route, body) = api.application(code)?;
        api.post(route, &body)?;
        api.post_text(route, &format!("{body} and more"))?.expect(400)?;
    }

    let mut secrets = vec![agent.host.run("wg show smm0 private-key")?, "PRIVATE KEY".into()];
    for code in &codes {
        secrets.extend([Code::parse(code)?.token, code[..120].into()]);
    }
    let status = agent.attempt("status --json")?;
    status.json().ok().filter(Value::is_object).context("no status")?;
    let places = [
        ("the hub's logs", lab.hub.logs()),
        ("the agent's log", agent.log()),
        ("the agent's output", format!("{joined:?}{status:?}")),
        ("the events", lab.hub.smm("events --json")?),
        ("the audit", lab.hub.smm("audit --json")?),
        ("the database", lab.hub.host.sh("cat /var/lib/smm/control/*.db*")?),
    ];
    for (place, text) in places {
        assert!(!text.is_empty(), "nothing in {place}");
        assert!(
            !secrets.iter().any(|secret| text.contains(secret.trim())),
            "a secret is in {place}"
        );
    }
    let open_to_others =
        "find /var/lib/smm/agent ! -perm /077 -prune -o -type f -print | xargs -r cat";
    let readable = agent.host.sh(open_to_others)?;
    assert!(!secrets.iter().any(|secret| readable.contains(secret.trim())));
    Ok(())
}
