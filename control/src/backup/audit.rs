//! A restore takes the policy back, but not the record of who did what.

use std::path::Path;

use anyhow::Result;
use smm_model::Time;

use crate::store::{Store, Witness};

/// Gives the restored database the records of the one that it replaces. Says what is lost, if any are,
/// and whether that one could be read.
pub fn carry_over(
    present: &Result<Store>,
    restored: &Store,
    mesh_folder: &Path,
) -> Result<(Option<String>, bool)> {
    let acknowledged = Witness::read(mesh_folder).map_or(0, |witness| witness.acknowledged());
    let merged = present.as_ref().map_err(|cause| format!("{cause:#}")).and_then(|present| {
        present
            .read(|other| restored.write(|db| db.merge_audit(other)))
            .map_err(|cause| cause.detail)
    });
    let first = restored.read(|db| db.newest_record())? + 1;
    let (lost, last_used) = match &merged {
        Ok(()) if acknowledged < first => (None, acknowledged),
        Ok(()) => {
            let lost = format!(
                "audit records {first} to {acknowledged} are lost: the database that is replaced lacks them"
            );
            (Some(lost), acknowledged)
        }
        Err(cause) => {
            let lost = format!(
                "any audit records since the backup are lost: the database that is replaced cannot be read ({cause})"
            );
            // On a new machine nothing says how many there were, but there were fewer than milliseconds.
            let unknown = Time::now().millis().cast_unsigned();
            (Some(lost), if acknowledged > 0 { acknowledged } else { unknown })
        }
    };
    restored.write(|db| db.number_records_after(last_used))?;
    Ok((lost, merged.is_ok()))
}
