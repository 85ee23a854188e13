//! Where nodes find each other, and what is said where they do not.

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Host, Lab, Underlay, eventually};

use super::scene::{Scene, load};

fn behind_nat(lab: &mut Lab, name: &str, translation: &str) -> Result<Host> {
    let host = lab.add_host_behind_nat(name)?;
    lab.router()?
        .sh(&format!("nft insert rule ip router leaving oifname eth0 {translation}"))
        .map(|_| host)
}

fn goes_directly(place: impl FnOnce(&mut Lab) -> Result<[Host; 2]>) -> Result<String> {
    let scene = Scene::with(&[], place)?;
    let path = scene.open(22)?;
    scene.expect_unseen(|| Stream::open(&path)?.expect_no_loss())?;
    Ok(scene.expect_path(&path, "direct")?["detail"].to_string())
}

#[test]
fn the_hub_sees_nothing_between_public_addresses() -> Result<()> {
    let scene = Scene::new()?;
    let paths = [scene.a.tcp(&scene.b, 22), scene.a.udp(&scene.b, 53), scene.b.udp(&scene.a, 53)];
    paths.iter().try_for_each(|path| scene.allow(path, ""))?;
    scene.expect_unseen(|| expect_open(&paths))?;
    scene.expect_unseen(|| {
        Stream::open_all(&paths)?.into_iter().try_for_each(Stream::expect_no_loss)
    })?;
    let data = vec![7; 1 << 20];
    scene.expect_unseen(|| paths[0].transfer(&data).map(|arrived| assert!(arrived == data)))?;
    expect_closed(&[scene.b.tcp(&scene.a, 22), scene.a.tcp(&scene.b, 53)])
}

#[test]
fn two_nodes_on_one_lan_stay_on_it() -> Result<()> {
    let shown = goes_directly(|lab| {
        let (a, b) = (lab.add_host_behind_nat("a")?, Host::boot("b")?);
        lab.router()?.cable("lan1", &b, "eth0")?;
        lab.router()?.sh("ip address flush dev lan0; ip link add lan up type bridge
            ip link set lan0 master lan; ip link set lan1 master lan up; ip address add 192.168.1.1/24 dev lan
            nft insert rule ip router through iifname lan accept")?;
        b.sh(&format!("ip address add 192.168.1.3/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.1.1
            echo '{} {}' >>/etc/hosts", Underlay::address(1), smm_lab::HUB_NAME))?;
        Ok([a, b])
    })?;
    assert!(shown.contains("192.168.1.3"), "{shown}");
    Ok(())
}

#[test]
fn a_target_behind_a_nat_is_reached() -> Result<()> {
    goes_directly(|lab| Ok([lab.add_host("a")?, lab.add_host_behind_nat("b")?])).map(drop)
}

#[test]
fn two_nodes_behind_nats_that_change_their_ports_find_each_other() -> Result<()> {
    let other_ports = "meta l4proto udp masquerade to :2000-2999";
    goes_directly(|lab| {
        Ok([behind_nat(lab, "a", other_ports)?, behind_nat(lab, "b", other_ports)?])
    })
    .map(drop)
}

#[test]
fn behind_nats_that_allow_no_path_it_stays_on_the_hub_and_says_why() -> Result<()> {
    let by_chance = "masquerade fully-random";
    let scene = Scene::with(&[], |lab| {
        Ok([behind_nat(lab, "a", by_chance)?, behind_nat(lab, "b", by_chance)?])
    })?;
    let path = scene.a.udp(&scene.b, 53);
    scene.lab.hub.smm(&format!("link add {path} --direct"))?;
    let stream = Stream::open(&path)?;
    assert!(scene.expect_path(&path, "no-path")?["detail"].to_string().contains("NAT"));
    scene.expect_through_hub(&stream)?;
    stream.expect_no_loss()
}

#[test]
fn a_firewall_that_admits_only_smm0_keeps_it_on_the_hub_until_it_admits_smm1() -> Result<()> {
    let scene = Scene::with(&[], |lab| {
        let hosts = [lab.add_host("a")?, lab.add_host("b")?];
        let firewall =
            "table inet host { chain input { type filter hook input priority 0; policy drop;
            ct state established,related accept; iifname { lo, smm0 } accept; }; }";
        hosts.iter().try_for_each(|host| load(host, firewall)).map(|()| hosts)
    })?;
    let path = scene.a.tcp(&scene.b, 22);
    scene.lab.hub.smm(&format!("link add {path} --direct"))?;
    assert_eq!(scene.expect_path(&path, "filtered")?["nodeId"], "b");
    let stream = Stream::open(&path)?;
    eventually("its agent says so", || {
        Ok(scene.target.attempt("status")?.stdout.contains("probes get no answer"))
    })?;
    scene.b.host.run("nft add rule inet host input iifname smm1 accept")?;
    scene.expect_past_hub(&stream)
}

#[test]
fn a_node_that_will_not_or_cannot_enforce_stays_on_the_hub() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.open(22)?;
    let stream = Stream::open(&path)?;
    scene.a.host.tune("ipv4/conf/all/disable_policy", 1)?;
    assert!(scene.expect_path(&path, "unfit")?["detail"].to_string().contains("disable_policy"));
    scene.expect_through_hub(&stream)?;
    assert!(!scene.a.host.run("ip link")?.contains("smm1"));

    scene.a.host.tune("ipv4/conf/all/disable_policy", 0)?;
    scene.expect_past_hub(&stream)?;
    scene.target.settings.insert("Agent__Direct", "false".into());
    scene.target.start()?;
    assert_eq!(scene.expect_path(&path, "unfit")?["nodeId"], "b");
    assert!(scene.target.attempt("status")?.stdout.contains("Agent__Direct is false"));
    scene.expect_through_hub(&stream)
}

#[test]
fn other_links_stay_on_the_hub_and_leave_the_nodes_as_they_were() -> Result<()> {
    let mut scene = Scene::new()?;
    let (state, plain) = ("ip -brief link; ip rule; nft list tables", scene.lab.join("plain")?);
    let (before, usual) = (scene.b.host.sh(state)?, scene.a.tcp(&scene.b, 80));
    scene.lab.hub.allow(std::slice::from_ref(&usual))?;
    let to_plain = scene.a.tcp(&plain, 22);
    scene.lab.hub.smm(&format!("link add {to_plain} --direct"))?;
    assert_eq!(scene.expect_path(&to_plain, "no-agent")?["way"], "hub");
    expect_open(&[to_plain])?;
    assert_eq!(scene.b.host.sh(state)?, before);

    let direct = scene.open(22)?;
    scene.expect_through_hub(&Stream::open(&usual)?)?;
    scene.lab.hub.disable(&[direct])?;
    eventually("b has nothing of it left", || Ok(scene.b.host.sh(state)? == before)).map(drop)
}
