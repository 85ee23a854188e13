//! The state of the CA, and of its rotation.

use smm_api::{CaRotation, CaStatus, KeyKind, KeyStatus};
use smm_model::Time;
use smm_model::check::Check;
use smm_model::mesh::files;
use smm_model::text::without_bom;

use crate::error::Result;
use crate::hub::Hub;

pub fn status(hub: &Hub) -> Result<CaStatus> {
    let cas = hub.authority.file();
    hub.store.read(|db| {
        let moves = cas.outgoing.as_ref().map(|old| {
            let (moved, waiting) = db.moves()?;
            Result::Ok(CaRotation { old_fingerprint: old.fingerprint(), moved, waiting })
        });
        let old_keys = db.keys()?.into_iter().filter(|key| {
            key.id.kind == KeyKind::Key
                && Some(key.created_at) <= cas.rotated_at
                && matches!(key.status(db.now), KeyStatus::Active | KeyStatus::Suspended)
        });
        Ok(CaStatus {
            fingerprint: cas.current.fingerprint(),
            certificate_pem: cas.current.pem.clone(),
            rotated_at: cas.rotated_at,
            rotation: moves.transpose()?,
            old_keys: old_keys.map(|key| key.id.name).collect(),
        })
    })
}

/// None for a hub that has its first CA.
pub fn checks(hub: &Hub) -> Result<Vec<Check>> {
    const NAME: &str = "ca";
    let Some(changed_at) = hub.authority.file().changed_at else { return Ok(Vec::new()) };
    let mut checks = vec![match status(hub)?.rotation.map(|it| it.waiting.len()) {
        None => Check::ok(NAME, format!("its rotation was finished at {changed_at:.0}")),
        Some(0) => {
            let detail = "all have moved to the new CA, and the old one is still accepted";
            Check::warning(NAME, detail, "smm ca finish")
        }
        Some(waiting) => {
            let detail = format!("a rotation is under way, with {waiting} yet to move");
            Check::warning(NAME, detail, "smm ca status")
        }
    }];
    let last = smm_daemon::file::read(&hub.folder.0.join(files::LAST_BACKUP))?;
    if last.and_then(|it| without_bom(&it).trim().parse::<Time>().ok()) < Some(changed_at) {
        let detail = "there has been no backup since the CA changed";
        checks.push(Check::warning(NAME, detail, "sudo smm-control backup"));
    }
    Ok(checks)
}
