use smm_api::Pair;

use super::Db;
use super::row::Columns;
use crate::error::Result;

impl Db<'_> {
    /// By source and target.
    pub fn pairs(&self, skipped: u64, limit: u32) -> Result<Vec<Pair>> {
        // SQLite takes a bare column from the row that `min` picks.
        let sql = "SELECT source, target, count(*), sum(actual = 'Active'),
                       sum(actual IN ('Connecting', 'Disconnecting', 'Failed', 'Partial')),
                       protocol || '/' || min(port)
                   FROM policies INDEXED BY policies_open WHERE open
                   GROUP BY source, target ORDER BY source, target LIMIT ?2 OFFSET ?1";
        self.all(sql, (skipped, limit), |row| {
            Ok(Pair {
                source_node_id: row.parsed(0)?,
                target_node_id: row.parsed(1)?,
                links: row.get(2)?,
                open: row.get(3)?,
                drifted: row.get(4)?,
                first_port: row.get(5)?,
            })
        })
    }
}
