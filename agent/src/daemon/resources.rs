//! Follows the view's resources and their names, and has the kernel serve them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_api::MAX_RESOURCES;
use smm_daemon::service::FailureLog;
use smm_daemon::wireguard::Interface;
use smm_model::check::Verdict;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::session::Session;
use crate::resources::{Answer, Bounds, Outcome, Plan, Relay, Standing, look_up};
use crate::settings::Settings;

const LOOKUP_PAUSE: Duration = Duration::from_secs(3);
/// Each takes a thread until the resolver answers.
const LOOKUPS_AT_ONCE: usize = 4;
const KERNEL_NEEDS: &str =
    "the node that serves it needs nftables with NAT, conntrack's netlink, xfrm and routing rules";

pub struct Resources {
    session: Rc<Session>,
    settings: Settings,
    relay: Relay,
    names: BTreeMap<String, Name>,
    turns: Rc<Semaphore>,
    kernel: FailureLog,
    record: FailureLog,
}

/// A host that is looked up until this is dropped.
struct Name {
    answer: Rc<RefCell<Answer>>,
    _task: JoinSet<()>,
}

impl Resources {
    pub fn new(session: Rc<Session>, settings: Settings) -> Self {
        Self {
            session,
            settings,
            relay: Relay::resume(),
            names: BTreeMap::new(),
            turns: Rc::new(Semaphore::new(LOOKUPS_AT_ONCE)),
            kernel: FailureLog::default(),
            record: FailureLog::default(),
        }
    }

    /// Hold the state's lock.
    pub async fn mend(&mut self, routes: &Interface) {
        let Some(wanted) = self.wanted() else { return };
        self.names.retain(|host, _| wanted.iter().any(|it| it.1 == *host));
        let (bounds, mut standings) = (self.session.bounds(&self.settings.resources), Vec::new());
        for (name, host) in &wanted {
            let answer = self.answer(host);
            if answer != Answer::default() {
                let outcome = bounds.judge(routes, host, &answer, self.in_use(host)).await;
                standings.push(Standing { name: name.clone(), host: host.clone(), outcome });
            }
        }
        let serves = !wanted.is_empty() && !bounds.networks.is_empty();
        let mended = self.relay.mend(serves.then(|| self.plan(bounds, &standings)));
        self.kernel.note("serve resources", mended);
        if let Some(cause) = self.kernel.current() {
            for standing in standings.iter_mut().filter(|it| it.outcome.target.is_some()) {
                standing.outcome = Outcome::unserved(cause, KERNEL_NEEDS);
            }
        }
        let noted = self.publish(standings);
        self.record.note("record the resources", noted);
    }

    /// Names and hosts. `None` until there is a view, and till then the kernel stays as it is.
    fn wanted(&self) -> Option<Vec<(smm_model::NodeId, String)>> {
        let view = self.session.view.borrow();
        let resources = view.as_ref()?.resources.iter().take(MAX_RESOURCES);
        Some(resources.map(|it| (it.node_id.clone(), it.host.clone())).collect())
    }

    fn plan(&self, bounds: Bounds, standings: &[Standing]) -> Plan {
        let (own, mtu) = (self.session.member.borrow().address, self.settings.mtu);
        let mut plan = Plan { own, bounds, mtu, served: BTreeMap::new() };
        for resource in self.session.view.borrow().iter().flat_map(|view| &view.resources) {
            let standing =
                standings.iter().find(|it| it.name == resource.node_id && it.host == resource.host);
            if let Some(target) = standing.and_then(|it| it.outcome.target.clone()) {
                plan.serve(resource, target);
            }
        }
        plan
    }

    /// After a restart, the address in use stands until the first lookup has ended.
    fn answer(&mut self, host: &str) -> Answer {
        if let Ok(address) = host.parse() {
            return Answer { addresses: vec![address], failure: None };
        }
        let addresses = Vec::from_iter(self.in_use(host));
        let name = self.names.entry(host.into()).or_insert_with(|| {
            let answer = Rc::new(RefCell::new(Answer { addresses, failure: None }));
            let (session, turns, mut task) =
                (self.session.clone(), self.turns.clone(), JoinSet::new());
            task.spawn_local(follow(session, turns, host.into(), answer.clone()));
            Name { answer, _task: task }
        });
        name.answer.borrow().clone()
    }

    fn in_use(&self, host: &str) -> Option<Ipv4Addr> {
        self.relay.standings().iter().find(|it| it.host == host)?.outcome.address()
    }

    fn publish(&mut self, standings: Vec<Standing>) -> Result<()> {
        let known = self.session.resources.replace(standings.clone());
        for Standing { name, outcome, .. } in standings.iter().filter(|it| !known.contains(it)) {
            match outcome.check.verdict {
                Verdict::Ok => tracing::info!(resource = %name, "{}", outcome.check.detail),
                _ => tracing::warn!(resource = %name, "{}", outcome.check.detail),
            }
        }
        if known != standings {
            self.session.sample_due.notify_one();
        }
        self.relay.note(standings)
    }
}

async fn follow(
    session: Rc<Session>,
    turns: Rc<Semaphore>,
    host: String,
    answer: Rc<RefCell<Answer>>,
) {
    loop {
        let turn = turns.acquire().await;
        let found = look_up(&host).await;
        drop(turn);
        let next = answer.borrow().after(found, Instant::now());
        if answer.replace(next.clone()) != next {
            session.news.notify_one();
        }
        tokio::time::sleep(LOOKUP_PAUSE).await;
    }
}
