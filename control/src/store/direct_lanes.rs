//! The lanes of direct Links, as the ledger of leases needs them after a restart.

use serde::{Deserialize, Serialize};
use smm_model::LinkKey;
use smm_model::direct::Lane;
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

/// Each pair is of the source and the target.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneRow {
    pub key: LinkKey,
    pub record: Option<Uuid>,
    pub owes_cut: [bool; 2],
    pub is_cut_off: [bool; 2],
    pub is_unsettled: bool,
}

impl Db<'_> {
    pub fn lanes(&self) -> Result<Vec<(Lane, LaneRow)>> {
        self.all("SELECT lane, state FROM direct_lanes ORDER BY lane", [], |row| {
            Ok((row.json(0)?, row.json(1)?))
        })
    }

    /// One with no row is deleted.
    pub fn put_lanes(&self, lanes: &[(Lane, Option<LaneRow>)]) -> Result<()> {
        for (lane, row) in lanes {
            let lane = serde_json::to_string(lane)?;
            match row {
                Some(row) => self.run(
                    "INSERT INTO direct_lanes VALUES (?1, ?2) ON CONFLICT (lane) DO UPDATE SET state = ?2",
                    (lane, serde_json::to_string(row)?),
                )?,
                None => self.run("DELETE FROM direct_lanes WHERE lane = ?1", [lane])?,
            };
        }
        Ok(())
    }
}
