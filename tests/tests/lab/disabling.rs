//! P2 in its corners.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open, icmp_error_arrives};
use smm_lab::{Lab, eventually};

#[test]
fn icmp_errors_pass_with_a_link_and_end_with_it() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 53);
    lab.hub.allow(&paths)?;
    for stream in Stream::open_all(&paths)? {
        let protocol = stream.path.protocol;
        let (client, server) = ((&a, stream.source_port), (&b, 53));
        eventually("the target's error arrives", || icmp_error_arrives(protocol, server, client))?;
        eventually("the source's error arrives", || icmp_error_arrives(protocol, client, server))?;
        assert!(!icmp_error_arrives(protocol, (&b, 54), client)?);

        lab.hub.smm(&format!("link disable {}", stream.path))?;
        assert!(!icmp_error_arrives(protocol, server, client)?, "{protocol:?}");
        assert!(!icmp_error_arrives(protocol, client, server)?, "{protocol:?}");
    }
    Ok(())
}

#[test]
fn udp_links_both_ways_share_one_fixed_port() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for (port, disable_the_opener_first) in [(5060, true), (5061, false)] {
        let mut paths = [a.udp(&b, port), b.udp(&a, port)];
        lab.hub.allow(&paths)?;
        let stream = Stream::open_from(&paths[0], port)?;
        if !disable_the_opener_first {
            paths.reverse();
        }

        // The Link that is left carries its own packets and their replies.
        lab.hub.disable(&paths[..1])?;
        stream.expect_flowing()?;
        expect_closed(&paths[..1])?;

        lab.hub.disable(&paths[1..])?;
        stream.expect_cut_since(Instant::now())?;
    }
    Ok(())
}

#[test]
fn a_udp_flow_resumes_when_its_link_is_opened_again() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    for path in [a.udp(&b, 514), a.udp(&lab.hub.node, 514)] {
        lab.hub.smm(&format!("link add {path}"))?;
        let stream = Stream::open(&path)?;
        lab.hub.smm(&format!("link disable {path}"))?;
        stream.expect_cut_since(Instant::now())?;
        lab.hub.smm(&format!("link add {path}"))?;
        stream.expect_flowing()?;
    }
    Ok(())
}

#[test]
fn disabling_a_node_or_everything_cuts_just_that() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let paths = [b.udp(&c, 7), a.tcp(&b, 7), c.udp(&a, 7)];
    lab.hub.allow(&paths)?;
    let streams = Stream::open_all(&paths)?;

    lab.hub.smm("link disable --node a")?;
    let returned = Instant::now();
    streams[1..].iter().try_for_each(|stream| stream.expect_cut_since(returned))?;
    streams[0].expect_flowing()?;

    lab.hub.smm("link disable --all --yes")?;
    streams[0].expect_cut_since(Instant::now())
}

#[test]
fn one_disable_cuts_as_many_sets_as_the_limit_allows() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (chosen, spared) = ([a.tcp(&b, 1), b.tcp(&a, 99)], [b.tcp(&a, 100)]);
    lab.hub.smm("link add a b 1-925")?;
    lab.hub.smm("link add b a 1-100")?;
    expect_open(&chosen)?;
    let set = |from, to, ports: Vec<u16>| serde_json::json!({"sourceNodeId": from, "targetNodeId": to, "protocol": "tcp", "ports": ports});
    let disable = |wide, singles| {
        let mut sets = vec![set("a", "b", (1..=wide).collect())];
        sets.extend((1..=singles).map(|port| set("b", "a", vec![port])));
        crate::model::steps::post(
            &lab.hub,
            "/links/disable",
            serde_json::json!({"select": {"sets": sets}}),
        )
    };
    disable(926, 99)?.problem(400, "invalid-request")?;
    disable(1, 100)?.problem(400, "invalid-request")?;
    disable(925, 99)?.expect(200)?;
    expect_closed(&chosen)?;
    expect_open(&spared)
}
