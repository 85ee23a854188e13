//! nftables over netlink, with no `nft` program. The attributes' numbers are those of
//! `linux/netfilter/nf_tables.h`.

pub mod expressions;
mod listing;
mod table;

pub use listing::{Element, elements, elements_by, fingerprint, rules};
pub use table::{Entry, KeyType, Place, Set, Table, remove};
