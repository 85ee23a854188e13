//! Carries root's blocks and its disable between the hubs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use smm_daemon::{barriers, copies, reserved_file};
use smm_model::NodeId;
use smm_model::copies::{Copies, OrderId, Receipts, RootOrder};
use smm_model::mesh::files;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::lock::lock;
use crate::reconcile::HelperProcess;

/// How often root's files are read.
const TICK: Duration = Duration::from_millis(100);
const RECEIPTS_MODE: u32 = 0o660;

pub struct RootOrders {
    folder: PathBuf,
    /// What each other hub last said that it enforces.
    heard: Mutex<BTreeMap<NodeId, Copies>>,
    /// This hub's own orders, and the copies that its kernel has.
    told: Mutex<Copies>,
    /// True after a call of the helper that may have left its work half done.
    is_owed: tokio::sync::Mutex<bool>,
    news: Notify,
}

impl RootOrders {
    pub fn new(mesh_folder: &Path) -> Self {
        Self {
            folder: mesh_folder.into(),
            heard: Mutex::default(),
            told: Mutex::default(),
            is_owed: tokio::sync::Mutex::default(),
            news: Notify::new(),
        }
    }

    pub fn told(&self) -> Copies {
        lock(&self.told).clone()
    }

    pub(super) fn hear(&self, from: &NodeId, word: &Copies) {
        if lock(&self.heard).insert(from.clone(), word.clone()).as_ref() != Some(word) {
            self.news.notify_one();
        }
    }

    /// Returns when there may be work.
    pub(super) async fn rest(&self) {
        let _ = tokio::time::timeout(TICK, self.news.notified()).await;
    }

    /// Has the kernel enforce all that has been heard. `tell` is called when [`Self::told`] changes.
    pub(super) async fn copy(
        &self,
        name: &NodeId,
        helper: &HelperProcess,
        tell: impl Fn(),
    ) -> Result<()> {
        let mut is_owed = self.is_owed.lock().await;
        let mut heard = Copies::default();
        lock(&self.heard).values().for_each(|word| heard.merge(word, &[]));
        let (own, mut had) = self.read(name).await?;
        let mut wanted = had.clone();
        wanted.merge(&heard, &Vec::from_iter(own.iter().map(|order| order.id.clone())));
        let publish = |mut word: Copies| {
            word.orders.retain(|it| !own.iter().any(|order| order.id == it.id));
            word.orders.extend(own.iter().cloned());
            if std::mem::replace(&mut *lock(&self.told), word.clone()) != word {
                tell();
            }
        };
        if wanted != had || *is_owed {
            // This hub's own orders must not wait for a helper that fails.
            publish(self.told());
            *is_owed = true;
            helper.copy(&heard).await?;
            *is_owed = false;
            had = self.read(name).await?.1;
        }
        publish(had);
        Ok(())
    }

    /// Tells `smm-firewall block` and `disable` which of the `others` lack what they did.
    pub(super) async fn write_receipts(&self, others: &[NodeId]) -> Result<()> {
        let (folder, others) = (self.folder.clone(), others.to_vec());
        let heard = lock(&self.heard).clone();
        let write = move || {
            let receipt = |id: OrderId| {
                let lacks = |hub: &&NodeId| !heard.get(*hub).is_some_and(|word| word.has(&id));
                let lacking = others.iter().filter(lacks).cloned().collect();
                (id, lacking)
            };
            let receipts =
                Receipts::from_iter(barriers::own_orders(&folder)?.into_iter().map(receipt));
            let path = folder.join(files::COPIED);
            match reserved_file::read(&path).is_ok_and(|found: Receipts| found == receipts) {
                true => Ok(()),
                false => reserved_file::write(&path, &receipts, RECEIPTS_MODE),
            }
        };
        spawn_blocking(write).await?
    }

    async fn read(&self, name: &NodeId) -> Result<(Vec<RootOrder>, Copies)> {
        let (folder, name) = (self.folder.clone(), name.clone());
        let read = move || -> Result<_> {
            let blocks = barriers::own_blocks(&folder)?;
            let blocks = blocks.iter().map(|it| (OrderId::from(it), it.blocked_by.clone()));
            let disable = copies::own_disable(&folder).map(|id| (id, "root".into()));
            let own = blocks.chain(disable).map(|(id, by)| RootOrder { id, by, hub: name.clone() });
            Ok((own.collect(), copies::read(&folder)?))
        };
        spawn_blocking(read).await?.context("cannot read root's files")
    }
}
