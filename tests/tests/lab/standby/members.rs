//! Adding and removing hubs, and what is shown of them.

use std::time::Duration;

use anyhow::Result;
use smm_api::MAX_HUBS;
use smm_lab::api::Api;
use smm_lab::probe::{Stream, expect_open};
use smm_lab::{HUB_NAME, Host, Hub, Lab, Outcome, Underlay, eventually};

use super::database_outage::BEYOND_THE_LEASE;
use super::scene::{SECOND, Scene, shut_out};

fn join(hub: &Hub, code: &str) -> Result<Outcome> {
    hub.host.feed(Host::command("smm-control").arg("join"), code)
}

fn metrics(hub: &Hub) -> Result<String> {
    hub.host.run("curl -s http://127.0.0.1:7445/metrics")
}

#[test]
fn a_hub_on_sqlite_is_alone_and_says_what_a_standby_needs() -> Result<()> {
    let lab = Lab::named(&[])?;
    assert_eq!(lab.hub.hub_info("hub-1")?["state"], "active");
    lab.hub.host.attempt("smm hub add hub-2 --endpoint b.test")?.refusal("store move")?;
    assert!(!lab.hub.smm("status")?.contains("standby"));
    assert!(lab.hub.host.read("/var/lib/smm/control/hubs.json").is_err());
    Ok(())
}

#[test]
fn a_code_joins_one_hub_once_and_no_packet_is_lost_for_it() -> Result<()> {
    let mut scene = Scene::before_joining(&[])?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    let (hub, second) = (&scene.lab.hub, &scene.second);
    hub.allow(&[a.udp(&b, 53)])?;
    let stream = Stream::open(&a.udp(&b, 53))?;
    let invite =
        |more| hub.smm(&format!("hub add hub-2 --endpoint {} {more}", Underlay::address(SECOND)));
    let (replaced, expired) = (invite("")?, invite("--expires 1s")?);
    join(second, &replaced)?.refusal("not known here")?;
    eventually("the code has expired", || Ok(hub.list("hub list")?.len() == 1))?;
    join(second, &expired)?.refusal("expired")?;
    join(second, &hub.smm("operator add carl")?)?.refusal("no code for a standby")?;

    let code = invite("")?;
    assert_eq!(hub.hub_info("hub-2")?["state"], "invited");
    hub.host.sh(&format!("echo 127.0.0.1 {HUB_NAME} >>/etc/hosts"))?;
    join(hub, &code)?.refusal("is the hub hub-1 already")?;
    shut_out(&second.host, &[scene.postgres.port])?;
    join(second, &code)?.refusal("cannot reach the database")?;
    shut_out(&second.host, &[])?;
    join(second, &format!("\u{feff}{}\r\n", code.trim()))?.success()?;
    join(second, &code)?.refusal("not known here")?;
    hub.host.attempt("smm hub add hub-2 --endpoint c.test")?.refusal("already the hub hub-2")?;
    stream.expect_no_loss()?;

    for number in 3..=MAX_HUBS {
        hub.smm(&format!("hub add hub-{number} --endpoint h{number}.test"))?;
    }
    hub.host.attempt("smm hub add more --endpoint more.test")?.refusal("at most 5 hubs")?;
    hub.smm("hub remove hub-3 --yes")?;
    hub.smm("hub add more --endpoint more.test").map(drop)
}

#[test]
fn once_its_standby_is_removed_a_hub_forwards_with_no_lease() -> Result<()> {
    let mut scene = Scene::new()?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    scene.lab.hub.allow(&[a.tcp(&b, 22)])?;
    let hub = &scene.lab.hub;
    hub.host.attempt("smm hub remove hub-1 --yes")?.refusal("is the active hub")?;
    hub.host.attempt("smm hub remove hub-3 --yes")?.refusal("no hub named")?;
    hub.smm("hub remove hub-2 --yes")?;
    assert_eq!(hub.list("hub list")?.len(), 1);
    let ca = |hub: &Hub| hub.host.read("/var/lib/smm/control/ca.pem");
    let old_ca = ca(hub)?;
    hub.smm("ca rotate --yes")?;
    std::thread::sleep(Duration::from_secs(1));
    assert!(ca(&scene.second)? == old_ca, "a hub that was removed has the new CA");
    scene.lab.hub.kill_daemons();
    std::thread::sleep(BEYOND_THE_LEASE);
    expect_open(&[a.tcp(&b, 22)])?;
    let removed = scene.second.hub_info("hub-2")?;
    assert_eq!(removed["cause"], "it has been removed from the mesh", "{removed}");

    scene.lab.hub.start()?;
    scene.second.kill_control();
    scene.lab.hub.add_standby(&mut scene.second, SECOND)
}

#[test]
fn status_doctor_and_the_metrics_say_whether_a_standby_could_take_over() -> Result<()> {
    let mut scene = Scene::with(&[("Control__MetricsListen", "127.0.0.1:7445")])?;
    let says = |hub: &Hub, status: &str, doctor: &str, ready: u8| {
        let [shown, checked] = ["smm status", "smm doctor"].map(|it| hub.host.attempt(it));
        let (shown, checked, scraped) = (shown?.stdout, checked?.stdout, metrics(hub)?);
        assert!(shown.contains(status), "{shown}");
        assert!(checked.contains(doctor), "{checked}");
        assert!(
            scraped.contains(&format!("smm_standby_ready{{hub=\"hub-2\"}} {ready}")),
            "{scraped}"
        );
        anyhow::Ok(scraped)
    };
    let scraped =
        says(&scene.lab.hub, "; a standby could take over now", "hub-2 could take over now", 1)?;
    assert!(scraped.contains("smm_hub_active 1"));
    assert!(metrics(&scene.second)?.contains("smm_hub_active 0"));

    scene.second.kill_firewall();
    scene.lab.hub.expect_hub("hub-2", "not-ready")?;
    says(&scene.lab.hub, "no standby could", "hub-2 cannot take over: smm-firewall", 0)?;
    scene.second.kill_control();
    scene.lab.hub.expect_hub("hub-2", "unreachable")?;
    scene.lab.hub.host.attempt("smm ca rotate --yes")?.refusal("hub-2 is out of reach")?;
    says(&scene.lab.hub, "hub-2 unreachable", "hub-2 gives no answer", 0).map(drop)
}

#[test]
fn only_a_hub_is_greeted() -> Result<()> {
    let scene = Scene::new()?;
    for secret in ["", "wrong"] {
        let mut curl = Host::command("curl");
        curl.args(["-sk", "-H", &format!("Authorization: Bearer {secret}"), "-d", "{}"]);
        let said = scene
            .second
            .host
            .output(curl.arg("https://127.0.0.1:7443/hubs/v1/greet"))?
            .success()?;
        assert!(said.contains("urn:smm:forbidden"), "{said}");
    }
    let known = Api::local(&scene.second).get("/api/v1/active-hub")?.expect(200)?;
    assert_eq!((&known["isHere"], &known["active"]), (&false.into(), &"hub-1".into()));
    Ok(())
}
