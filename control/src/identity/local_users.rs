//! The hub's Unix users, who reach the API through its socket.

use std::ffi::CString;

use nix::unistd::{Group, Uid, User, getgrouplist};

pub const ADMIN_GROUP: &str = "smm-admin";

/// Root and the service's own user need no group to reach the socket.
pub fn is_owner(user: &str) -> bool {
    [Uid::from_raw(0), Uid::effective()].into_iter().any(|uid| name_of(uid) == user)
}

pub fn name_of(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(format!("uid={uid}"), |user| user.name)
}

/// Whether the system's databases have this user in the group now.
pub fn is_admin(user: &str) -> bool {
    let (Ok(Some(group)), Ok(Some(user))) = (Group::from_name(ADMIN_GROUP), User::from_name(user))
    else {
        return false;
    };
    let groups = CString::new(user.name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    groups.is_some_and(|groups| groups.contains(&group.gid))
}
