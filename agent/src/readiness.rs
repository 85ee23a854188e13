//! Waits until a node that has joined passes traffic on its Links.

use std::collections::BTreeSet;
use std::time::Duration;

use smm_api::Reach;
use smm_client::terminal::Failure;
use smm_model::ActualState::{Active, Blocked, Draining, PendingActivation, Suspended};
use smm_model::check::Verdict;
use tokio::time::{Instant, sleep};

use crate::hosts;
use crate::local::{Links, Question, SEE_STATUS, Status, ask};
use crate::settings::Settings;
use crate::state::Membership;

/// Enough for a hub that hundreds join at once.
pub const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);
/// The checks of `smm-agent status` without which no Link passes.
const NEEDED: [&str; 4] = ["node", "tunnel", "hub", "names"];

/// Gives the node's Links, or what was in the way at `end`.
pub async fn wait(member: &Membership, end: Instant) -> Result<Links, Failure> {
    let has_names = Settings::load()?.manage_hosts;
    loop {
        match look(member, has_names).await {
            Err(_) if Instant::now() < end => sleep(POLL).await,
            last => return last,
        }
    }
}

async fn look(member: &Membership, has_names: bool) -> Result<Links, Failure> {
    let key = member.key()?.public();
    let links: Option<Links> = ask(&Question::Links).await?;
    let status: Status = ask(&Question::Status).await?;
    let mut faults = status.checks.into_iter().filter(|check| check.verdict == Verdict::Fault);
    if let Some(fault) = faults.find(|check| NEEDED.contains(&check.name.as_str())) {
        return Err(fault.fix.into_iter().fold(Failure::new(fault.detail), Failure::hint));
    }
    let is_of_this_join = |links: &Links| {
        status.node_id.as_ref() == Some(&member.node_id)
            && links.public_key.is_none_or(|theirs| theirs == key)
    };
    let links = links.filter(is_of_this_join).ok_or_else(|| {
        Failure::new("the running agent has not taken up the join").hint(SEE_STATUS)
    })?;
    let is_live = |link: &&Reach| !link.has_ended(links.now);
    let mut all = links.outbound.iter().chain(&links.inbound).filter(is_live);
    if let Some(link) = all.find(|link| !is_settled(link)) {
        let service = link.service().map(|service| service.to_string()).unwrap_or_default();
        let Reach { source_node_id: source, target_node_id: target, actual_state, .. } = link;
        return Err(Failure::new(format!(
            "the Link {source} -> {target} {service} is {actual_state}"
        ))
        .hint("on the hub, `smm status` says why"));
    }
    let open = links.outbound.iter().filter(is_live).filter(|link| has_names && link.is_open());
    let targets = BTreeSet::from_iter(open.map(|link| &link.target_node_id));
    if let Some(target) = targets.into_iter().find(|target| !hosts::names(target)) {
        return Err(Failure::new(format!("{target}.smm is not in /etc/hosts"))
            .hint("run `sudo smm-agent sync-hosts`, or set Agent__ManageHosts=false"));
    }
    Ok(links)
}

/// It is open, or waits for something that this node cannot hurry.
fn is_settled(link: &Reach) -> bool {
    matches!(
        link.actual_state.parse(),
        Ok(Active | Draining | PendingActivation | Suspended | Blocked)
    )
}
