//! Trading a code for a certificate.

use serde_json::json;
use smm_api::{Certificate, Role};
use uuid::Uuid;

use super::change::Change;
use super::nodes;
use crate::error::Result;
use crate::identity::codes::{Application, Registrar, invalid_code};
use crate::identity::origins;
use crate::store::Author;

/// Spends the code. The keys that spent it get the same certificate again; no others get any.
pub fn enrol(
    change: &mut Change<'_>,
    registrar: &Registrar<'_>,
    application: &Application,
) -> Result<(Role, Certificate)> {
    let (code, name) = (application.check(change)?, &application.name);
    let rights =
        change.identity(application.wireguard.is_some(), name)?.ok_or_else(invalid_code)?.rights;
    if let Some((_, certificate)) = code.used {
        return Ok((rights.role, certificate));
    }
    if rights.role != Role::Agent {
        origins::refuse_quarantined(change, change.by.origin)?;
    }
    let enrolment = Uuid::new_v4();
    let certificate = registrar.certify(&rights, enrolment, &application.key, change.now)?;
    let (token, keys) = application.hashes();
    change.spend_code(token.as_ref(), &rights, keys.as_ref(), enrolment, &certificate)?;
    change.note_use(enrolment, change.by.origin)?;
    change.by = Author { actor: rights.actor(), ..change.by.clone() };
    if let Some(key) = application.wireguard {
        nodes::activate(change, &registrar.mesh, name, key)?;
        change.set_online(name, Some(false))?;
    }
    change.announce("identity.enrolled", "identity.enroll", name, json!({"role": rights.role}))?;
    Ok((rights.role, certificate))
}
