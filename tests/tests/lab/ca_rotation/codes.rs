//! Codes and keys, which carry the CA that they were made under.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::{Agent, Lab};

use super::{expect_waiting, remote, rotate_wholly, with_desk};

#[test]
fn an_older_code_works_during_the_rotation_and_leads_to_the_new_ca() -> Result<()> {
    let (lab, desk) = with_desk()?;
    let code = lab.hub.smm("operator add alice")?;
    lab.hub.smm("ca rotate --yes")?;
    remote(&desk, "login", &code)?.success()?;
    lab.hub.smm("ca finish --yes")?;
    remote(&desk, "whoami", "")?.success().map(drop)
}

#[test]
fn the_finish_voids_the_older_codes_and_no_others() -> Result<()> {
    let (lab, desk) = with_desk()?;
    let older = lab.hub.smm("operator add alice")?;
    lab.hub.smm("ca rotate --yes")?;
    let newer = lab.hub.smm("operator add bob")?;
    assert!(lab.hub.smm("ca finish --dry-run")?.contains("void the unused codes for alice"));
    lab.hub.smm("ca finish --yes")?;
    remote(&desk, "login", &older)?.refusal("not known")?;
    remote(&desk, "login", &newer)?.success().map(drop)
}

#[test]
fn a_request_that_is_sent_again_during_the_rotation_gets_the_same_token() -> Result<()> {
    let lab = Lab::named(&[])?;
    let (api, body) = (Api::local(&lab.hub), keyed(json!({"name": "web", "tags": ["web"]})));
    let token = || -> Result<String> {
        let answer = api.post("/api/v1/control/keys", &body)?.expect(200)?;
        Ok(smm_model::code::Code::parse(answer["code"].as_str().unwrap_or_default())?.token)
    };
    let first = token()?;
    lab.hub.smm("ca rotate --yes")?;
    assert_eq!(token()?, first);
    Ok(())
}

#[test]
fn a_key_outlives_three_rotations_and_not_four() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let key = lab.hub.smm("key add web --tag web")?;
    (0..3).try_for_each(|_| rotate_wholly(&lab.hub))?;
    assert_eq!(lab.hub.json("ca status")?["oldKeys"], json!(["web"]));
    let mut first = Agent::install(lab.add_host("web-1")?)?;
    // A machine may run this at each boot.
    for _ in ["joins", "has joined"] {
        first.host.feed(&mut first.command("join --name web-1"), &key)?.success()?;
    }
    first.connect(&lab.hub)?;
    Api::stranger(&first.host, &key)?.get("/healthz")?.expect(200)?;
    lab.hub.smm("ca rotate --yes")?;
    expect_waiting(&lab.hub, &[])?;
    let second = Agent::install(lab.add_host("web-2")?)?;
    second
        .host
        .feed(&mut second.command("join --name web-2"), &key)?
        .refusal("certificate")
        .map(drop)
}
