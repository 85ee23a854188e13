//! The requests of one command, which are granted together or not at all.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{Stream, StreamExt};
use smm_api::AccessRequest;
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, note};
use tokio::time::{Instant, sleep, timeout};

use super::follower::{Follower, ending, is_being_applied, is_usable, standing};
use crate::hosts;
use crate::local::Wish;
use crate::settings::Settings;

const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(5);
const NAME_PATIENCE: Duration = Duration::from_secs(3);

/// When it is dropped, the agent withdraws every lease, and every awaited request that is not kept.
pub struct Group(Vec<Follower>);

impl Group {
    pub fn new(wishes: impl IntoIterator<Item = Wish>, limit: Option<Lifetime>) -> Self {
        Self(wishes.into_iter().map(|wish| Follower::new(wish, limit)).collect())
    }

    /// The hub's first answer to each.
    pub async fn ask(&mut self) -> Result<Vec<AccessRequest>, Failure> {
        let requests = try_join_all(self.0.iter_mut().map(Follower::next)).await?;
        requests.iter().try_for_each(|request| require_open(request, self.is_alone()))?;
        Ok(requests)
    }

    /// Until the kernel has every Link at once, and the targets' names resolve.
    pub async fn until_open(
        &mut self,
        mut requests: Vec<AccessRequest>,
    ) -> Result<Vec<AccessRequest>, Failure> {
        requests.iter().try_for_each(tell_of_wait)?;
        let is_alone = self.is_alone();
        let mut news =
            stream::select_all(self.0.iter_mut().enumerate().map(|(index, follower)| {
                Box::pin(stream::unfold(follower, move |follower| async move {
                    Some(((index, follower.next().await), follower))
                }))
            }));
        while !requests.iter().all(is_usable)
            && let Some((index, request)) = news.next().await
        {
            requests[index] = request?;
            require_open(&requests[index], is_alone)?;
            tell_of_wait(&requests[index])?;
        }
        let has_names = Settings::load().is_ok_and(|settings| settings.manage_hosts);
        let end = Instant::now() + NAME_PATIENCE;
        for request in requests.iter().filter(|_| has_names) {
            while !hosts::names(&request.target_node_id) && Instant::now() < end {
                sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(requests)
    }

    /// Returns once the agent knows that they are to outlive this process.
    pub async fn keep(&mut self) -> Result<(), Failure> {
        let is_alone = self.is_alone();
        try_join_all(self.0.iter_mut().map(|follower| follower.keep(is_alone))).await.map(drop)
    }

    /// The cause, each time that one of them ends.
    pub fn ends(&mut self) -> impl Stream<Item = String> + Unpin {
        let is_alone = self.is_alone();
        FuturesUnordered::from_iter(self.0.iter_mut().map(|follower| follower.hold(is_alone)))
    }

    pub async fn release(self) {
        if join_all(self.0.into_iter().map(Follower::release)).await.contains(&false) {
            note(
                "warning: the hub was not told that the job has ended; its lease runs out by itself",
            );
        }
    }

    /// Gives the hub a moment to close those that were granted while another was not.
    pub async fn withdraw(self) {
        if !self.is_alone() {
            let released = join_all(self.0.into_iter().map(Follower::release));
            let _ = timeout(WITHDRAWAL_PATIENCE, released).await;
        }
    }

    fn is_alone(&self) -> bool {
        self.0.len() == 1
    }
}

fn require_open(request: &AccessRequest, is_alone: bool) -> Result<(), Failure> {
    match request.state.is_open() {
        true => Ok(()),
        false if is_alone => Err(Failure::new(ending(request, true))),
        false => Err(Failure::new(ending(request, false)).hint("the other requests are withdrawn")),
    }
}

fn tell_of_wait(request: &AccessRequest) -> Result<(), Failure> {
    if !is_usable(request) && !is_being_applied(request) {
        note(&standing(request)?);
    }
    Ok(())
}
