//! The fence of one hub, with the test in control's place at the socket.

use std::io::{Read, Write};
use std::net::{Shutdown, UdpSocket};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use smm_daemon::clock::uptime;
use smm_lab::probe::{Connection, End, Path, Stream, expect_closed, expect_open, ping};
use smm_lab::{HELPER, Hub, Lab, TABLE, Underlay, eventually, sleep_until, slowed};
use smm_model::fence::FenceOrder::{self, Alone, Closed, OpenUntil};

const SOCKET: &str = "/var/lib/smm/mesh/fence.sock";

#[test]
fn a_shut_fence_passes_nothing_and_resets_nothing() -> Result<()> {
    let (lab, [tcp, udp]) = scene()?;
    let connection = Connection::open(&tcp)?;
    assert!(ping(&tcp.source, &lab.hub.node)?);
    order(&lab.hub, Closed)?;
    expect_closed(&[tcp.clone(), udp, lab.hub.node.tcp(&tcp.target, 80)])?;
    assert!(!ping(&tcp.source, &lab.hub.node)?);
    assert!(lab.hub.host.run("smm-firewall status")?.contains("fence   ok     shut"));
    assert!(lab.hub.host.run(&format!("{HELPER} hub-check"))?.contains("shut, as on every hub"));
    order(&lab.hub, for_long())?;
    assert!(lab.hub.host.run("smm-firewall status")?.contains("fence   ok     open"));
    connection.expect_heard(End::Client)
}

#[test]
fn the_fence_shuts_at_its_moment_with_every_process_dead() -> Result<()> {
    let (mut lab, paths) = scene()?;
    let (streams, life) = (Stream::open_all(&paths)?, slowed(Duration::from_secs(2)));
    let (moment, end) = (uptime() + life, Instant::now() + life);
    order(&lab.hub, for_long())?;
    order(&lab.hub, OpenUntil(moment))?;
    lab.hub.kill_daemons();
    sleep_until(end);
    streams.iter().try_for_each(|stream| stream.expect_cut_since(end))
}

#[test]
fn an_order_that_waited_for_a_frozen_daemon_opens_nothing_after_its_moment() -> Result<()> {
    let (lab, paths) = scene()?;
    let (frozen, life) = (lab.hub.freeze_firewall()?, Duration::from_secs(1));
    let waiting = send(&lab.hub, &serde_json::to_string(&OpenUntil(uptime() + life))?)?;
    std::thread::sleep(life);
    drop(frozen);
    answer(waiting)?;
    expect_closed(&paths)
}

#[test]
fn fencing_renewing_and_being_alone_again_lose_no_packet_and_are_no_drift() -> Result<()> {
    let (lab, [_, udp]) = scene()?;
    let (stream, logs) = (Stream::open(&udp)?, lab.hub.logs());
    let lock = lab.hub.host.enter(|| std::fs::File::open("/var/lib/smm/mesh/lock"))?;
    lock.lock()?;
    for _ in 0..5 {
        (0..4).try_for_each(|_| order(&lab.hub, for_long()))?;
        order(&lab.hub, Alone)?;
    }
    lock.unlock()?;
    stream.expect_no_loss()?;
    assert_eq!((lab.hub.marker(), lab.hub.logs()), (None, logs));
    assert!(!lab.hub.host.run("smm-firewall status")?.contains("fence"));
    Ok(())
}

#[test]
fn no_repair_or_restart_opens_the_fence_and_the_next_renewal_does() -> Result<()> {
    let (mut lab, paths) = scene()?;
    order(&lab.hub, Closed)?;
    lab.hub.start_firewall()?;
    expect_closed(&paths)?;
    for damage in [format!("insert rule {TABLE} fence accept"), format!("flush table {TABLE}")] {
        lab.hub.nft(&damage)?;
        eventually("the fence is mended", || {
            let chain = lab.hub.nft(&format!("list chain {TABLE} fence"))?;
            Ok(chain.contains("drop") && !chain.contains("accept"))
        })?;
    }
    paths.iter().try_for_each(|path| lab.hub.plant(path))?;
    expect_closed(&paths)?;
    order(&lab.hub, for_long())?;
    expect_open(&paths)
}

#[test]
fn a_ruleset_that_was_saved_with_the_fence_open_does_not_open_it_again() -> Result<()> {
    let (mut lab, paths) = scene()?;
    let life = slowed(Duration::from_secs(2));
    order(&lab.hub, OpenUntil(uptime() + life))?;
    let end = Instant::now() + life;
    lab.hub.kill_daemons();
    lab.hub.host.sh("{ echo flush ruleset; nft list ruleset; } >/tmp/saved")?;
    sleep_until(end);
    // As if no time had passed for the kernel's timer, which is also so after a suspend.
    lab.hub.host.run("nft -f /tmp/saved")?;
    lab.hub.nft(&format!(
        "flush set {TABLE} fence_timer; add element {TABLE} fence_timer {{ ipv4 timeout 1h }}"
    ))?;
    expect_closed(&paths)
}

#[test]
fn a_fenced_hub_boots_with_its_fence_shut_until_it_is_alone() -> Result<()> {
    let (mut lab, [tcp, _]) = scene()?;
    order(&lab.hub, for_long())?;
    lab.reboot_hub()?;
    lab.hub.start_firewall()?;
    assert!(!wireguard_port_passes(&lab.hub, 51820)?.contains(&true));
    order(&lab.hub, Alone)?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_open(&[tcp])
}

#[test]
fn the_fence_follows_wireguards_port_in_both_directions_and_ip_versions() -> Result<()> {
    let mut lab = Lab::boot()?;
    lab.hub.start_firewall()?;
    order(&lab.hub, for_long())?;
    lab.hub.host.run(&format!("smm-control init --endpoint {}:4500", Underlay::address(1)))?;
    eventually("WireGuard has moved", || {
        Ok(lab.hub.host.attempt("wg show smm0 listen-port")?.stdout.trim() == "4500")
    })?;
    order(&lab.hub, for_long())?;
    assert_eq!(wireguard_port_passes(&lab.hub, 4500)?, [true; 4]);
    order(&lab.hub, Closed)?;
    assert_eq!(wireguard_port_passes(&lab.hub, 4500)?, [false; 4]);
    assert_eq!(wireguard_port_passes(&lab.hub, 51820)?, [true; 4]);
    Ok(())
}

#[test]
fn a_disabled_mesh_takes_orders_and_is_enabled_with_its_fence_shut() -> Result<()> {
    let mut lab = Lab::boot()?;
    lab.hub.start_firewall()?;
    lab.hub.host.run("smm-firewall disable")?;
    [Closed, Alone, for_long()].into_iter().try_for_each(|it| order(&lab.hub, it))?;
    assert!(answer(send(&lab.hub, "open")?).is_err_and(|it| it.to_string().contains("no order")));
    lab.hub.host.run("smm-firewall enable")?;
    assert_eq!(wireguard_port_passes(&lab.hub, 51820)?, [false; 4]);
    Ok(())
}

/// Two open Links on a lone hub whose control is dead.
fn scene() -> Result<(Lab, [Path; 2])> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = a.tcp_and_udp(&b, 22);
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    lab.hub.settle()?;
    lab.hub.kill_control();
    Ok((lab, paths))
}

fn for_long() -> FenceOrder {
    OpenUntil(uptime() + Duration::from_mins(5))
}

fn order(hub: &Hub, order: FenceOrder) -> Result<()> {
    answer(send(hub, &serde_json::to_string(&order)?)?)
}

fn send(hub: &Hub, order: &str) -> Result<UnixStream> {
    let mut stream = hub.host.enter(|| UnixStream::connect(SOCKET))?;
    stream.write_all(order.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    Ok(stream)
}

fn answer(mut stream: UnixStream) -> Result<()> {
    let mut answer = String::new();
    stream.set_read_timeout(Some(slowed(smm_lab::PATIENCE)))?;
    stream.read_to_string(&mut answer)?;
    serde_json::from_str::<Result<(), String>>(&answer)?.map_err(|cause| anyhow!(cause))
}

/// To the port and from it, over IPv4 and IPv6. WireGuard is moved aside, so that the test can bind it.
fn wireguard_port_passes(hub: &Hub, port: u16) -> Result<Vec<bool>> {
    let _frozen = hub.freeze_firewall()?;
    hub.host.run("wg set smm0 listen-port 999")?;
    let mut passes = Vec::new();
    for address in ["127.0.0.1", "::1"] {
        let own = hub.host.bind(|| UdpSocket::bind((address, port)))?;
        let other = hub.host.bind(|| UdpSocket::bind((address, 998)))?;
        for (from, to) in [(&other, &own), (&own, &other)] {
            to.set_read_timeout(Some(slowed(Duration::from_millis(150))))?;
            passes.push(from.send_to(b"?", to.local_addr()?).is_ok() && to.recv(&mut [0]).is_ok());
        }
    }
    Ok(passes)
}
