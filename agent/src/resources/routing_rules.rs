//! Routing rules that keep an interface from forwarding any packet without the mark:
//! `iif INTERFACE fwmark 0/MARK blackhole`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, Parseable};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use nix::libc::{NETLINK_ROUTE, RT_TABLE_LOCAL, RTM_DELRULE, RTM_GETRULE, RTM_NEWRULE};
use smm_daemon::netlink::{self, Request, bytes_of};

use super::table::MARK;

/// Leaves a rule for just these interfaces. True if anything was amiss.
///
/// Each goes right after the rule for the node's own addresses. Before it, it would cut the node off.
pub fn mend(interfaces: &BTreeSet<&str>) -> Result<bool> {
    let all = list()?;
    let local = all.iter().rposition(|rule| rule.header.table == RT_TABLE_LOCAL);
    let (mut missing, mut has_changed) = (interfaces.clone(), false);
    for (place, rule) in all.iter().enumerate() {
        let Some(interface) = interface_of(rule) else { continue };
        if Some(place) < local || !missing.remove(interface) {
            change(RTM_DELRULE, 0, interface, priority_of(rule))?;
            has_changed = true;
        }
    }
    for interface in &missing {
        let local = local.context("no routing rule looks up the table `local`")?;
        change(RTM_NEWRULE, NLM_F_CREATE, interface, priority_of(&all[local]))?;
    }
    Ok(has_changed || !missing.is_empty())
}

fn list() -> Result<Vec<RuleMessage>> {
    let question = bytes_of(&blank());
    let parsed = |rule: &[u8]| Ok(RuleMessage::parse(rule).ok());
    let all = netlink::dump(NETLINK_ROUTE as isize, RTM_GETRULE, question, parsed);
    match all {
        // A kernel without routing rules has none of ours.
        Err(error) if is_unsupported(&error) => Ok(Vec::new()),
        all => all.context("cannot list routing rules"),
    }
}

fn is_unsupported(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(std::io::Error::raw_os_error);
    matches!(code, Some(nix::libc::EOPNOTSUPP | nix::libc::EAFNOSUPPORT))
}

/// `None` for a rule of somebody else's.
fn interface_of(rule: &RuleMessage) -> Option<&str> {
    let is_own = rule.header.action == RuleAction::Blackhole
        && rule.attributes.contains(&RuleAttribute::FwMask(MARK));
    rule.attributes.iter().find_map(|attribute| match attribute {
        RuleAttribute::Iifname(name) if is_own => Some(name.as_str()),
        _ => None,
    })
}

fn priority_of(rule: &RuleMessage) -> u32 {
    let priority = rule.attributes.iter().find_map(|attribute| match attribute {
        RuleAttribute::Priority(priority) => Some(*priority),
        _ => None,
    });
    priority.unwrap_or(0)
}

fn change(kind: u16, flags: u16, interface: &str, priority: u32) -> Result<()> {
    let mut rule = blank();
    rule.header.action = RuleAction::Blackhole;
    rule.attributes = vec![
        RuleAttribute::Priority(priority),
        RuleAttribute::Iifname(interface.into()),
        RuleAttribute::FwMark(0),
        RuleAttribute::FwMask(MARK),
        // systemd-networkd removes every other rule that it did not make.
        RuleAttribute::Protocol(RouteProtocol::Kernel),
    ];
    let request = Request { kind, flags: flags | NLM_F_ACK, payload: bytes_of(&rule) };
    let changed = netlink::ask(NETLINK_ROUTE as isize, &[request]);
    changed.map(drop).with_context(|| format!("cannot change the routing rule for {interface}"))
}

fn blank() -> RuleMessage {
    let mut rule = RuleMessage::default();
    rule.header.family = AddressFamily::Inet;
    rule
}
