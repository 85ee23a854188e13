//! P3: no step of the hub's clock makes a timed Link last longer than was granted.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab, clock, slowed};

use super::expect_state;

const OFFSET: &str = "/run/lab/clock";

fn outlasts_nothing(then: impl Fn(&mut Hub) -> Result<()>) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.write(OFFSET, "+0")?;
    lab.hub.settings.extend(clock::steered_by(OFFSET));
    lab.hub.start_control()?;
    let (short, long, life) = ([a.udp(&b, 1)], [a.udp(&b, 2)], slowed(Duration::from_secs(6)));
    lab.hub.smm(&format!("link add {} --for 30m", long[0]))?;
    let asked = Instant::now();
    lab.hub.smm(&format!("link add {} --for {}s", short[0], life.as_secs()))?;
    let (answered, stream) = (Instant::now(), Stream::open(&short[0])?);

    then(&mut lab.hub)?;
    lab.hub.smm("reconcile")?;
    stream.expect_cut_since(answered + life + Duration::from_secs(1))?;
    assert!(stream.last_delivered()? > asked + life - Duration::from_secs(1), "it ended early");
    expect_state(&lab.hub, &short[0], "Disabled")?;
    lab.hub.smm("reconcile")?;
    expect_closed(&short)?;
    let left = lab.hub.element(&long[0])?.and_then(|element| element["expires"].as_u64());
    assert!(matches!(left, Some(1700..1795)), "{left:?}");
    assert_eq!(lab.hub.count_events("hub.clock-set-back")?, 1);
    expect_open(&long)
}

#[test]
fn a_step_back_and_a_pass_prolong_nothing() -> Result<()> {
    outlasts_nothing(|hub| hub.host.write(OFFSET, "-1h"))
}

#[test]
fn a_step_back_while_control_is_down_and_a_flush_prolong_nothing() -> Result<()> {
    outlasts_nothing(|hub| {
        hub.kill_control();
        hub.host.write(OFFSET, "-1h")?;
        hub.nft("flush ruleset")?;
        hub.start()
    })
}
