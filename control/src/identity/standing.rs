//! Whether the CA that signed a certificate still counts. A connection may outlast that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, Kind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    /// It is being replaced.
    Outgoing,
    Retired,
}

/// The hub's first CA has the number 0.
#[derive(Debug, Default)]
pub(super) struct Generations {
    current: AtomicUsize,
    oldest_accepted: AtomicUsize,
}

#[derive(Clone, Debug, Default)]
pub struct SignedBy {
    pub(super) generation: usize,
    pub(super) all: Arc<Generations>,
}

impl Generations {
    pub(super) fn set(&self, current: usize, has_outgoing: bool) {
        self.oldest_accepted.store(current.saturating_sub(has_outgoing.into()), Ordering::SeqCst);
        self.current.store(current, Ordering::SeqCst);
    }
}

impl SignedBy {
    pub fn standing(&self) -> Standing {
        match self.generation {
            own if own < self.all.oldest_accepted.load(Ordering::SeqCst) => Standing::Retired,
            own if own < self.all.current.load(Ordering::SeqCst) => Standing::Outgoing,
            _ => Standing::Current,
        }
    }

    /// `remedy` says how its holder gets another certificate.
    pub fn require_accepted(&self, remedy: &str) -> Result<()> {
        if self.standing() != Standing::Retired {
            return Ok(());
        }
        let detail = "this certificate is from a CA that the hub has replaced";
        Err(Error::new(Kind::CertificateRetired, detail).hint(remedy))
    }
}
