//! What the lab cannot set up. Its tests hold the rest against real packets.

use std::net::Ipv4Addr;

use serde_json::json;
use smm_model::Protocol;

use super::*;

fn forwarded() -> Flow {
    let (from, to) = (Ipv4Addr::new(10, 77, 0, 2), Ipv4Addr::new(10, 77, 0, 3));
    Flow::of_link(Way::Forwarded, from, to, Protocol::Tcp, "22".parse().unwrap())
}

fn iptables(saved: &str) -> HostFirewalls {
    HostFirewalls { tables: Table::from_iptables("iptables", saved), unread: Vec::new() }
}

#[test]
fn a_flowtable_is_a_fault_only_with_the_mesh_in_it() {
    let faults = |devices| {
        let listing = json!({"nftables": [
            {"table": {"family": "inet", "name": "fw", "handle": 1}},
            {"flowtable": {"family": "inet", "name": "ft", "table": "fw", "handle": 2,
                "hook": "ingress", "prio": 0, "dev": devices}},
        ]});
        let tables = vec![Table::from_nft(&listing.to_string()).unwrap()];
        HostFirewalls { tables, unread: Vec::new() }.flowtable_faults()
    };
    assert_eq!(faults(json!(["eth0", "eth1"])), []);
    assert_eq!(faults(json!("smm0")).len(), 1);
    let fix = faults(json!(["eth0", "smm0"])).remove(0).fix.unwrap();
    assert!(fix.starts_with("sudo nft delete flowtable inet fw ft '{ devices = { smm0 }; }'"));
}

#[test]
fn firewalld_is_told_to_open_a_port_in_the_zone_of_the_packet() {
    let firewalls = iptables(
        "*filter\n:INPUT DROP [0:0]\n:INPUT_ZONES - [0:0]\n:IN_dmz - [0:0]\n:IN_dmz_allow - [0:0]\n\
         :IN_public - [0:0]\n:IN_public_allow - [0:0]\n\
         -A INPUT -j INPUT_ZONES\n-A INPUT_ZONES -i eth0 -g IN_dmz\n-A INPUT_ZONES -g IN_public\n\
         -A IN_dmz -j IN_dmz_allow\n-A IN_public -j IN_public_allow\n",
    );
    for (interface, change) in
        [("eth0", "--zone=dmz --add-port=22/tcp"), ("smm0", "--zone=public --add-rich-rule")]
    {
        let flow = Flow { way: Way::Delivered, interface: interface.into(), ..forwarded() };
        let fix = firewalls.check(&flow).fix.unwrap();
        assert!(fix.contains(change), "{fix}");
    }
}

#[test]
fn the_fix_for_a_direct_path_opens_the_port_on_its_interface_alone() {
    let firewalls = iptables("*filter\n:INPUT DROP [0:0]\n-A INPUT -i smm0 -j ACCEPT\n");
    let flow = Flow { way: Way::Delivered, ..forwarded() };
    assert_eq!(firewalls.judge(&flow), Verdict::Passes);
    let fix = firewalls.check(&flow.going_directly()).fix.unwrap();
    assert!(fix.contains("-i smm1 -p tcp --dport 22"), "{fix}");
}

#[test]
fn tables_that_could_not_be_read_are_never_a_pass() {
    let firewalls = HostFirewalls::unread("no permission");
    assert!(matches!(firewalls.judge(&forwarded()), Verdict::CannotTell(_)));
}

#[test]
fn a_mark_is_in_doubt_only_once_a_rule_on_the_way_sets_one() {
    let marking = |interface: &str| {
        iptables(&format!(
            "*filter\n:FORWARD DROP [0:0]\n\
             -A FORWARD -i {interface} -j MARK --set-xmark 0x40000/0xff0000\n\
             -A FORWARD -m mark --mark 0x40000/0xff0000 -j ACCEPT\n"
        ))
        .judge(&forwarded())
    };
    assert!(matches!(marking("tailscale0"), Verdict::Blocked(_)));
    assert!(matches!(marking("smm0"), Verdict::CannotTell(_)));
}

#[test]
fn a_stranger_is_on_no_list_of_the_banned() {
    let firewalls = iptables(
        "*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -s 203.0.113.9/32 -j DROP\n\
         -A INPUT -m set --match-set banned src -j DROP\n",
    );
    let flow = Flow { way: Way::Delivered, source: Source::Stranger, ..forwarded() };
    assert_eq!(firewalls.judge(&flow), Verdict::Passes);
}

#[test]
fn a_published_port_is_seen_to_go_elsewhere() {
    let firewalls = iptables(
        "*nat\n:PREROUTING ACCEPT [0:0]\n:DOCKER - [0:0]\n\
         -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER\n\
         -A DOCKER ! -i docker0 -p tcp -m tcp --dport 22 -j DNAT --to-destination 172.17.0.2:22\n",
    );
    assert_eq!(firewalls.judge(&forwarded()), Verdict::Passes);
    let delivered = Flow { way: Way::Delivered, ..forwarded() };
    assert_eq!(firewalls.redirect(&delivered).unwrap().chain, "DOCKER");
}
