//! P3: the kernel holds a timed Link's deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Lab, TABLE, eventually, sleep_until, slowed};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_timed_link_expires_and_is_tidied_away() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (path, life) = (a.udp(&b, 53), slowed(4 * SECOND));
    let asked = Instant::now();
    lab.hub.smm(&format!("link add {path} --for {}s", life.as_secs()))?;
    let answered = Instant::now();
    let stream = Stream::open(&path)?;
    stream.expect_cut_since(answered + life + SECOND)?;
    assert!(stream.last_delivered()? > asked + life - SECOND, "the Link ended early");

    eventually("the policy has ended", || Ok(lab.hub.policy(&path)?["actualState"] == "Disabled"))?;
    assert_eq!(lab.hub.count_events("link.expired")?, 1);
    assert!(lab.hub.rules(&path)?.is_empty());
    Ok(())
}

#[test]
fn extending_and_shortening_move_the_kernels_deadline() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (mut extended, life) = (Vec::new(), slowed(4 * SECOND));
    for path in a.tcp_and_udp(&b, 1) {
        lab.hub.smm(&format!("link add {path} --for {}s", life.as_secs()))?;
        extended.push(Stream::open(&path)?);
        lab.hub.smm(&format!("link extend {path} --for 1h"))?;
    }
    let mut shortened = Vec::new();
    for path in a.tcp_and_udp(&b, 2) {
        lab.hub.smm(&format!("link add {path} --for 1h"))?;
        let stream = Stream::open(&path)?;
        let asked = Instant::now();
        lab.hub.smm(&format!("link extend {path} --for {}s", life.as_secs()))?;
        shortened.push((stream, asked, Instant::now()));
    }
    lab.hub.kill_daemons();

    for (stream, asked, answered) in shortened {
        stream.expect_cut_since(answered + life + SECOND)?;
        assert!(stream.last_delivered()? > asked + life - SECOND, "{} ended early", stream.path);
    }
    for stream in extended {
        let left = lab.hub.element(&stream.path)?.and_then(|element| element["expires"].as_u64());
        assert!(matches!(left, Some(3500..=3600)), "{left:?}");
        stream.expect_no_loss()?;
    }
    Ok(())
}

#[test]
fn a_repair_in_the_last_second_never_makes_a_link_permanent() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let witness = [a.udp(&b, 1)];
    lab.hub.smm(&format!("link add {} --for 1h", witness[0]))?;
    lab.hub.kill_firewall();

    // The deadlines are staggered, so that the one repair meets every part of a last second.
    let paths: Vec<_> = (100..110).map(|port| a.udp(&b, port)).collect();
    let (start, life) = (Instant::now(), slowed(3 * SECOND));
    for path in &paths {
        lab.hub.smm(&format!("link add {path} --for {}s", life.as_secs()))?;
        assert!(lab.hub.element(path)?.is_some());
        sleep(SECOND / 10);
    }
    let last_deadline = Instant::now() + life;
    sleep_until(start + life);
    lab.hub.nft(&format!("flush set {TABLE} live; flush chain {TABLE} links"))?;
    lab.hub.smm("reconcile")?;
    lab.hub.kill_control();

    for element in lab.hub.elements()? {
        assert!(element.get("timeout").is_some(), "no deadline on {element}");
    }
    sleep_until(last_deadline + SECOND);
    expect_open(&witness)?;
    expect_closed(&paths)
}
