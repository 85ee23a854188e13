//! Certificates that end, and clocks that are wrong.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open, ping};
use smm_lab::{Agent, Lab, clock, eventually};
use smm_model::Time;

#[test]
fn an_agent_renews_and_comes_back_after_its_certificate_has_expired() -> Result<()> {
    let mut lab = Lab::named(&[("Control__CertificateSeconds", "5")])?;
    let (steady, _) = lab.add_agent("steady")?;
    let (mut sleeper, _) = lab.add_agent("sleeper")?;
    sleeper.kill();
    sleep(Duration::from_secs(6));
    lab.hub.expect_report("steady")?;
    assert!(!steady.log().contains("expired"), "it should renew in good time");
    sleeper.start()?;
    lab.hub.expect_report("sleeper")
}

#[test]
fn a_renewal_whose_answer_was_lost_is_repeated() -> Result<()> {
    let mut lab = Lab::named(&[("Control__CertificateSeconds", "5")])?;
    let mut agent = Agent::install(lab.add_host("a")?)?;
    agent.join(&lab.hub.smm("node add a")?)?.success()?;
    let host = agent.host.clone();
    host.run("cp -a /var/lib/smm/agent /tmp/joined")?;
    let certificate = || {
        let membership: Value = host.read("/var/lib/smm/agent/membership.json")?.parse()?;
        membership["certificatePem"].as_str().map(String::from).context("no certificate")
    };
    let first = certificate()?;

    for _ in ["renewed", "renewed again, from the state that a lost answer leaves"] {
        agent.kill();
        host.sh("rm -r /var/lib/smm/agent; cp -a /tmp/joined /var/lib/smm/agent")?;
        agent.start()?;
        eventually("the agent has a new certificate", || Ok(certificate()? != first))?;
        lab.hub.expect_report("a")?;
    }
    Ok(())
}

#[test]
fn a_hub_that_runs_past_its_own_certificate_is_still_trusted() -> Result<()> {
    const DAYS: i64 = 45;
    let mut lab = Lab::named(&[])?;
    lab.hub.host.write("/run/lab/clock", "+0")?;
    lab.hub.settings.extend(clock::steered_by("/run/lab/clock"));
    lab.hub.start_control()?;
    let (mut agent, _) = lab.add_agent("a")?;
    lab.hub.expect_report("a")?;
    agent.kill();
    let visitor = Api::stranger(&agent.host, &lab.hub.smm("operator add unused")?)?;
    let later = DAYS * 24 * 60 * 60;
    let visit_later = || visitor.host.output(visitor.curl("/healthz").envs(clock::shifted(later)));
    visit_later()?.refusal("expired")?;

    lab.hub.host.sh(&format!("echo +{DAYS}d >/run/lab/next; mv /run/lab/next /run/lab/clock"))?;
    visit_later()?.success()?;
    agent.shift_clock(later);
    agent.start()?;
    // The lab's own clock is far behind, so a sample from its future is one from after the step.
    let tomorrow = Time::now() + Duration::from_hours(24);
    eventually("the node reports", || {
        Ok(lab.hub.metrics("a")?.iter().any(|point| point.taken_at > tomorrow))
    })
    .map(drop)
}

#[test]
fn five_minutes_of_skew_work_and_more_names_the_clock() -> Result<()> {
    const HOUR: i64 = 60 * 60;
    let mut lab = Lab::named(&[])?;
    for (name, sign) in [("ahead", 1), ("behind", -1)] {
        let mut agent = Agent::install(lab.add_host(name)?)?;
        let code = lab.hub.smm(&format!("node add {name}"))?;
        for seconds in [HOUR, 365 * 24 * HOUR] {
            agent.shift_clock(sign * seconds);
            agent.join(&code)?.refusal("clock")?;
        }
        agent.shift_clock(sign * 300);
        agent.join(&code)?.success()?;
        agent.connect(&lab.hub)?;
        lab.hub.expect_status(name, "online")?;
        let shown = lab.hub.json(&format!("node show {name}"))?;
        let skew = shown["clockSkewSeconds"].as_i64().context("no skew")?;
        assert!((290..=310).contains(&(sign * skew)), "{skew}");

        agent.shift_clock(sign * 365 * 24 * HOUR);
        agent.start()?;
        eventually("the log names the clock", || Ok(agent.log().contains("clock")))?;
    }
    Ok(())
}

#[test]
fn a_certificate_is_renewed_for_ninety_days_past_its_end_and_no_longer() -> Result<()> {
    const LAST: i64 = (30 + 90) * 24 * 60 * 60;
    let mut lab = Lab::named(&[])?;
    let mut agents = [lab.add_agent("prompt")?.0, lab.add_agent("late")?.0];
    agents.iter_mut().for_each(Agent::kill);
    let wake = |lab: &mut Lab, agent: &mut Agent, seconds| {
        lab.hub.settings.extend(clock::shifted(seconds));
        agent.shift_clock(seconds);
        lab.hub.start_control().and_then(|()| agent.start())
    };
    let says = |agent: &Agent, text: &str| {
        eventually(text, || Ok(agent.attempt("status")?.stdout.contains(text)))
    };
    let [prompt, late] = &mut agents;
    wake(&mut lab, prompt, LAST - 120)?;
    says(prompt, "reported to")?;
    assert_eq!(lab.hub.json("node show late")?["faults"], Value::Array(Vec::new()));

    wake(&mut lab, late, LAST + 1)?;
    says(late, "smm node replace late")?;
    assert!(lab.hub.host.attempt("smm node show late")?.stderr.contains("smm node replace late"));
    assert_eq!(lab.hub.json("node show prompt")?["faults"], Value::Array(Vec::new()));

    late.join(&lab.hub.smm("node replace late --yes")?)?.success()?;
    says(late, "reported to").map(drop)
}

#[test]
fn a_node_that_was_away_too_long_loses_its_tunnel_until_the_clock_says_otherwise() -> Result<()> {
    let mut lab = Lab::named(&[("Control__NodeOfflineSeconds", "2")])?;
    let ((mut agent, old), plain) = (lab.add_agent("old")?, lab.join("plain")?);
    let (lapsing, lasting) = ([old.tcp(&plain, 22)], [plain.tcp(&lab.hub.node, 22)]);
    lab.hub.allow(&[lapsing.clone(), lasting.clone()].concat())?;
    agent.kill();
    let mut days_later = |days: i64| {
        lab.hub.settings.extend(clock::shifted(days * 24 * 60 * 60));
        lab.hub.start_control()?;
        lab.hub.expect_status("old", "offline")?;
        lab.hub.smm("reconcile")?;
        lab.hub.host.attempt("smm why old plain 22 --json")?.json()
    };
    days_later(119)?;
    expect_open(&lapsing)?;
    assert_eq!(days_later(121)?["fix"].as_str().map(|fix| fix.contains("replace old")), Some(true));
    expect_closed(&lapsing)?;
    expect_open(&lasting)?;
    assert!(!ping(&old, &lasting[0].target)?);
    days_later(0)?;
    agent.start()?;
    expect_open(&lapsing)
}
