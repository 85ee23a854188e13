//! What it takes to get from the hub's Links to a file's. The preview and the apply both come from here.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use smm_api::{Left, LeftLink, Link, LinkFilter, Manager, Plan, PlanAction, PlanStep};
use smm_model::reconcile::is_barred;
use smm_model::{LinkKey, NodeId};
use smm_policy::Policy;

use crate::error::Result;
use crate::links::is_live;
use crate::store::{Db, NodeRow, NodeState};

pub fn plan(db: &Db<'_>, policy: &Policy, adopt: bool) -> Result<Plan> {
    let present = db.nodes()?.into_iter().filter(|node| node.state != NodeState::Removing);
    let nodes: BTreeMap<NodeId, NodeRow> = present.map(|node| (node.id.clone(), node)).collect();
    policy.check_nodes(&nodes.keys().cloned().collect())?;
    let is_quarantined = |key: &LinkKey| {
        let mut ends = [key.source(), key.target()].into_iter().filter_map(|end| nodes.get(end));
        ends.any(|end| is_barred(key.source(), &end.id, end.quarantine.as_ref()))
    };
    let live = db.open_links(LinkFilter::default())?.into_iter().filter(|link| is_live(db, link));
    let mut live =
        live.map(|link| Ok((link.key()?, link))).collect::<Result<BTreeMap<LinkKey, Link>>>()?;
    let before = db.file_links(None)?;

    let held = before.iter().filter(|(_, row)| row.held_by.is_some());
    let mut left: Vec<LeftLink> = held
        .map(|(key, row)| LeftLink { link: key.clone(), why: Left::Held, by: row.held_by.clone() })
        .collect();
    let (mut opening, mut unchanged) = (Vec::new(), 0);
    for (key, wanted) in &policy.links {
        let mut leave = |why, by| left.push(LeftLink { link: key.clone(), why, by });
        match live.remove(key) {
            _ if before.get(key).is_some_and(|row| row.held_by.is_some()) => {}
            None if is_quarantined(key) => leave(Left::Quarantined, None),
            None => opening.push((wanted.layer, key, PlanAction::Open)),
            Some(link) => match link.managed_by {
                Manager::File
                    if wanted.check.is_some()
                        && before.get(key).is_some_and(|row| row.unchecked) =>
                {
                    opening.push((wanted.layer, key, PlanAction::Check))
                }
                Manager::File => unchanged += 1,
                Manager::Operator if !adopt => leave(Left::HandMade, Some(link.created_by)),
                // Left to its requests, it would close with the last of them.
                Manager::Operator | Manager::Request => {
                    opening.push((wanted.layer, key, PlanAction::Adopt))
                }
            },
        }
    }
    opening.sort_by_key(|(layer, ..)| *layer);
    let dropped = live.extract_if(.., |_, link| link.managed_by == Manager::File);
    let mut closing: Vec<_> =
        dropped.map(|(key, _)| (before.get(&key).cloned().unwrap_or_default(), key)).collect();
    closing.sort_by_key(|(row, _)| Reverse(row.position));

    let opening = opening.into_iter().map(|(layer, key, action)| {
        let hand_made = db.effective_link(key)?.filter(|link| link.managed_by == Manager::Operator);
        Ok(PlanStep {
            action,
            check: policy.links[key].check.clone().filter(|_| action != PlanAction::Adopt),
            disabled_by: hand_made.and_then(|link| link.disabled_by),
            layer: policy.layers[layer].name.clone(),
            link: key.clone(),
        })
    });
    let closing = closing.into_iter().map(|(row, link)| PlanStep {
        action: PlanAction::Close,
        disabled_by: None,
        layer: row.layer,
        check: None,
        link,
    });
    let steps = opening.chain(closing.map(Ok)).collect::<Result<Vec<PlanStep>>>()?;
    let contradicted = policy.contradicted(|key| live.contains_key(key));
    Ok(Plan {
        revision: db.newest_revision()?,
        digest: Plan::digest_of(&policy.layers, &steps),
        layers: policy.layers.clone(),
        steps,
        left,
        unchanged,
        warnings: policy
            .warnings
            .iter()
            .cloned()
            .chain(contradicted.iter().map(ToString::to_string))
            .collect(),
    })
}
