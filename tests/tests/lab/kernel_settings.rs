//! P1 to P4 under every `rp_filter`, with the global `ip_forward` on and off.

use std::time::{Duration, Instant};

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open, ping};
use smm_lab::{Lab, Node, eventually, slowed};

macro_rules! cases {
    ($($name:ident: $rp_filter:literal, $ip_forward:literal;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            promises_hold($rp_filter, $ip_forward)
        }
    )*};
}

cases! {
    no_rp_filter: 0, 0;
    strict_rp_filter: 1, 0;
    loose_rp_filter: 2, 0;
    no_rp_filter_on_a_router: 0, 1;
    strict_rp_filter_on_a_router: 1, 1;
    loose_rp_filter_on_a_router: 2, 1;
}

fn promises_hold(rp_filter: u8, ip_forward: u8) -> Result<()> {
    let mut lab = Lab::boot()?;
    lab.hub.host.tune("ipv4/conf/all/rp_filter", rp_filter)?;
    lab.hub.host.tune("ipv4/conf/default/rp_filter", rp_filter)?;
    lab.hub.host.tune("ipv4/ip_forward", ip_forward)?;
    lab.hub.start()?;
    let [a, b, c] = lab.join_all(["a", "b", "c"])?;
    let hub = lab.hub.node.clone();
    let with_hub = |port| [a.tcp_and_udp(&b, port), a.tcp_and_udp(&hub, port)].concat();
    let (lasting, disabled, timed) = (with_hub(1000), with_hub(2000), with_hub(3000));
    let forbidden = [
        with_hub(1001),
        [b.tcp_and_udp(&a, 1000), c.tcp_and_udp(&b, 1000), a.tcp_and_udp(&c, 1000)].concat(),
        b.tcp_and_udp(&hub, 1000).into(),
        paths_to_and_from_a_lan(&lab, &a, 1000)?,
    ]
    .concat();

    // P1
    expect_closed(&[&lasting[..], &forbidden].concat())?;
    lab.hub.allow(&lasting)?;
    expect_open(&lasting)?;
    expect_closed(&forbidden)?;
    assert!(!ping(&a, &b)?);
    assert_eq!(lab.hub.host.read("/proc/sys/net/ipv4/ip_forward")?.trim(), ip_forward.to_string());

    // P2
    let bystanders = Stream::open_all(&lasting)?;
    lab.hub.allow(&disabled)?;
    let mut cuts = Vec::new();
    for stream in Stream::open_all(&disabled)? {
        stream.expect_flowing()?;
        lab.hub.smm(&format!("link disable {}", stream.path))?;
        cuts.push((stream, Instant::now()));
    }
    cuts.iter().try_for_each(|(stream, returned)| stream.expect_cut_since(*returned))?;
    expect_closed(&disabled)?;

    // P3
    let (mut ends, life) = (Vec::new(), slowed(Duration::from_secs(5)));
    for path in &timed {
        lab.hub.smm(&format!("link add {path} --for {}s", life.as_secs()))?;
        ends.push((Instant::now() + life + Duration::from_secs(1), Stream::open(path)?));
    }
    lab.hub.kill_daemons();
    ends.iter().try_for_each(|(end, stream)| stream.expect_cut_since(*end))?;
    expect_closed(&timed)?;
    bystanders.into_iter().try_for_each(Stream::expect_no_loss)?;

    // P4
    let streams = Stream::open_all(&lasting)?;
    lab.hub.nft("flush ruleset")?;
    let flushed = Instant::now();
    let everything = [lasting, disabled, timed, forbidden].concat();
    expect_closed(&everything)?;
    assert!(!ping(&a, &hub)?);
    streams.into_iter().try_for_each(|stream| stream.expect_cut_since(flushed))?;

    // Without smm's defences each of those paths works, so it was smm that closed them.
    lab.hub.host.sh("ip xfrm policy flush; tc qdisc delete dev smm0 clsact")?;
    lab.hub.host.tune("ipv4/ip_forward", 1)?;
    eventually("nodes can ping each other", || ping(&a, &b))?;
    expect_open(&everything)
}

/// Gives the hub another network, and has a hostile node route that network into the tunnel.
fn paths_to_and_from_a_lan(lab: &Lab, node: &Node, port: u16) -> Result<Vec<Path>> {
    let (printer, gateway) = lab.add_lan(node)?;
    let pairs = [(node, &printer), (&printer, node), (node, &gateway)];
    Ok(pairs.iter().flat_map(|(source, target)| source.tcp_and_udp(target, port)).collect())
}
