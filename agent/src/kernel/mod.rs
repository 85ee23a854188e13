//! What the guard, the resources and the direct paths ask of the kernel. It is all netlink: a node need not have
//! `nft` or `ip`, and the unit's sandbox makes `/proc/sys` read-only.

pub mod routing_rules;
pub mod sysctl;
pub mod xfrm;
