//! Which of a mesh's hubs a client speaks to, and how it finds the active one.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_all;
use futures_util::stream::FuturesUnordered;
use rustls::ClientConfig;
use smm_api::{ACTIVE_HUB_PATH, ActiveHub, ActiveHubQuery, MAX_ACTIVE_HUB_WAIT, MAX_HUBS};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::error::Error;
use crate::route::{CONNECT_TIMEOUT, IDLE_TIMEOUT, Route};

/// How long a request waits for some hub to become active.
pub const FAILOVER_PATIENCE: Duration = Duration::from_secs(12);
/// The hub that was active last has this long to say so, before the others are asked too.
const HEAD_START: Duration = Duration::from_millis(150);
const ASKING_PAUSE: Duration = Duration::from_millis(100);
/// A request that is answered within this costs the standbys nothing.
const LOOKOUT_DELAY: Duration = Duration::from_millis(500);
/// A hub that has handed over may still answer the request that made it do so.
const LAST_WORD: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Hubs {
    /// Without it, the client stays with its one hub.
    config: Option<ClientConfig>,
    route: watch::Sender<Route>,
    others: watch::Sender<Vec<String>>,
    is_located: AtomicBool,
}

/// Whether a request may be sent again after it may have arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Safe,
    Never,
}

impl Hubs {
    pub fn only(route: Route) -> Self {
        let (route, others) = (watch::Sender::new(route), watch::Sender::default());
        Self { config: None, route, others, is_located: AtomicBool::default() }
    }

    pub fn starting_at(url: &str, others: &[String], config: ClientConfig) -> Result<Self, Error> {
        let hubs = Self::only(Route::tls(&[], url, config.clone(), IDLE_TIMEOUT)?);
        hubs.set_others(others.to_vec());
        Ok(Self { config: Some(config), ..hubs })
    }

    pub fn follows(&self) -> bool {
        self.config.is_some()
    }

    pub fn route(&self) -> Route {
        self.route.borrow().clone()
    }

    pub fn others(&self) -> Vec<String> {
        self.others.borrow().clone()
    }

    pub fn set_others(&self, mut urls: Vec<String>) {
        urls.retain(|url| Some(url.as_str()) != self.route.borrow().hub_url());
        urls.truncate(MAX_HUBS);
        self.others.send_if_modified(|known| std::mem::replace(known, urls) != *known);
    }

    /// Has the active hub answer, whichever that is or becomes meanwhile.
    pub async fn ask<T, F: Future<Output = Result<T, Error>>>(
        &self,
        repeat: Repeat,
        attempt: impl Fn(Route) -> F,
    ) -> Result<T, Error> {
        if !self.follows() {
            return attempt(self.route()).await;
        }
        // On the heap, so that an agent keeps no room for it.
        Box::pin(self.follow(repeat, attempt)).await
    }

    async fn follow<T, F: Future<Output = Result<T, Error>>>(
        &self,
        repeat: Repeat,
        attempt: impl Fn(Route) -> F,
    ) -> Result<T, Error> {
        let mut end = None;
        // Nothing is entrusted to a hub that may be dead.
        if repeat == Repeat::Never {
            self.is_located.store(false, Relaxed);
        }
        if !self.is_located.load(Relaxed) && !self.others.borrow().is_empty() {
            self.locate(Instant::now() + FAILOVER_PATIENCE).await?;
            if !self.is_located.load(Relaxed) {
                return attempt(self.route()).await;
            }
        }
        loop {
            let mut answer = pin!(attempt(self.route()));
            let answer = tokio::select! {
                biased;
                answer = &mut answer => answer,
                () = self.taken_over() => {
                    timeout(LAST_WORD, answer).await.unwrap_or(Err(taken_over()))
                }
            };
            let Err(error) = &answer else { return answer };
            let has_others = !self.others.borrow().is_empty();
            let is_untouched = error.is("not-active")
                || matches!(error, Error::Unreachable { .. } | Error::Proxy { .. });
            let is_away = error.is("not-active") || has_others && error.is_hub_away();
            if !is_away {
                return answer;
            }
            self.is_located.store(false, Relaxed);
            let is_again = end.is_some();
            let end = *end.get_or_insert_with(|| Instant::now() + FAILOVER_PATIENCE);
            if Instant::now() >= end || repeat == Repeat::Never && !is_untouched {
                return answer;
            }
            if is_again {
                sleep(ASKING_PAUSE).await;
            }
            // That a change may have been stored matters more than why no hub answers now.
            match self.locate(end).await {
                Err(_) if !is_untouched => return answer,
                located => located?,
            }
        }
    }

    /// Returns once another hub says that it is active. The one in use may never say a word again.
    pub async fn taken_over(&self) {
        let mut others = self.others.subscribe();
        loop {
            let urls = others.borrow_and_update().clone();
            let any = async {
                sleep(LOOKOUT_DELAY).await;
                select_all(urls.iter().map(|url| Box::pin(self.becomes_active(url)))).await;
            };
            tokio::select! {
                () = any, if !urls.is_empty() && self.follows() => break,
                _ = others.changed() => {}
            }
        }
        self.is_located.store(false, Relaxed);
    }

    async fn becomes_active(&self, url: &str) {
        let query = ActiveHubQuery { after: Some(0), wait: Some(MAX_ACTIVE_HUB_WAIT.as_secs()) };
        loop {
            if let Ok(route) = self.route_to(url)
                && question(&route, &query).await.is_ok_and(|answer| answer.is_here)
            {
                return;
            }
            sleep(LOOKOUT_DELAY).await;
        }
    }

    /// Asks every hub, and those that they name, until one is active. At `end` it settles for one
    /// that has answered at all, whose refusal then says why.
    async fn locate(&self, end: Instant) -> Result<(), Error> {
        let ask = |route: Route, pause: Duration, is_again: bool| async move {
            sleep(pause).await;
            (question(&route, &ActiveHubQuery::default()).await, route, is_again)
        };
        let mut urls = Vec::from_iter(self.route().hub_url().map(String::from));
        let (mut named, mut standby, mut failure) = (self.others(), None, None);
        let mut asked = FuturesUnordered::from_iter([ask(self.route(), Duration::ZERO, false)]);
        let mut pause = HEAD_START;
        loop {
            for url in std::mem::take(&mut named) {
                if !urls.contains(&url) && urls.len() < 2 * MAX_HUBS {
                    asked.extend(self.route_to(&url).map(|route| ask(route, pause, false)));
                    urls.push(url);
                }
            }
            let Ok(Some((answer, route, is_again))) = timeout_at(end, asked.next()).await else {
                break;
            };
            match answer {
                Ok(ActiveHub { is_here: true, roster }) => {
                    // A hub gives a connection its priority when it accepts it, and a standby gives none.
                    let url = route.hub_url().filter(|_| is_again);
                    self.route
                        .send_replace(url.map_or(Ok(route.clone()), |url| self.route_to(url))?);
                    self.set_others(roster.standby_urls());
                    self.is_located.store(true, Relaxed);
                    return Ok(());
                }
                Ok(ActiveHub { roster, .. }) => {
                    named.extend(roster.hubs.iter().map(|hub| hub.url()));
                    standby = Some(route.clone());
                }
                Err(error) => failure = Some(error),
            }
            pause = Duration::ZERO;
            asked.push(ask(route, ASKING_PAUSE, true));
        }
        let cause = match (standby, failure) {
            (Some(standby), _) => {
                self.route.send_replace(standby);
                self.set_others(urls);
                return Ok(());
            }
            (None, Some(Error::Unreachable { cause, .. })) => cause,
            (None, Some(Error::TimedOut) | None) => "no hub answers".into(),
            (None, Some(error)) => return Err(error),
        };
        Err(Error::Unreachable { place: urls.join(" or "), cause })
    }

    fn route_to(&self, url: &str) -> Result<Route, Error> {
        self.config
            .clone()
            .map_or(Ok(self.route()), |config| Route::tls(&[], url, config, IDLE_TIMEOUT))
    }
}

pub fn taken_over() -> Error {
    Error::Broken("another hub has taken over".into())
}

async fn question(route: &Route, query: &ActiveHubQuery) -> Result<ActiveHub, Error> {
    let patience = Duration::from_secs(query.wait.unwrap_or(0)) + CONNECT_TIMEOUT;
    let response = route.send(route.get(ACTIVE_HUB_PATH)?.query(query).timeout(patience)).await?;
    route.read(route.require_success(response).await?).await
}
