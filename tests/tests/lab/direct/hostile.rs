//! The target enforces a direct Link by itself, whatever the other end does.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{
    Connection, Protocol, Stream, expect_closed, expect_open, icmp_error_about_arrives, ping,
};
use smm_lab::{Node, Underlay};

use super::scene::{Scene, TARGET, turn_hostile};

#[test]
fn a_disable_needs_nothing_of_a_frozen_source() -> Result<()> {
    let scene = Scene::new()?;
    let (paths, kept) = (scene.a.tcp_and_udp(&scene.b, 22), scene.a.udp(&scene.b, 53));
    paths.iter().chain([&kept]).try_for_each(|path| scene.allow(path, ""))?;
    let (streams, bystander) = (Stream::open_all(&paths)?, Stream::open(&kept)?);
    scene.expect_past_hub(&bystander)?;
    let _frozen = scene.source.freeze()?;
    for (path, stream) in paths.iter().zip(&streams) {
        scene.lab.hub.smm(&format!("link disable {path}"))?;
        stream.expect_cut_since(Instant::now())?;
    }
    expect_closed(&paths)?;
    bystander.expect_no_loss()
}

#[test]
fn a_hostile_source_gets_its_links_and_nothing_else() -> Result<()> {
    let mut scene = Scene::new()?;
    let (_agent, c) = scene.lab.add_agent("c")?;
    let (paths, of_c) =
        (scene.a.tcp_and_udp(&scene.b, 22), [c.udp(&scene.b, 53), c.tcp(&scene.b, 22)]);
    paths.iter().chain(&of_c).try_for_each(|path| scene.allow(path, ""))?;
    scene.lab.hub.smm("link add a b 80")?;
    let streams = Stream::open_all(&paths)?;
    scene.turn_source_hostile()?;
    scene.expect_unseen(|| expect_open(&paths))?;

    let (a, b, lan) = (&scene.a, &scene.b, Underlay::address(TARGET));
    a.host.sh(&format!(
        "ip address add {} dev lo
        wg set smm1 peer $(wg show smm1 allowed-ips | grep {} | cut -f1) allowed-ips 0.0.0.0/0
        ip rule add from {} lookup 99; ip route add {lan} dev smm1 table 99",
        c.address, b.address, a.address
    ))?;
    let (posing, on_lan) =
        (Node { address: c.address, ..a.clone() }, Node { address: lan, ..b.clone() });
    expect_closed(&[
        a.tcp(b, 23),
        a.udp(b, 53),
        a.tcp(b, 80),
        posing.udp(b, 53),
        a.tcp(&on_lan, 22),
    ])?;
    assert!(!a.tcp(b, 23).delivers_from(22)? && !a.udp(b, 23).delivers_from(7444)?);
    assert!(!ping(a, b)?);
    let (own, other) = (Connection::open(&paths[0])?, Connection::open(&of_c[1])?);
    let error_about = |node, it: &Connection| {
        icmp_error_about_arrives(Protocol::Tcp, a, (node, it.source_port), (b, 22))
    };
    assert!(error_about(a, &own)? && !error_about(&c, &other)?);

    scene.lab.hub.disable(&paths)?;
    let cut_at = Instant::now();
    streams.iter().try_for_each(|stream| stream.expect_cut_since(cut_at))?;
    expect_closed(&paths)?;
    expect_open(&of_c)
}

#[test]
fn a_flushed_ruleset_opens_nothing_and_is_mended() -> Result<()> {
    let mut scene = Scene::new()?;
    let paths = scene.a.tcp_and_udp(&scene.b, 22);
    paths.iter().try_for_each(|path| scene.allow(path, ""))?;
    let streams = Stream::open_all(&paths)?;
    scene.b.host.run("nft flush ruleset")?;
    streams.iter().try_for_each(|stream| scene.expect_past_hub(stream))?;

    scene.turn_source_hostile()?;
    streams.iter().try_for_each(Stream::expect_flowing)?;
    scene.target.kill();
    scene.b.host.run("nft flush ruleset")?;
    // Raw sockets see what the guard lets through, as others do.
    expect_closed(&[paths.to_vec(), scene.a.tcp_and_udp(&scene.b, 23).to_vec()].concat())?;
    let heard = || streams.iter().map(|it| it.directions()[0].last_delivered).max();
    let before = heard();
    expect_closed(&paths)?;
    assert_eq!(heard(), before);
    Ok(())
}

#[test]
fn a_target_in_quarantine_is_cut_off_by_its_source() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.a.udp(&scene.b, 53);
    scene.allow(&path, "")?;
    let stream = Stream::open(&path)?;
    turn_hostile(&mut scene.target, &scene.a)?;
    scene.expect_past_hub(&stream)?;
    scene.lab.hub.smm("node quarantine b")?;
    stream.expect_cut_since(Instant::now())
}

#[test]
fn the_word_of_a_target_in_quarantine_confirms_nothing() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.open(22)?;
    scene.source.kill();
    scene.lab.hub.host.attempt("smm node quarantine b")?.refusal("a does not answer").map(drop)
}

#[test]
fn with_both_ends_in_quarantine_the_word_of_one_is_not_enough() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.open(22)?;
    scene.target.kill();
    for node in ["a", "b"] {
        scene
            .lab
            .hub
            .host
            .attempt(&format!("smm node quarantine {node}"))?
            .refusal("b does not answer")?;
    }
    Ok(())
}
