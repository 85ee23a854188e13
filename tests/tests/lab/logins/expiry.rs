//! The warnings before a login or a key ends.

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::{Agent, Hub, Lab, eventually};

use super::desk::Desk;

/// The short certificates have the hub look for ends each second.
fn lab() -> Result<Lab> {
    Lab::named(&[("Control__CertificateSeconds", "6")])
}

fn doctor(hub: &Hub) -> Result<String> {
    hub.host.sh("smm doctor 2>&1 || true")
}

fn has_metric(hub: &Hub, line: &str) -> Result<bool> {
    let text = Api::local(hub).get("/metrics")?.body;
    Ok(text.lines().any(|it| it.trim_end_matches(".0") == line))
}

#[test]
fn doctor_a_metric_and_one_event_warn_of_a_login_until_it_is_rotated() -> Result<()> {
    let mut lab = lab()?;
    let host = lab.add_host("desk")?;
    let hub = &lab.hub;
    Desk::logged_in(&host, &hub.smm("operator add ci --lifetime 1y")?)?;
    assert!(!doctor(hub)?.contains("login of ci"));
    assert!(has_metric(hub, r#"smm_credentials_expiring{kind="login"} 0"#)?);

    let code = hub.smm("device rotate --operator ci --overlap 1h")?;
    eventually("an event warns", || Ok(hub.count_events("login.expiring")? > 0))?;
    assert!(doctor(hub)?.contains("smm device rotate main --operator ci"));
    assert!(has_metric(hub, r#"smm_credentials_expiring{kind="login"} 1"#)?);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(hub.count_events("login.expiring")?, 1);

    Desk::logged_in(&host, &code)?;
    assert!(!doctor(hub)?.contains("login of ci"));
    Ok(())
}

#[test]
fn an_idle_login_is_warned_of_before_it_expires() -> Result<()> {
    let mut lab = lab()?;
    let desk = Desk::logged_in(&lab.add_host("desk")?, &lab.hub.smm("operator add idle")?)?;
    eventually("an event warns", || Ok(lab.hub.count_events("login.expiring")? == 1))?;
    assert!(lab.hub.smm("events")?.contains("idle"));
    std::thread::sleep(std::time::Duration::from_secs(2));
    desk.is_refused("expired")
}

#[test]
fn a_key_is_warned_of_before_it_expires() -> Result<()> {
    let lab = lab()?;
    lab.hub.smm("key add lasting")?;
    lab.hub.smm("key add brief --expires 12s")?;
    std::thread::sleep(std::time::Duration::from_secs(8));
    assert!(has_metric(&lab.hub, r#"smm_credentials_expiring{kind="key"} 1"#)?);
    let said = doctor(&lab.hub)?;
    assert!(said.contains("the key brief ends at") && !said.contains("lasting"), "{said}");
    eventually("an event warns", || Ok(lab.hub.count_events("key.expiring")? == 1)).map(drop)
}

#[test]
fn doctor_and_a_metric_show_a_suspended_key() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let key = lab.hub.smm("key add web")?;
    let mut agent = Agent::install(lab.add_host("web-1")?)?;
    agent.host.feed(&mut agent.command("join --name web-1"), &key)?.success()?;
    agent.connect(&lab.hub)?;
    lab.hub.smm("node quarantine web-1")?;
    assert!(doctor(&lab.hub)?.contains("smm key resume web"));
    assert!(has_metric(&lab.hub, r#"smm_keys_suspended{kind="key"} 1"#)?);
    Ok(())
}
