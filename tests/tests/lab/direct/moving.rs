//! A stream moves between the hub and the direct path. The benchmark measures its gap.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::probe::{Connection, End, Stream};

use super::scene::Scene;

#[test]
fn a_stream_moves_to_the_hub_and_back_as_its_path_fails_and_returns() -> Result<()> {
    let scene = Scene::new()?;
    let (tcp, udp) = (scene.open(22)?, scene.a.udp(&scene.b, 53));
    scene.allow(&udp, "")?;
    let (streams, silent) = (Stream::open_all(&[tcp.clone(), udp])?, Connection::open(&tcp)?);
    for _ in 0..2 {
        scene.set_direct_path(false)?;
        streams.iter().try_for_each(|stream| scene.expect_through_hub(stream))?;
        scene.expect_path(&tcp, "hub")?;
        End::BOTH.into_iter().rev().try_for_each(|end| silent.expect_heard(end))?;
        scene.set_direct_path(true)?;
        streams.iter().try_for_each(|stream| scene.expect_past_hub(stream))?;
        End::BOTH.into_iter().try_for_each(|end| silent.expect_heard(end))?;
    }
    Ok(())
}

#[test]
fn a_stream_follows_its_link_off_the_hub_and_back() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.a.tcp(&scene.b, 22), &scene.lab.hub);
    hub.smm(&format!("link add {path}"))?;
    let stream = Stream::open(&path)?;
    scene.allow(&path, "")?;
    scene.expect_past_hub(&stream)?;
    hub.smm(&format!("link add {path}"))?;
    scene.expect_through_hub(&stream)?;
    stream.expect_no_loss()
}

#[test]
fn a_stream_outlives_restarts_a_rename_and_the_loss_of_conntrack() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.open(22)?;
    let (stream, silent) = (Stream::open(&path)?, Connection::open(&path)?);
    scene.source.start()?;
    scene.target.start()?;
    scene.lab.hub.start()?;
    scene.expect_path(&path, "direct")?;
    scene.expect_past_hub(&stream)?;
    for host in [&scene.a.host, &scene.b.host] {
        host.flush_conntrack()?;
        End::BOTH.into_iter().rev().try_for_each(|end| silent.expect_heard(end))?;
        scene.expect_past_hub(&stream)?;
    }
    scene.lab.hub.smm("node rename b c")?;
    scene.expect_past_hub(&stream)?;
    scene.lab.hub.smm("link disable a c 22")?;
    silent.expect_both_reset(End::Server)
}

#[test]
fn a_udp_flow_leaves_the_hub_under_a_new_link_though_its_target_speaks_first() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.a.udp(&scene.b, 53), &scene.lab.hub);
    let client = scene.a.host.enter(|| UdpSocket::bind((scene.a.address, 0)))?;
    let server = scene.b.host.enter(|| UdpSocket::bind((scene.b.address, 53)))?;
    // Each is different, so that one that comes late is not taken for the next.
    let arrives = |from: &UdpSocket, to: &UdpSocket| -> Result<bool> {
        let (sent, mut heard) = (fastrand::u64(..).to_be_bytes(), [0; 8]);
        to.set_read_timeout(Some(Duration::from_millis(200)))?;
        from.send_to(&sent, to.local_addr()?)?;
        while to.recv(&mut heard).is_ok() && heard != sent {}
        Ok(heard == sent)
    };
    let pass = |from, to| eventually("a datagram arrives", || arrives(from, to)).map(drop);
    let exchange = || pass(&client, &server).and_then(|()| pass(&server, &client));
    scene.allow(&path, "")?;
    scene.expect_unseen(exchange)?;

    // The source learns of the cut only when the flow is going through the hub again.
    let frozen = scene.source.freeze()?;
    hub.smm(&format!("link disable {path}"))?;
    hub.smm(&format!("link add {path}"))?;
    exchange()?;
    drop(frozen);
    scene.allow(&path, "")?;
    pass(&server, &client)?;
    scene.expect_unseen(exchange)?;

    hub.smm(&format!("link disable {path}"))?;
    assert!(!arrives(&client, &server)? && !arrives(&server, &client)?);
    Ok(())
}

#[test]
fn a_wide_link_takes_over_the_connections_of_one_that_expires() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.open(22)?, &scene.lab.hub);
    let (stream, silent) = (Stream::open(&path)?, Connection::open(&path)?);
    hub.smm("link add a b all")?;
    hub.smm(&format!("link add {path} --direct --for 3s"))?;
    scene.expect_state(&path, "Disabled")?;
    scene.expect_through_hub(&stream)?;
    hub.smm("link disable a b all")?;
    hub.smm("link add a b all")?;
    silent.expect_both_reset(End::Client)
}
