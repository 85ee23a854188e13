//! Clients that send too much, too slowly or too often do not keep an operator from closing a Link.

use std::io::Read;
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use smm_api::OPERATOR_ALPN;
use smm_lab::api::{Api, Connection, keyed};
use smm_lab::probe::Stream;
use smm_lab::{HUB_NAME, Lab, PATIENCE, eventually, slowed};

const IDLE_CLIENTS: usize = 200;
const FLOOD_ROUNDS: usize = 200;

#[test]
fn a_disable_goes_through_while_bad_clients_are_refused() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let [a, b] = lab.join_all(["a", "b"])?;
    let paths = [a.udp(&b, 1), a.udp(&b, 2)];
    lab.hub.allow(&paths)?;
    let streams = Stream::open_all(&paths)?;
    // One host is both, as when an operator shares an address with the nuisance.
    let desk = lab.add_host("desk")?;
    let operator = Api::invited(&desk, &lab.hub, "operator add alice")?;
    let code = lab.hub.smm("operator add bob")?;
    let stranger = Api::stranger(&desk, &code)?;
    let (route, good) = stranger.application(&code)?;
    let mut bad = good.clone();
    bad["token"] = "guess".into();

    let connect = || (0..IDLE_CLIENTS).map(|_| TcpStream::connect((HUB_NAME, 7443))).collect();
    let silent: Vec<TcpStream> = desk.enter(connect)?;
    let (mut slow_head, mut slow_body) =
        (Connection::open(&operator)?, Connection::open(&operator)?);
    slow_head.say("GET /healthz HTTP/1.1\r\nHost: ")?;
    slow_body.say(&format!("POST {route} HTTP/1.1\r\nHost: hub\r\nContent-Length: 9\r\n\r\n{{"))?;

    for (api, path, limit) in
        [(&stranger, route, 16 << 10), (&operator, "/api/v1/control/links", 256 << 10)]
    {
        api.post_text(path, &" ".repeat(limit))?.expect(400)?;
        let declared = format!("Content-Length: {}", limit + 1);
        api.send(path, &["-X", "POST", "-H", &declared], "")?.problem(413, "body-too-large")?;
        let chunked = ["-H", "Transfer-Encoding: chunked", "--data-binary", "@-"];
        api.send(path, &chunked, &" ".repeat(limit + 1))?.problem(413, "body-too-large")?;
    }

    for _ in 0..20 {
        stranger.post(route, &bad)?.problem(401, "invalid-code")?;
    }
    stranger.post(route, &bad)?.problem(429, "too-many-attempts")?;

    let (flooding, done) = (AtomicBool::new(false), AtomicBool::new(false));
    let flood = || -> Result<()> {
        for _ in (0..FLOOD_ROUNDS).take_while(|_| !done.load(Ordering::Relaxed)) {
            let mut curl = stranger.curl(&format!("{route}?[1-100]"));
            curl.args(["--parallel", "--parallel-max", "16", "-d", &bad.to_string()]);
            let mut round = desk.spawn(curl.stdout(Stdio::null()).stderr(Stdio::null()))?;
            flooding.store(true, Ordering::Relaxed);
            assert!(round.wait()?.success());
        }
        Ok(())
    };
    let meanwhile = || -> Result<()> {
        eventually("the flood has begun", || Ok(flooding.load(Ordering::Relaxed)))?;
        let id = lab.hub.policy(&paths[0])?["id"].as_str().context("no id")?.to_owned();
        operator
            .post(&format!("/api/v1/control/links/{id}/disable"), &keyed(json!({})))?
            .expect(200)?;
        streams[0].expect_cut_since(Instant::now())?;
        lab.hub.disable(&paths[1..])?;
        streams[1].expect_cut_since(Instant::now())?;
        stranger.post(route, &good)?.expect(200).map(drop)
    };
    thread::scope(|scope| {
        let flood = scope.spawn(flood);
        let outcome = meanwhile();
        let outlasted = !flood.is_finished();
        done.store(true, Ordering::Relaxed);
        flood.join().map_err(|_| anyhow!("a bad code got no answer"))??;
        assert!(outlasted, "the flood ended before the disables did");
        outcome
    })?;

    slow_body.expect("HTTP/1.1 408")?;
    slow_head.expect_end()?;
    for mut client in silent {
        client.set_read_timeout(Some(PATIENCE))?;
        client.read_to_end(&mut Vec::new()).context("a silent client was kept")?;
    }
    Ok(())
}

#[test]
fn a_stranger_who_claims_to_be_an_operator_stays_a_stranger() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    // The client ends only when the hub closes the idle connection.
    let answer = desk.sh(&format!(
        r"printf 'GET /api/v1/control/links HTTP/1.1\r\nHost: hub\r\n\r\n' |
          timeout {} openssl s_client -quiet -ignore_unexpected_eof -alpn {} -connect {HUB_NAME}:7443",
        slowed(PATIENCE).as_secs(),
        str::from_utf8(OPERATOR_ALPN)?
    ))?;
    assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
    Ok(())
}
