//! Calls every method of the store, down each branch that has SQL of its own, and notes the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use smm_api::{Certificate, KeyName, MessageFormat, Proposal, RequestState, Role, SsoPerson};
use smm_control::clock::Clock;
use smm_control::commands::policy_file;
use smm_control::error::Result;
use smm_control::settings::Settings;
use smm_control::store::{
    Author, Closure, Db, Endpoints, GrantRow, KeyRow, LaneRow, LinkRow, LoginTerms, NewLogin,
    NodeState, Origin, Principal, Progress, ProviderRow, Receipt, RequestRow, Sight, Store,
    TargetRow, Towards, describe,
};
use smm_model::access::{Block, BlockKind, Paths, Pattern, Rights, Stops, evaluate};
use smm_model::{NodeId, PublicKey, Time};
use uuid::Uuid;

use crate::world::{World, key};

/// What either database might take for something else.
const ODD: &str = "it's \0 \u{1} \\u0000 ?1 $1 %_ É";
const HOUR: Duration = Duration::from_hours(1);
const FILE: &str = "links: [{from: a, to: b, ports: [80], check: port}, {from: 'tag:web', to: c, ports: [81], direct: true}]";

struct Tour {
    world: World,
    notes: Vec<String>,
}

/// Each call is a transaction of its own, so that one failure hides no other.
macro_rules! calls {
    ($tour:ident, $db:ident: $($call:expr;)*) => {
        $($tour.note(stringify!($call), &|$db| Ok(format!("{:?}", $call?)));)*
    };
}

pub fn take(world: World) -> Vec<String> {
    let mut tour = Tour { world, notes: Vec::new() };
    let parts = [nodes, links, blocks, requests, files, orders, identities, keys, sso];
    for part in
        parts.into_iter().chain([notifications, journal, history, endings] as [fn(&mut Tour); 4])
    {
        part(&mut tour);
        tour.world.clock.advance(Duration::from_secs(1));
    }
    tour.notes
}

#[rustfmt::skip]
fn nodes(tour: &mut Tour) {
    let (a, d, address) = (&name("a"), &name("d"), Ipv4Addr::new(10, 77, 0, 9));
    let (resource, public) = (from(json!({"host": "10.0.0.1", "via": "a"})), PublicKey::from_bytes([9; 32]));
    calls! { tour, db:
        db.reserve_node(d, address, &Origin { is_ephemeral: true, ..Origin::default() }, None);
        db.reserve_node(&name("printer"), Ipv4Addr::new(10, 77, 0, 10), &Origin::default(), Some(&resource));
        db.move_resource(&name("printer"), &resource);
        db.set_node(d, NodeState::Active, Some(public));
        db.set_online(d, Some(false)); db.set_online(a, None);
        db.set_tags(&from(json!({"a": ["web"], "d": ["web", "ci"]})));
        db.note_handout(a, None, "bob"); db.note_handout(a, None, ODD); db.note_handout(a, Some(&from(json!("web"))), ODD);
        db.nodes(); db.node(a); db.fleet(); db.fleet_of([&name("printer")]); db.resources_of(a);
        db.taken_addresses(); db.node_with_key(public); db.ephemeral_nodes(); db.presence(); db.fleet_for(&[]); db.mesh_nodes(HOUR); db.mesh_nodes_of([&name("printer")], HOUR); db.node_was_removed(a);
        db.nodes_handed_out_by(ODD); db.tags_handed_out_by(ODD);
    }
}

#[rustfmt::skip]
fn links(tour: &mut Tour) {
    let (one, a, end) = (&key("a:b:tcp:22"), &name("a"), tour.world.clock.now() + HOUR);
    for (link, seconds) in [("a:b:tcp:22", Some(600)), ("a:b:udp:9", None), ("b:c:tcp:2000-9000", None), ("c:a:tcp:1", Some(1))] {
        tour.world.open(&key(link), seconds);
    }
    tour.world.settle();
    tour.world.disable(one);
    tour.world.open(one, Some(600));
    tour.world.clock.advance(Duration::from_secs(2));
    let (wide, by) = (&pattern("tag:web", "c", 443), &author());
    let first = |db: &Db<'_>| Ok::<_, smm_control::error::Error>(db.permits_on(wide)?.remove(0));
    let record = |db: &Db<'_>| db.effective_link(one).map(Option::unwrap);
    calls! { tour, db:
        db.next_serial(); db.counter("serial"); db.set_counter("other", 1 << 40);
        db.put_permit(wide, by, Some(end), 7, true); db.put_permit(wide, &Author { reason: String::new(), ..author() }, None, 8, false);
        db.put_permit(&one.into(), by, Some(end), 9, true).and_then(|_| db.note_access(&[(one, evaluate(&db.rules([one])?, one, db.now))]));
        db.permits(None).map(sorted); db.permits(Some(a)).map(sorted); db.permits_on(one).map(sorted);
        db.selecting_permits(); db.written_permits().map(sorted); db.find_permit(&first(db)?.id);
        db.shorten_permit(&first(db)?, end).and_then(|()| db.take_undecided());
        db.all_rules().map(|it| it.links()); db.rules([&key("b:c:tcp:2500"), &key("b:a:tcp:1")]).map(|it| it.links());
        db.links_on(&[Paths::touching(a)].into(), true); db.links_on(&[Paths::default()].into(), false);
        db.named_patterns(None); db.named_patterns(Some(a));
        db.link(record(db)?.id); db.live_link(one); db.effective_links([&key("a:b:tcp:1"), one]); db.open_links_as(|it| it.key).map(sorted);
        db.put_link(&LinkRow { last_error: Some(ODD.into()), ..record(db)? });
        db.direct_links(); db.open_links(Default::default());
        db.open_keys(None).map(sorted); db.open_keys(Some(a)).map(sorted); db.open_wide_keys(&key("b:c:tcp:1"));
        db.expired_keys();
        db.note_takeover();
        db.end_of_strange_connections();
        db.keys_changed_since(Time::from_millis(0)); db.unconfirmed_keys(); db.next_deadline(); db.open_link_counts(); db.count_open_links();
        db.confirm_older_links(one); db.pairs(0, 10, &Sight::default()); db.pairs(1, 1, &Sight::default()); db.pairs(0, 9, &sight(db)?);
        db.put_lanes(&[(lane(1), Some(lane_row())), (lane(2), Some(lane_row())), (lane(1), Some(lane_row())), (lane(2), None)]);
        db.lanes().map(|it| json!(it));
        db.remember(id(1), b"\0", ODD, &Receipt::default()); db.has_done(id(1)); db.recall(id(1));
    }
    for filter in [
        json!({}), json!({"history": false, "sourceNodeId": "a", "limit": 1}), json!({"history": false, "targetNodeId": "b"}),
        json!({"nodeId": "c"}), json!({"nodeId": "tag:web", "cursor": 3}), json!({"protocol": "tcp", "port": 2500}),
        json!({"desiredState": "Disabled", "actualState": "Disabled"}), json!({"search": "TCP/22 tes"}),
        json!({"search": "from:x to:y"}), json!({"search": "a -> b:22"}), json!({"search": ODD}),
    ] {
        let filter = &from(filter);
        calls! { tour, db: db.link_page(filter, &Sight::default()); db.count_links(filter, &sight(db)?); }
    }
}

#[rustfmt::skip]
fn blocks(tour: &mut Tour) {
    let (link, now, a) = (&pattern("a", "b", 22), tour.world.clock.now(), &name("a"));
    let disable = &Block { stops: Stops::File, ..Block::new(BlockKind::Disable, link.into(), "bob", ODD, now) };
    let quarantine = &Block::new(BlockKind::Quarantine, Paths::touching(name("d")), "bob", "", now);
    let never = &Block { file: Some(name("default")), ..Block::new(BlockKind::Never, (&pattern("c", "*", 1)).into(), "bob", "", now) };
    let of_grant = &Block { stops: Stops::Grant, grant: Some(id(1)), ..disable.clone() };
    let grant = |number, group: Option<&str>, pattern: &Pattern| GrantRow {
        pattern: pattern.clone(), id: id(number), max_seconds: 60, group: group.map(Into::into), reason: ODD.into(),
        created_by: "bob".into(), created_at: now, file: None, ends_at: (number == 3).then_some(now), is_direct: true,
        is_removed: false, suspended_by: None, except: Vec::new(),
    };
    calls! { tour, db:
        db.put_grant(&grant(4, Some("dev"), link)); db.put_grant(&grant(1, Some("dev"), link)); db.put_grant(&grant(5, None, link));
        db.put_grant(&grant(2, None, &pattern("tag:web", "b", 22))); db.put_grant(&grant(3, Some("Z"), link));
        db.add_undoable_block(disable); db.add_block(disable); db.add_block(quarantine); db.add_block(never); db.add_undoable_block(of_grant);
        db.raise_block(&Block { serial: 99, ..disable.clone() }); db.raise_block(quarantine);
        db.blocks(None); db.blocks(Some(a)); db.wide_blocks(); db.blocks_on(link); db.blocks_of_grant(id(1));
        db.never_rules(&name("default")); db.block_counts(); db.node(&name("d"));
        db.grants(); db.grants_on(link); db.grants_for(&key("a:b:tcp:22")); db.grant(id(3)); db.remove_ended_grants();
        db.note_disable(link, "a b 22"); db.note_disable(link, "a b 22"); db.note_disable(link, "--node a"); db.disables_of(link);
        db.put_disable_block(&Block { serial: 100, ..disable.clone() }, false); db.put_disable_block(&Block { paths: (&pattern("a", "b", 23)).into(), ..disable.clone() }, true);
        db.found_by_disable(&[link], "a b 22").map(|mut all| all.pop().map(|it| (it.block_on_file, sorted(it.permits), it.is_named)));
        db.permits_on(link)?.iter().try_for_each(|it| db.set_permit_aside(it));
        db.restate_disable(link, &author()); db.count_undoable("a b 22"); db.blocks_to_undo(link);
        db.withdraw_disable("a b 22"); db.withdraw_disables_of(link); db.blocks_to_undo(link); db.restore_permits(link);
        db.forget_disables_of(link); db.make_disables_final(Some(a)); db.forget_all_disables();
        db.lift_block(quarantine); db.lift_block(disable); db.lift_block(disable); db.blocks(None);
        db.record_blocks(&[from(json!({"node": "a", "blockedBy": ODD, "blockedAt": now}))], true);
        db.has_recorded(&[], true); db.record_blocks(&[], false); db.has_recorded(&[], false);
    }
}

#[rustfmt::skip]
fn requests(tour: &mut Tour) {
    let (link, a, end) = (&key("a:b:tcp:22"), &name("a"), tour.world.clock.now() + HOUR);
    let ask = |number| from(json!({"id": id(number), "targetNodeId": "b", "protocol": "tcp", "port": 22, "ttlSeconds": 60,
        "reason": ODD, "lease": true, "localUser": "root", "localGroups": [], "isRoot": true}));
    calls! { tour, db:
        db.insert_request(link, &ask(1), None, end); db.insert_request(link, &ask(2), Some(ODD), end);
        db.update_request(&RequestRow { state: RequestState::Approved, grant: Some(id(1)), ..db.request(id(1))? });
        db.renew_request(id(1)); db.find_request(id(1)); db.open_requests(Some(a)); db.overdue_requests(end).map(sorted);
        db.request_page(&Default::default(), &sight(db)?);
        db.request_page(&from(json!({"state": "pending", "sourceNodeId": "tag:web", "cursor": 9, "limit": 1})), &Sight::default());
        db.count_requests_since(a, Time::from_millis(0)); db.count_open_and_pending_requests(a);
        db.count_open_requests(RequestState::Pending); db.permits_on(link).map(sorted);
    }
}

#[rustfmt::skip]
fn files(tour: &mut Tour) {
    let (policy, file, by) = (&policy_file::read(FILE).unwrap(), &name("default"), &author());
    let (link, a, to) = (&key("a:b:tcp:80"), &name("a"), |revision| Towards { revision, is_rollback: false });
    for revision in [1, 2] {
        calls! { tour, db:
            db.add_revision([1, 2, 3], file, FILE, by); db.add_file_links(revision, policy, by);
            db.add_file_patterns(revision, policy, by, true); db.dropped_keys(); db.shift_file_links(to(revision), |_| false);
        }
    }
    calls! { tour, db:
        db.set_tags(&from(json!({"b": ["web"]}))); db.shift_file_link(to(2), link); db.set_unchecked(link, true); db.set_adopting(link);
        db.unselected_links(&[&name("b")], &db.fleet()?, &Default::default());
        db.entries_in_force(file).map(|all| Vec::from_iter(all.into_iter().map(|(key, it)| (key, it.named_until, it.is_direct, it.unchecked))));
        db.set_tags(&from(json!({"b": []}))); db.file_keys(None); db.file_keys(Some(a)); db.drifted_file_keys(); db.adopting_keys(2);
        db.patterns_in_force(None); db.patterns_in_force(Some(file)); db.direct_patterns_in_force(file); db.adopting_patterns(2);
        db.written_permits().map(sorted); db.find_permit("file:a:b:tcp:80");
        db.newest_revision(file); db.revision_before(2); db.file_of(2); db.revisions(); db.revision(1); db.file_names(a);
        db.forget_former_file_links(file); db.renumber_file_links(1, 2); db.forget_dormant_permits_of("bob");
        db.end_file_permit(&db.permits_on(link)?[0]); db.forget_file_link(link, None);
        db.retire_file_pattern(&pattern("tag:web", "c", 81), file); db.forget_file_patterns_of(&name("c")); db.file_keys(None);
        (0..101).try_for_each(|at| db.add_revision([0; 3], &name(&format!("file-{at}")), "", by).map(drop));
        db.revisions().map(|all| Vec::from_iter(all.into_iter().map(|it| it.name)));
    }
}

#[rustfmt::skip]
fn orders(tour: &mut Tour) {
    let file = "links: [{from: a, to: b, ports: [80], check: port}]";
    let (policy, proposal) = (policy_file::read(file).unwrap(), Proposal { file: file.into(), adopt: false, prune: false });
    let applied = tour.world.change("alice", |it| {
        ["a", "b"].into_iter().try_for_each(|node| it.set_online(&name(node), Some(true)))?;
        let plan = policy_file::plan(it, &policy, &proposal)?;
        let asked = json!({"proposal": proposal, "revision": plan.revision, "digest": plan.digest, "rollout": {"batchSize": 1}, "idempotencyKey": id(0)});
        Ok(policy_file::apply(it, &policy, &from(asked))?.order)
    });
    tour.notes.push(format!("{applied:?}"));
    calls! { tour, db:
        db.next_order_id(); db.order_heads(None, 5); db.open_orders(); db.apply_under_way(); db.apply_under_way_of(&name("default"));
        db.order_head(1); db.order(1); db.order_lines(1, 0, 9); db.save_order(&db.order(1)?, &[]); db.file_names(&name("b"));
    }
}

#[rustfmt::skip]
fn identities(tour: &mut Tour) {
    let (alice, main, d, now) = (&name("alice"), &name("main"), &name("d"), tour.world.clock.now());
    let (agent, end) = (&Principal::of_agent(d.clone()), now + HOUR);
    let operator = &Principal { role: Role::Operator, rights: scoped(), lifetime: Some(HOUR), ..Principal::of_agent(alice.clone()) };
    let login = |number, is_agent, name, expires_at| NewLogin { enrolment: id(number), is_agent, name, label: main, expires_at, added_by: Some(ODD), added_from: None };
    let answer = &Certificate { certificate_pem: "a".into(), certificate_authority_pem: "b".into(), expires_at: end, renew_after: None };
    let code = |db: &Db<'_>, hash| db.code(&[hash], false, alice).map(|it| it.map(|it| (it.expires_at, it.used, it.issued_by, it.terms)));
    calls! { tour, db:
        db.has_identities(); db.invite(agent); db.invite(operator); db.invite(operator); db.set_rights(alice, &scoped()); db.set_adder(alice, ODD);
        (0..22).try_for_each(|at| db.insert_code(&[99 - at], operator, end, "bob", None)); code(db, 98); code(db, 97);
        db.insert_code(&[1], operator, end, "bob", Some(&LoginTerms::labelled(name("phone")))); db.insert_code(&[2], agent, end, "carol", None);
        db.spend_code(&[80], operator, b"keys", answer); code(db, 80); code(db, 81); code(db, 1); db.spend_code(&[2], agent, b"keys", answer);
        db.names_with_codes(); db.start_rotation("old"); db.void_login_codes(alice, &name("phone")); db.void_codes("bob");
        db.insert_login(&login(1, false, alice, end)); db.insert_login(&login(2, true, d, now - HOUR));
        db.note_renewal(id(1), end + HOUR); db.note_use(id(1), Some(Ipv4Addr::LOCALHOST.into())); db.note_use(id(2), None);
        db.retire_login(id(1), end); db.retire_login(id(1), end + HOUR); db.note_replaced(id(1), &name("former"));
        db.suspend_login(id(1), d); db.suspend_login(id(1), d); db.suspend_login(id(1), &name("a")); db.login(id(1)); db.resume_logins(d);
        db.agent_login(d); db.lapsed_nodes(Duration::ZERO); db.has_login_ended_since(now); db.nodes_handed_out_by("carol");
        db.identity(true, d); db.enrolled(id(1)).map(|it| it.map(|it| it.principal)); db.follow_in_scopes(&name("b"), Some(&name("c"))); db.devices();
        db.note_expiry_announced(ODD, end); db.note_expiry_announced(ODD, end); db.is_expiry_announced(ODD, end);
        db.note_move(id(2), true); db.note_move(id(2), true); db.note_move(id(1), false); db.has_moved(id(2)); db.moves(); db.unmoved_logins();
        db.finish_rotation("old"); db.rotation_step("old"); db.count_rotations(); db.forget_moves(); code(db, 80);
        db.revoke_login(id(2)); db.revoke(agent); db.forget_login(id(2)); db.identity(true, d);
    }
}

#[rustfmt::skip]
fn keys(tour: &mut Tour) {
    let (ci, now, a): (&KeyName, _, _) = (&from(json!({"kind": "key", "name": "ci"})), tour.world.clock.now(), &name("a"));
    let key = |uses| KeyRow {
        id: ci.clone(), token_hash: Some(vec![0, 1]), trust: None, tags: from(json!(["new"])), ephemeral: true, uses, max_uses: None,
        expires_at: None, is_revoked: false, reason: ODD.into(), created_by: "bob".into(), created_at: now, suspended_with: BTreeSet::new(),
    };
    calls! { tour, db:
        db.put_key(&key(0)); db.keys(); db.suspend_key(ci, a); db.suspend_key(ci, a); db.put_key(&key(1)); db.key(ci); db.known_tags();
        db.resume_key(ci, Some(&name("b"))); db.resume_key(ci, None); db.suspend_key(ci, a); db.suspend_key(ci, &name("e"));
        db.use_token(b"token", now); db.is_token_used(b"token", now);
    }
}

#[rustfmt::skip]
fn sso(tour: &mut Tour) {
    let (alice, now) = (&name("alice"), tour.world.clock.now());
    let provider = &ProviderRow {
        settings: from(json!({"issuer": "i", "clientId": "c", "algorithm": "RS256", "scopes": [], "groupsClaim": "g", "nameClaim": "n", "recheckSeconds": 60})),
        endpoints: Endpoints { authorization: "a".into(), token: "t".into(), userinfo: None, posts_secret: true },
        client_secret: Some(ODD.into()), created_by: "bob".into(),
    };
    let role = |group| from(json!({"group": group, "rights": {"may": ["read"]}, "createdBy": "bob", "createdAt": now}));
    let person = &SsoPerson { actor: ODD.into(), issuer: "i".into(), subject: ODD.into(), groups: [ODD.into()].into() };
    calls! { tour, db:
        db.put_sso_provider(provider); db.put_sso_provider(provider); db.sso_provider().map(|it| it.as_ref() == Some(provider));
        ["b", "B", "a", "_", ODD, "a"].into_iter().try_for_each(|group| db.put_sso_role(&role(group)));
        db.delete_sso_role("b"); db.sso_roles(); db.rights_of_groups(&person.groups);
        db.put_sso_person(&name("bob"), person); db.put_sso_person(alice, person); db.sso_name("i", ODD); db.is_sso_actor(ODD); db.readmit(alice);
        db.keep_refresh_token(id(1), ODD); db.refresh_token(id(1)); db.note_in_browser(id(1)); db.confirm_login(id(1), now); db.devices();
        db.sso_logins().map(|all| Vec::from_iter(all.iter().map(|it| (it.confirmed_until, it.is_in_browser, it.can_be_confirmed))));
        db.delete_sso_provider();
    }
}

#[rustfmt::skip]
fn notifications(tour: &mut Tour) {
    let now = tour.world.clock.now();
    let target = |number, types: &[&str]| TargetRow {
        id: id(number), name: name(&format!("hook-{number}")), url: ODD.into(), secret: vec![0], format: MessageFormat::Slack,
        types: types.iter().map(|it| it.to_string()).collect(), reason: ODD.into(), created_by: "bob".into(), created_at: now, progress: Progress::default(),
    };
    let shown = |it: TargetRow| (it.url, it.secret, it.types, it.progress.cursor, it.progress.lost, it.progress.last_lost_at);
    calls! { tour, db:
        db.insert_notification_target(&target(2, &["*"])); db.insert_notification_target(&target(1, &["link.*", "hub.blocked"]));
        db.update_progress(id(1), |it| it.cursor = 2); db.waiting_events(id(1), 3); db.count_waiting_events(id(1)); db.count_waiting_events(id(2));
        db.give_up_events_before(now); db.notification_targets().map(|all| Vec::from_iter(all.into_iter().map(shown)));
        db.delete_notification_target(id(2)); db.notification_target(id(2)).map(|it| it.map(shown));
        db.audit(&author(), "notify.remove", "hook-2", json!({"id": id(2)})); db.has_removed_notification_target(id(2));
    }
}

#[rustfmt::skip]
fn journal(tour: &mut Tour) {
    let (start, now, link) = (Time::from_millis(0), tour.world.clock.now(), &key("a:b:tcp:22"));
    calls! { tour, db:
        db.emit("link.reapplied", "printer", &json!({"reason": ODD})); db.audit(&author(), "link.disable", ODD, describe(link));
        db.audit(&author(), "node.quarantine", "b", json!({})); db.audit(&author(), "node.quarantine", "c", json!({})); db.audit(&author(), "node.release", "c", json!({}));
        db.rename_node(&name("a"), &name("e")); db.keys(); db.nodes(); db.grants(); db.former_names(); db.is_name_taken(&name("a"));
        db.resumable(); db.events_after(3, 99); db.latest_events("link.reapplied", start); db.last_repair(start); db.newest_record();
        db.has_audit_record("link.disable", ODD); db.audit_actors().map(sorted); db.audit_actions().map(sorted);
        db.closings_since(0, now, "x").map(|it| (it.name(ODD), it.may_name_link(link), it.may_have_applied(), it.suspended));
    }
    for filter in [
        json!({}), json!({"actor": "BOB", "action": "Node", "limit": 2}), json!({"actor": "É"}), json!({"subject": "E"}),
        json!({"subject": "tag:web"}), json!({"subject": ODD}), json!({"since": now, "until": now, "cursor": 999}),
    ] {
        let filter = &from(filter);
        calls! { tour, db: db.audit_page(filter); db.count_audit(filter); }
    }
}

#[rustfmt::skip]
fn history(tour: &mut Tour) {
    let (start, now, store) = (Time::from_millis(0), tour.world.clock.now(), &tour.world.store);
    let kept = [&[Closure::Mesh(now)][..], &[]].map(|all| store.keep_closures(|_| true, all));
    tour.notes.push(format!("{kept:?} {:?}", store.catch_up_access_history()));
    let (a, b, address) = (&BTreeSet::from([name("a")]), &BTreeSet::from([name("b")]), Ipv4Addr::new(10, 77, 0, 3));
    calls! { tour, db:
        db.closure_spans().map(|all| Vec::from_iter(all.into_iter().map(|it| (it.began_at, it.ends_at, it.closure))));
        db.note_slow_closing(now - HOUR, true); db.note_slow_closing(now, true); db.access_known_since(); db.access_gaps(start, now);
        db.spans_within(start, now, &Default::default()); db.spans_within(start, now, &[a, b, a].map(|it| Some(it.clone())));
        db.spans_carrying(&key("b:c:tcp:2500"), start, now); db.span(1);
        db.direct_spans_to(address, start, now); db.were_direct_peers([a, b], start);
        db.present_nodes().map(sorted); db.nodes_named(&name("a"), start, now); db.holder_of(address, now);
        db.names_of_node(&db.holder_of(Ipv4Addr::new(10, 77, 0, 2), now)?.unwrap().node);
        db.names_ever_tagged(&from(json!("web"))); db.was_ever_named(&name("a"));
    }
}

/// A step of the clock, a reboot, a restore, a removal and retention.
#[rustfmt::skip]
fn endings(tour: &mut Tour) {
    let (d, now) = (&name("d"), tour.world.clock.now());
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let other = &Store::open(folder.path(), tour.world.clock.clone()).unwrap();
    other.write(|db| db.audit(&author(), "other", ODD, json!({})).and_then(|()| db.number_records_after(500))).unwrap();
    tour.notes.push(format!("{:?}", tour.world.store.read(|own| other.write(|db| db.merge_audit(own).and_then(|()| db.restore_access_history(now, Some(own)))))));
    tour.world.clock.step(-60);
    calls! { tour, db:
        db.clock_is_stale(); db.next_deadline(); db.require_sound(); db.resume_clock_from(db.now);
        other.read(|it| db.merge_audit(it)); db.number_records_after(900); db.audit_page(&from(json!({"limit": 2})));
        other.read(|it| db.restore_access_history(now, Some(it))); db.restore_access_history(now - HOUR, None); db.span(1);
        db.begin_new_history(); db.emit("hub.restored", "mesh", &json!({})); db.resumable();
        db.delete_permit(&db.selecting_permits()?[0]);
        db.set_node(d, NodeState::Removing, None); db.finish_removal(d); db.nodes();
    }
    tour.world.clock.reboot();
    tour.world.clock.step(-60);
    let witness = smm_control::store::Witness::read(tour.world.folder.path()).unwrap();
    tour.world.store = Store::of_hub(tour.world.folder.path(), witness, tour.world.clock.clone()).unwrap().into();
    calls! { tour, db: db.next_deadline(); }
    tour.world.clock.advance(HOUR * 24 * 999);
    let retention = Settings::parse("", std::iter::empty()).unwrap().retention;
    tour.notes.push(format!("{:?}", tour.world.store.enforce(&retention)));
    calls! { tour, db:
        db.newest_record(); db.audit(&author(), "last", "mesh", json!({})); db.audit_page(&Default::default());
        db.emit("last", "mesh", &json!({})); db.events_after(0, 9);
        other.read(|it| db.fill_from(it)); db.newest_record();
    }
}

impl Tour {
    fn note(&mut self, call: &str, work: &dyn Fn(&Db<'_>) -> Result<String>) {
        let answer = self.world.store.write(work).unwrap_or_else(|error| format!("{error:?}"));
        self.notes.push(format!("{call} gives {}", without_random_ids(&answer)));
    }
}

fn without_random_ids(text: &str) -> String {
    let is_random = |word: &str| Uuid::try_parse(word).is_ok_and(|it| it.get_version_num() == 4);
    let words = text.split_inclusive(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words
        .map(|word| if word.get(..36).is_some_and(is_random) { &word[36..] } else { word })
        .collect()
}

/// For an answer that is in no promised order.
fn sorted<T: Debug>(all: Vec<T>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    all.iter()
        .for_each(|it| *counts.entry(without_random_ids(&format!("{it:?}"))).or_default() += 1);
    counts
}

fn from<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap_or_else(|error| panic!("{json}: {error}"))
}

fn name(text: &str) -> NodeId {
    text.parse().unwrap()
}

fn id(number: u128) -> Uuid {
    Uuid::from_u128(number)
}

fn pattern(source: &str, target: &str, port: u16) -> Pattern {
    let service = key(&format!("a:b:tcp:{port}")).service();
    Pattern::new(source.parse().unwrap(), target.parse().unwrap(), service).unwrap()
}

fn author() -> Author {
    Author {
        actor: "operator:Bob".into(),
        reason: ODD.into(),
        origin: Some(Ipv4Addr::LOCALHOST.into()),
    }
}

fn scoped() -> Rights {
    from(
        json!([{"may": ["link"], "scope": {"from": ["tag:web"], "to": ["b"]}}, {"may": ["link"], "scope": {"from": ["c"], "to": ["*"]}}]),
    )
}

fn sight(db: &Db<'_>) -> Result<Sight> {
    db.sight(&scoped())
}

fn lane(port: u16) -> smm_model::direct::Lane {
    from(json!({"from": "10.77.0.2", "to": "10.77.0.3", "protocol": "tcp", "port": port}))
}

fn lane_row() -> LaneRow {
    let (owes_cut, is_cut_off) = Default::default();
    LaneRow { key: key("a:b:tcp:1"), record: None, owes_cut, is_cut_off, is_unsettled: true }
}
