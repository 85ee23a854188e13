use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use smm_api::{Link, Selection};
use smm_control::clock::{Clock, Reading};
use smm_control::commands::{Ask, Change as Command, links, nodes};
use smm_control::error::Result as Stored;
use smm_control::hub::orders::Orders;
use smm_control::leases::Leases;
use smm_control::reconcile::{Engine, Helper, HelperError, MeshFolder, Message, Request, Work};
use smm_control::settings::Settings;
use smm_control::store::{Author, Server, Store, Witness};
use smm_lab_postgres::ScratchDatabase;
use smm_model::direct::Lane;
use smm_model::helper::{
    Applied, Apply, Change, Element, Fact, Listing, Outcome, Path, Range, Refusal,
};
use smm_model::mesh::{Mesh, Network};
use smm_model::{LinkKey, PublicKey, Time};
use uuid::Uuid;

pub const INTERVAL: Duration = Duration::from_secs(300);

pub fn key(text: &str) -> LinkKey {
    LinkKey::from_comment(&format!("smm:{text}")).unwrap()
}

/// The start, the time since, and what the machine's clocks showed at the start in milliseconds.
pub struct TestClock(Instant, Mutex<Duration>, Mutex<(i64, i64)>);

impl TestClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Instant::now(), Mutex::default(), Mutex::new((1_800_000_000_000, 3_600_000))))
    }

    pub fn step(&self, seconds: i64) {
        self.2.lock().unwrap().0 += seconds * 1000;
    }

    pub fn reboot(&self) {
        self.2.lock().unwrap().1 = -(self.elapsed().as_millis() as i64);
    }

    /// The kernel's timeouts run on this, which nobody can set.
    pub fn true_time(&self) -> Time {
        Time::from_millis(1_800_000_000_000) + self.elapsed()
    }

    pub fn advance(&self, by: Duration) {
        *self.1.lock().unwrap() += by;
    }

    pub fn elapsed(&self) -> Duration {
        *self.1.lock().unwrap()
    }
}

impl Clock for TestClock {
    fn read(&self) -> Reading {
        let ((time, uptime), elapsed) = (*self.2.lock().unwrap(), self.elapsed());
        let uptime = Duration::from_millis((uptime + elapsed.as_millis() as i64) as u64);
        Reading { time: Time::from_millis(time) + elapsed, uptime }
    }

    fn instant(&self) -> Instant {
        self.0 + self.elapsed()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    DiesBefore,
    DiesAfter,
    /// Reports success and changes nothing.
    Lies,
    Unavailable,
}

#[derive(Default)]
pub struct Kernel {
    pub facts: BTreeMap<LinkKey, Fact>,
    pub fault: Option<Fault>,
    pub refuses: BTreeSet<LinkKey>,
    pub refusing_unknown: Vec<Lane>,
    /// Each call's name and second.
    pub calls: Vec<(&'static str, u64)>,
    pub applied: Vec<Vec<Change>>,
    /// Runs once, while a listing is in flight.
    pub during_list: Option<Box<dyn FnOnce()>>,
    pub during_apply: Option<Box<dyn FnOnce()>>,
}

#[derive(Clone)]
pub struct FakeHelper {
    kernel: Rc<RefCell<Kernel>>,
    clock: Arc<TestClock>,
    folder: PathBuf,
}

impl FakeHelper {
    fn booted_at(&self) -> Time {
        self.clock.true_time() - self.clock.read().uptime
    }

    fn enter(&self, call: &'static str) -> Result<(), HelperError> {
        let mut kernel = self.kernel.borrow_mut();
        kernel.calls.push((call, self.clock.elapsed().as_secs()));
        for fact in kernel.facts.values_mut() {
            fact.ranges.retain(|it| it.deadline.is_none_or(|end| end > self.clock.true_time()));
            fact.elements.retain(|e| e.deadline.is_none_or(|end| end > self.clock.true_time()));
        }
        kernel.facts.retain(|_, fact| !fact.is_absent());
        match kernel.fault {
            Some(Fault::DiesBefore) => Err(HelperError::Failed("died".into())),
            Some(Fault::Unavailable) => Err(HelperError::FirewallUnavailable),
            _ => Ok(()),
        }
    }
}

impl Helper for FakeHelper {
    fn list(&mut self) -> Result<Listing, HelperError> {
        self.enter("list")?;
        let links = self.kernel.borrow().facts.values().cloned().collect();
        let during = self.kernel.borrow_mut().during_list.take();
        during.into_iter().for_each(|during| during());
        let refusing_unknown = self.kernel.borrow().refusing_unknown.clone();
        Ok(Listing {
            links,
            refusing_unknown,
            booted_at: Some(self.booted_at()),
            ..Listing::default()
        })
    }

    fn apply(&mut self, request: &Apply) -> Result<Applied, HelperError> {
        self.enter("apply")?;
        let mut kernel = self.kernel.borrow_mut();
        kernel.applied.push(request.changes.clone());
        kernel.during_apply.take().into_iter().for_each(|during| during());
        let mut nodes = MeshFolder(self.folder.clone()).nodes(Network::default());
        for change in &request.changes {
            match change {
                Change::SetPeer(peer) => nodes.insert(peer.clone()),
                Change::RemovePeer { node, .. } => nodes.remove(node),
                Change::TidyNodes {} => nodes.drop_nameless_lines(),
                Change::RefuseUnknown { lanes } => kernel.refusing_unknown.clone_from(lanes),
                _ => {}
            }
        }
        if nodes != MeshFolder(self.folder.clone()).nodes(Network::default()) {
            std::fs::write(self.folder.join("nodes.tsv"), nodes.to_string()).unwrap();
        }
        let outcome = |change: &Change| {
            let (key, wanted) = match change {
                Change::Connect { key, deadline, .. } => {
                    let (from, to) = (nodes.address(key.source()), nodes.address(key.target()));
                    (key, healthy(key, Path { from: from.unwrap(), to: to.unwrap() }, *deadline))
                }
                Change::ConnectPieces { key, pieces, .. } => {
                    let (from, to) = (nodes.address(key.source()), nodes.address(key.target()));
                    let path = Path { from: from.unwrap(), to: to.unwrap() };
                    let ranges = pieces.iter().flat_map(|piece| Range::of(piece, path)).collect();
                    (key, Fact { elements: Vec::new(), ranges, ..healthy(key, path, None) })
                }
                Change::Disconnect { key } | Change::Drain { key, .. } => {
                    (key, Fact::absent(key.clone()))
                }
                _ => return Outcome::default(),
            };
            let before = kernel.facts.remove(key).unwrap_or(Fact::absent(key.clone()));
            let refusal =
                kernel.refuses.contains(key).then(|| Refusal { code: 78, message: "no".into() });
            let works = refusal.is_none() && kernel.fault != Some(Fault::Lies);
            let after = if works { wanted } else { before.clone() };
            kernel.facts.extend((!after.is_absent()).then(|| (key.clone(), after.clone())));
            Outcome { changed: after != before, refusal, fact: Some(after), replaced_bytes: 0 }
        };
        let outcomes = request.changes.iter().map(outcome).collect();
        // The answer is on the caller's clock, and the kernel keeps to its own.
        for change in &request.changes {
            if let Change::Connect { key, deadline: Some(end), .. } = change
                && kernel.fault != Some(Fault::Lies)
                && !kernel.refuses.contains(key)
            {
                let end = self.booted_at() + end.since(request.booted_at.unwrap());
                kernel.facts.get_mut(key).unwrap().elements[0].deadline = Some(end);
            }
        }
        match kernel.fault {
            Some(Fault::DiesAfter) => Err(HelperError::Failed("died".into())),
            _ => Ok(Applied { outcomes, ..Applied::default() }),
        }
    }

    fn consume_marker(&mut self, generation: Uuid) -> Result<(), HelperError> {
        self.enter("consume")?;
        let is_current = MeshFolder(self.folder.clone()).marker() == Some(generation.to_string());
        if is_current && self.kernel.borrow().fault != Some(Fault::Lies) {
            std::fs::remove_file(self.folder.join("reconcile-requested")).unwrap();
        }
        Ok(())
    }
}

pub fn healthy(key: &LinkKey, path: Path, deadline: Option<Time>) -> Fact {
    Fact {
        key: key.clone(),
        handle: None,
        rules: vec![Some(path)],
        elements: vec![Element { path: Some(path), deadline }],
        ranges: Vec::new(),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    pub const BOTH: [Self; 2] = [Self::Sqlite, Self::Postgres];
}

/// Makes two tests of each of these functions, which take a [`Database`].
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_sqlite() {
                super::$test(crate::world::Database::Sqlite);
            }

            #[test]
            fn on_postgres() {
                super::$test(crate::world::Database::Postgres);
            }
        }
    )*};
}
pub(crate) use on_both_databases;

/// A hub with the active nodes `a`, `b` and `c` at .2 to .4, and `late`, which is reserved.
pub struct World {
    pub kernel: Rc<RefCell<Kernel>>,
    pub clock: Arc<TestClock>,
    pub store: Arc<Store>,
    pub orders: Orders,
    pub inbox: Sender<Message>,
    pub folder: tempfile::TempDir,
    pub leases: Arc<Leases>,
    engine: Engine<FakeHelper>,
    pub postgres: Option<ScratchDatabase>,
}

impl World {
    pub fn new() -> Self {
        Self::on(Database::Sqlite)
    }

    pub fn on(database: Database) -> Self {
        // In memory, since a commit waits for the disk.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        std::fs::write(folder.path().join("mesh.json"), serde_json::to_vec(&mesh()).unwrap())
            .unwrap();
        std::fs::write(folder.path().join("acknowledged"), "").unwrap();
        let postgres = (database == Database::Postgres).then(|| ScratchDatabase::create().unwrap());
        if let Some(postgres) = &postgres {
            Server::parse(&postgres.url()).unwrap().write(folder.path()).unwrap();
        }
        let mut world = Self { postgres, ..Self::start(Rc::default(), TestClock::new(), folder) };
        for (byte, name) in (1..).zip(["a", "b", "c", "late"]) {
            world.add_node(name, (name != "late").then_some(byte));
        }
        world.run_for(Duration::from_secs(5));
        world.kernel.borrow_mut().calls.clear();
        world
    }

    pub fn restart(self) -> Self {
        self.restart_after(|_| {})
    }

    /// `meanwhile` gets the folder, with control stopped.
    pub fn restart_after(self, meanwhile: impl FnOnce(&std::path::Path)) -> Self {
        let Self { kernel, clock, folder, store, engine, leases, postgres, .. } = self;
        drop((store, engine, leases));
        meanwhile(folder.path());
        Self { postgres, ..Self::start(kernel, clock, folder) }
    }

    pub fn postgres(&self) -> &ScratchDatabase {
        self.postgres.as_ref().unwrap()
    }

    /// Behind the store's back.
    pub fn sql(&self, statements: &str) {
        let file = || rusqlite::Connection::open(self.folder.path().join("control.db")).unwrap();
        match &self.postgres {
            Some(postgres) => drop(postgres.sql(statements).unwrap()),
            None => file().execute_batch(statements).unwrap(),
        }
    }

    fn start(
        kernel: Rc<RefCell<Kernel>>,
        clock: Arc<TestClock>,
        folder: tempfile::TempDir,
    ) -> Self {
        let witness = Witness::read(folder.path()).unwrap();
        let store = Arc::new(Store::of_hub(folder.path(), witness, clock.clone()).unwrap());
        let helper = FakeHelper {
            kernel: kernel.clone(),
            clock: clock.clone(),
            folder: folder.path().into(),
        };
        let (inbox, messages) = mpsc::channel();
        let mesh_folder = MeshFolder(folder.path().into());
        let settings = Settings::parse("", std::iter::empty()).unwrap();
        let mut engine =
            Engine::new(store.clone(), mesh_folder, helper, &settings, messages).unwrap();
        engine.resume();
        Self {
            kernel,
            clock,
            store,
            orders: Orders::new(Duration::from_secs(30)),
            inbox,
            folder,
            leases: engine.leases(),
            engine,
            postgres: None,
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.clock.elapsed() + span;
        for _ in 0..100_000 {
            let left = end - self.clock.elapsed();
            match self.engine.turn() {
                Some(_) if left.is_zero() => return,
                Some(sleep) => self.clock.advance(sleep.min(left)),
                None => {}
            }
        }
        panic!("the engine never rests");
    }

    pub fn settle(&mut self) {
        self.run_for(Duration::ZERO);
    }

    pub fn add_node(&self, name: &str, key: Option<u8>) {
        let (id, key) = (name.parse().unwrap(), key.map(|byte| PublicKey::from_bytes([byte; 32])));
        self.change("test", |change| nodes::add(change, &mesh(), &id, key)).unwrap();
    }

    /// Stores a change, and queues what it leaves for the engine.
    pub fn change<T: Serialize + DeserializeOwned>(
        &self,
        actor: &str,
        work: impl FnOnce(&mut Command<'_>) -> Stored<T>,
    ) -> Stored<T> {
        let (outcome, work) =
            Ask::by(Author::named(actor)).commit(&self.store, &self.orders, work)?;
        submit(&self.inbox, work);
        Ok(outcome.value)
    }

    pub fn open(&self, key: &LinkKey, seconds: Option<u64>) {
        let ttl = seconds.map(Duration::from_secs);
        self.change("test", |change| links::open(change, &[key.into()], ttl, false)).unwrap();
    }

    pub fn disable(&self, key: &LinkKey) {
        disable(&self.store, &self.inbox, key);
    }

    pub fn link(&self, key: &LinkKey) -> Option<Link> {
        self.store.read(|db| db.effective_link(key)).unwrap().map(Link::from)
    }

    /// What the history of access has for this moment, the earliest first.
    pub fn spans_at(&self, time: Time) -> Vec<smm_control::store::SpanRow> {
        let spans = self.store.read(|db| {
            let found = db.spans_within(time, time, &Default::default())?;
            found.into_iter().rev().filter_map(|it| db.span(it).transpose()).collect()
        });
        spans.unwrap()
    }

    pub fn mark(&self) -> String {
        mark(self.folder.path())
    }

    pub fn marker(&self) -> Option<String> {
        MeshFolder(self.folder.path().into()).marker()
    }

    pub fn events(&self, kind: &str) -> usize {
        let events = self.store.read(|db| db.events_after(0, u32::MAX)).unwrap();
        events.iter().filter(|event| event.kind == kind).count()
    }

    /// The seconds at which this call was made.
    pub fn calls(&self, name: &str) -> Vec<u64> {
        self.kernel.borrow().calls.iter().filter(|call| call.0 == name).map(|call| call.1).collect()
    }
}

pub fn disable(store: &Store, inbox: &Sender<Message>, key: &LinkKey) {
    let Some(link) = store.read(|db| db.effective_link(key)).unwrap() else { return };
    let disable = |change: &mut Command<'_>| links::disable(change, &Selection::Id(link.id));
    let stored =
        Ask::by(Author::named("test")).commit(store, &Orders::new(Duration::ZERO), disable);
    submit(inbox, stored.unwrap().1);
}

pub fn mark(folder: &std::path::Path) -> String {
    let generation = Uuid::new_v4().to_string();
    std::fs::write(folder.join("reconcile-requested"), &generation).unwrap();
    generation
}

pub fn submit(inbox: &Sender<Message>, work: Work) {
    inbox
        .send(Message::Request(Request { work, reply: tokio::sync::oneshot::channel().0 }))
        .unwrap();
}

pub fn mesh() -> Mesh {
    let endpoint = "hub.example".parse().unwrap();
    Mesh {
        network: Network::default(),
        endpoint,
        hub_public_key: PublicKey::from_bytes([99; 32]),
        listen_port: None,
        public_api_port: None,
    }
}
