//! Writes this hub's greetings, and takes in those of the others.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use smm_api::{HubAddress, OPERATOR_ALPN};
use smm_daemon::clock::uptime;
use smm_model::NodeId;
use smm_model::barrier::Cut;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use uuid::Uuid;

use super::greeting::{GREETING_PATH, Greeting};
use super::handle::Failover;
use crate::identity::authority::Authority;
use crate::identity::ca_file::CaFile;
use crate::lock::lock;
use crate::reconcile::{Cuts, HelperProcess, Stage};
use crate::store::Store;

const PATIENCE: Duration = Duration::from_millis(1500);
/// A promise must not wait long for the helper.
const CUT_PATIENCE: Duration = Duration::from_millis(300);

pub struct Exchange {
    pub failover: Arc<Failover>,
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
    pub cuts: Arc<Cuts>,
    pub helper: HelperProcess,
    /// The cuts that this run has had. One that has left the list since is over.
    pub known_cuts: Mutex<BTreeSet<Uuid>>,
    /// Held while the helper makes cuts that other hubs have sent.
    pub cutting: tokio::sync::Mutex<()>,
}

/// For calls to another hub, which this CA vouches for. They are served as an operator's are.
pub fn client(authority: CertificateDer<'_>) -> Result<reqwest::Client> {
    let mut config = smm_client::tls::config(authority, None)?;
    config.alpn_protocols.push(OPERATOR_ALPN.into());
    let builder = reqwest::Client::builder().https_only(true).no_proxy();
    Ok(builder.tls_backend_preconfigured(config).build()?)
}

impl Exchange {
    pub async fn answer(self: &Arc<Self>, greeting: Greeting) -> Greeting {
        self.failover.note(&greeting);
        let promises = self.failover.edit(|election, now| election.hear(&greeting.stance, now));
        let is_member = self.is_member(&greeting.stance.from.name);
        let is_due = is_member && greeting.ca_digest != self.authority.digest();
        let ca = is_due.then(|| self.authority.text());
        self.take_in(greeting).await;
        Greeting { promises, ca, ..self.greeting() }
    }

    pub(super) async fn greet(
        self: &Arc<Self>,
        client: &reqwest::Client,
        hub: &HubAddress,
    ) -> Result<()> {
        let (asked_at, own) = (uptime(), self.greeting());
        let secret = self.failover.look(|election, _| election.membership.secret.clone());
        let request = client.post(format!("https://{}{GREETING_PATH}", hub.api));
        let sent = request.bearer_auth(secret).json(&own).timeout(PATIENCE).send().await;
        let answer = sent.and_then(reqwest::Response::error_for_status);
        let answer: Greeting = answer.map_err(reqwest::Error::without_url)?.json().await?;
        let name = &answer.stance.from.name;
        ensure!(*name == hub.name, "{name} answers at its address");
        self.failover.note(&answer);
        self.failover.edit(|election, now| {
            election.hear(&answer.stance, now);
            if answer.promises {
                election.note_promise(name, asked_at);
            }
        });
        // The active hub has taken them in before it answered, so those that it lacks are stored.
        let is_over = |(cut, _): &&(Cut, bool)| {
            answer.stance.is_forwarding && !answer.cuts.iter().any(|(it, _)| it.id == cut.id)
        };
        let over = Vec::from_iter(own.cuts.iter().filter(is_over).map(|(cut, _)| cut.id));
        self.take_in(answer).await;
        if !self.failover.look(|election, _| election.is_holding()) {
            for id in over {
                self.cuts.remove(id);
                lock(&self.known_cuts).remove(&id);
            }
        }
        Ok(())
    }

    fn is_member(&self, name: &NodeId) -> bool {
        self.failover.look(|election, _| election.roster().hub(name).is_some())
    }

    fn greeting(&self) -> Greeting {
        // In this order: a cut leaves the list once the database has its record.
        let cuts = self.cuts.waiting();
        lock(&self.known_cuts).extend(cuts.iter().map(|(cut, _)| cut.id));
        let (root, (list_stamp, list)) =
            (self.failover.root_orders.told(), self.failover.list_to_hand());
        Greeting {
            stance: self.failover.look(|election, now| election.stance(now)),
            promises: false,
            acknowledged: self.store.acknowledged(),
            cuts,
            ca_digest: self.authority.digest(),
            ca: None,
            root,
            leases: self.failover.given_leases(),
            list_stamp,
            list,
        }
    }

    async fn take_in(self: &Arc<Self>, mut greeting: Greeting) {
        let name = greeting.stance.from.name.clone();
        if !self.is_member(&name) {
            return;
        }
        let (own, record, ca) = (self.clone(), greeting.acknowledged, greeting.ca.take());
        let is_active = greeting.stance.is_forwarding;
        let leases = greeting.leases.filter(|_| is_active).map(|it| (it, greeting.root.clone()));
        let stored = spawn_blocking(move || {
            leases.inspect(|(leases, root)| own.failover.take_given_leases(*leases, root));
            own.store.raise_acknowledged(record);
            ca.map_or(Ok(()), |text| own.take_ca(text, is_active))
        });
        if let Ok(Err(error)) = stored.await {
            tracing::warn!("cannot take the CA of {name}: {error:#}");
        }
        if !greeting.cuts.is_empty() {
            greeting.cuts.iter().for_each(|(cut, _)| self.take_cut(cut));
            let _ = timeout(CUT_PATIENCE, tokio::spawn(self.clone().make_cuts())).await;
        }
        lock(&self.failover.greetings).insert(name, greeting);
        self.failover.edit(|_, _| ());
    }

    /// Of two that have gone separate ways, the active hub's counts.
    fn take_ca(&self, text: String, is_active: bool) -> Result<()> {
        let (own, other) = (self.authority.file(), CaFile::parse(&text).context("it is damaged")?);
        match other.is_later_than(&own) || (is_active && !own.is_later_than(&other)) {
            true => self.authority.rewrite(|_| Ok(text)),
            false => Ok(()),
        }
    }

    /// It stands from now on, unless it turns out that the database has it.
    fn take_cut(&self, cut: &Cut) {
        if lock(&self.known_cuts).insert(cut.id) {
            self.cuts.set(cut, Stage::Waiting { is_confirmed: false });
        }
    }

    async fn make_cuts(self: Arc<Self>) {
        let Ok(_turn) = self.cutting.try_lock() else { return };
        for (cut, _) in self.cuts.waiting().into_iter().filter(|(_, is_made)| !is_made) {
            let (id, store) = (cut.id, self.store.clone());
            if let Ok(Ok(true)) = spawn_blocking(move || store.read(|db| db.has_done(id))).await {
                self.cuts.remove(id);
            } else if self.helper.cut(&cut, Vec::new()).await.is_ok() {
                self.cuts.confirm(id);
                self.failover.tell_others();
            }
        }
    }
}
