//! The requests that are to be withdrawn unless their user is there, or comes back in time.
//!
//! An awaited request has a file too, since its user may die while the agent is down.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use smm_daemon::file;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use crate::state::{AWAITED, MEMBERSHIP, State};

/// A user who has lost the agent asks again twice a second.
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Withdrawals {
    /// When each is due. One whose user is connected has no time.
    due: RefCell<BTreeMap<Uuid, Option<Instant>>>,
    changed: Notify,
    state: State,
}

impl Withdrawals {
    pub fn load(state: State) -> Result<Self> {
        let (names, due) = (state.names()?, Some(Instant::now() + GRACE));
        let ids = names.iter().filter_map(|name| name.strip_prefix(AWAITED)?.parse().ok());
        let due = RefCell::new(ids.map(|id| (id, due)).collect());
        Ok(Self { due, changed: Notify::new(), state })
    }

    /// Its user is waiting for it. On a full disk it is known only until the agent stops.
    pub fn watch(&self, id: Uuid) {
        self.due.borrow_mut().insert(id, None);
        // After a leave, no file is to come back.
        if self.state.path(MEMBERSHIP).exists() {
            let path = self.state.path(&file_name(id));
            warn_of(self.state.as_owner(|| file::replace(&path, "", 0o600)));
        }
    }

    /// Nobody holds this lease. Saying so again gives its job no more time.
    pub fn note_orphan(&self, id: Uuid) {
        self.due.borrow_mut().entry(id).or_insert(Some(Instant::now() + GRACE));
        self.changed.notify_one();
    }

    /// Its user is connected again.
    pub fn suspend(&self, id: Uuid) {
        self.due.borrow_mut().entry(id).and_modify(|due| *due = None);
    }

    /// Does nothing to a request that is not among these.
    pub fn schedule(&self, id: Uuid, after: Duration) {
        self.due.borrow_mut().entry(id).and_modify(|due| *due = Some(Instant::now() + after));
        self.changed.notify_one();
    }

    pub fn forget(&self, id: Uuid) {
        if self.due.borrow_mut().remove(&id).is_some() {
            warn_of(self.state.remove(&file_name(id)));
        }
    }

    pub fn is_scheduled(&self, id: Uuid) -> bool {
        self.due.borrow().get(&id).is_some_and(Option::is_some)
    }

    /// Waits until one is due. It stays so until it is forgotten or scheduled anew.
    pub async fn next_due(&self) -> Uuid {
        loop {
            let first = self.due.borrow().iter().filter_map(|(id, due)| due.zip(Some(*id))).min();
            match first {
                Some((due, id)) if due <= Instant::now() => return id,
                Some((due, _)) => drop(timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }
}

fn file_name(id: Uuid) -> String {
    format!("{AWAITED}{id}")
}

fn warn_of<T>(stored: Result<T>) {
    if let Err(error) = stored {
        tracing::warn!("cannot note which requests are awaited: {error:#}");
    }
}
