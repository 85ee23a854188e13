//! Replacing the CA. A command stores the step, and [`catch_up`] has `ca.pem` take it.

use serde_json::json;
use smm_api::{CertificateHolder, FinishRotation};
use uuid::Uuid;

use super::ask::Keyed;
use super::change::Change;
use super::logins;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::ca_file::CaFile;
use crate::identity::caller::{Caller, Proof};
use crate::identity::standing::Standing;
use crate::store::{Db, RotationStep};

const MOST_NAMED: usize = 10;

/// Gives whether no rotation was under way.
pub fn start(change: &Change<'_>, cas: &CaFile) -> Result<bool> {
    let old = cas.current.fingerprint();
    if cas.outgoing.is_some() || change.rotation_step(&old)?.is_some() {
        return Ok(false);
    }
    change.start_rotation(&old)?;
    change.announce("ca.rotation-started", "ca.rotate", "mesh", json!({"oldFingerprint": old}))?;
    Ok(true)
}

/// Gives those whom it locks out, or `None` if no rotation was under way.
pub fn finish(
    change: &mut Change<'_>,
    cas: &CaFile,
    force: bool,
) -> Result<Option<Vec<CertificateHolder>>> {
    let Some(old) = cas.outgoing.as_ref().map(|old| old.fingerprint()) else { return Ok(None) };
    if change.rotation_step(&old)? == Some(RotationStep::Finished) {
        return Ok(None);
    }
    let (_, waiting) = change.moves()?;
    let names = Vec::from_iter(waiting.iter().map(ToString::to_string));
    if !force && !names.is_empty() {
        let (first, rest) = names.split_at(names.len().min(MOST_NAMED));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let detail = format!("these have yet to move to the new CA: {}{more}", first.join(", "));
        return Err(Error::new(Kind::RotationIncomplete, detail)
            .hint("`smm ca status` says how each moves; --force locks them out"));
    }
    change.finish_rotation(&old)?;
    for login in change.unmoved_logins()? {
        logins::revoke(change, &login)?;
    }
    let details = json!({"oldFingerprint": old, "lockedOut": names});
    change.announce("ca.rotation-finished", "ca.finish", "mesh", details).map(|()| Some(waiting))
}

/// Takes the step that is stored, if `ca.pem` has yet to.
pub fn catch_up(hub: &Hub) -> Result<()> {
    if hub.store.read(|db| due_step(db, &hub.authority.file()))?.is_none() {
        return Ok(());
    }
    // While it holds the writer, no code is made and no other step is taken.
    hub.store.write(|db| {
        let written = match due_step(db, &hub.authority.file())? {
            Some(RotationStep::Started) => {
                hub.authority.rewrite(|it| CaFile::with_new_ca(it, db.now))
            }
            Some(RotationStep::Finished) => {
                hub.authority.rewrite(|it| CaFile::without_outgoing(it, db.now))
            }
            None => Ok(()),
        };
        written.map_err(|cause| {
            Error::internal(format!("the CA has not changed yet: {cause:#}"))
                .hint("the step is stored, and control takes it as soon as it can write that file")
        })
    })?;
    hub.store.wake_streams();
    Ok(())
}

/// Only a certificate in use shows that its holder has stored it. The request does not wait for this.
pub fn note_certificate(hub: &Hub, caller: &Caller) {
    let Proof::Certificate(presented) = &caller.proof else { return };
    if hub.authority.file().outgoing.is_none() {
        return;
    }
    let (hub, presented) = (hub.in_background(), presented.clone());
    let note = move |hub: &Hub| {
        let (id, is_new) =
            (presented.enrolment, || presented.signed_by.standing() == Standing::Current);
        match hub.store.read(|db| db.has_moved(id))? == is_new() {
            true => Ok(()),
            false => hub.store.write(|db| db.note_move(id, is_new())),
        }
    };
    tokio::spawn(async move { hub.run(note).await });
}

impl Keyed for FinishRotation {
    fn key(&self) -> Uuid {
        self.idempotency_key
    }

    fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

fn due_step(db: &Db<'_>, cas: &CaFile) -> Result<Option<RotationStep>> {
    let (old, next) = match &cas.outgoing {
        Some(old) => (old, RotationStep::Finished),
        None => (&cas.current, RotationStep::Started),
    };
    Ok(db.rotation_step(&old.fingerprint())?.filter(|step| *step == next))
}
