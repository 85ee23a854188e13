//! What a change does, found by holding its transaction against what is still stored.

use std::collections::BTreeMap;

use smm_api::{
    Action, DeviceStatus, Effect, EffectKind, Grant, KeyStatus, OrderState, Preview, TaskState,
};
use smm_model::access::{PermitKind, Stops, Tag, evaluate};
use smm_model::text::count;

use super::change::Change;
use crate::error::Result;
use crate::store::{Db, Goal, LinkRow, NodeState};
use crate::views::device_status;

struct Comparison<'a> {
    before: &'a Db<'a>,
    after: &'a Change<'a>,
    effects: Vec<Effect>,
}

pub fn preview(before: &Db<'_>, after: &Change<'_>) -> Result<Preview> {
    let mut it = Comparison { before, after, effects: Vec::new() };
    it.nodes()
        .and(it.orders())
        .and(it.links())
        .and(it.permits())
        .and(it.grants())
        .and(it.logins())
        .and(it.single_sign_on())
        .and(it.keys())?;
    it.notifications()?;
    it.ca()?;
    it.effects.sort_by_key(|effect| effect.kind);
    let changed = !it.effects.is_empty() || after.newest_record()? > before.newest_record()?;
    Ok(Preview { changed, effects: it.effects })
}

impl Comparison<'_> {
    fn add(&mut self, kind: EffectKind, text: String) {
        self.effects.push(Effect { kind, text });
    }

    fn nodes(&mut self) -> Result<()> {
        let after =
            BTreeMap::from_iter(self.after.nodes()?.into_iter().map(|node| (node.address, node)));
        for old in self.before.nodes()? {
            let (Some(new), id) = (after.get(&old.address).filter(|new| **new != old), &old.id)
            else {
                continue;
            };
            let (deed, in_file) = match new.state {
                NodeState::Removing => (
                    format!("remove {id}, revoke its keys and free {}", old.address),
                    Some("leave them out"),
                ),
                _ if new.id != *id => {
                    (format!("rename {id} to {}", new.id), Some("read the new name"))
                }
                NodeState::Reserved if old.state == NodeState::Active => {
                    (format!("revoke the keys of {id}"), None)
                }
                _ if new.tags != old.tags => {
                    let (verb, tags) = if new.tags.is_superset(&old.tags) {
                        ("tag", &new.tags - &old.tags)
                    } else {
                        ("untag", &old.tags - &new.tags)
                    };
                    (
                        format!(
                            "{verb} {id}: {}",
                            Vec::from_iter(tags.iter().map(Tag::as_str)).join(", ")
                        ),
                        None,
                    )
                }
                _ if new.resource != old.resource => {
                    (format!("send the traffic of {id} elsewhere"), None)
                }
                _ if new.quarantine == old.quarantine => continue,
                _ if new.quarantine.is_some() => (format!("put {id} in quarantine"), None),
                _ => (format!("end the quarantine of {id}"), None),
            };
            self.add(EffectKind::Node, deed);
            if let (Some(plans), named @ 1..) = (
                in_file,
                if in_file.is_some() && self.before.file_names(id)? {
                    self.before.file_keys(Some(id))?.len()
                } else {
                    0
                },
            ) {
                let links = count(named, "Link");
                self.add(EffectKind::File, format!("leave {id} in {links} of your policy file; plans {plans}, and warn until you change it"));
            }
        }
        Ok(())
    }

    fn orders(&mut self) -> Result<()> {
        let before =
            BTreeMap::from_iter(self.before.open_orders()?.into_iter().map(|it| (it.id, it.state)));
        let mut ids = Vec::from_iter(
            self.after.open_orders()?.iter().map(|it| it.id).filter(|id| !before.contains_key(id)),
        );
        ids.extend(before.keys());
        for id in ids {
            let order = self.after.order(id)?;
            let (state, title) = (order.head.state, &order.head.title);
            if before.get(&id) == Some(&state) {
                continue;
            }
            self.add(EffectKind::Order, format!("leave change order {id} ({title}) {state}"));
            let is_moving = matches!(state, OrderState::Running | OrderState::RollingBack);
            let is_ahead =
                |stage: usize| is_moving && order.stages[stage].batch >= order.head.batch;
            for task in order
                .tasks
                .iter()
                .filter(|it| is_ahead(it.stage) && it.progress.state != TaskState::Done)
            {
                let (kind, verb) = match &task.action {
                    Action::Open { .. } => (EffectKind::Opens, "open"),
                    _ => (EffectKind::Closes, "close"),
                };
                task.action.links().iter().for_each(|key| {
                    self.add(kind, format!("{verb} {key} for the file, as the order goes on"))
                });
                match &task.action {
                    Action::Drain { .. } => {
                        self.add(EffectKind::Block, format!("drain {}", task.node))
                    }
                    Action::Unit { verb, unit } => {
                        self.add(EffectKind::Node, format!("{verb} {unit} on {}", task.node))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn links(&mut self) -> Result<()> {
        let now = self.after.now;
        let is_open = |link: &LinkRow| link.is_live(now) && link.terms.goal == Goal::Open;
        for new in self.after.links.values().filter(|link| self.after.changed.contains(&link.id)) {
            let (old, key) = (self.before.link(new.id).ok(), &new.key);
            let end =
                new.terms.expires_at.map_or("with no end".into(), |end| format!("until {end:.0}"));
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

    fn permits(&mut self) -> Result<()> {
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

    fn grants(&mut self) -> Result<()> {
        let after =
            BTreeMap::from_iter(self.after.grants()?.into_iter().map(|grant| (grant.id, grant)));
        for old in self.before.grants()? {
            let verb = match after.get(&old.id) {
                None => "remove",
                Some(new) if new.max_seconds != old.max_seconds => "change",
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

    fn notifications(&mut self) -> Result<()> {
        let (was, is) = (self.before.notification_targets()?, self.after.notification_targets()?);
        for (verb, these, others) in [("stop", &was, &is), ("start", &is, &was)] {
            for target in these.iter().filter(|it| !others.iter().any(|own| own.id == it.id)) {
                self.add(EffectKind::Hub, format!("{verb} the notifications to {}", target.name));
            }
        }
        Ok(())
    }

    fn ca(&mut self) -> Result<()> {
        let (was, is) = (self.before.count_rotations()?, self.after.count_rotations()?);
        if is.1 > was.1 {
            self.add(EffectKind::Hub, "refuse the old CA's certificates from now on".into());
            for holder in self.before.moves()?.1 {
                self.add(EffectKind::Login, format!("lock out {holder}"));
            }
        } else if is.0 > was.0 {
            self.add(
                EffectKind::Hub,
                "make a new CA, and have every node and login move to it".into(),
            );
        }
        Ok(())
    }

    fn keys(&mut self) -> Result<()> {
        for new in self.after.keys()? {
            let old = self.before.key(&new.id)?.filter(|it| it.created_at == new.created_at);
            let verb = match (old.map(|it| it.status(self.after.now)), new.status(self.after.now)) {
                (None, _) => "add",
                (Some(was), is) if was == is => continue,
                (_, KeyStatus::Suspended) => "suspend",
                (_, KeyStatus::Active) => "resume",
                _ => "revoke",
            };
            self.add(EffectKind::Key, format!("{verb} the {}", new.id));
        }
        Ok(())
    }

    fn single_sign_on(&mut self) -> Result<()> {
        let (before, after) = (self.before.sso_roles()?, self.after.sso_roles()?);
        let mut deeds =
            Vec::from_iter(match (self.before.sso_provider()?, self.after.sso_provider()?) {
                (was, is) if was == is => None,
                (_, Some(is)) => Some(format!("have people sign in at {}", is.settings.issuer)),
                (_, None) => Some("turn single sign-on off".into()),
            });
        let lost = before.iter().filter(|was| !after.iter().any(|is| is.group == was.group));
        deeds.extend(lost.map(|role| format!("take the role of the group {} away", role.group)));
        let given = after.iter().filter(|is| !before.contains(is));
        deeds.extend(given.map(|role| format!("let the group {} {}", role.group, role.rights)));
        for old in self.before.devices()?.into_iter().filter(|it| it.principal.sso.is_some()) {
            let Some(new) = self.after.identity(false, &old.principal.name)? else { continue };
            if new.principal.rights != old.principal.rights && !new.revoked {
                deeds.push(format!("let {} {}", new.principal.name, new.principal.rights));
            }
        }
        deeds.into_iter().for_each(|deed| self.add(EffectKind::Login, deed));
        Ok(())
    }

    fn logins(&mut self) -> Result<()> {
        let now = self.after.now;
        for old in self.before.devices()? {
            let Some(new) = self.after.identity(false, &old.principal.name)? else { continue };
            let (name, has_several) = (&old.principal.name, old.logins.len() > 1);
            if old.revoked && !new.revoked && new.principal.sso.is_some() {
                self.add(EffectKind::Login, format!("let {name} sign in again"));
                continue;
            }
            if let Some(verb) = login_verb(device_status(&old, now), device_status(&new, now))
                && (!has_several || new.revoked)
            {
                let which = if has_several { "every" } else { "the" };
                self.add(EffectKind::Login, format!("{verb} {which} login of {name}"));
                continue;
            }
            for was in &old.logins {
                let (is, label) = (self.after.login(was.enrolment)?, &was.label);
                let status = is.as_ref().map_or(DeviceStatus::Revoked, |it| it.status(now));
                if let Some(verb) = login_verb(was.status(now), status) {
                    self.add(EffectKind::Login, format!("{verb} the login of {name} on {label}"));
                } else if let Some(end) =
                    is.map(|it| it.ends_at()).filter(|end| *end < was.ends_at())
                {
                    self.add(
                        EffectKind::Login,
                        format!("end the login of {name} on {label} at {end:.0}"),
                    );
                }
            }
        }
        let left = self.after.names_with_codes()?;
        for name in self.before.names_with_codes()?.difference(&left) {
            self.add(EffectKind::Login, format!("void the unused codes for {name}"));
        }
        Ok(())
    }
}

fn login_verb(was: DeviceStatus, is: DeviceStatus) -> Option<&'static str> {
    (was != is).then_some(match is {
        DeviceStatus::Suspended => "suspend",
        DeviceStatus::Active => "let in again",
        _ => "revoke",
    })
}
