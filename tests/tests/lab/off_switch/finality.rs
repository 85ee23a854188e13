//! P2: a TCP connection that was cut never carries data again.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Connection, End, Path, Stream, expect_closed, expect_open};
use smm_lab::{Lab, eventually, sleep_until, slowed};

use super::expect_state;

/// Holds four connections on a path to a node and on one to the hub while `close` and `reopen` run:
/// two speak in between and two only afterwards, and of each two the client speaks first in one.
fn is_final(
    lifetime: &str,
    close: impl Fn(&mut Lab, &[Path]) -> Result<()>,
    reopen: impl Fn(&mut Lab, &[Path]) -> Result<()>,
) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&lab.hub.node, 22)];
    lab.hub.allow(&paths)?;
    let open = || -> Result<Vec<(Connection, End)>> {
        let pairs = paths.iter().flat_map(|path| End::BOTH.map(|first| (path, first)));
        pairs.map(|(path, first)| Ok((Connection::open(path)?, first))).collect()
    };
    let (talking, silent) = (open()?, open()?);
    for path in paths.iter().filter(|_| !lifetime.is_empty()) {
        lab.hub.smm(&format!("link extend {path} --for {lifetime}"))?;
    }

    close(&mut lab, &paths)?;
    expect_closed(&paths)?;
    talking.iter().try_for_each(|(connection, first)| connection.expect_both_reset(*first))?;
    reopen(&mut lab, &paths)?;
    expect_open(&paths)?;
    silent.iter().try_for_each(|(connection, first)| connection.expect_both_reset(*first))
}

fn smm(command: &str) -> impl Fn(&mut Lab, &[Path]) -> Result<()> {
    move |lab, _| lab.hub.smm(command).map(drop)
}

#[test]
fn a_disable_is_final() -> Result<()> {
    is_final("", |lab, paths| lab.hub.disable(paths), |lab, paths| lab.hub.allow(paths))
}

#[test]
fn disabling_everything_is_final() -> Result<()> {
    is_final("", smm("link disable --all --yes"), |lab, paths| lab.hub.allow(paths))
}

#[test]
fn a_quarantine_is_final() -> Result<()> {
    is_final("", smm("node quarantine a"), smm("node release a"))
}

#[test]
fn roots_block_is_final() -> Result<()> {
    let close = |lab: &mut Lab, _: &[Path]| {
        lab.hub.kill_daemons();
        lab.hub.host.run("smm-firewall block a").map(drop)
    };
    is_final("", close, |lab, _| lab.hub.host.run("smm-firewall unblock a").and(lab.hub.start()))
}

#[test]
fn an_expiry_is_final() -> Result<()> {
    let close = |lab: &mut Lab, paths: &[Path]| {
        paths.iter().try_for_each(|path| expect_state(&lab.hub, path, "Disabled"))
    };
    is_final("1s", close, |lab, paths| lab.hub.allow(paths))
}

#[test]
fn an_expiry_with_every_process_dead_is_final() -> Result<()> {
    let life = slowed(Duration::from_secs(3));
    let close = |lab: &mut Lab, _: &[Path]| {
        lab.hub.kill_daemons();
        sleep_until(Instant::now() + life + Duration::from_secs(1));
        Ok(())
    };
    // After the flush, not even a rule shows that the Links were ever there.
    is_final(&format!("{}s", life.as_secs()), close, |lab, paths| {
        lab.hub.nft("flush ruleset")?;
        lab.hub.start()?;
        lab.hub.allow(paths)
    })
}

#[test]
fn a_jobs_end_is_final() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let staging = lab.join("staging")?;
    let (agent, build) = lab.add_agent("build")?;
    lab.hub.smm("grant add build staging 22 --max 1h")?;
    let start = || {
        let mut job = agent.command("with staging 22 --for 10m -- cat");
        build.host.spawn(job.stdin(std::process::Stdio::piped()))
    };
    let (mut first, path) = (start()?, build.tcp(&staging, 22));
    let connection = Connection::open(&path)?;
    assert!(first.wait()?.success());
    let mut second = start()?;
    expect_open(&[path])?;
    connection.expect_both_reset(End::Server)?;
    assert!(second.wait()?.success());
    Ok(())
}

#[test]
fn taking_the_mesh_down_is_final() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    let connection = Connection::open(&paths[0])?;
    lab.hub.host.sh("smm-firewall disable; smm-firewall enable")?;
    lab.reconnect_nodes()?;
    expect_open(&paths)?;
    connection.expect_both_reset(End::Client)
}

#[test]
fn a_busy_stream_stays_cut_when_its_link_comes_straight_back() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    let stream = Stream::open(&paths[0])?;
    lab.hub.disable(&paths)?;
    let returned = Instant::now();
    lab.hub.allow(&paths)?;
    Stream::open(&paths[0])?.expect_no_loss()?;
    stream.expect_cut_since(returned)
}

#[test]
fn a_new_connection_may_take_the_ports_of_a_cut_one() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for paths in [[a.tcp(&b, 22)], [a.tcp(&lab.hub.node, 22)]] {
        lab.hub.allow(&paths)?;
        let old = Connection::open_from(&paths[0], 4000)?;
        lab.hub.disable(&paths)?;
        // The server says nothing, so its end of the old connection is still there.
        old.expect_reset(End::Client)?;
        lab.hub.allow(&paths)?;
        Connection::open_from(&paths[0], 4000)?;
    }
    Ok(())
}

#[test]
fn with_links_both_ways_a_connection_ends_with_its_own() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for (port, is_picked_up) in [(80, false), (81, true)] {
        let (own, other) = ([a.tcp(&b, 22)], [b.tcp(&a, port)]);
        lab.hub.allow(&[own.clone(), other.clone()].concat())?;
        let connection = Connection::open_from(&own[0], port)?;
        if is_picked_up {
            lab.hub.flush_conntrack()?;
            connection.expect_heard(End::Server)?;
        } else {
            lab.hub.disable(&other)?;
            lab.hub.allow(&other)?;
            connection.expect_heard(End::Server)?;
        }
        std::thread::sleep(slowed(Duration::from_millis(300)));
        lab.hub.disable(&own)?;
        connection.expect_both_reset(End::Server)?;
    }
    Ok(())
}

#[test]
fn another_table_that_overwrites_connection_marks_revives_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let chain = |hook| {
        format!("chain {hook} {{ type filter hook {hook} priority mangle; ct mark set 7; }};")
    };
    lab.hub.nft(&format!("table inet other {{ {} {} }}", chain("prerouting"), chain("output")))?;
    for paths in [[a.tcp(&b, 22)], [a.tcp(&lab.hub.node, 22)]] {
        lab.hub.allow(&paths)?;
        let [one, two] = [Connection::open(&paths[0])?, Connection::open(&paths[0])?];
        lab.hub.disable(&paths)?;
        lab.hub.allow(&paths)?;
        one.expect_reset(End::Client)?;
        two.expect_reset(End::Server)?;
    }
    Ok(())
}

#[test]
fn a_connection_that_conntrack_has_forgotten_is_reset_while_its_link_is_closed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for paths in [[a.tcp(&b, 22)], [a.tcp(&lab.hub.node, 22)]] {
        lab.hub.allow(&paths)?;
        let connection = Connection::open(&paths[0])?;
        lab.hub.flush_conntrack()?;
        lab.hub.disable(&paths)?;
        connection.expect_both_reset(End::Server)?;
    }
    Ok(())
}

#[test]
fn a_link_that_the_file_drops_and_names_again_stays_cut() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let apply = |port: u16| {
        let file = format!("links:\n  - {{from: a, to: b, ports: [{port}]}}\n");
        lab.hub.host.write("/tmp/policy.yaml", &file)?;
        lab.hub.smm("apply /tmp/policy.yaml --yes")
    };
    apply(22)?;
    let connection = Connection::open(&a.tcp(&b, 22))?;
    apply(23)?;
    apply(22)?;
    eventually("the Link is back", || connection.path.is_open())?;
    connection.expect_both_reset(End::Client)
}
