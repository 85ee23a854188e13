//! The targets that a CI job reaches by the Links of its tags, and so need not ask for.

use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{MAX_WAIT_SECONDS, Reach, View, ViewQuery};
use smm_client::Client;
use smm_model::Service;
use tokio::time::sleep;

use crate::local::Wish;

const RETRY: Duration = Duration::from_secs(1);

/// The target's address, if these Links together carry all that is wished for.
pub fn address<'a>(links: impl IntoIterator<Item = &'a Reach>, wish: &Wish) -> Option<Ipv4Addr> {
    let links = Vec::from_iter(links.into_iter().filter(|link| link.target_node_id == wish.target));
    let carried =
        links.iter().filter_map(|link| Some(link.service()?.without(link.except.clone())));
    let missing = Service::new(wish.protocol, wish.port).ok()?.without(carried.flatten());
    links.first().filter(|_| missing.is_empty()).map(|link| link.target_address)
}

/// Returns when the hub has closed one of them or removed the node, with the cause.
pub async fn end(hub: &Client, wishes: &[Wish]) -> String {
    let mut query = ViewQuery { version: None, wait: Some(MAX_WAIT_SECONDS), wide: Some(true) };
    loop {
        let wait = Duration::from_secs(MAX_WAIT_SECONDS);
        match hub.poll::<View>("/api/v1/agent/view", &query, wait).await {
            Ok(view) => match wishes.iter().find(|wish| address(&view.outbound, wish).is_none()) {
                Some(wish) => return format!("a Link to {} is closed", wish.target),
                None => query.version = Some(view.version),
            },
            Err(error) if error.is("identity-revoked") => {
                return "the hub has removed this node".into();
            }
            Err(_) => sleep(RETRY).await,
        }
    }
}
