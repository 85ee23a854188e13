//! Reading the kernel for somebody who asks. The helper takes no lock for it, so no disable waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use smm_host_firewall::HostFirewalls;
use smm_model::helper::{Activity, Attempts};
use tokio::sync::Mutex;

use crate::reconcile::{HelperError, HelperProcess};

/// How long one reading serves, however many are asking.
const FRESH: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Readings {
    pub activity: Reading<Activity>,
    pub attempts: Reading<Attempts>,
    pub firewalls: Reading<HostFirewalls>,
}

type Answer<T> = Result<Arc<T>, HelperError>;

/// One read-only action of the helper, and its last answer.
pub struct Reading<T> {
    action: &'static str,
    last: Mutex<Option<(Instant, Answer<T>)>>,
}

impl Default for Readings {
    fn default() -> Self {
        Self {
            activity: Reading { action: "link-usage", last: Mutex::default() },
            attempts: Reading { action: "denied-list", last: Mutex::default() },
            firewalls: Reading { action: "rival-list", last: Mutex::default() },
        }
    }
}

impl<T: DeserializeOwned> Reading<T> {
    /// For an answer that only adds to another, and so may be [`FRESH`] old and is not long awaited.
    pub async fn recent(&self, helper: HelperProcess) -> Answer<T> {
        self.no_older(FRESH, helper.within(PATIENCE)).await
    }

    pub async fn now(&self, helper: HelperProcess) -> Answer<T> {
        self.no_older(Duration::ZERO, helper).await
    }

    async fn no_older(&self, age: Duration, helper: HelperProcess) -> Answer<T> {
        let mut last = self.last.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < age) {
            return answer.clone();
        }
        let answer = helper.ask(self.action).await.map(Arc::new);
        last.insert((Instant::now(), answer)).1.clone()
    }
}
