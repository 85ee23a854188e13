//! A simulated agent's leases. It asks as a real one does, and has no tunnel or table behind its word.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use smm_api::{DirectStanding, Lease, LeaseAsk, LeaseTerms, Offer, PathReport};
use smm_client::Client;
use smm_daemon::wireguard::PrivateKey;
use smm_lab::Underlay;
use tokio::sync::Notify;

/// No host of the lab is on this port of its switch.
const VACANT: u8 = 250;

/// Over all of a fleet's agents.
#[derive(Default)]
pub struct Tally {
    /// The Links in the terms that they hold. One between two of them counts twice.
    links: AtomicUsize,
    /// The leases that came with no new terms.
    renewals: AtomicUsize,
}

impl Tally {
    pub fn links(&self) -> usize {
        self.links.load(Ordering::Relaxed)
    }

    pub fn renewals(&self) -> usize {
        self.renewals.load(Ordering::Relaxed)
    }
}

/// It begins once `is_direct` is notified, and ends only by failing.
pub async fn live(
    client: Client,
    agent: usize,
    is_direct: Arc<Notify>,
    tally: Arc<Tally>,
) -> Result<()> {
    is_direct.notified().await;
    let place = (Underlay::address(VACANT), 20_000 + u16::try_from(agent)?).into();
    let offer = Offer { key: PrivateKey::generate().public(), candidates: vec![place] };
    let standing = |terms: &LeaseTerms| DirectStanding {
        offer: Some(offer.clone()),
        paths: Vec::from_iter(terms.links.iter().map(|link| PathReport {
            from: link.lane.from,
            to: link.lane.to,
            detour: None,
            endpoint: Some(place),
        })),
        ..DirectStanding::default()
    };
    let (mut ask, mut held) = (LeaseAsk::default(), 0);
    loop {
        let mut answer = client.post_for_stream("/api/v1/agent/lease", &ask).await?;
        let Lease { version, terms, .. } = answer.next().await?.context("there is no lease")?;
        match &terms {
            Some(terms) => {
                tally.links.fetch_add(terms.links.len(), Ordering::Relaxed);
                tally
                    .links
                    .fetch_sub(std::mem::replace(&mut held, terms.links.len()), Ordering::Relaxed);
            }
            None => _ = tally.renewals.fetch_add(1, Ordering::Relaxed),
        }
        ask = LeaseAsk { installed: Some(version), standing: terms.as_ref().map(standing) };
        answer.next::<Lease>().await?;
    }
}
