//! The ledger as control's threads share it, with its files.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use smm_api::PathInUse;
use smm_daemon::reserved_file;
use smm_model::LinkKey;
use smm_model::direct::LeaseFile;
use smm_model::mesh::files;
use smm_model::text::without_bom;
use tokio::sync::watch;

use super::doubt::PATIENCE;
use super::ledger::Ledger;
use crate::error::Result;
use crate::lock::lock;
use crate::settings::Settings;
use crate::store::Store;

const FILE_MODE: u32 = 0o660;

pub struct Leases {
    ledger: Mutex<Ledger>,
    /// What the file `leases` holds. It is held by whoever saves.
    announced: Mutex<LeaseFile>,
    sightings_stamp: Mutex<Option<SystemTime>>,
    news: watch::Sender<()>,
    store: Arc<Store>,
    folder: PathBuf,
}

impl Leases {
    pub fn new(store: Arc<Store>, folder: PathBuf, settings: &Settings) -> Self {
        let (now, lease) = (store.clock().read(), settings.direct_lease);
        let file = reserved_file::read(&folder.join(files::LEASES));
        let file =
            file.unwrap_or(LeaseFile { seconds: lease.as_secs() + 1, ..LeaseFile::default() });
        let earlier_end =
            file.last_end(now.time).map_or(Duration::ZERO, |end| now.uptime + end.since(now.time));
        Self {
            ledger: Ledger {
                followed: file.followed,
                earlier_keys: file.keys.clone(),
                ..Ledger::new(now, lease, earlier_end)
            }
            .into(),
            announced: file.into(),
            sightings_stamp: Mutex::default(),
            news: watch::Sender::new(()),
            store,
            folder,
        }
    }

    /// For a hub that takes over: until now, another may have been giving leases.
    pub fn begin_afresh(&self, settings: &Settings) {
        let fresh = Self::new(self.store.clone(), self.folder.clone(), settings);
        std::mem::swap(&mut *lock(&self.ledger), &mut *lock(&fresh.ledger));
        std::mem::swap(&mut *lock(&self.announced), &mut *lock(&fresh.announced));
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        ledger.now = self.store.clock().read();
        let value = work(&mut ledger);
        ledger.to_wake.drain(..).for_each(|node| self.store.wake(&node));
        if std::mem::take(&mut ledger.has_news) {
            self.news.send_replace(());
        }
        value
    }

    pub fn path_of(&self, key: &LinkKey) -> PathInUse {
        self.with(|ledger| ledger.path_of(key))
    }

    /// Changes whenever the ledger does.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// Returns once that no longer holds, or after about as long as a node has to answer.
    pub async fn wait_while(&self, holds: impl Fn(&Ledger) -> bool) {
        let (mut news, began) = (self.news(), tokio::time::Instant::now());
        while self.with(|ledger| holds(ledger)) && began.elapsed() < PATIENCE * 2 {
            let _ = tokio::time::timeout(PATIENCE / 40, news.changed()).await;
        }
    }

    /// Reads what an earlier run has left, unless that is done. Only the reconciler calls it.
    pub fn load(&self) -> Result<()> {
        if !self.with(|ledger| ledger.is_loaded) {
            let rows = self.store.read(|db| db.lanes())?;
            self.with(|ledger| ledger.load(rows));
        }
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        let mut announced = lock(&self.announced);
        let (rows, mut file) =
            self.with(|ledger| (ledger.take_unsaved(), ledger.announcement(&announced)));
        let stored =
            if rows.is_empty() { Ok(()) } else { self.store.write(|db| db.put_lanes(&rows)) };
        if stored.is_err() {
            file.followed = announced.followed;
        }
        // Root makes an empty one in place of one that is lost.
        let path = self.folder.join(files::LEASES);
        let written = match reserved_file::read(&path).is_ok_and(|found: LeaseFile| found == file) {
            true => Ok(()),
            false => reserved_file::write(&path, &file, FILE_MODE),
        };
        let (is_stored, is_giving) = (stored.is_ok(), written.is_ok() && file.seconds > 0);
        let saved = written.map(|()| *announced = file).map_err(Into::into).and(stored);
        self.with(|ledger| {
            ledger.note_saved(rows, is_stored);
            is_giving.then(|| ledger.note_announced());
            ledger.failure = saved.as_ref().err().map(ToString::to_string);
        });
        saved
    }

    /// Lets time pass. Gives the Links that need a converge, or `None` if there is nothing to keep.
    pub fn keep_house(&self) -> Option<BTreeSet<LinkKey>> {
        let path = self.folder.join(files::SIGHTINGS);
        let stamp = path.metadata().and_then(|file| file.modified()).ok();
        let is_unseen = |ledger: &mut Ledger| {
            ledger.tenants.values().any(|it| it.offer.is_some() && it.seen_at.is_none())
        };
        if std::mem::replace(&mut *lock(&self.sightings_stamp), stamp) != stamp
            || self.with(is_unseen)
        {
            let text = smm_daemon::file::read(&path).ok().flatten().unwrap_or_default();
            let sightings = serde_json::from_str(without_bom(&text)).unwrap_or_default();
            self.with(|ledger| ledger.see(&sightings));
        }
        self.with(|ledger| {
            let stale = ledger.take_stale();
            ledger.tidy();
            let is_idle = ledger.is_empty()
                && ledger.unsaved.is_empty()
                && ledger.queued.is_empty()
                && ledger.earlier_end <= ledger.now.uptime;
            Some(stale).filter(|stale| !stale.is_empty() || !is_idle)
        })
    }

    pub fn is_ready(&self) -> bool {
        self.with(|ledger| ledger.ready_at.is_some())
    }
}
