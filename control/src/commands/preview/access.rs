//! What a change does to Links, permits, blocks and grants.

use std::collections::BTreeMap;

use smm_api::{EffectKind, Grant};
use smm_model::access::{PermitKind, Stops, evaluate};

use super::comparison::Comparison;
use crate::error::Result;
use crate::store::{Goal, LinkRow};

impl Comparison<'_> {
    pub(super) fn links(&mut self) -> Result<()> {
        let now = self.after.now;
        let is_open = |link: &LinkRow| link.is_live(now) && link.terms.goal == Goal::Open;
        for new in self.after.links.values().filter(|link| self.after.changed.contains(&link.id)) {
            let (old, key) = (self.before.link(new.id).ok(), &new.key);
            let end =
                new.terms.expires_at.map_or("with no end".into(), |end| format!("until {end:.0}"));
            let was = old
                .as_ref()
                .map_or((false, None), |it| (it.terms.is_direct, it.terms.direct_until));
            if new.is_live(now) && was != (new.terms.is_direct, new.terms.direct_until) {
                let text = match (new.terms.is_direct, new.terms.direct_until) {
                    (false, _) => format!("put {key} back on the hub"),
                    (true, None) => format!("make {key} direct"),
                    (true, Some(end)) => format!("make {key} direct until {end:.0}"),
                };
                self.add(EffectKind::Permit, text);
            }
            match (old.as_ref().is_some_and(is_open), is_open(new)) {
                _ if !new.is_live(now) => self.add(EffectKind::Closes, format!("close {key}")),
                (true, true)
                    if old.as_ref().is_some_and(|old| old.terms.holes != new.terms.holes) =>
                {
                    let (was, is) =
                        (old.map(|it| it.terms.holes).unwrap_or_default(), &new.terms.holes);
                    for part in is.iter().flat_map(|it| it.without(was.clone())) {
                        self.add(EffectKind::Closes, format!("close {part} of {key}"));
                    }
                    for part in was.iter().flat_map(|it| it.without(is.clone())) {
                        self.add(EffectKind::Opens, format!("open {part} of {key}, {end}"));
                    }
                }
                (true, false) => self.add(EffectKind::Closes, format!("suspend {key}")),
                (false, true) => self.add(EffectKind::Opens, format!("open {key}, {end}")),
                _ if old.is_some_and(|old| old.terms.expires_at == new.terms.expires_at) => {}
                _ => self.add(EffectKind::Ends, format!("keep {key} permitted {end}")),
            }
        }
        Ok(())
    }

    pub(super) fn permits(&mut self) -> Result<()> {
        let (keys, now) = (&self.after.redecided, self.after.now);
        let rules = [self.before.rules(keys)?, self.after.rules(keys)?];
        for key in keys {
            let (old, new) = (evaluate(&rules[0], key, now), evaluate(&rules[1], key, now));
            for permit in old
                .permits
                .iter()
                .filter(|it| it.paths.link().is_some())
                .filter(|it| !new.permits.iter().any(|own| own.id == it.id))
            {
                let kind = if permit.kind == PermitKind::Request {
                    EffectKind::Request
                } else {
                    EffectKind::Permit
                };
                self.add(kind, format!("end {permit}, on {key}"));
            }
            let is_held = |blocks: &[&smm_model::access::Block]| {
                blocks.iter().any(|it| it.stops == Stops::File)
            };
            match (is_held(&old.blocks), is_held(&new.blocks)) {
                (false, true) if new.has(PermitKind::File) => {
                    self.add(EffectKind::Block, format!("keep the policy file from opening {key}"))
                }
                (true, false) => self.add(EffectKind::Block, format!("lift the disable of {key}")),
                _ => {}
            }
        }
        let (was, is) = (self.before.selecting_permits()?, self.after.selecting_permits()?);
        for permit in was.iter().filter(|it| !is.iter().any(|own| own.id == it.id)) {
            self.add(EffectKind::Permit, format!("end {permit}"));
        }
        for permit in is.iter().filter(|it| !was.contains(it)) {
            self.add(EffectKind::Permit, format!("store {permit}"));
        }
        for old in self.before.open_requests(None)?.iter().filter(|it| it.decided_by.is_none()) {
            let state = self.after.request(old.id)?.state;
            if !state.is_open() {
                self.add(
                    EffectKind::Request,
                    format!("end the pending request of {} for {}", old.local_user, old.key),
                );
            }
        }
        Ok(())
    }

    pub(super) fn grants(&mut self) -> Result<()> {
        let after =
            BTreeMap::from_iter(self.after.grants()?.into_iter().map(|grant| (grant.id, grant)));
        for old in self.before.grants()? {
            let verb = match after.get(&old.id) {
                None => "remove",
                Some(new)
                    if (new.max_seconds, new.is_direct) != (old.max_seconds, old.is_direct) =>
                {
                    "change"
                }
                Some(new) if new.except.len() > old.except.len() => "suspend a part of",
                Some(new) if new.except.len() < old.except.len() => "resume a part of",
                Some(new) if new.suspended_by.is_some() == old.suspended_by.is_some() => continue,
                Some(new) => {
                    if new.suspended_by.is_some() {
                        "suspend"
                    } else {
                        "resume"
                    }
                }
            };
            let key = old.pattern.clone();
            self.add(
                EffectKind::Grant,
                format!("{verb} the grant for {key} to {}", Grant::from(old).whom()),
            );
        }
        Ok(())
    }
}
