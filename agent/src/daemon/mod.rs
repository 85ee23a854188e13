//! `smm-agent run`. Stopping it leaves the tunnel as it is.

mod access;
mod aim;
mod answers;
mod board;
mod checks;
mod direct_traffic;
mod hub;
mod hubs;
mod leases;
mod liveness;
mod local_user;
mod requests;
mod resource_inquiries;
mod resources;
mod session;
mod surroundings;
mod takeover;
mod tasks;
mod tunnel;
mod turns;
mod view;
mod withdrawals;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use smm_daemon::service;
use smm_daemon::wireguard::Interface;
use smm_model::Time;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use self::board::Board;
use self::resources::Resources;
use self::session::Session;
use self::tunnel::Tunnel;
use crate::direct::Direct;
use crate::hosts;
use crate::settings::Settings;
use crate::state::{MEMBERSHIP, State};

/// Drift, a join and a leave are found by looking. This is as often as the idle budget allows.
const ROUND: Duration = Duration::from_secs(2);
/// Lets the old `wireguard-go` end, and keeps one that dies at every start from spinning the loop.
const AFTER_REMOVAL: Duration = Duration::from_millis(250);

struct Daemon {
    settings: Settings,
    keeps_hosts: bool,
    state: State,
    tunnel: Tunnel,
    resources: Option<Resources>,
    direct: Option<Direct>,
    board: Rc<RefCell<Board>>,
    /// The session's conversations with the hub, which end with it.
    tasks: JoinSet<()>,
}

pub async fn run(settings: Settings, keeps_hosts: bool) -> Result<()> {
    service::start_logging();
    service::abort_on_panic();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (_only_one, listener) = answers::listen()?;
    let (state, tunnel) = (State::create()?, Tunnel::open(&settings)?);
    let mut daemon = Daemon {
        settings,
        keeps_hosts,
        state,
        tunnel,
        resources: None,
        direct: None,
        board: Rc::default(),
        tasks: JoinSet::new(),
    };
    let mut removals = Interface::removals()?;
    daemon.round().await?;
    tokio::task::spawn_local(answers::serve(listener, daemon.board.clone()));
    service::ready();
    loop {
        let session = daemon.session();
        let is_searching = daemon.direct.as_ref().is_some_and(Direct::is_searching);
        let is_eager = session.is_some() && daemon.tunnel.awaits_handshake() || is_searching;
        let changes = daemon.direct.as_ref().map(Direct::changes);
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = tokio::time::sleep(if is_eager { tunnel::QUICK_RETRY } else { ROUND }) => {}
            Some(()) = async { changes?.notified().await; Some(()) } => {}
            Some(()) = removals.next() => tokio::time::sleep(AFTER_REMOVAL).await,
            Some(()) = async { session?.news.notified().await; Some(()) } => {}
        }
        daemon.round().await?;
    }
    service::stopping();
    if let Some(session) = daemon.session() {
        session.save_samples();
    }
    Ok(())
}

impl Daemon {
    fn session(&self) -> Option<Rc<Session>> {
        self.board.borrow().session.clone()
    }

    async fn round(&mut self) -> Result<()> {
        let _lock = self.state.lock()?;
        let followed = self.follow_membership();
        self.board.borrow_mut().state.note("read the node's keys", followed);
        if let Some(session) = self.session() {
            // After a takeover all traffic waits for this. A failure shows again below.
            if session.hubs.is_tunnel_behind.get() {
                let _ = Box::pin(self.tunnel.mend(&session)).await;
                self.direct.iter_mut().for_each(Direct::greet_hub_afresh);
            }
            // Before the rest, as a disable may be waiting for it.
            if let Some(direct) = &mut self.direct {
                direct_traffic::count_before_mending(&session);
                direct.mend(&session.lease, session.place()).await;
                direct_traffic::count(&session);
            }
            let mended = self.tunnel.mend(&session).await;
            if let Some(resources) = &mut self.resources {
                resources.mend(self.tunnel.interface()).await;
            }
            let mut board = self.board.borrow_mut();
            board.tunnel.note("mend the tunnel", mended);
            if self.keeps_hosts {
                let view = session.view.borrow();
                let updated = hosts::update(view.as_ref().filter(|_| self.settings.manage_hosts));
                board.names.note("keep the names", updated);
            }
            session.store();
        }
        service::alive(&answers::headline(&self.board.borrow(), Time::now()));
        Ok(())
    }

    /// A file that is damaged while the agent runs ends nothing: it is written again from memory.
    fn follow_membership(&mut self) -> Result<()> {
        let session = self.session();
        let stored = self.state.membership().inspect_err(|_| {
            session.iter().for_each(|session| session.changed(MEMBERSHIP));
        })?;
        match (&stored, &session) {
            (Some(stored), Some(session)) if stored.is_same_join(&session.member.borrow()) => {
                return Ok(());
            }
            (None, None) => return Ok(()),
            (None, Some(_)) => tracing::info!("left the mesh"),
            (Some(stored), _) => {
                tracing::info!(node = %stored.node_id, address = %stored.address, "in the mesh")
            }
        }
        (self.tasks, self.resources, self.direct) = (JoinSet::new(), None, None);
        session.inspect(|ended| drop(ended.holds.take()));
        *self.board.borrow_mut() = Board::default();
        let Some(member) = stored else { return Ok(()) };
        let session =
            Rc::new(Session::new(member, self.state.clone(), self.settings.report_interval)?);
        self.tasks.spawn_local(hub::find(session.clone()));
        self.tasks.spawn_local(view::follow(session.clone()));
        self.tasks.spawn_local(takeover::listen(session.clone()));
        self.tasks.spawn_local(hub::measure(session.clone()));
        self.tasks.spawn_local(hub::report(session.clone()));
        self.tasks.spawn_local(access::renew(session.clone()));
        self.tasks.spawn_local(requests::withdraw(session.clone()));
        self.tasks.spawn_local(tasks::work(session.clone()));
        self.tasks.spawn_local(leases::ask(session.clone()));
        self.tasks.spawn_local(leases::knock(session.clone()));
        self.tasks.spawn_local(direct_traffic::report(session.clone()));
        self.direct = Some(Direct::new(self.tunnel.interface(), &self.settings));
        let networks = self.settings.resources.clone();
        self.tasks.spawn_local(resource_inquiries::attend(session.clone(), networks));
        self.resources = Some(Resources::new(session.clone(), self.settings.clone()));
        self.board.borrow_mut().session = Some(session);
        Ok(())
    }
}
