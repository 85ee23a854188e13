//! Gives each command to control, and makes the same change to the reference.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{from_value, json};
use smm_api::{Job, KeyKind, KeyName, LinkSet, Proposal, Resource, Selection};
use smm_control::clock::Clock;
use smm_control::commands::{enrol, keys, links, nodes, permits, policy_file};
use smm_control::error::Result;
use smm_control::identity::authority::RequestedKey;
use smm_control::identity::codes::{Application, Registrar, hash};
use smm_control::identity::job_tokens::Proven;
use smm_model::access::{PermitKind, Selector, Tags};
use smm_model::{PublicKey, Time, operands};
use uuid::Uuid;

use super::{FleetHistory, NODES, link_of, name, probes, words_of};
use crate::model::fleet_reference::{Member, Words};
use crate::model::reference::NEVER;
use crate::world::mesh;

impl FleetHistory {
    pub(super) fn give(&mut self, command: &str, words: &Words) -> Result<()> {
        let Self { world, reference, random, step, .. } = self;
        let (now, actor, tag) =
            (world.clock.now(), ["alice", "bob"][random.usize(..2)], ["x", "y"][random.usize(..2)]);
        let (nodes, tags): (Selector, _) = (words[0].parse()?, Tags::from([tag.parse()?]));
        let (matched, key) = (
            reference.matching(&words[0]),
            KeyName {
                kind: if reference.is_trust { KeyKind::Trust } else { KeyKind::Key },
                name: name("k"),
            },
        );
        let pattern = || operands::pattern(words, false);
        let set = || pattern().map(|it| Selection::Links(LinkSet::of(&[it]).unwrap()));
        let registrar = Registrar {
            authority: &self.authority,
            mesh: mesh(),
            api_port: 7443.try_into()?,
            standby_urls: Vec::new(),
            certificate_life: Duration::from_hours(24),
        };
        let visitor = NODES[random.usize(3..5)];
        let trust =
            json!({"issuer": "https://ci.example", "audience": "smm", "claims": {"sub": ["job"]}});
        match command {
            "add" => {
                let (ttl, pattern) =
                    (random.bool().then(|| Duration::from_secs(random.u64(5..60))), pattern()?);
                world.change(actor, |it| {
                    it.by.reason = step.to_string();
                    links::open(it, &[pattern], ttl, false)
                })?;
                reference.permits.insert(
                    (words.clone(), actor.into()),
                    (ttl.map_or(NEVER, |ttl| now + ttl), *step),
                );
            }
            "end permit" => {
                let mut all = world.store.read(|db| db.permits(None))?;
                all.retain(|it| it.kind == PermitKind::Operator);
                all.sort_by(|a, b| (&a.paths, &a.owner).cmp(&(&b.paths, &b.owner)));
                let permit = random.choice(all);
                world.change(actor, |it| {
                    permits::end_one(it, permit.as_ref().map_or("", |it| &it.id))
                })?;
                permit.inspect(|it| {
                    _ = reference.permits.remove(&(words_of(&it.paths), it.owner.clone()))
                });
            }
            "disable" => {
                let set = set()?;
                let disabled = world.change(actor, |it| links::disable(it, &set));
                let mut after = reference.clone();
                after.disable(words, *step, now);
                let has_closed =
                    probes().any(|it| after.open_until(it, now) != reference.open_until(it, now));
                let has_both = words[..2].iter().all(|end| !reference.matching(end).is_empty());
                assert!(
                    disabled.is_ok() || !has_closed || !has_both,
                    "{words:?} cannot be disabled"
                );
                disabled.map(|_| *reference = after)?;
            }
            "disable nodes" => {
                world.change(actor, |it| links::disable(it, &Selection::Node(nodes)))?;
                let before = reference.clone();
                self.take_over();
                for probe @ (from, to, _) in probes() {
                    let via = before.nodes.get(to).and_then(|it| it.via.as_deref());
                    let is_named = [from, to]
                        .into_iter()
                        .chain(via)
                        .any(|node| matched.iter().any(|it| it == node));
                    assert_eq!(
                        self.reference.open_until(probe, now),
                        before.open_until(probe, now).filter(|_| !is_named),
                        "{probe:?}"
                    );
                }
            }
            "release" => {
                let words = random.choice(reference.disables.keys()).unwrap_or(words).clone();
                let set =
                    Selection::Links(LinkSet::of(&[operands::pattern(&words, false)?]).unwrap());
                world
                    .change(actor, |it| links::release(it, &set))
                    .map(|_| reference.release(&words))?;
            }
            "apply" => self.apply()?,
            "tag" => {
                world.change(actor, |it| nodes::tag(it, &nodes, &tags))?;
                matched.iter().for_each(|node| {
                    _ = reference.nodes.get_mut(node).unwrap().tags.insert(tag.into())
                });
            }
            "untag" => {
                let ((cut, _), before) = (
                    world.store.read(|db| nodes::lost_paths(db, &nodes, &tags))?,
                    reference.clone(),
                );
                world.change(actor, |it| nodes::untag(it, &nodes, &tags))?;
                matched
                    .iter()
                    .for_each(|node| _ = reference.nodes.get_mut(node).unwrap().tags.remove(tag));
                for probe in probes() {
                    let is_lost = before.open_until(probe, now).is_some()
                        && reference.open_until(probe, now).is_none();
                    assert_eq!(
                        cut.covers(&link_of(probe), &Default::default()),
                        is_lost,
                        "the cut is wrong about {probe:?}"
                    );
                }
            }
            "join" => {
                let request = rcgen::CertificateParams::default()
                    .serialize_request(&rcgen::KeyPair::generate().unwrap());
                let application = Application {
                    name: name(visitor),
                    token: format!("{} {visitor}", self.secret),
                    key: RequestedKey::from_request(&request.unwrap().pem().unwrap())?,
                    wireguard: Some(PublicKey::from_bytes(std::array::from_fn(|_| random.u8(..)))),
                };
                if reference.is_trust {
                    let spent = self.spent_tokens.last().cloned().filter(|_| random.u8(..4) == 0);
                    let (token, issued_at) =
                        spent.clone().unwrap_or((format!("{:?}", application.wireguard), now));
                    let proven = Proven {
                        trust: from_value(trust)?,
                        job: Job::default(),
                        hash: hash(&token),
                        issued_at,
                        expires_at: Time::MAX,
                    };
                    let application = Application { token: token.clone(), ..application };
                    world.change("", |it| {
                        enrol::by_token(it, &registrar, &key, proven, &application)
                    })?;
                    assert!(spent.is_none(), "a token has joined twice");
                    self.spent_tokens.push((token, issued_at));
                } else {
                    world.change("", |it| {
                        enrol::by_key(it, &registrar, &key, &self.secret, &application)
                    })?;
                }
                assert!(
                    !reference.key_is_revoked && reference.suspenders.is_empty(),
                    "the key is not in use"
                );
                let member =
                    Member { tags: ["x".into()].into(), is_of_key: true, ..Member::default() };
                assert!(
                    reference.nodes.insert(visitor.into(), member).is_none(),
                    "{visitor} is taken"
                );
            }
            "leave" => {
                let may_go = reference.nodes.get(visitor).is_some_and(|it| !it.is_quarantined);
                world.change("agent", |it| {
                    nodes::leave(it, &name(if may_go { visitor } else { "nobody" }))
                })?;
                reference.remove(visitor);
                world.settle();
            }
            "new key" if reference.is_trust => {
                let asked = json!({"name": "k", "trust": trust, "tags": ["x"], "idempotencyKey": Uuid::nil()});
                if world.change(actor, |it| keys::add_trust(it, &from_value(asked)?))? {
                    (reference.key_is_revoked, reference.suspenders) = (false, BTreeSet::new());
                }
            }
            "new key" => {
                let asked = from_value(
                    json!({"name": "k", "tags": ["x"], "ephemeral": true, "idempotencyKey": Uuid::nil()}),
                )?;
                self.secret = self.authority.token(
                    Uuid::nil(),
                    world.change(actor, |it| keys::add_key(it, &registrar, &asked))?,
                );
                (reference.key_is_revoked, reference.suspenders) = (false, BTreeSet::new());
            }
            "revoke key" => {
                let with_nodes = random.bool();
                world.change(actor, |it| keys::revoke(it, &key, with_nodes))?;
                reference.key_is_revoked = true;
                let doomed = Vec::from_iter(
                    NODES[3..5]
                        .iter()
                        .filter(|it| with_nodes && reference.nodes.contains_key(**it)),
                );
                doomed.into_iter().for_each(|node| reference.remove(node));
                world.settle();
            }
            "resource" => {
                let resource =
                    Resource { host: "db.internal".into(), via: name(NODES[random.usize(..3)]) };
                world.change(actor, |it| {
                    it.set_online(&resource.via, Some(true)).and(nodes::add_resource(
                        it,
                        &mesh(),
                        &name("r"),
                        &resource,
                    ))
                })?;
                reference.nodes.entry("r".into()).or_default().via = Some(resource.via.to_string());
            }
            "quarantine" | "release nodes" => {
                let (is_on, keeps_key) = (command == "quarantine", random.bool());
                world.change(actor, |it| {
                    if is_on {
                        nodes::quarantine(it, &nodes, &[], keeps_key)
                    } else {
                        nodes::release(it, &nodes)
                    }
                })?;
                for (id, node) in reference.nodes.iter_mut().filter(|(id, _)| matched.contains(id))
                {
                    if !is_on {
                        reference.suspenders.remove(id);
                    } else if node.is_of_key && !keeps_key {
                        reference.suspenders.insert(id.clone());
                    }
                    node.is_quarantined = is_on;
                }
            }
            "wait" => world.run_for(Duration::from_secs(random.u64(2..30))),
            _ => unreachable!("{command}"),
        }
        Ok(())
    }

    /// One of two files, with some entries that end and at times a `never` rule.
    fn apply(&mut self) -> Result<()> {
        let (now, file) = (self.world.clock.now(), ["default", "team"][self.random.usize(..2)]);
        let (count, rules) = (self.random.usize(..4), self.random.usize(..3) / 2);
        let end = |random: &mut fastrand::Rng| {
            if random.bool() { NEVER } else { now + Duration::from_secs(random.u64(5..60)) }
        };
        let entries = BTreeMap::from_iter(
            self.paths_of_nodes(count).into_iter().map(|it| (it, end(&mut self.random))),
        );
        let never = self.paths_of_nodes(rules);
        let line = |[from, to, ports]: &Words, end: Time| {
            let until = if end == NEVER { String::new() } else { format!(", until: {end}") };
            format!("{{from: '{from}', to: '{to}', ports: [{ports}]{until}}}")
        };
        let links = Vec::from_iter(entries.iter().map(|(words, end)| line(words, *end))).join(", ");
        let rules = Vec::from_iter(never.iter().map(|words| line(words, NEVER))).join(", ");
        let proposal = Proposal {
            file: format!("{{name: {file}, links: [{links}], never: [{rules}]}}"),
            adopt: false,
            prune: false,
        };
        self.world.change("alice", |it| {
            let policy = policy_file::follow(it, policy_file::read(&proposal.file)?)?;
            let plan = policy_file::plan(it, &policy, &proposal)?;
            let asked = json!({"proposal": proposal, "revision": plan.revision, "digest": plan.digest, "idempotencyKey": Uuid::nil()});
            policy_file::apply(it, &policy, &from_value(asked)?)
        })?;
        let it = &mut self.reference;
        it.entries.retain(|(_, own), _| own != file);
        it.entries.extend(entries.into_iter().map(|(words, end)| ((words, file.into()), end)));
        it.never.retain(|(_, own)| own != file);
        it.never.extend(never.into_iter().map(|words| (words, file.into())));
        Ok(())
    }

    /// At most this many, and none with a node that is not there.
    fn paths_of_nodes(&mut self, count: usize) -> BTreeSet<Words> {
        let mut all = BTreeSet::from_iter((0..count).map(|_| self.words()));
        let is_there =
            |end: &String| !NODES.contains(&end.as_str()) || self.reference.nodes.contains_key(end);
        all.retain(|words| words[..2].iter().all(is_there));
        all
    }
}
