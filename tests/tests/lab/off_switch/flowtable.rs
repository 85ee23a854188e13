//! Another program's flowtable carries established connections past the gate.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Connection, End, Stream, expect_open};
use smm_lab::{Lab, TABLE};

#[test]
#[ignore = "it needs a kernel with flowtables; `make test-kernel` runs it"]
fn a_disable_stops_a_stream_that_a_flowtable_carries() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (doomed, kept) = (a.tcp_and_udp(&b, 1), [a.udp(&b, 2)]);
    lab.hub.allow(&[&doomed[..], &kept].concat())?;
    lab.hub.nft("table inet other {
        flowtable fast { hook ingress priority 0; devices = { smm0 }; }
        chain forward { type filter hook forward priority 10; meta l4proto { tcp, udp } flow add @fast; }
    }")?;
    let (streams, bystander) = (Stream::open_all(&doomed)?, Stream::open(&kept[0])?);
    let silent = Connection::open(&doomed[0])?;

    // The flowtable does carry them: they flow with no element in the gate.
    lab.hub.kill_firewall();
    lab.hub.nft(&format!("flush set {TABLE} live"))?;
    streams.iter().try_for_each(Stream::expect_flowing)?;
    lab.hub.smm("reconcile")?;

    for (path, stream) in doomed.iter().zip(streams) {
        lab.hub.smm(&format!("link disable {path}"))?;
        stream.expect_cut_since(Instant::now())?;
    }
    bystander.expect_no_loss()?;
    lab.hub.allow(&doomed)?;
    expect_open(&doomed)?;
    silent.expect_both_reset(End::Server)
}
