//! What a code and a signing request can buy, and what they cannot.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use smm_client::TlsKey;
use smm_lab::api::{Api, keyed};
use smm_lab::{HUB_NAME, Lab};
use smm_model::Time;

const GREEDY_REQUEST: &str = "openssl req -new -key key.pem -out csr.pem -subj /CN=alice/OU=Operator \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign \
    -addext extendedKeyUsage=serverAuth -addext subjectAltName=DNS:hub.example.test";

#[test]
fn a_signing_request_gets_nothing_that_it_asks_for() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let alice = Api::invited(&desk, &lab.hub, "operator add alice")?;
    for (invitation, actor) in
        [("node add a", "agent:a"), ("automation add robot a", "automation:robot")]
    {
        let code = lab.hub.smm(invitation)?;
        let api = Api::stranger(&desk, &code)?;
        api.sh(GREEDY_REQUEST)?;
        let (route, body) = api.application(&code)?;
        let mut answer = api.post(route, &body)?.expect(200)?;
        for _ in ["enrolled", "renewed"] {
            let api = api.certified(&answer)?;
            let text = api.sh("openssl verify -CAfile ca.pem -purpose sslclient certificate.pem
                               openssl x509 -in certificate.pem -noout -text")?;
            for wish in ["alice", "Operator", "CA:TRUE", "Certificate Sign", "Server Auth", "DNS:"]
            {
                assert!(!text.contains(wish), "{wish} was granted: {text}");
            }
            assert_eq!(api.get("/api/v1/whoami")?.expect(200)?["actor"], actor);
            api.get("/api/v1/control/links")?.problem(403, "forbidden")?;
            answer = api.renew()?.expect(200)?;
        }
    }

    // The very subject of an operator, under another signature, does not get past the handshake.
    alice.get("/api/v1/whoami")?.expect(200)?;
    alice.sh("openssl x509 -in certificate.pem -signkey key.pem -out own.pem; mv own.pem certificate.pem")?;
    assert!(alice.get("/api/v1/whoami").is_err());
    Ok(())
}

#[test]
fn smms_own_keys_are_p256_and_each_stated_kind_is_taken() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let code = lab.hub.smm("operator add alice")?;
    let api = Api::stranger(&lab.add_host("desk")?, &code)?;
    api.host.write("/tmp/own.pem", &TlsKey::generate()?.signing_request()?)?;
    for show in [
        "openssl x509 -in ca.pem",
        &format!("openssl s_client -connect {HUB_NAME}:7443 | openssl x509"),
        "openssl req -in /tmp/own.pem",
    ] {
        let text = api.sh(&format!("{show} -noout -text"))?;
        assert!(text.contains("NIST CURVE: P-256"), "{text}");
    }

    let apply = |code: &str, kind: &str| {
        api.sh(&format!(
            "openssl req -new -newkey {kind} -nodes -subj /CN=smm -keyout key.pem -out csr.pem"
        ))?;
        let (route, body) = api.application(code)?;
        api.post(route, &body)
    };
    let weak = apply(&code, "rsa:1024")?.expect(400)?;
    assert!(weak["detail"].to_string().contains("2048 bits"), "{weak}");
    for (n, kind) in (1..).zip(["ec -pkeyopt ec_paramgen_curve:P-384", "ed25519", "rsa:2048"]) {
        let answer = apply(&lab.hub.smm(&format!("operator add user-{n}"))?, kind)?.expect(200)?;
        api.certified(&answer)?.get("/api/v1/whoami")?.expect(200)?;
    }
    Ok(())
}

#[test]
fn a_code_serves_one_name_one_key_and_a_short_time() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let brief = lab.hub.smm("node add brief --expires 1s")?;
    for (invitation, name) in [("operator add alice", "deviceId"), ("node add a", "nodeId")] {
        let code = lab.hub.smm(invitation)?;
        let (api, thief) = (Api::stranger(&desk, &code)?, Api::stranger(&desk, &code)?);
        let (route, body) = api.application(&code)?;
        let with = |field: &str, value: &str| {
            let mut body = body.clone();
            body[field] = value.into();
            api.post(route, &body)
        };
        with(name, "brief")?.problem(401, "invalid-code")?;
        with("token", "guess")?.problem(401, "invalid-code")?;
        with("certificateSigningRequestPem", "junk")?.expect(400)?;

        // As after a lost answer: the same request, and a new one with the same keys.
        let first = api.post(route, &body)?.expect(200)?;
        for again in [body.clone(), keyed(body.clone())] {
            assert_eq!(
                api.post(route, &again)?.expect(200)?["certificatePem"],
                first["certificatePem"]
            );
        }
        thief.post(route, &thief.application(&code)?.1)?.problem(401, "code-used")?;

        let api = api.certified(&first)?;
        api.renew()?.expect(200)?;
        api.get("/api/v1/whoami")?.expect(200)?;
        let renewed = api.renew()?.expect(200)?;
        assert_eq!(seconds_until(&renewed["expiresAt"])?.div_ceil(3600), 30 * 24);
        api.certified(&renewed)?.get("/api/v1/whoami")?.expect(200)?;
    }

    thread::sleep(Duration::from_secs(1));
    let late = Api::stranger(&desk, &brief)?;
    let (route, body) = late.application(&brief)?;
    late.post(route, &body)?.problem(401, "code-expired")?;

    for (arguments, minutes) in [("node add usual", 10), ("node add cloud --expires 24h", 24 * 60)]
    {
        let added = lab.hub.json(arguments)?;
        assert_eq!(seconds_until(&added["invitation"]["expiresAt"])?.div_ceil(60), minutes);
    }

    // A node's token makes no operator of the same name.
    let code = lab.hub.smm("node add twin")?;
    lab.hub.smm("operator add twin")?;
    let body = late.application(&code)?.1;
    let crossed = keyed(json!({
        "deviceId": "twin",
        "token": body["token"],
        "certificateSigningRequestPem": body["certificateSigningRequestPem"],
    }));
    late.post("/api/v1/device-enroll", &crossed)?.problem(401, "invalid-code").map(drop)
}

fn seconds_until(time: &serde_json::Value) -> Result<u64> {
    let time: Time = serde_json::from_value(time.clone()).context("no time")?;
    Ok(time.since(Time::now()).as_secs())
}
