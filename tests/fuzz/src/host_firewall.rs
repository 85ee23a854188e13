//! Other firewalls' listings, and the commands that the doctor builds from them.

use smm_host_firewall::{Flow, HostFirewalls, Table, Verdict, Way};
use smm_model::Protocol;

use crate::{assert_inert, assert_readable, cut, text_of};

pub fn iptables(bytes: &[u8]) -> bool {
    let text = text_of(bytes);
    let read = |text: &str| Table::from_iptables("iptables", text);
    let tables = read(&text);
    let has_tables = !tables.is_empty();
    assert_eq!(verdicts(read(&text.replace('\n', "\r\n"))), judge(tables));

    // A comment decides nothing, whatever it says. This is how iptables-save quotes one.
    let said = text.lines().next().unwrap_or_default();
    let said = said.replace('\\', "\\\\").replace('"', "\\\"").replace('\'', "\\'");
    let rule = format!("-A FORWARD -m comment --comment \"{said}\" -j DROP");
    let commented = verdicts(read(&format!("*filter\n:FORWARD ACCEPT [0:0]\n{rule}\n")));
    assert!(matches!(commented, [Verdict::Blocked(_), Verdict::Passes]), "{commented:?}");
    has_tables
}

pub fn nft(bytes: &[u8]) -> bool {
    let text = text_of(bytes);
    let Ok(table) = Table::from_nft(&text).inspect_err(|error| assert_readable(error)) else {
        return false;
    };
    let whole = bytes.trim_ascii_end();
    assert!(Table::from_nft(&text_of(&whole[..cut(whole)])).is_err(), "half a listing was taken");
    judge(vec![table]);
    true
}

fn judge(tables: Vec<Table>) -> [Verdict; 2] {
    let host_firewall = HostFirewalls { tables, unread: Vec::new() };
    let checks = host_firewall.checks("firewall", flows().map(|flow| ("a Link".into(), flow)));
    for check in checks.into_iter().chain(host_firewall.flowtable_faults()) {
        assert_inert(&check.detail);
        check.fix.as_deref().into_iter().for_each(assert_safe_to_paste);
    }
    let found = verdicts(host_firewall.tables.clone());
    // The helper hands the tables to control as JSON.
    let carried: HostFirewalls =
        serde_json::from_str(&serde_json::to_string(&host_firewall).unwrap()).unwrap();
    assert_eq!(verdicts(carried.tables), found);
    // Nothing in one table lets through what another drops.
    let wall = Table::from_iptables("iptables", "*filter\n:INPUT DROP\n:FORWARD DROP\n");
    for verdict in verdicts([host_firewall.tables, wall].concat()) {
        assert_ne!(verdict, Verdict::Passes);
    }
    found
}

/// No name from a listing makes the shell run a second command.
fn assert_safe_to_paste(fix: &str) {
    assert_inert(fix);
    assert!(shlex::split(fix).is_some(), "an open quote in {fix}");
    let mut quote = None;
    let commands = fix.replace(" && sudo ", " ");
    let mut rest = commands.chars();
    while let Some(c) = rest.next() {
        match (quote, c) {
            (None, '#') if rest.as_str().starts_with(" to keep it") => return,
            (None | Some('"'), '\\') => drop(rest.next()),
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (Some('"'), _) => assert!(!"$`".contains(c), "{fix}"),
            (None, _) => assert!(!"$`;&|<>()#".contains(c), "{fix}"),
            _ => {}
        }
    }
}

fn verdicts(tables: Vec<Table>) -> [Verdict; 2] {
    let host_firewall = HostFirewalls { tables, unread: Vec::new() };
    flows().map(|flow| host_firewall.judge(&flow))
}

fn flows() -> [Flow; 2] {
    let (from, to, port) = ([10, 77, 0, 2].into(), [10, 77, 0, 3].into(), "22".parse().unwrap());
    [Way::Forwarded, Way::Delivered].map(|way| Flow::of_link(way, from, to, Protocol::Tcp, port))
}
