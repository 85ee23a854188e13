//! A connection under an open Link outlives whatever the hub forgets, and still ends with its Link.

use std::time::Instant;

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{Connection, End, Stream, expect_closed, expect_open};

#[test]
fn a_slow_answer_arrives_after_conntrack_is_flushed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for paths in [[a.tcp(&b, 22)], [a.tcp(&lab.hub.node, 22)]] {
        lab.hub.allow(&paths)?;
        let open = || Connection::open(&paths[0]);
        let [answering, asking, finishing] = [open()?, open()?, open()?];
        lab.hub.flush_conntrack()?;
        for (connection, [first, second]) in
            [(&answering, [End::Server, End::Client]), (&asking, End::BOTH)]
        {
            connection.expect_heard(first)?;
            connection.expect_heard(second)?;
        }
        finishing.expect_last_word_heard(End::Server)?;

        lab.hub.disable(&paths)?;
        lab.hub.allow(&paths)?;
        answering.expect_both_reset(End::Server)?;
        asking.expect_both_reset(End::Client)?;
    }
    Ok(())
}

#[test]
fn picking_connections_up_lets_no_target_connect_back() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    let connection = Connection::open(&a.tcp(&b, 22))?;
    lab.hub.flush_conntrack()?;
    connection.expect_heard(End::Server)?;
    // Its own end of the connection would keep the target from using the same ports again.
    b.host.run("ss --kill --tcp sport = 22")?;
    for port in [connection.source_port, 80] {
        assert!(!b.tcp(&a, port).delivers_from(22)?, "{port}");
    }
    Ok(())
}

#[test]
fn the_hubs_udp_answers_end_with_their_link_after_conntrack_is_flushed() -> Result<()> {
    let (lab, [a]) = Lab::with_nodes(["a"])?;
    let paths = [a.udp(&lab.hub.node, 53)];
    lab.hub.allow(&paths)?;
    let connection = Connection::open(&paths[0])?;
    lab.hub.flush_conntrack()?;
    connection.expect_heard(End::Server)?;
    connection.expect_heard(End::Client)?;
    lab.hub.disable(&paths)?;
    End::BOTH.into_iter().try_for_each(|end| connection.expect_unheard(end))?;
    lab.hub.flush_conntrack()?;
    [End::Server, End::Client].into_iter().try_for_each(|end| connection.expect_unheard(end))
}

#[test]
fn streams_outlive_a_flushed_ruleset_and_a_reboot() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&lab.hub.node, 22)];
    lab.hub.allow(&paths)?;
    let mut streams = Stream::open_all(&paths)?;
    lab.hub.kill_control();
    lab.hub.nft("flush ruleset")?;
    expect_closed(&paths)?;
    lab.hub.start()?;
    streams.iter().try_for_each(Stream::expect_flowing)?;

    streams.truncate(1);
    lab.reboot_hub()?;
    lab.hub.start_firewall()?;
    lab.reconnect_nodes()?;
    expect_closed(&paths[..1])?;
    lab.hub.start_control()?;
    expect_open(&paths[..1])?;
    streams[0].expect_flowing()?;
    lab.hub.disable(&paths[..1])?;
    streams[0].expect_cut_since(Instant::now())
}
