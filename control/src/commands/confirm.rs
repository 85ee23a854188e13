//! Holds a change against what the converge saw in the kernel.

use std::collections::BTreeSet;

use smm_model::{ActualState, DesiredState, NodeId};

use crate::error::{Error, Result};
use crate::reconcile::{Done, MeshFolder, Seen};
use crate::store::LinkRow;

/// Gives each Link the state that the converge saw. Gives the first that was to be open, and that
/// something else closed before then.
pub fn take_states(links: &mut [LinkRow], done: &Done) -> Option<LinkRow> {
    let mut overtaken = None;
    for link in links.iter_mut().filter(|link| link.effective) {
        if done.seen.get(&link.key).is_some_and(|seen| !take_state(link, seen)) {
            overtaken.get_or_insert_with(|| link.clone());
        }
    }
    overtaken
}

pub fn require(
    links: &[LinkRow],
    peers: &BTreeSet<NodeId>,
    done: &Done,
    folder: &MeshFolder,
) -> Result<()> {
    let of_peer = |id: &NodeId| {
        let own = done.peer_errors.iter().find(|(node, _)| node == id).map(|(_, cause)| cause);
        let cause = own.or(done.report.error.as_ref().filter(|_| done.peer_errors.is_empty()))?;
        Some(Error::unconfirmed(format!(
            "the change to {id} is not confirmed in the kernel: {cause}"
        )))
    };
    let of_link = || {
        let first = links.iter().find(|link| link.is_drifted())?;
        let cause = first.last_error.as_ref().or(done.report.error.as_ref());
        let cause = cause.map_or("no cause given", String::as_str);
        let error =
            Error::unconfirmed(format!("{} is not confirmed in the kernel: {cause}", first.key));
        let all = links.iter().filter(|_| links.len() > 1).cloned();
        Some(all.fold(error.about(first.clone()), Error::about))
    };
    match peers.iter().find_map(of_peer).or_else(of_link) {
        Some(error) if folder.is_disabled() => Err(error.hint(
            "the mesh is disabled, so nothing passes; the change is stored, and takes effect with `smm-firewall enable`",
        )),
        error => error.map_or(Ok(()), Err),
    }
}

/// False if the Link was wanted, and another command has ended it.
fn take_state(link: &mut LinkRow, seen: &Seen) -> bool {
    let is_own = seen.record == link.id;
    let is_overtaken = link.desired == DesiredState::Active
        && (!is_own
            || seen.desired == DesiredState::Disabled
            || seen.state == ActualState::Disconnecting);
    let (state, error) = match (is_own && !is_overtaken, &seen.error) {
        (true, error) => (seen.state, error.clone()),
        // A later opening ends the connections from before it, as a disconnect does.
        (false, Some(error)) if !is_overtaken => (ActualState::Partial, Some(error.clone())),
        (false, _) => (ActualState::Disabled, None),
    };
    if (state, &error) != (link.actual, &link.last_error) {
        (link.actual, link.last_error, link.updated_at) = (state, error, seen.at);
    }
    if link.actual == ActualState::Disabled {
        link.desired = DesiredState::Disabled;
    }
    !is_overtaken
}
