//! Permits, wherever each kind is kept.

use smm_model::access::{Pattern, Permit};
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::journal::Author;
use super::row::{Columns, KEY, SELECTING, fields};
use super::values::{self, Params, Row};
use crate::error::Result;

const OPERATORS: &str = "
    SELECT source, target, protocol, port, id, 'operator', owner, NULL, CAST(NULL AS BIGINT),
           reason, created_at, ends_at, serial, NULL, direct
    FROM permits WHERE NOT set_aside";
const JOBS: &str = "
    SELECT source, target, protocol, port, id, 'request', local_user || '@' || source, decided_by,
           CAST(NULL AS BIGINT),
           reason, created_at, ends_at, serial, NULL, direct
    FROM requests WHERE open AND state = 'approved'";
const FILE: &str = "
    SELECT source, target, protocol, port, concat_ws(':', iif(file = 'default', 'file', 'file.' || file), source, target, protocol, port), 'file',
           owner, NULL, revision, iif(reason = '', apply_reason, reason), created_at, ends_at, CAST(0 AS BIGINT), file, direct";

impl Db<'_> {
    /// The live ones that name a node at either end, or all.
    pub fn permits(&self, node: Option<&NodeId>) -> Result<Vec<Permit>> {
        let Some(node) = node else { return self.live_permits("true", []) };
        let of = |end| self.live_permits(end, [node.as_str()]);
        Ok([of("source = ?1")?, of("target = ?1")?].concat())
    }

    /// Those with just these ends and this service.
    pub fn permits_on(&self, pattern: impl Into<Pattern>) -> Result<Vec<Permit>> {
        self.live_permits(KEY, fields(pattern))
    }

    /// The operators' that have a tag or `*`.
    pub fn selecting_permits(&self) -> Result<Vec<Permit>> {
        self.live(&format!("{OPERATORS} AND {SELECTING}"), [])
    }

    /// All, with the file's entries as they were written in place of the Links that they select.
    pub fn written_permits(&self) -> Result<Vec<Permit>> {
        let sql = format!(
            "{OPERATORS} UNION ALL {JOBS} UNION ALL {FILE} FROM file_links WHERE in_force AND NOT selected
             UNION ALL {FILE} FROM file_patterns WHERE in_force"
        );
        self.live(&sql, [])
    }

    pub fn find_permit(&self, id: &str) -> Result<Option<Permit>> {
        let mut found = self.live_permits("id = ?1", [id])?;
        found.extend(self.live(&format!("{FILE} FROM file_patterns WHERE in_force"), [])?);
        Ok(found.into_iter().find(|permit| permit.id == id))
    }

    /// Makes or restates the author's own. One that is live keeps its id, and its reason unless there is a new one.
    pub fn put_permit(
        &self,
        pattern: &Pattern,
        by: &Author,
        ends_at: Option<Time>,
        serial: u64,
        is_direct: bool,
    ) -> Result<String> {
        let sql = "INSERT INTO permits AS old VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, false, ?, ?)
                   ON CONFLICT (source, target, protocol, port, owner) DO UPDATE SET
                   id = iif(old.ends_at <= excluded.created_at OR old.set_aside, excluded.id, old.id),
                   reason = iif(excluded.reason <> '' OR old.ends_at <= excluded.created_at OR old.set_aside,
                                excluded.reason, old.reason),
                   created_at = excluded.created_at, ends_at = excluded.ends_at, set_aside = false,
                   serial = excluded.serial, direct = excluded.direct
                   RETURNING id";
        let ((source, target, protocol, port), id) = (fields(pattern), Uuid::new_v4().to_string());
        let (now, end) = (self.now.millis(), ends_at.map(Time::millis));
        let row = (
            source, target, protocol, port, &by.actor, id, &by.reason, now, end, serial, is_direct,
        );
        self.redecide_paths(&pattern.into())?;
        Ok(self.one(sql, row, |row| row.get(0))?.unwrap_or_default())
    }

    /// For an operator's, as is [`Self::delete_permit`].
    pub fn shorten_permit(&self, permit: &Permit, end: Time) -> Result<()> {
        self.run("UPDATE permits SET ends_at = ?2 WHERE id = ?1", (&permit.id, end.millis()))?;
        self.redecide_paths(&permit.paths)
    }

    pub fn delete_permit(&self, permit: &Permit) -> Result<()> {
        self.run("DELETE FROM permits WHERE id = ?1", [&permit.id])?;
        self.redecide_paths(&permit.paths)
    }

    /// Greater than that of any permit or disable so far.
    pub fn next_serial(&self) -> Result<u64> {
        let serial = self.counter("serial")? + 1;
        self.set_counter("serial", serial).map(|()| serial)
    }

    /// For each set of values.
    pub(super) fn live_permits_of_each(
        &self,
        condition: &str,
        each: impl IntoIterator<Item: Params>,
    ) -> Result<Vec<Vec<Permit>>> {
        let mut all = self.all_of_each(&permits_where(condition), each, permit)?;
        all.iter_mut().for_each(|permits| permits.retain(|permit| permit.is_live(self.now)));
        Ok(all)
    }

    fn live_permits(&self, condition: &str, values: impl Params) -> Result<Vec<Permit>> {
        self.live(&permits_where(condition), values)
    }

    fn live(&self, sql: &str, values: impl Params) -> Result<Vec<Permit>> {
        let mut permits = self.all(sql, values, permit)?;
        permits.retain(|permit| permit.is_live(self.now));
        Ok(permits)
    }
}

fn permits_where(condition: &str) -> String {
    let all =
        format!("{OPERATORS} UNION ALL {JOBS} UNION ALL {FILE} FROM file_links WHERE in_force");
    format!("SELECT * FROM ({all}) AS permit WHERE {condition}")
}

fn permit(row: &Row<'_>) -> values::Result<Permit> {
    Ok(Permit {
        paths: (&row.pattern(0)?).into(),
        id: row.get(4)?,
        kind: row.parsed(5)?,
        owner: row.get(6)?,
        approved_by: row.get(7)?,
        revision: row.get(8)?,
        reason: row.get(9)?,
        created_at: row.time(10)?,
        ends_at: row.optional_time(11)?,
        serial: row.get(12)?,
        file: row.optional(13)?,
        direct: row.get(14)?,
    })
}
