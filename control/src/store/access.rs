//! Requests and grants.

use rusqlite::{Row, params};
use smm_api::{AccessRequest, AskAccess, Grant, RequestFilter, RequestState};
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use super::Db;
use super::policies::{KEY, fields};
use super::row::{Columns, Filter};
use crate::error::{Error, Result};

const REQUEST: &str = "SELECT id, source, target, protocol, port, ttl_seconds, reason, local_user, lease, state,
        note, created_at, ends_at, decided_by,
        (SELECT address FROM nodes WHERE r.state = 'approved' AND nodes.id = r.target),
        (SELECT actual FROM policies p WHERE r.state = 'approved' AND effective
            AND (p.source, p.target, p.protocol, p.port) = (r.source, r.target, r.protocol, r.port)),
        sequence
    FROM requests r";
const GRANT: &str = "SELECT id, source, target, protocol, port, max_seconds, local_group, reason, created_by, created_at, suspended_by FROM grants";

impl Db<'_> {
    pub fn find_request(&self, id: Uuid) -> Result<Option<AccessRequest>> {
        self.one(&format!("{REQUEST} WHERE id = ?1"), [id.to_string()], request)
    }

    pub fn request(&self, id: Uuid) -> Result<AccessRequest> {
        self.find_request(id)?.ok_or_else(|| {
            Error::not_found("unknown-request", format!("no request has the id {id}"))
                .hint("`smm request list --history` shows them all")
        })
    }

    /// Newest first, each with the cursor that follows it.
    pub fn request_page(&self, query: &RequestFilter) -> Result<Vec<(u64, AccessRequest)>> {
        let mut filter = Filter::default();
        let open_only =
            query.history == Some(false) || query.state.is_some_and(RequestState::is_open);
        let index = if open_only { "INDEXED BY requests_open" } else { "" };
        if open_only {
            filter.always("open");
        }
        filter
            .text("source = ?", query.source_node_id.as_ref())
            .text("state = ?", query.state)
            .number("sequence < ?", query.cursor);
        let (clause, limit) = (filter.clause(), query.limit.map_or(-1, i64::from));
        let sql = format!("{REQUEST} {index} {clause} ORDER BY sequence DESC LIMIT {limit}");
        self.all(&sql, filter.values(), |row| Ok((row.get(16)?, request(row)?)))
    }

    /// Those that are pending or approved, of one node or of all.
    pub fn open_requests(&self, source: Option<&NodeId>) -> Result<Vec<AccessRequest>> {
        let query = RequestFilter {
            source_node_id: source.cloned(),
            history: Some(false),
            ..RequestFilter::default()
        };
        Ok(self.request_page(&query)?.into_iter().map(|(_, request)| request).collect())
    }

    /// The approved request that holds this Link for the longest.
    pub fn longest_hold(&self, key: &LinkKey) -> Result<Option<AccessRequest>> {
        let sql = format!(
            "{REQUEST} WHERE open AND {KEY} AND state = 'approved' ORDER BY ends_at DESC LIMIT 1"
        );
        Ok(self.one(&sql, fields(key), request)?.filter(|request| request.ends_at > self.now))
    }

    /// Open requests whose time is up, and leases that were last renewed before `silence`.
    pub fn overdue_requests(&self, silence: Time) -> Result<Vec<AccessRequest>> {
        let sql = format!(
            "{REQUEST} INDEXED BY requests_open WHERE open AND (ends_at <= ?1 OR lease AND renewed_at < ?2)"
        );
        self.all(&sql, (self.now.millis(), silence.millis()), request)
    }

    pub fn count_requests_since(&self, source: &NodeId, since: Time) -> Result<usize> {
        let sql = "SELECT count(*) FROM requests WHERE source = ?1 AND created_at > ?2";
        Ok(self.one(sql, (source.as_str(), since.millis()), |row| row.get(0))?.unwrap_or(0))
    }

    pub fn count_open_and_pending_requests(&self, source: &NodeId) -> Result<(usize, usize)> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE state = 'pending')
                   FROM requests INDEXED BY requests_open WHERE open AND source = ?1";
        Ok(self.one(sql, [source.as_str()], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn count_open_requests(&self, state: RequestState) -> Result<usize> {
        let sql =
            "SELECT count(*) FROM requests INDEXED BY requests_open WHERE open AND state = ?1";
        Ok(self.one(sql, [state.to_string()], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn count_suspended_grants(&self) -> Result<usize> {
        let sql = "SELECT count(suspended_by) FROM grants WHERE removed_at IS NULL";
        Ok(self.one(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn insert_request(
        &self,
        key: &LinkKey,
        ask: &AskAccess,
        note: Option<&str>,
        lapses_at: Time,
    ) -> Result<()> {
        let sql = "INSERT INTO requests (source, target, protocol, port, id, ttl_seconds, reason, local_user,
                       lease, note, ends_at, created_at, renewed_at, state)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?12, 'pending')";
        let ((source, target, protocol, port), reason) =
            (fields(key), ask.reason.as_deref().unwrap_or_default());
        let row = params![
            source,
            target,
            protocol,
            port,
            ask.id.to_string(),
            ask.ttl_seconds,
            reason,
            ask.local_user,
            ask.lease,
            note,
            lapses_at.millis(),
            self.now.millis(),
        ];
        self.run(sql, row).map(drop)
    }

    /// Stores its state, note, end and who decided.
    pub fn update_request(&self, request: &AccessRequest) -> Result<()> {
        let AccessRequest { id, state, note, ends_at, decided_by, .. } = request;
        let sql = "UPDATE requests SET state = ?2, note = ?3, ends_at = ?4, decided_by = ?5 WHERE id = ?1";
        self.run(sql, (id.to_string(), state.to_string(), note, ends_at.millis(), decided_by))
            .map(drop)
    }

    pub fn renew_request(&self, id: Uuid) -> Result<()> {
        let sql = "UPDATE requests SET renewed_at = ?2 WHERE id = ?1 AND open AND lease";
        self.run(sql, (id.to_string(), self.now.millis())).map(drop)
    }

    pub fn grants(&self) -> Result<Vec<Grant>> {
        self.all(
            &format!("{GRANT} WHERE removed_at IS NULL ORDER BY source, target, protocol, port"),
            [],
            grant,
        )
    }

    pub fn grant_for(&self, key: &LinkKey) -> Result<Option<Grant>> {
        self.one(&format!("{GRANT} WHERE {KEY} AND removed_at IS NULL"), fields(key), grant)
    }

    /// One that was removed too.
    pub fn grant(&self, id: Uuid) -> Result<Grant> {
        self.one(&format!("{GRANT} WHERE id = ?1"), [id.to_string()], grant)?.ok_or_else(|| {
            Error::not_found("unknown-grant", format!("no grant has the id {id}"))
                .hint("`smm grant list` shows them all")
        })
    }

    pub fn put_grant(&self, grant: &Grant) -> Result<()> {
        let key = grant.key()?;
        let (source, target, protocol, port) = fields(&key);
        let row = params![
            grant.id.to_string(),
            source,
            target,
            protocol,
            port,
            grant.max_seconds,
            grant.group,
            grant.reason,
            grant.created_by,
            grant.created_at.millis(),
            grant.suspended_by,
        ];
        self.run("REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", row)
            .map(drop)
    }

    /// True if it stood.
    pub fn remove_grant(&self, id: Uuid) -> Result<bool> {
        let sql = "UPDATE grants SET removed_at = ?2 WHERE id = ?1 AND removed_at IS NULL";
        Ok(self.run(sql, (id.to_string(), self.now.millis()))? > 0)
    }
}

fn request(row: &Row<'_>) -> rusqlite::Result<AccessRequest> {
    Ok(AccessRequest {
        id: row.parsed(0)?,
        source_node_id: row.parsed(1)?,
        target_node_id: row.parsed(2)?,
        protocol: row.parsed(3)?,
        port: row.port(4)?,
        ttl_seconds: row.get(5)?,
        reason: row.get(6)?,
        local_user: row.get(7)?,
        lease: row.get(8)?,
        state: row.parsed(9)?,
        note: row.get(10)?,
        created_at: row.time(11)?,
        ends_at: row.time(12)?,
        decided_by: row.get(13)?,
        target_address: row.optional(14)?,
        link_state: row.optional(15)?,
    })
}

fn grant(row: &Row<'_>) -> rusqlite::Result<Grant> {
    Ok(Grant {
        id: row.parsed(0)?,
        source_node_id: row.parsed(1)?,
        target_node_id: row.parsed(2)?,
        protocol: row.parsed(3)?,
        port: row.port(4)?,
        max_seconds: row.get(5)?,
        group: row.get(6)?,
        reason: row.get(7)?,
        created_by: row.get(8)?,
        created_at: row.time(9)?,
        suspended_by: row.get(10)?,
    })
}
