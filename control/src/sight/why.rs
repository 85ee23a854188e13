//! `smm why`: walks one path, and stops at the first thing in the way.

use std::net::Ipv4Addr;

use smm_api::{Cause, Grant, Inquiry, Link, RequestState, Why, lapse_fix};
use smm_host_firewall::{Flow, Sockets, Way};
use smm_model::check::{Check, Verdict};
use smm_model::helper::{Activity, Path};
use smm_model::mesh::HANDSHAKE_LIFE;
use smm_model::reconcile::is_barred;
use smm_model::{DesiredState, LinkKey, NodeId, Time};
use uuid::Uuid;

use crate::access::LAST_REQUEST;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::store::{Db, NodeRow, NodeState};
use crate::{links, nodes};

#[derive(Default)]
struct Walk {
    steps: Vec<Check>,
    link: Option<Link>,
}

enum Halt {
    Blocked(Cause),
    Failed(Error),
}

type Step<T = ()> = std::result::Result<T, Halt>;

pub async fn walk(hub: &Hub, key: LinkKey) -> Result<Why> {
    let path = key.clone();
    let stored = hub.run(move |hub| {
        hub.store.read(|db| {
            let mut walk = Walk::default();
            let ends = walk.ends(hub, db, &path).and_then(|ends| {
                walk.link = db.effective_link(&path)?;
                hub.show_barriers(&mut walk.link);
                walk.block(hub, &path)?;
                walk.policy(db, &path).map(|()| ends)
            });
            Ok((walk, ends))
        })
    });
    let (mut walk, ends) = stored.await?;
    let cause = match async { walk.wire(hub, &key, &ends?).await }.await {
        Ok(()) => None,
        Err(Halt::Blocked(cause)) => Some(cause),
        Err(Halt::Failed(error)) => return Err(error),
    };
    let Walk { steps, link } = walk;
    let fault = steps.last().filter(|_| cause.is_some());
    let doubts = steps.iter().any(|step| step.verdict == Verdict::Warning);
    let clear = if doubts {
        "nothing that could be checked is in the way"
    } else {
        "nothing is in the way"
    };
    let (detail, fix) =
        fault.map_or((clear.into(), None), |fault| (fault.detail.clone(), fault.fix.clone()));
    Ok(Why { allowed: cause.is_none(), cause, detail, fix, steps, link })
}

impl Walk {
    /// The source, and the target unless it is the hub.
    fn ends(&mut self, hub: &Hub, db: &Db<'_>, key: &LinkKey) -> Step<Vec<NodeRow>> {
        let lapsed = db.lapsed_nodes(hub.settings.certificate_grace)?;
        let ends = match nodes::require_ends(db, key) {
            Err(Error(problem)) if problem.status == 404 => {
                return self.stop(
                    Cause::UnknownNode,
                    "nodes",
                    problem.detail,
                    problem.hint.unwrap_or_default(),
                );
            }
            ends => ends?,
        };
        for NodeRow { id, state, quarantine, .. } in &ends {
            let add = format!("smm node add {id}");
            match state {
                NodeState::Removing => {
                    return self.stop(
                        Cause::UnknownNode,
                        "nodes",
                        format!("{id} is being removed"),
                        add,
                    );
                }
                NodeState::Reserved => {
                    let fix = format!("{add}  # then, with its code, on {id}: sudo smm-agent join");
                    return self.stop(
                        Cause::NodeReserved,
                        "nodes",
                        format!("{id} has not joined yet"),
                        fix,
                    );
                }
                NodeState::Active if is_barred(key.source(), id, quarantine.as_ref()) => {
                    let (detail, fix) =
                        (format!("{id} is in quarantine"), format!("smm node release {id}"));
                    return self.stop(Cause::NodeQuarantined, "nodes", detail, fix);
                }
                NodeState::Active if lapsed.contains(id) => {
                    let detail = format!("{id} has been away too long, and must join again");
                    return self.stop(Cause::NodeReserved, "nodes", detail, lapse_fix(id));
                }
                NodeState::Active => {}
            }
        }
        self.steps.push(Check::ok(
            "nodes",
            format!("{} and {} are in the mesh", key.source(), key.target()),
        ));
        Ok(ends)
    }

    fn block(&mut self, hub: &Hub, key: &LinkKey) -> Step {
        match hub.folder.barriers().block_on(key) {
            Some(block) => {
                self.stop(Cause::BlockedByRoot, "block", block.to_string(), block.undo())
            }
            None => Ok(()),
        }
    }

    fn policy(&mut self, db: &Db<'_>, key: &LinkKey) -> Step {
        let (cause, detail) = match &self.link {
            Some(link) if links::is_live(db, link) && link.drains_until.is_some() => {
                let fix = "smm change list  # if the order has ended: smm change rollback ID";
                return self.stop(
                    Cause::LinkDraining,
                    "link",
                    "a change order has drained the Link",
                    fix,
                );
            }
            Some(link) if links::is_live(db, link) => {
                let end =
                    link.expires_at.map_or("with no end".into(), |end| format!("until {end:.0}"));
                self.steps.push(Check::ok("link", format!("opened by {}, {end}", link.created_by)));
                return Ok(());
            }
            Some(Link { disabled_by: Some(who), updated_at, .. }) if who == LAST_REQUEST => (
                Cause::LinkExpired,
                format!("the Link closed with its last request, at {updated_at:.0}"),
            ),
            Some(Link {
                disabled_by: Some(who),
                updated_at,
                desired_state: DesiredState::Disabled,
                ..
            }) => (Cause::LinkDisabled, format!("{who} disabled the Link at {updated_at:.0}")),
            Some(link) => (
                Cause::LinkExpired,
                format!("the Link expired at {:.0}", link.expires_at.unwrap_or(link.updated_at)),
            ),
            None if has_reverse(db, key)? => {
                let (source, target) = (key.source(), key.target());
                (
                    Cause::OnlyReverseLink,
                    format!(
                        "there is a Link from {target} to {source}, but a Link opens one direction"
                    ),
                )
            }
            None => {
                let near = links::open_between(db, key.source(), key.target())?;
                let near = near.map(|near| format!("; {near}")).unwrap_or_default();
                (Cause::NoLink, format!("there is no Link {key}{near}"))
            }
        };
        self.stop(cause, "link", detail, way_to_open(db, key)?)
    }

    async fn wire(&mut self, hub: &Hub, key: &LinkKey, ends: &[NodeRow]) -> Step {
        if hub.folder.is_disabled() {
            return self.stop(
                Cause::MeshDisabled,
                "kernel",
                "the whole mesh is disabled",
                "sudo smm-firewall enable",
            );
        }
        let (source, target) = (&ends[0], ends.get(1));
        let path = Path {
            from: source.address,
            to: target.map_or(hub.mesh().network.hub(), |node| node.address),
        };
        let (activity, firewalls) =
            tokio::join!(hub.sight.activity.now(hub), hub.sight.firewalls.now(hub));
        let activity = match activity {
            Ok(activity) => activity,
            Err(cause) => {
                return self.stop(
                    Cause::KernelUnread,
                    "kernel",
                    format!("cannot read the Link: {cause}"),
                    "smm doctor",
                );
            }
        };
        if activity.of(key).and_then(|counters| counters.passes) != Some(path) {
            let cause = self.link.as_ref().and_then(|link| link.last_error.as_ref());
            let detail = format!(
                "the Link is not in the kernel{}",
                cause.map(|c| format!(": {c}")).unwrap_or_default()
            );
            return self.stop(
                Cause::NotInKernel,
                "kernel",
                detail,
                "smm reconcile  # and if that fails: smm doctor",
            );
        }
        self.steps.push(Check::ok("kernel", "the hub has the Link's rule and its element"));

        let way = if target.is_some() { Way::Forwarded } else { Way::Delivered };
        let flow = Flow::of_link(way, path.from, path.to, key.protocol(), key.port());
        let firewalls = crate::doctor::firewalls::or_unread(firewalls);
        self.take(Cause::HubFirewall, "hub firewall", firewalls.check(&flow))?;
        for node in ends {
            self.take(Cause::StaleHandshake, "handshake", handshake(node, &activity, Time::now()))?;
        }
        match target {
            Some(target) => self.target(hub, key, path.from, target).await,
            None => self.take(Cause::NoListener, "listener", Sockets::check_now(&firewalls, &flow)),
        }
    }

    async fn target(
        &mut self,
        hub: &Hub,
        key: &LinkKey,
        source_address: Ipv4Addr,
        target: &NodeRow,
    ) -> Step {
        let inquiry = Inquiry {
            id: Uuid::new_v4(),
            source_address,
            protocol: key.protocol(),
            port: key.port(),
        };
        let id: &NodeId = &target.id;
        let findings = match target.online {
            Some(_) => hub.sight.inquiries.ask(&hub.store, id, inquiry).await,
            None => None,
        };
        let Some(findings) = findings else {
            let (why, fix) = match target.online {
                Some(_) => ("its agent does not answer", format!("on {id}: sudo smm-agent doctor")),
                None => ("it has no agent", format!("on {id}: sudo nft list ruleset; ss -lntu")),
            };
            self.steps.push(Check::warning(
                "target",
                format!("{id}'s firewall and listener are unchecked: {why}"),
                fix,
            ));
            return Ok(());
        };
        let from_agent = |check: Check| Check {
            detail: format!("{id} reports: {}", check.detail),
            fix: check.fix.map(|fix| format!("on {id}: {fix}")),
            ..check
        };
        self.take(Cause::TargetFirewall, "target firewall", from_agent(findings.firewall))?;
        self.take(Cause::NoListener, "listener", from_agent(findings.listener))
    }

    fn take(&mut self, cause: Cause, name: &str, check: Check) -> Step {
        let is_fault = check.verdict == Verdict::Fault;
        self.steps.push(Check { name: name.into(), ..check });
        if is_fault { Err(Halt::Blocked(cause)) } else { Ok(()) }
    }

    fn stop<T>(
        &mut self,
        cause: Cause,
        name: &str,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) -> Step<T> {
        self.steps.push(Check::fault(name, detail, fix));
        Err(Halt::Blocked(cause))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A request or a grant comes first: a permanent Link is more than its job needs.
fn way_to_open(db: &Db<'_>, key: &LinkKey) -> Result<String> {
    let (operands, source) = (key.operands(), key.source());
    if db.file_link(key)?.is_some_and(|row| row.wanted && row.held_by.is_some()) {
        return Ok(format!("smm link release {operands}"));
    }
    let mut requests = db.open_requests(Some(source))?.into_iter();
    let waiting =
        requests.rfind(|r| r.state == RequestState::Pending && r.key().as_ref() == Ok(key));
    let better = match (waiting, db.grant_for(key)?) {
        (Some(request), _) => format!("smm request approve {}  # or: ", request.id),
        (_, Some(Grant { suspended_by: Some(_), .. })) => {
            format!("smm grant resume {operands}  # or: ")
        }
        (_, Some(Grant { max_seconds, .. })) => {
            let wish = operands.split_once(' ').unwrap_or_default().1;
            format!(
                "on {source}: smm-agent with {wish} --for {max_seconds}s -- COMMAND  # or here: "
            )
        }
        (None, None) => String::new(),
    };
    Ok(format!("{better}smm link add {operands}"))
}

fn has_reverse(db: &Db<'_>, key: &LinkKey) -> Result<bool> {
    let Ok(reverse) =
        LinkKey::new(key.target().clone(), key.source().clone(), key.protocol(), key.port())
    else {
        return Ok(false);
    };
    Ok(db.effective_link(&reverse)?.is_some_and(|link| links::is_live(db, &link)))
}

fn handshake(node: &NodeRow, activity: &Activity, now: Time) -> Check {
    let id = &node.id;
    let fix = format!(
        "on {id}: sudo {}",
        if node.online.is_some() { "smm-agent doctor" } else { "wg show" }
    );
    match node.public_key.and_then(|key| activity.handshakes.get(&key)) {
        Some(at) if now.since(*at) < HANDSHAKE_LIFE => {
            Check::ok("", format!("{id}'s was {} s ago", now.since(*at).as_secs()))
        }
        Some(at) => Check::fault("", format!("{id}'s tunnel has been silent since {at:.0}"), fix),
        None => Check::fault("", format!("{id} has had no handshake in the last 3 minutes"), fix),
    }
}
