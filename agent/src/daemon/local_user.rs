//! Who is at the other end of the agent's socket.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;

use anyhow::Result;
use nix::libc;
use nix::unistd::{Gid, Group, User, getgrouplist};
use smm_api::AskAccess;
use tokio::net::UnixStream;

use crate::local::Wish;

const MAX_GROUPS: usize = 1024;

pub struct LocalUser {
    /// As it stands in the user's requests.
    pub name: String,
    pub is_root: bool,
}

impl LocalUser {
    pub fn of(stream: &UnixStream) -> Result<Self> {
        let uid = stream.peer_cred()?.uid();
        Ok(Self::new(uid, User::from_uid(uid.into())?))
    }

    fn new(uid: u32, account: Option<User>) -> Self {
        Self { name: account.map_or(format!("uid={uid}"), |user| user.name), is_root: uid == 0 }
    }
}

/// The kernel says who is asking. Both their process's groups and their account's count.
pub fn on_behalf(stream: &UnixStream, wish: Wish) -> Result<AskAccess> {
    let peer = stream.peer_cred()?;
    let user = User::from_uid(peer.uid().into())?;
    let mut ids: BTreeSet<u32> = process_groups(stream).into_iter().chain([peer.gid()]).collect();
    if let Some(user) = &user {
        ids.extend(
            getgrouplist(&std::ffi::CString::new(&*user.name)?, user.gid)?
                .into_iter()
                .map(Gid::as_raw),
        );
    }
    let names = ids.into_iter().filter_map(|id| Some(Group::from_gid(id.into()).ok()??.name));
    let LocalUser { name, is_root } = LocalUser::new(peer.uid(), user);
    Ok(AskAccess {
        id: wish.id,
        target_node_id: wish.target,
        protocol: wish.protocol,
        port: wish.port,
        ttl_seconds: wish.seconds,
        reason: wish.reason,
        lease: wish.lease,
        local_user: name,
        local_groups: names.collect(),
        is_root,
    })
}

#[allow(unsafe_code, reason = "no crate here wraps SO_PEERGROUPS")]
fn process_groups(stream: &UnixStream) -> Vec<u32> {
    let mut groups = vec![0_u32; MAX_GROUPS];
    let mut length = size_of_val(&*groups) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `groups`.
    let status = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERGROUPS,
            groups.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    groups.truncate(if status == 0 { length as usize / size_of::<u32>() } else { 0 });
    groups
}
