//! `GET /metrics`, and the alerts that are shipped for it.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use smm_lab::api::Api;
use smm_lab::probe::expect_open;
use smm_lab::{Hub, Lab, Spy, TABLE, eventually};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const ALERTS: &str = include_str!("../../../packaging/prometheus/alerts.yml");

fn scrape(hub: &Hub) -> Result<String> {
    let reply = Api::local(hub).get("/metrics")?;
    ensure!(reply.status == 200, "{reply:?}");
    Ok(reply.body)
}

fn value(hub: &Hub, series: &str) -> Result<Option<f64>> {
    let text = scrape(hub)?;
    let found = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    Ok(found.map(str::parse).transpose()?)
}

#[track_caller]
fn reaches(hub: &Hub, series: &str, wanted: f64) -> Result<()> {
    eventually(&format!("{series} is {wanted}"), || Ok(value(hub, series)? == Some(wanted)))
        .with_context(|| scrape(hub).unwrap_or_default())
        .map(drop)
}

fn promtool(arguments: &str, input: &str) -> Result<()> {
    let program = Path::new(REPOSITORY).join("target/unpacked/prometheus/usr/bin/promtool");
    ensure!(program.exists(), "there is no {program:?}; `make test` fetches it");
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"printf %s "$1" | "$0" {arguments}"#)]).arg(program).arg(input);
    let output = command.current_dir(format!("{REPOSITORY}/packaging/prometheus")).output()?;
    ensure!(output.status.success(), "promtool {arguments}: {output:?}");
    Ok(())
}

#[test]
fn promtool_accepts_the_figures_and_the_alerts() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let _agent = lab.add_agent("a")?;
    eventually("a reports", || Ok(scrape(&lab.hub)?.contains("smm_node_memory_ratio{")))?;
    let text = scrape(&lab.hub)?;
    promtool("check metrics", &text)?;
    promtool("check rules alerts.yml", "")?;
    promtool("test rules alerts.test.yml", "")?;
    let words = ALERTS.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("smm_")) {
        assert!(text.contains(&format!("# TYPE {name} ")), "an alert reads {name}:\n{text}");
    }
    Ok(())
}

#[test]
fn the_figures_follow_links_drift_and_the_firewall() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let spy = Spy::attach(&mut lab.hub)?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    reaches(hub, r#"smm_links{state="Active"}"#, 0.0)?;
    assert_eq!(spy.calls()?, [""; 0]);
    hub.allow(&path)?;
    let series = scrape(hub)?.lines().count();
    hub.smm("link add a b 8000-8049")?;
    reaches(hub, r#"smm_links{state="Active"}"#, 51.0)?;
    assert_eq!(scrape(hub)?.lines().count(), series);
    reaches(hub, r#"smm_helper_calls_total{action="link-apply",exit="0"}"#, 2.0)?;

    let clean = r#"smm_passes_total{outcome="clean"}"#;
    let passes = value(hub, clean)?.context("no passes")? + 1.0;
    hub.smm("reconcile")?;
    reaches(hub, clean, passes)?;
    reaches(hub, "smm_pass_duration_seconds_count", passes)?;
    assert!(value(hub, "smm_pass_duration_seconds_sum")? > Some(0.0));

    hub.plant(&b.tcp(&a, 22))?;
    reaches(hub, r#"smm_drift_mended_total{kind="orphan-removed"}"#, 1.0)?;
    hub.settle()?;
    spy.inject("exit 78")?;
    hub.host.run(&format!("nft flush set {TABLE} live"))?;
    reaches(hub, "smm_last_pass_clean", 0.0)?;
    assert!(value(hub, "smm_marker_age_seconds")? > Some(0.0));
    assert!(value(hub, r#"smm_helper_calls_total{action="link-list",exit="78"}"#)? >= Some(1.0));
    spy.inject("")?;
    hub.smm("reconcile")?;
    expect_open(&path)?;
    reaches(hub, r#"smm_drift_mended_total{kind="reapplied"}"#, 51.0)?;
    reaches(hub, "smm_marker_age_seconds", 0.0)?;

    lab.hub.kill_firewall();
    lab.hub.host.sh("nft flush ruleset; smm reconcile || true")?;
    reaches(&lab.hub, r#"smm_firewall_state{state="unavailable"}"#, 1.0)?;
    reaches(&lab.hub, r#"smm_firewall_state{state="available"}"#, 0.0)
}

#[test]
fn the_figures_follow_nodes_and_their_requests() -> Result<()> {
    let mut lab = Lab::named(&[("Control__NodeOfflineSeconds", "4")])?;
    let (mut agent, _) = lab.add_agent("a")?;
    let (hub, memory) = (&lab.hub, r#"smm_node_memory_ratio{node="a"}"#);
    eventually("a reports", || Ok(value(hub, memory)?.is_some_and(|r| r > 0.0 && r < 1.0)))?;
    reaches(hub, r#"smm_node_online{node="a"}"#, 1.0)?;
    agent.attempt("request hub 22 --for 1m")?.success()?;
    reaches(hub, "smm_requests_pending", 1.0)?;
    hub.host.sh("smm grant add a hub 23 --max 1m; smm link disable a hub 23")?;
    reaches(hub, "smm_grants_suspended", 1.0)?;

    agent.kill();
    reaches(hub, r#"smm_node_online{node="a"}"#, 0.0)?;
    reaches(hub, r#"smm_nodes{status="offline"}"#, 1.0)?;
    assert_eq!(value(hub, memory)?, None);
    hub.smm("node remove a --yes")?;
    reaches(hub, "smm_requests_pending", 0.0)?;
    assert!(!scrape(hub)?.contains("node=\"a\""));
    Ok(())
}

#[test]
fn the_plain_listener_is_off_by_default_serves_one_route_and_is_bounded() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (host, address) = (lab.hub.host.clone(), "127.0.0.1:7445");
    let get = |path: &str| host.attempt(&format!("curl -qsS -m 10 http://{address}{path}"));
    get("/metrics")?.refusal("connect")?;
    lab.hub.settings.insert("Control__MetricsListen", address.into());
    lab.hub.start_control()?;
    for path in ["/healthz", "/api/v1/control/links"] {
        assert_eq!(get(path)?.json()?["status"], 404);
    }

    let idle: Vec<TcpStream> =
        host.enter(|| (0..20).map(|_| TcpStream::connect(address)).collect())?;
    assert!(get("/metrics")?.success()?.contains("smm_links{"));
    let mut open = 0;
    for mut stream in &idle {
        stream.set_nonblocking(true)?;
        open +=
            usize::from(stream.read(&mut [0]).is_err_and(|e| e.kind() == ErrorKind::WouldBlock));
    }
    assert!(open <= 8, "{open} connections are open");
    Ok(())
}
