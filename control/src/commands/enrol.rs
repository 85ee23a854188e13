//! Trading a code, a key or a token for a certificate.

use std::time::Duration;

use serde_json::json;
use smm_api::{Certificate, FIRST_LABEL, KeyName, Role};
use smm_model::Time;
use uuid::Uuid;

use super::change::Change;
use super::nodes::{self, lookup};
use super::{keys, logins};
use crate::error::{Error, Kind, Result};
use crate::identity::codes::{Application, Registrar, hash, invalid_code};
use crate::identity::job_tokens::Proven;
use crate::identity::origins;
use crate::store::{Author, Db, KeyRow, LoginTerms, NewLogin, NodeState, Origin, Principal};

/// Spends the code. The keys that spent it get the same certificate again; no others get any.
pub fn enrol(
    change: &mut Change<'_>,
    registrar: &Registrar<'_>,
    application: &Application,
) -> Result<(Role, Certificate)> {
    let (code, name) = (application.check(change)?, &application.name);
    let identity =
        change.identity(application.wireguard.is_some(), name)?.ok_or_else(invalid_code)?;
    let principal = &identity.principal;
    if let Some((_, certificate)) = code.used {
        return Ok((principal.role, certificate));
    }
    if principal.role != Role::Agent {
        origins::refuse_quarantined(change, change.by.origin)?;
    }
    let terms = code.terms.unwrap_or(LoginTerms::labelled(FIRST_LABEL.parse()?));
    logins::make_room(change, &identity, &terms)?;
    let left = terms.ends_by.map(|end| end.since(change.now));
    let lifetime = principal.lifetime.map(|life| life.min(left.unwrap_or(life)));
    let (enrolment, certified) = (Uuid::new_v4(), Principal { lifetime, ..principal.clone() });
    let certificate = registrar.certify(&certified, enrolment, &application.key, change.now)?;
    let (token, keys) = application.hashes();
    change.spend_code(token.as_ref(), principal, keys.as_ref(), &certificate)?;
    change.insert_login(&NewLogin {
        enrolment,
        is_agent: principal.role == Role::Agent,
        name,
        label: &terms.label,
        expires_at: certificate.expires_at,
        added_by: terms.handed_out_by.as_deref().or(code.issued_by.as_deref()),
        added_from: terms.asked_from.as_ref(),
    })?;
    change.note_use(enrolment, change.by.origin)?;
    if registrar.authority.file().outgoing.is_some() {
        change.note_move(enrolment, true)?;
    }
    change.by = Author { actor: principal.actor(), ..change.by.clone() };
    if let Some(key) = application.wireguard {
        nodes::activate(change, &registrar.mesh, name, key)?;
        change.set_online(name, Some(false))?;
    }
    let mut details = json!({"role": principal.role});
    if principal.role != Role::Agent {
        details["device"] = json!(terms.label);
    }
    change.announce("identity.enrolled", "identity.enroll", name, details)?;
    Ok((principal.role, certificate))
}

/// For a machine with a reusable key.
pub fn by_key(
    change: &mut Change<'_>,
    registrar: &Registrar<'_>,
    id: &KeyName,
    secret: &str,
    application: &Application,
) -> Result<Certificate> {
    match check_key(change, id, secret, application)? {
        Some(key) => {
            let origin =
                Origin { key: Some(id.clone()), is_ephemeral: key.ephemeral, ..Origin::default() };
            admit(change, registrar, key, &origin, application)
        }
        None => Ok(enrol(change, registrar, application)?.1),
    }
}

/// For a CI job, whose token is good once.
pub fn by_token(
    change: &mut Change<'_>,
    registrar: &Registrar<'_>,
    id: &KeyName,
    proven: Proven,
    application: &Application,
) -> Result<Certificate> {
    if is_repeat(change, application)? {
        return Ok(enrol(change, registrar, application)?.1);
    }
    let trust = change.key(id)?.filter(|it| it.trust.as_ref() == Some(&proven.trust));
    let trust = keys::require_usable(change, trust.ok_or_else(|| keys::unknown(id))?)?;
    if change.is_token_used(proven.hash.as_ref(), proven.issued_at)? {
        let error = Error::new(
            Kind::TokenUsed,
            "this token has been used already, or is from before the hub was restored",
        );
        return Err(error.hint("each join needs a token of its own"));
    }
    change.use_token(proven.hash.as_ref(), proven.expires_at)?;
    let ends_at = Some(change.now + Duration::from_secs(proven.trust.max_seconds));
    let origin =
        Origin { key: Some(id.clone()), job: Some(proven.job), is_ephemeral: true, ends_at };
    admit(change, registrar, trust, &origin, application)
}

/// Only reads, so that bad keys never hold up a writer. `None` if this machine has joined by it already.
pub fn check_key(
    db: &Db<'_>,
    id: &KeyName,
    secret: &str,
    application: &Application,
) -> Result<Option<KeyRow>> {
    let key = db.key(id)?.filter(|key| key.token_hash.as_deref() == Some(hash(secret).as_ref()));
    let unknown = || {
        Error::new(Kind::InvalidCode, "this key is not known here")
            .hint("`smm key add` on the hub prints one")
    };
    let key = key.ok_or_else(unknown)?;
    (!is_repeat(db, application)?).then(|| keys::require_usable(db, key)).transpose()
}

/// Each join leaves a spent code, by which a machine whose answer was lost can ask again.
fn is_repeat(db: &Db<'_>, application: &Application) -> Result<bool> {
    match application.check(db) {
        Err(error) if error.is_store_failure() => Err(error),
        checked => Ok(checked.is_ok()),
    }
}

fn admit(
    change: &mut Change<'_>,
    registrar: &Registrar<'_>,
    key: KeyRow,
    origin: &Origin,
    application: &Application,
) -> Result<Certificate> {
    let (name, principal) = (&application.name, Principal::of_agent(application.name.clone()));
    if change.is_name_taken(name)? {
        let leaves = change
            .node(name)?
            .is_some_and(|it| it.origin.is_ephemeral || it.state == NodeState::Removing);
        let error = match leaves {
            true => Error::new(
                Kind::NameInUse,
                format!("the name {name} is taken, by a node that goes once it is silent"),
            ),
            false => Error::new(
                Kind::NameTaken,
                format!(
                    "the name {name} is taken: a node has it, or a permit, a grant or the policy file names it"
                ),
            ),
        };
        return Err(error.hint("join with another --name; the key is still good"));
    }
    change.by.actor = format!("{}:{}", key.id.kind, key.id.name);
    nodes::reserve(change, &registrar.mesh, name, origin, None)?;
    nodes::give_tags(change, vec![lookup::require(change, name)?], &key.tags)?;
    change.put_key(&KeyRow { uses: key.uses + 1, ..key })?;
    change.invite(&principal)?;
    change.insert_code(
        application.hashes().0.as_ref(),
        &principal,
        Time::MAX,
        &change.by.actor,
        None,
    )?;
    let (_, certificate) = enrol(change, registrar, application)?;
    change.require_room(0).map(|()| certificate)
}
