//! The hub's `smm0`: made anew, kept from its port, and read while it changes.

use std::io;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use smm_daemon::wireguard::device::{self, PeerUpdate, Update};
use smm_lab::probe::ping;
use smm_lab::{Hub, Lab, NODES_FILE, eventually, slowed};

const TAKEN: &str = "another program holds the WireGuard port 51820/udp";

/// An idle node would keep its dead session for two minutes, and report after one.
fn expect_new_session(hub: &Hub) -> Result<()> {
    eventually("the node has shaken hands with the new interface", || {
        let shown = hub.host.attempt("wg show smm0 latest-handshakes")?.stdout;
        Ok(shown.split_whitespace().nth(1).is_some_and(|at| at != "0"))
    })
    .map(drop)
}

#[test]
fn a_node_that_moved_unseen_hears_of_the_hubs_new_interface() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (mut agent, a) = lab.add_agent("a")?;
    agent.settings.insert("Agent__ReportSeconds", "60".into());
    agent.start()?;
    eventually("the first report is in", || {
        Ok(agent.attempt("status")?.stdout.contains("reported"))
    })?;
    a.host.run("wg set smm0 listen-port 40000")?;
    lab.hub.host.run("ip link delete smm0")?;
    expect_new_session(&lab.hub)
}

#[test]
fn a_nodes_new_interface_keeps_its_port_for_the_hubs_greeting() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (_agent, a) = lab.add_agent("a")?;
    lab.hub.expect_report("a")?;
    let port = a.host.run("wg show smm0 listen-port")?;
    a.host.run("ip link delete smm0")?;
    eventually("the tunnel is back", || Ok(matches!(ping(&a, &lab.hub.node), Ok(true))))?;
    assert_eq!(a.host.run("wg show smm0 listen-port")?, port);
    Ok(())
}

#[test]
fn init_refuses_a_port_that_another_program_holds() -> Result<()> {
    let hub = Hub::boot()?;
    for address in ["127.0.0.1:51820", "[::]:51820"] {
        let _holder = hub.host.bind(|| UdpSocket::bind(address))?;
        hub.host.attempt("smm-control init --endpoint 192.0.2.1")?.refusal(TAKEN)?;
    }
    let _holder = hub.host.bind(|| UdpSocket::bind("0.0.0.0:51820"))?;
    hub.host.run("smm-control init --endpoint 192.0.2.1:51821").map(drop)
}

#[test]
fn a_taken_port_is_named_and_used_once_it_is_free() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let (_agent, a) = lab.add_agent("a")?;
    lab.hub.host.run("smm-control init --endpoint hub.example.test")?;
    let (remove, swap) = ("ip link delete smm0", "wg set smm0 listen-port 9");
    for (lose, then) in [(remove, "wg show"), (swap, "wg set smm0 listen-port 51820")] {
        eventually("the tunnel is up", || ping(&a, &lab.hub.node))?;
        lab.hub.kill_firewall();
        lab.hub.host.run(lose)?;
        let holder = lab.hub.host.bind(|| UdpSocket::bind("0.0.0.0:51820"))?;
        lab.hub.host.attempt(then)?;
        lab.hub.start_firewall()?;
        for command in ["smm-firewall status", "smm doctor"] {
            let said = lab.hub.host.attempt(command)?;
            assert!(!said.succeeded() && said.stdout.contains(TAKEN), "{said:?}");
        }
        assert!(lab.hub.host.attempt("smm status")?.stdout.contains(TAKEN));
        assert!(!ping(&a, &lab.hub.node)?);
        drop(holder);
        eventually("the tunnel is back", || ping(&a, &lab.hub.node))?;
        lab.hub.host.run("smm-firewall status")?;
    }
    Ok(())
}

/// Only kernel WireGuard lists its peers in parts, so `make test-kernel` is where this bites.
#[test]
fn peers_that_change_while_they_are_listed_are_listed_again() -> Result<()> {
    let mut lab = Lab::boot()?;
    let record = |n| format!("n{n}\t10.77.{}.{}\t{n:042}A=\tactive\n", 1 + n / 250, 1 + n % 250);
    lab.hub.host.write(NODES_FILE, &(0..1000).map(record).collect::<String>())?;
    lab.hub.start_firewall()?;
    lab.hub.kill_firewall();
    let (host, is_over) = (&lab.hub.host, AtomicBool::new(false));
    let peers = host.enter(|| device::read().map_err(io::Error::other))?.context("no smm0")?.peers;
    let keys = Vec::from_iter(peers.keys().copied());
    // Each change is one message that leaves all 1,000 in place, and moves some to the list's end.
    let renew = |keys: &[_]| {
        let again = |key: &_| PeerUpdate::routing(*key, &[], peers[key].allowed.clone());
        let peers = keys.iter().map(again).collect();
        Update { remove: keys.to_vec(), peers, ..Update::default() }.apply()
    };
    let churn = || {
        let mut batches = keys.chunks(250).cycle();
        while !is_over.load(Ordering::Relaxed) {
            let burst = Instant::now();
            for batch in batches.by_ref().take_while(|_| burst.elapsed() < Duration::from_secs(1)) {
                renew(batch).map_err(io::Error::other)?;
            }
            thread::sleep(slowed(Duration::from_millis(200)));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let churning = scope.spawn(|| host.enter(churn));
        let said: Result<Vec<_>> = (0..10).map(|_| host.attempt("smm-firewall status")).collect();
        is_over.store(true, Ordering::Relaxed);
        said?.iter().for_each(|it| assert!(it.stdout.contains("peers: 1000"), "{it:?}"));
        churning.join().expect("the churn panicked")
    })
}
