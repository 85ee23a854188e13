//! The one way to store a change: check the caller and its rights, replay a key, write, and update the Links' records.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smm_api::{MAX_REASON, Preview, Role};
use smm_model::access::Deed;
use smm_model::{ActualState, DesiredState};
use uuid::Uuid;

use super::change::Change;
use super::claims::{self, Claim, Claims};
use super::preview::preview;
use crate::error::{Error, Kind, Result};
use crate::hub::orders::Orders;
use crate::identity::access::Access;
use crate::identity::caller::{Caller, Proof};
use crate::identity::origins;
use crate::reconcile::Work;
use crate::store::{Author, Db, LinkRow, Receipt, Store};

/// Who asks for a change, and on what terms.
#[derive(Clone)]
pub struct Ask {
    pub by: Author,
    /// What the caller has shown, and what the change needs. The hub's own changes have neither.
    rights: Option<(Proof, Access)>,
    /// The idempotency key, and the hash of all that makes two requests the same.
    once: Option<(Uuid, Vec<u8>)>,
    pub(super) patience: Patience,
    /// With this, nothing is stored: the change fails with [`Kind::Previewed`], and leaves its effects here.
    pub preview: Option<Arc<OnceLock<Preview>>>,
}

/// A request's body that may be sent twice.
pub trait Keyed: Serialize {
    fn key(&self) -> Uuid;
    fn reason(&self) -> Option<&str>;
}

/// How far a change waits for the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// It fails unless the kernel shows it.
    UntilConfirmed,
    /// It succeeds once it is stored and converged, however that went.
    UntilTried,
    None,
}

pub struct Outcome<T> {
    pub value: T,
    /// Those that it named or changed, each as it left it.
    pub links: Vec<LinkRow>,
    pub changed: Vec<Uuid>,
    /// The first that was to be open, and that another command closed before the kernel had it.
    pub overtaken: Option<LinkRow>,
}

impl Outcome<serde_json::Value> {
    pub fn typed<T: DeserializeOwned>(self) -> Result<Outcome<T>> {
        let Self { value, links, changed, overtaken } = self;
        Ok(Outcome { value: serde_json::from_value(value)?, links, changed, overtaken })
    }
}

impl Ask {
    pub fn by_caller(caller: &Caller, origin: Option<IpAddr>, needs: Access) -> Self {
        let author = Author { origin, ..Author::named(&caller.actor) };
        Self { rights: Some((caller.proof.clone(), needs)), ..Self::by(author) }
    }

    /// For the hub's own changes, and for those whose work checks the caller itself.
    pub fn by(author: Author) -> Self {
        Self {
            by: author,
            rights: None,
            once: None,
            patience: Patience::UntilConfirmed,
            preview: None,
        }
    }

    /// Does it at most once for the body's key. `subject` is what the route's path names, or `()`.
    pub fn once(mut self, name: &str, subject: impl Serialize, body: &impl Keyed) -> Result<Self> {
        let request = match serde_json::to_value(subject)? {
            serde_json::Value::Null => serde_json::to_vec(&(&self.by.actor, (name, body)))?,
            subject => serde_json::to_vec(&(&self.by.actor, (name, subject, body)))?,
        };
        self.once = Some((body.key(), digest(&SHA256, &request).as_ref().into()));
        self.because(body.reason())
    }

    pub fn because(mut self, reason: Option<&str>) -> Result<Self> {
        self.by.reason = reason.unwrap_or_default().into();
        match self.by.reason.chars().count() {
            ..=MAX_REASON => Ok(self),
            length => Err(Error::invalid(format!(
                "a reason has at most {MAX_REASON} characters, not {length}"
            ))),
        }
    }

    pub fn waiting(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    /// Checks the identity again, so that a slow body cannot carry a request past a revocation.
    pub fn check_caller(&self, store: &Store) -> Result<()> {
        match &self.rights {
            // A user on the socket needs no database, so that they can still cut.
            None | Some((Proof::Local(_), _)) => Ok(()),
            Some(_) => store.read(|db| self.admit(db).map(drop)),
        }
    }

    /// As `Change::claim`, for a command that acts before its transaction.
    pub fn check_claims(
        &self,
        store: &Store,
        claims: impl FnOnce(&Db<'_>, &str) -> Claims,
    ) -> Result<()> {
        match &self.rights {
            None | Some((Proof::Local(_), _)) => Ok(()),
            Some((proof, _)) => store.read(|db| claims::check(db, &proof.check(db)?, claims)),
        }
    }

    fn admit(&self, db: &Db<'_>) -> Result<Option<Caller>> {
        let Some((proof, needs)) = &self.rights else { return Ok(None) };
        let caller = proof.check(db)?;
        needs.admit(&caller)?;
        origins::refuse_quarantined(db, self.by.origin.filter(|_| caller.role == Role::Operator))?;
        Ok(Some(caller))
    }

    /// All of `work` is stored, or none of it. Also gives what is left for the reconciler.
    pub fn commit<T: Serialize + DeserializeOwned>(
        &self,
        store: &Store,
        orders: &Orders,
        work: impl FnOnce(&mut Change<'_>) -> Result<T>,
    ) -> Result<(Outcome<T>, Work)> {
        let (mut board, scratch) =
            (None, self.preview.as_ref().map(|_| Orders::new(Duration::ZERO)));
        let orders = scratch.as_ref().unwrap_or(orders);
        let stored = store.write(|db| {
            let caller = self.admit(db)?;
            let (by, (links, changed, redecided, peers)) = (self.by.clone(), Default::default());
            let mut change = Change {
                db,
                by,
                caller,
                has_claimed: false,
                orders,
                board: &mut board,
                links,
                changed,
                redecided,
                peers,
            };
            if let Some(earlier) = self.replay(&change)? {
                return Ok(earlier);
            }
            let value = work(&mut change)?;
            if let Some(needed @ [_, ..]) = self.rights.as_ref().map(|(_, access)| access.rights())
                && !change.has_claimed
            {
                change.claim(|_, _| Ok(vec![Claim(needed, Deed::Anything)]))?;
            }
            change.update_links()?;
            if let Some(place) = &self.preview {
                let _ = place.set(store.read(|before| preview(before, &change))?);
                return Err(Error::new(Kind::Previewed, "nothing was changed"));
            }
            let (links, peers) = (Vec::from_iter(change.links.into_values()), change.peers);
            let ids = Vec::from_iter(links.iter().map(|link| link.id));
            let changed = ids.iter().copied().filter(|id| change.changed.contains(id)).collect();
            let receipt = Receipt { ids, changed, peers };
            if let Some((key, fingerprint)) = &self.once {
                db.remember(*key, fingerprint, &serde_json::to_string(&value)?, &receipt)?;
            }
            Ok((value, links, receipt))
        });
        if let Some(board) = board {
            orders.put_back(board, stored.is_ok(), store);
        }
        let (value, links, Receipt { changed, peers, .. }) = stored?;
        let is_closing = |link: &LinkRow| {
            link.desired == DesiredState::Disabled || link.actual == ActualState::Disconnecting
        };
        let keys = links.iter().map(|link| link.key.clone()).collect();
        let work = Work { keys, peers, closes: links.iter().any(is_closing), full_pass: false };
        Ok((Outcome { value, links, changed, overtaken: None }, work))
    }

    /// A result names objects rather than copies them, so that a replay shows them as they are now.
    fn replay<T: DeserializeOwned>(
        &self,
        change: &Change<'_>,
    ) -> Result<Option<(T, Vec<LinkRow>, Receipt)>> {
        let (Some((key, fingerprint)), None) = (&self.once, &self.preview) else { return Ok(None) };
        let Some((earlier, result, receipt)) = change.recall(*key)? else { return Ok(None) };
        if earlier != *fingerprint {
            return Err(key_reused(*key));
        }
        // An ephemeral node takes its records with it.
        let links = receipt.ids.iter().map(|id| change.link(*id));
        let links = links
            .filter(|it| !it.as_ref().is_err_and(|it| it.kind == Kind::UnknownLink))
            .collect::<Result<_>>()?;
        Ok(Some((serde_json::from_str(&result)?, links, receipt)))
    }
}

pub(super) fn key_reused(key: Uuid) -> Error {
    let detail = format!("the idempotencyKey {key} was used for another request");
    Error::new(Kind::IdempotencyKeyReused, detail).hint("send a new UUID with each new request")
}

macro_rules! keyed {
    ($($body:ident),*; $($without_reason:ident),*) => {
        $(keyed!($body, |body| body.reason.as_deref());)*
        $(keyed!($without_reason, |_body| None);)*
    };
    ($type:ident, |$body:ident| $reason:expr) => {
        impl Keyed for smm_api::$type {
            fn key(&self) -> Uuid {
                self.idempotency_key
            }

            fn reason(&self) -> Option<&str> {
                let $body = self;
                $reason
            }
        }
    };
}

keyed!(
    AddGrant, AddKey, AddTrust, ApplyPlan, Approve, Cascade, ChangeLinks, ChangeTags, CreateLink,
    DisableLinks, Mutation, Quarantine, Reenroll, Rename, RevokeKey, RollRestart, SteerOrder; AddDevice, AddNode, EnrollDevice
);
keyed!(AddHub, AddLogin, MapGroup, RevokeLogin, RotateLogin, SetSso, UnmapGroup;);
