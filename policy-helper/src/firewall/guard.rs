//! The guard: xfrm policies that block every mesh packet which the gate has not marked.
//!
//! They live outside nftables, so they still stand after `nft flush ruleset`.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use netlink_packet_core::Parseable;
use netlink_packet_xfrm::policy::{DelGetMessage, ModifyMessage};
use netlink_packet_xfrm::{
    Address, Mark, Selector, UserPolicyId, UserPolicyInfo, XFRM_MSG_DELPOLICY, XFRM_MSG_GETPOLICY,
    XFRM_MSG_UPDPOLICY, XFRM_POLICY_ALLOW, XFRM_POLICY_BLOCK, XFRM_POLICY_FWD, XFRM_POLICY_IN,
    XfrmAttrs,
};
use netlink_sys::protocols::NETLINK_XFRM;
use smm_daemon::netlink::{Mode, Netlink, bytes_of};
use smm_model::mesh::{INTERFACE, Network};

use super::egress;
use crate::table::MARK;

const AF_INET: u16 = 2;

/// The guard's policies that the kernel lacks, allows first, so that mending drops no packet.
fn missing(network: Network) -> Result<Vec<ModifyMessage>> {
    let mut wanted = policies(network.net());
    let mut netlink = Netlink::open(NETLINK_XFRM).context("this kernel has no xfrm (xfrm_user)")?;
    let strike_off = |payload: &[u8]| {
        if let Ok(found) = ModifyMessage::parse(payload) {
            wanted.retain(|policy| essence(policy) != essence(&found));
        }
    };
    netlink
        .ask(XFRM_MSG_GETPOLICY, Mode::Dump, &[], strike_off)
        .context("cannot list xfrm policies")?;
    Ok(wanted)
}

/// What is wrong with it, on `smm0` too.
pub fn faults(network: Network) -> Result<Vec<String>> {
    let faults = [
        (!missing(network)?.is_empty(), "xfrm policies are missing".into()),
        (egress::is_missing(network)?, format!("the tc filter on {INTERFACE} is missing")),
    ];
    Ok(faults.into_iter().filter_map(|(is_so, fault)| is_so.then_some(fault)).collect())
}

/// As after a boot.
pub fn is_absent(network: Network) -> Result<bool> {
    Ok(missing(network)?.len() == policies(network.net()).len())
}

/// True if anything was missing.
pub fn mend(network: Network) -> Result<bool> {
    let missing = missing(network)?;
    missing.iter().try_for_each(put).map(|()| !missing.is_empty())
}

/// Writing a policy, even as it was, has the kernel look every cached route up again.
pub fn renew_routes(network: Network) -> Result<()> {
    policies(network.net()).iter().take(1).try_for_each(put)
}

fn put(policy: &ModifyMessage) -> Result<()> {
    Netlink::open(NETLINK_XFRM)?
        .ask(XFRM_MSG_UPDPOLICY, Mode::One, &bytes_of(policy), |_| {})
        .context("cannot add the guard's xfrm policies")
}

/// Only once `smm0` is gone.
pub fn remove(network: Network) -> Result<()> {
    let missing = missing(network)?;
    for policy in policies(network.net()).into_iter().filter(|policy| !missing.contains(policy)) {
        let UserPolicyInfo { selector, direction, .. } = policy.user_policy_info;
        let user_policy_id = UserPolicyId { selector, direction, index: 0 };
        let removal = DelGetMessage { user_policy_id, nlas: policy.nlas };
        Netlink::open(NETLINK_XFRM)?
            .ask(XFRM_MSG_DELPOLICY, Mode::One, &bytes_of(&removal), |_| {})
            .context("cannot remove the guard's xfrm policies")?;
    }
    Ok(())
}

/// A kernel setting that the mesh depends on.
pub struct Setting {
    device: &'static str,
    name: &'static str,
    value: &'static str,
}

/// `disable_policy` switches the guard off. Only `smm0` forwards, whatever `ip_forward` says.
pub const SETTINGS: [Setting; 3] = [
    Setting { device: "all", name: "disable_policy", value: "0" },
    Setting { device: INTERFACE, name: "disable_policy", value: "0" },
    Setting { device: INTERFACE, name: "forwarding", value: "1" },
];

impl Setting {
    pub fn holds(&self) -> bool {
        std::fs::read_to_string(self.path()).is_ok_and(|found| found.trim() == self.value)
    }

    pub fn set(&self) -> Result<()> {
        std::fs::write(self.path(), self.value).with_context(|| format!("cannot set {self}"))
    }

    fn path(&self) -> String {
        format!("/proc/sys/net/ipv4/conf/{}/{}", self.device, self.name)
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "net.ipv4.conf.{}.{}={}", self.device, self.name, self.value)
    }
}

fn policies(mesh: Ipv4Net) -> Vec<ModifyMessage> {
    let anywhere = Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0);
    vec![
        policy(XFRM_POLICY_IN, mesh, anywhere, XFRM_POLICY_ALLOW),
        policy(XFRM_POLICY_FWD, mesh, anywhere, XFRM_POLICY_ALLOW),
        policy(XFRM_POLICY_IN, mesh, anywhere, XFRM_POLICY_BLOCK),
        policy(XFRM_POLICY_IN, anywhere, mesh, XFRM_POLICY_BLOCK),
        policy(XFRM_POLICY_FWD, mesh, anywhere, XFRM_POLICY_BLOCK),
        policy(XFRM_POLICY_FWD, anywhere, mesh, XFRM_POLICY_BLOCK),
    ]
}

fn policy(direction: u8, from: Ipv4Net, to: Ipv4Net, action: u8) -> ModifyMessage {
    let allows = action == XFRM_POLICY_ALLOW;
    let selector = Selector {
        saddr: Address::from_ipv4(&from.addr()),
        prefixlen_s: from.prefix_len(),
        daddr: Address::from_ipv4(&to.addr()),
        prefixlen_d: to.prefix_len(),
        family: AF_INET,
        ..Selector::default()
    };
    let priority = if allows { 1 } else { 2 };
    ModifyMessage {
        user_policy_info: UserPolicyInfo {
            selector,
            priority,
            direction,
            action,
            ..Default::default()
        },
        nlas: allows
            .then_some(XfrmAttrs::Mark(Mark { value: MARK, mask: MARK }))
            .into_iter()
            .collect(),
    }
}

/// A policy without what the kernel adds to it.
fn essence(policy: &ModifyMessage) -> (Selector, u32, u8, u8, Vec<&XfrmAttrs>) {
    let UserPolicyInfo { selector, priority, direction, action, .. } = policy.user_policy_info;
    let attributes = policy.nlas.iter().filter(|a| !matches!(a, XfrmAttrs::PolicyType(_)));
    (selector, priority, direction, action, attributes.collect())
}
