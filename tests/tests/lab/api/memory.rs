//! Large requests take turns, and a disable waits for none of them.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::Stream;
use smm_lab::{Hub, Lab, PATIENCE};
use smm_model::mesh::CONTROL_SOCKET;

const PLAN: &str = "/api/v1/control/policy/plan";

/// A request whose body is not sent yet. Control asks for it when its turn comes.
fn announce(hub: &Hub, path: &str, length: usize) -> Result<UnixStream> {
    let mut stream = hub.host.enter(|| UnixStream::connect(CONTROL_SOCKET))?;
    let head = format!("Host: hub\r\nExpect: 100-continue\r\nContent-Length: {length}");
    stream.write_all(format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes())?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

fn expect_turn(stream: &mut UnixStream) -> Result<()> {
    let mut said = [0; 25];
    stream.read_exact(&mut said)?;
    assert_eq!(&said, b"HTTP/1.1 100 Continue\r\n\r\n");
    Ok(())
}

fn is_waiting(mut stream: &UnixStream) -> Result<bool> {
    stream.set_nonblocking(true)?;
    let is_silent = stream.read(&mut [0]).is_err();
    stream.set_nonblocking(false)?;
    Ok(is_silent)
}

#[test]
fn a_disable_passes_large_requests_that_wait_for_their_turn() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.udp(&b, 1)];
    lab.hub.allow(&paths)?;
    let stream = Stream::open(&paths[0])?;
    let (mut served, mut waiting) = (Vec::new(), Vec::new());
    for (path, length, at_once) in [(PLAN, 4 << 20, 1), ("/api/v1/control/links", 256 << 10, 8)] {
        for _ in 0..at_once {
            let mut request = announce(&lab.hub, path, length)?;
            expect_turn(&mut request)?;
            served.push(request);
        }
        waiting.push(announce(&lab.hub, path, length)?);
    }

    let padded = keyed(json!({"select": "all"})).to_string() + &" ".repeat(200 << 10);
    Api::local(&lab.hub).post_text("/api/v1/control/links/disable", &padded)?.expect(200)?;
    stream.expect_cut_since(Instant::now())?;
    for request in &waiting {
        assert!(is_waiting(request)?);
    }
    drop(served);
    waiting.iter_mut().try_for_each(expect_turn)
}

#[test]
fn an_answer_that_nobody_takes_holds_up_no_other_plan_and_is_dropped() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let ports =
        Vec::from_iter((0..20).map(|run| format!("{}-{}", run * 1000 + 1, run * 1000 + 1000)));
    let body = json!({"file": format!("links: {{from: a, to: b, ports: [{}]}}", ports.join(", "))});
    let mut unread = announce(&lab.hub, PLAN, body.to_string().len())?;
    expect_turn(&mut unread)?;
    unread.write_all(body.to_string().as_bytes())?;
    let plan = Api::local(&lab.hub).post(PLAN, &body)?.expect(200)?;
    assert_eq!(plan["steps"].as_array().map(Vec::len), Some(20_000));
    // It was made before this one, and is kept for 10 s.
    std::thread::sleep(Duration::from_secs(13));
    let taken = unread.read_to_end(&mut Vec::new())?;
    assert!(taken < plan.to_string().len(), "all {taken} bytes were kept");
    Ok(())
}

#[test]
fn a_million_lists_are_refused_unread() -> Result<()> {
    let lab = Lab::named(&[])?;
    let body = json!({"file": format!("[{}]", "[1],".repeat(1_000_000))});
    let problem = Api::local(&lab.hub).post(PLAN, &body)?.problem(422, "invalid-file")?;
    assert!(problem["detail"].to_string().contains("hold over 200000"), "{problem}");
    Ok(())
}
