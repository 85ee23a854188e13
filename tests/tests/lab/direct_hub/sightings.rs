//! The hub shakes hands with the nodes' direct tunnels, to see where they are.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Result;
use smm_lab::probe::{expect_open, ping};
use smm_lab::{HELPER, Host, Hub, Lab, NODES_FILE, Node, Underlay, eventually};
use smm_model::PublicKey;
use smm_model::direct::LeaseFile;

use super::{LEASES, without_control, without_traffic, write_leases};

const SIGHTINGS: &str = "/var/lib/smm/mesh/sightings.json";

#[test]
fn a_key_is_seen_behind_its_nat_and_can_send_nothing() -> Result<()> {
    let (mut lab, [a]) = without_control(["a"])?;
    let (caller, key) = caller(&mut lab, &a)?;
    let hub = &lab.hub;
    ask_for(hub, &[key])?;
    expect_idle_peers(hub, 1)?;
    caller.host.sh(&format!("wg set smm0 peer {} persistent-keepalive 1", key_of(&hub.host)?))?;
    eventually("the key is seen", || Ok(sightings(hub)?.contains_key(&key)))?;
    assert_eq!(sightings(hub)?[&key].ip(), Underlay::address(3));
    assert!(!ping(&caller, &hub.node)?);
    assert!(!hub.host.read("/var/lib/smm/mesh/endpoints.json")?.contains(&key.to_string()));

    ask_for(hub, &[])?;
    expect_idle_peers(hub, 0)?;
    eventually("it is seen no more", || Ok(sightings(hub)?.is_empty())).map(drop)
}

#[test]
fn such_peers_come_and_go_in_silence_and_outlast_the_helpers_changes() -> Result<()> {
    let lab = without_traffic()?;
    let (hub, log) = (&lab.hub, lab.hub.logs());
    let written = || hub.host.run(&format!("stat -c %i,%y {SIGHTINGS}"));
    eventually("there is a file", || Ok(written().is_ok()))?;
    let first = written()?;
    for keys in [&[key(1), key(2)][..], &[key(2)]] {
        ask_for(hub, keys)?;
        expect_idle_peers(hub, keys.len())?;
    }
    hub.host.sh(&format!("{HELPER} peer-remove a; {HELPER} peer-add b 10.77.0.9 {}", key(3)))?;
    assert_eq!(idle_peers(hub)?, 1);
    assert!(hub.host.run("smm-firewall status")?.contains("peers: 1\n"));
    assert_eq!((hub.logs(), written()?), (log, first));
    Ok(())
}

#[test]
fn one_too_many_or_too_few_is_no_fault() -> Result<()> {
    let mut lab = without_traffic()?;
    ask_for(&lab.hub, &[key(1)])?;
    expect_idle_peers(&lab.hub, 1)?;
    lab.hub.kill_firewall();
    ask_for(&lab.hub, &[key(2)])?;
    assert!(lab.hub.host.attempt("smm-firewall status")?.stdout.contains("smm0    ok"));
    assert!(lab.hub.host.run(&format!("{HELPER} hub-check"))?.contains("is up, with its peers"));
    Ok(())
}

#[test]
fn the_keys_of_nodes_and_of_the_hub_are_ignored() -> Result<()> {
    let (lab, [a, b]) = without_control(["a", "b"])?;
    let hub = &lab.hub;
    hub.host.run(&format!("{HELPER} link-connect a b tcp 22 0"))?;
    hub.host.sh(&format!("printf 'c\\t10.77.0.9\\t{}\\treserved\\n' >>{NODES_FILE}", key(2)))?;
    ask_for(hub, &[key_of(&a.host)?, key_of(&hub.host)?, key(1), key(2)])?;
    expect_idle_peers(hub, 1)?;
    expect_open(&[a.tcp(&b, 22)])?;
    assert_eq!(sightings(hub)?, BTreeMap::new());
    Ok(())
}

#[test]
fn a_key_that_is_asked_for_keeps_no_address() -> Result<()> {
    let lab = without_traffic()?;
    ask_for(&lab.hub, &[key(1)])?;
    expect_idle_peers(&lab.hub, 1)?;
    lab.hub.host.run(&format!("wg set smm0 peer {} allowed-ips 10.77.0.9/32", key(1)))?;
    expect_idle_peers(&lab.hub, 1)
}

#[test]
fn a_damaged_file_has_no_keys() -> Result<()> {
    let lab = without_traffic()?;
    ask_for(&lab.hub, &[key(1)])?;
    expect_idle_peers(&lab.hub, 1)?;
    lab.hub.host.write(LEASES, "rubbish")?;
    expect_idle_peers(&lab.hub, 0)?;
    lab.hub.host.run("smm-firewall status").map(drop)
}

#[test]
fn no_more_than_4096_keys_are_taken() -> Result<()> {
    let mut lab = without_traffic()?;
    lab.hub.kill_firewall();
    ask_for(&lab.hub, &Vec::from_iter((0..4097).map(key)))?;
    lab.hub.host.run("smm-firewall restore")?;
    assert_eq!(idle_peers(&lab.hub)?, 4096);
    Ok(())
}

#[test]
fn control_can_write_the_leases_and_only_read_the_sightings() -> Result<()> {
    let lab = without_traffic()?;
    lab.hub.host.run(&format!("rm -f {LEASES} {SIGHTINGS}"))?;
    let script = format!("test -w {LEASES} && test -r {SIGHTINGS} && ! test -w {SIGHTINGS}");
    eventually("both files are back", || {
        Ok(lab.hub.host.output(Hub::as_control_user("sh").args(["-c", &script]))?.succeeded())
    })
    .map(drop)
}

#[test]
fn a_backup_has_no_leases_and_a_restore_leaves_them_alone() -> Result<()> {
    let (mut lab, []) = without_control([])?;
    ask_for(&lab.hub, &[key(1)])?;
    let archive = lab.hub.host.run("smm-control backup")?;
    let names = lab.hub.host.run(&format!("tar -tf {archive}"))?;
    assert!(!names.contains("lease") && !names.contains("sightings"), "{names}");
    ask_for(&lab.hub, &[key(2)])?;
    let before = lab.hub.host.read(LEASES)?;
    lab.hub.kill_firewall();
    lab.hub.host.run(&format!("smm-control restore {archive} --yes"))?;
    assert!(lab.hub.host.read(LEASES)? == before);
    Ok(())
}

/// A tunnel to the hub from behind a NAT, which claims that node's address and has yet to speak.
fn caller(lab: &mut Lab, posing_as: &Node) -> Result<(Node, PublicKey)> {
    let (host, address) = (lab.add_host_behind_nat("caller")?, posing_as.address);
    host.sh(&format!(
        "ip link add smm0 type wireguard || wireguard-go smm0
         wg genkey | wg set smm0 private-key /dev/stdin peer {} endpoint {}:51820 allowed-ips 10.77.0.0/20
         ip address add {address}/20 dev smm0; ip link set smm0 up",
        key_of(&lab.hub.host)?,
        Underlay::address(1),
    ))?;
    key_of(&host).map(|key| (Node { host, address }, key))
}

fn key_of(host: &Host) -> Result<PublicKey> {
    Ok(host.run("wg show smm0 public-key")?.trim().parse()?)
}

fn key(number: u16) -> PublicKey {
    let mut bytes = [9; 32];
    bytes[..2].copy_from_slice(&number.to_be_bytes());
    PublicKey::from_bytes(bytes)
}

fn ask_for(hub: &Hub, keys: &[PublicKey]) -> Result<()> {
    write_leases(hub, &LeaseFile { keys: keys.iter().copied().collect(), ..LeaseFile::default() })
}

fn sightings(hub: &Hub) -> Result<BTreeMap<PublicKey, SocketAddr>> {
    Ok(serde_json::from_str(&hub.host.read(SIGHTINGS)?)?)
}

fn idle_peers(hub: &Hub) -> Result<usize> {
    Ok(hub.host.run("wg show smm0 allowed-ips")?.matches("(none)").count())
}

#[track_caller]
fn expect_idle_peers(hub: &Hub, count: usize) -> Result<()> {
    eventually(&format!("{count} peers have no address"), || Ok(idle_peers(hub)? == count))
        .map(drop)
}
