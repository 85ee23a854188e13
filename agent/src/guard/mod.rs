//! Keeps the node's mesh address from being reached by any way but the mesh.
//!
//! Linux takes a packet for any of its addresses on any interface. Two xfrm policies block all that
//! is sent to this one, and `disable_policy` exempts `smm0`, as the kernel exempts `lo`. They judge a
//! packet by the address that it had before DNAT, so they cover a container's published port. Unlike
//! a firewall rule they outlast `nft flush ruleset`, with the agent dead too.

pub mod hairpin;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK, Parseable};
use netlink_packet_xfrm::policy::{DelGetMessage, ModifyMessage};
use netlink_packet_xfrm::{
    Address, Mark, Selector, UserPolicyId, UserPolicyInfo, XFRM_MSG_DELPOLICY, XFRM_MSG_GETPOLICY,
    XFRM_MSG_UPDPOLICY, XFRM_POLICY_ALLOW, XFRM_POLICY_BLOCK, XFRM_POLICY_FWD, XFRM_POLICY_IN,
    XfrmAttrs,
};
use nix::libc::{
    AF_INET, IFLA_AF_SPEC, IFLA_IFNAME, NETLINK_ROUTE, NETLINK_XFRM, RTM_SETLINK, ifinfomsg,
};
use smm_daemon::netlink::{self, Request, bytes_of, nested, text};
use smm_model::mesh::INTERFACE;

/// "smm" and a byte that tells the policies apart. By this they are known whatever their address.
const INDEX: u32 = 0x736d_6d00;
const SETTINGS: &str = "/proc/sys/net/ipv4/conf";
const IFLA_INET_CONF: u16 = 1;
const IPV4_DEVCONF_NOPOLICY: u16 = 16;

/// Call it once `smm0` exists, and before that has the address. True if anything was amiss.
pub fn mend(address: Ipv4Addr) -> Result<bool> {
    let was_exempt = is_exempt(INTERFACE)?;
    if !was_exempt {
        exempt_tunnel().with_context(|| format!("cannot set disable_policy on {INTERFACE}"))?;
    }
    let (found, wanted) = (installed()?, policies(address));
    let stale: Vec<_> = found.iter().filter(|policy| !is_among(policy, &wanted)).collect();
    stale.iter().copied().try_for_each(delete)?;
    let missing: Vec<_> = wanted.iter().filter(|policy| !is_among(policy, &found)).collect();
    for policy in &missing {
        change(XFRM_MSG_UPDPOLICY, bytes_of(*policy)).context("cannot add an xfrm policy")?;
    }
    Ok(!was_exempt || !stale.is_empty() || !missing.is_empty())
}

pub fn stands(address: Ipv4Addr) -> Result<bool> {
    let found = installed()?;
    Ok(policies(address).iter().all(|policy| is_among(policy, &found)))
}

/// Only once `smm0` is gone. True if there was anything.
pub fn remove() -> Result<bool> {
    let found = installed()?;
    found.iter().try_for_each(delete)?;
    Ok(hairpin::remove()? || !found.is_empty())
}

/// The other interfaces whose packets are not checked. `all` may be among them.
pub fn exempt_interfaces() -> Result<Vec<String>> {
    let mut exempt = Vec::new();
    for entry in std::fs::read_dir(SETTINGS).with_context(|| format!("cannot list {SETTINGS}"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if ![INTERFACE, "lo", "default"].contains(&&*name) && is_exempt(&name)? {
            exempt.push(name);
        }
    }
    exempt.sort();
    Ok(exempt)
}

fn is_exempt(interface: &str) -> Result<bool> {
    let path = format!("{SETTINGS}/{interface}/disable_policy");
    Ok(smm_daemon::file::read(path.as_ref())?.is_some_and(|value| value.trim() != "0"))
}

/// By netlink, since the unit's sandbox makes `/proc/sys` read-only.
fn exempt_tunnel() -> std::io::Result<()> {
    let setting = DefaultNla::new(IPV4_DEVCONF_NOPOLICY, 1_u32.to_ne_bytes().into());
    let setting = nested(AF_INET as u16, &[nested(IFLA_INET_CONF, &[setting])]);
    let attributes = [text(IFLA_IFNAME, INTERFACE), nested(IFLA_AF_SPEC, &[setting])];
    let payload = [vec![0; size_of::<ifinfomsg>()], bytes_of(&&attributes[..])].concat();
    let request = Request { kind: RTM_SETLINK, flags: NLM_F_ACK, payload };
    netlink::ask(NETLINK_ROUTE as isize, &[request]).map(drop)
}

fn policies(address: Ipv4Addr) -> [ModifyMessage; 3] {
    let selector = Selector {
        daddr: Address::from_ipv4(&address),
        prefixlen_d: 32,
        family: AF_INET as u16,
        ..Selector::default()
    };
    // The kernel wants the direction in an index's lowest three bits.
    let policy = |direction: u8, action, priority: u32, nlas| ModifyMessage {
        user_policy_info: UserPolicyInfo {
            index: INDEX | priority << 3 | u32::from(direction),
            selector,
            priority,
            direction,
            action,
            ..UserPolicyInfo::default()
        },
        nlas,
    };
    let marked = XfrmAttrs::Mark(Mark { value: hairpin::MARK, mask: u32::MAX });
    [
        policy(XFRM_POLICY_IN, XFRM_POLICY_ALLOW, 1, vec![marked]),
        policy(XFRM_POLICY_IN, XFRM_POLICY_BLOCK, 2, Vec::new()),
        policy(XFRM_POLICY_FWD, XFRM_POLICY_BLOCK, 2, Vec::new()),
    ]
}

fn installed() -> Result<Vec<ModifyMessage>> {
    let own = |entry: &[u8]| {
        let policy = ModifyMessage::parse(entry).ok();
        Ok(policy.filter(|policy| policy.user_policy_info.index & !0xff == INDEX))
    };
    netlink::dump(NETLINK_XFRM as isize, XFRM_MSG_GETPOLICY, Vec::new(), own)
        .context("cannot list xfrm policies, for which the kernel needs xfrm_user")
}

fn is_among(policy: &ModifyMessage, others: &[ModifyMessage]) -> bool {
    let terms = |policy: &ModifyMessage| {
        let UserPolicyInfo { index, selector, priority, action, .. } = policy.user_policy_info;
        (index, selector, priority, action, marks(policy))
    };
    others.iter().any(|other| terms(other) == terms(policy))
}

fn marks(policy: &ModifyMessage) -> Vec<XfrmAttrs> {
    policy.nlas.iter().filter(|it| matches!(it, XfrmAttrs::Mark(_))).cloned().collect()
}

fn delete(policy: &ModifyMessage) -> Result<()> {
    let UserPolicyInfo { selector, direction, index, .. } = policy.user_policy_info;
    let user_policy_id = UserPolicyId { selector, direction, index };
    let removal = bytes_of(&DelGetMessage { user_policy_id, nlas: marks(policy) });
    change(XFRM_MSG_DELPOLICY, removal).context("cannot remove an xfrm policy")
}

fn change(kind: u16, payload: Vec<u8>) -> std::io::Result<()> {
    netlink::ask(NETLINK_XFRM as isize, &[Request { kind, flags: NLM_F_ACK, payload }]).map(drop)
}
