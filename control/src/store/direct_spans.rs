//! What the history of access says of direct permits.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use smm_model::{NodeId, Time};

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

const IS_DIRECT: &str = "ends_at > ?2 AND began_at <= ?3 AND permit -> 'direct' = 'true'";

impl Db<'_> {
    /// Of the direct spans to whichever node had this address in this time: that node's name, the
    /// first beginning and the last end.
    pub fn direct_spans_to(
        &self,
        address: Ipv4Addr,
        since: Time,
        until: Time,
    ) -> Result<Option<(NodeId, Time, Time)>> {
        let Some(holder) = self.holder_of(address, until)?.or(self.holder_of(address, since)?)
        else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT min(began_at), max(ends_at) FROM access_spans INDEXED BY access_spans_link
             WHERE target IN (SELECT value FROM json_each(?1)) AND {IS_DIRECT}"
        );
        let names = serde_json::to_string(&self.names_of_node(&holder.node)?)?;
        let times = self.one(&sql, (names, since.millis(), until.millis()), |row| {
            Ok(row.optional_time(0)?.zip(row.optional_time(1)?))
        })?;
        Ok(holder.node.name.zip(times.flatten()).map(|(name, (first, last))| (name, first, last)))
    }

    /// Whether a direct permit has held a Link open between the two, either way, since then.
    pub fn were_direct_peers(&self, ends: [&BTreeSet<NodeId>; 2], since: Time) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM access_spans INDEXED BY access_spans_link
             WHERE target IN (SELECT value FROM json_each(?1))
               AND source IN (SELECT value FROM json_each(?4)) AND {IS_DIRECT} LIMIT 1"
        );
        let [one, other] = ends.map(|names| serde_json::json!(names).to_string());
        let has_any = |target, source| {
            let values = (target, since.millis(), self.now.millis(), source);
            self.one(&sql, values, |_| Ok(())).map(|found| found.is_some())
        };
        Ok(has_any(&one, &other)? || has_any(&other, &one)?)
    }
}
