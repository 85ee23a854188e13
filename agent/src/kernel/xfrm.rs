//! xfrm policies that allow or block. They outlast `nft flush ruleset`.

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use netlink_packet_core::{NLM_F_ACK, Parseable};
use netlink_packet_xfrm::policy::{DelGetMessage, ModifyMessage};
use netlink_packet_xfrm::{
    Address, Mark, Selector, UserPolicyId, UserPolicyInfo, XFRM_MSG_DELPOLICY, XFRM_MSG_GETPOLICY,
    XFRM_MSG_UPDPOLICY, XFRM_POLICY_ALLOW, XFRM_POLICY_BLOCK, XfrmAttrs,
};
use nix::libc::{AF_INET, NETLINK_XFRM};
use smm_daemon::netlink::{self, Request, bytes_of};

/// Policies whose indexes differ only in the last byte. By this they are known whatever they say.
pub struct Group(pub u32);

pub struct Policy {
    pub direction: u8,
    pub from: Ipv4Net,
    pub to: Ipv4Net,
    pub mark: Option<Mark>,
    /// One that allows goes before one that blocks.
    pub allows: bool,
}

impl Group {
    /// Leaves just these, of which those that allow should be first. True if anything was amiss.
    pub fn mend(&self, wanted: &[Policy]) -> Result<bool> {
        let (found, wanted) = (self.installed()?, self.messages(wanted));
        let stale: Vec<_> = found.iter().filter(|policy| !is_among(policy, &wanted)).collect();
        stale.iter().copied().try_for_each(delete)?;
        let missing: Vec<_> = wanted.iter().filter(|policy| !is_among(policy, &found)).collect();
        for policy in &missing {
            change(XFRM_MSG_UPDPOLICY, bytes_of(*policy)).context("cannot add an xfrm policy")?;
        }
        Ok(!stale.is_empty() || !missing.is_empty())
    }

    pub fn stands(&self, wanted: &[Policy]) -> Result<bool> {
        let found = self.installed()?;
        Ok(self.messages(wanted).iter().all(|policy| is_among(policy, &found)))
    }

    fn messages(&self, policies: &[Policy]) -> Vec<ModifyMessage> {
        let message = |(place, policy): (usize, &Policy)| {
            let Policy { direction, from, to, mark, allows } = *policy;
            let earlier = policies[..place].iter().filter(|it| it.allows == allows);
            let twins = earlier.filter(|it| it.direction == direction).count() as u32;
            let (priority, action) =
                if allows { (1, XFRM_POLICY_ALLOW) } else { (2, XFRM_POLICY_BLOCK) };
            let user_policy_info = UserPolicyInfo {
                // The kernel wants the direction in the lowest three bits.
                index: self.0 | twins << 5 | priority << 3 | u32::from(direction),
                selector: Selector {
                    saddr: Address::from_ipv4(&from.addr()),
                    prefixlen_s: from.prefix_len(),
                    daddr: Address::from_ipv4(&to.addr()),
                    prefixlen_d: to.prefix_len(),
                    family: AF_INET as u16,
                    ..Selector::default()
                },
                priority,
                direction,
                action,
                ..UserPolicyInfo::default()
            };
            ModifyMessage { user_policy_info, nlas: Vec::from_iter(mark.map(XfrmAttrs::Mark)) }
        };
        policies.iter().enumerate().map(message).collect()
    }

    /// The newest first, so that a block is removed before what allows.
    fn installed(&self) -> Result<Vec<ModifyMessage>> {
        let own = |entry: &[u8]| {
            let policy = ModifyMessage::parse(entry).ok();
            Ok(policy.filter(|policy| policy.user_policy_info.index & !0xff == self.0))
        };
        netlink::dump(NETLINK_XFRM as isize, XFRM_MSG_GETPOLICY, Vec::new(), own)
            .context("cannot list xfrm policies, for which the kernel needs xfrm_user")
    }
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
