//! Routing rules that go by a packet's mark.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, Parseable};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::RouteProtocol;
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use nix::libc::{NETLINK_ROUTE, RT_TABLE_LOCAL, RTM_DELRULE, RTM_GETRULE, RTM_NEWRULE};
use smm_daemon::netlink::{self, Request, bytes_of};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub comes_by: Option<String>,
    pub mark: u32,
    /// The table to look in. With none, the packet is dropped.
    pub table: Option<u32>,
}

/// Leaves just these of the agent's rules that have this mask. True if anything was amiss.
///
/// Each goes right after the rule for the node's own addresses. Before it, it would cut the node off.
pub fn mend(mask: u32, mut missing: BTreeSet<Rule>) -> Result<bool> {
    let all = list()?;
    let local = all.iter().rposition(|rule| rule.header.table == RT_TABLE_LOCAL);
    let mut has_changed = false;
    for (place, rule) in all.iter().enumerate() {
        let Some(own) = own(rule, mask) else { continue };
        if Some(place) < local || !missing.remove(&own) {
            change(RTM_DELRULE, 0, &own, mask, priority_of(rule))?;
            has_changed = true;
        }
    }
    for rule in &missing {
        let local = local.context("no routing rule looks up the table `local`")?;
        change(RTM_NEWRULE, NLM_F_CREATE, rule, mask, priority_of(&all[local]))?;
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
fn own(rule: &RuleMessage, mask: u32) -> Option<Rule> {
    let mut own = Rule { comes_by: None, mark: 0, table: None };
    for attribute in &rule.attributes {
        match attribute {
            RuleAttribute::Iifname(name) => own.comes_by = Some(name.clone()),
            RuleAttribute::FwMark(mark) => own.mark = *mark,
            RuleAttribute::Table(table) if *table != 0 => own.table = Some(*table),
            _ => {}
        }
    }
    let signs = [RuleAttribute::FwMask(mask), RuleAttribute::Protocol(RouteProtocol::Kernel)];
    signs.iter().all(|sign| rule.attributes.contains(sign)).then_some(own)
}

fn priority_of(rule: &RuleMessage) -> u32 {
    let priority = rule.attributes.iter().find_map(|attribute| match attribute {
        RuleAttribute::Priority(priority) => Some(*priority),
        _ => None,
    });
    priority.unwrap_or(0)
}

fn change(kind: u16, flags: u16, own: &Rule, mask: u32, priority: u32) -> Result<()> {
    let mut rule = blank();
    rule.header.action = own.table.map_or(RuleAction::Blackhole, |_| RuleAction::ToTable);
    rule.attributes = vec![
        RuleAttribute::Priority(priority),
        RuleAttribute::FwMark(own.mark),
        RuleAttribute::FwMask(mask),
        // systemd-networkd removes every other rule that it did not make.
        RuleAttribute::Protocol(RouteProtocol::Kernel),
    ];
    rule.attributes.extend(own.comes_by.clone().map(RuleAttribute::Iifname));
    rule.attributes.extend(own.table.map(RuleAttribute::Table));
    let request = Request { kind, flags: flags | NLM_F_ACK, payload: bytes_of(&rule) };
    let changed = netlink::ask(NETLINK_ROUTE as isize, &[request]);
    changed.map(drop).context("cannot change a routing rule")
}

fn blank() -> RuleMessage {
    let mut rule = RuleMessage::default();
    rule.header.family = AddressFamily::Inet;
    rule
}
