//! Requests for access. One that is approved is a permit.

use std::net::Ipv4Addr;

use smm_api::{AskAccess, RequestFilter, RequestState};
use smm_model::{ActualState, LinkKey, NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{ALL, Columns, Filter, fields};
use super::sight::{IN_SIGHT, Sight};
use super::values::{self, Row, params};
use crate::error::{Error, Kind, Result};

const REQUEST: &str = "SELECT id, source, target, protocol, port, ttl_seconds, reason, local_user, lease, state,
        note, created_at, ends_at, decided_by,
        (SELECT address FROM nodes WHERE r.state = 'approved' AND nodes.id = r.target),
        (SELECT actual FROM links l WHERE r.state = 'approved' AND effective
            AND (l.source, l.target, l.protocol, l.port) = (r.source, r.target, r.protocol, r.port)),
        sequence, grant_id, direct
    FROM requests r";

#[derive(Clone, Debug)]
pub struct RequestRow {
    pub id: Uuid,
    pub key: LinkKey,
    pub ttl_seconds: u64,
    pub reason: String,
    pub local_user: String,
    pub lease: bool,
    pub state: RequestState,
    pub note: Option<String>,
    pub created_at: Time,
    pub ends_at: Time,
    pub decided_by: Option<String>,
    /// The grant that approved it.
    pub grant: Option<Uuid>,
    /// That grant was direct.
    pub is_direct: bool,
    /// These two are read from its target and its Link, while it is approved.
    pub target_address: Option<Ipv4Addr>,
    pub link_state: Option<ActualState>,
}

impl Db<'_> {
    pub fn find_request(&self, id: Uuid) -> Result<Option<RequestRow>> {
        self.one(&format!("{REQUEST} WHERE id = ?1"), [id.to_string()], request)
    }

    pub fn request(&self, id: Uuid) -> Result<RequestRow> {
        self.find_request(id)?.ok_or_else(|| {
            Error::new(Kind::UnknownRequest, format!("no request has the id {id}"))
                .hint("`smm request list --history` shows them all")
        })
    }

    /// Newest first, each with the cursor that follows it.
    pub fn request_page(
        &self,
        query: &RequestFilter,
        sight: &Sight,
    ) -> Result<Vec<(u64, RequestRow)>> {
        let mut filter = Filter::default();
        let open_only =
            query.history == Some(false) || query.state.is_some_and(RequestState::is_open);
        let index = if open_only { "INDEXED BY requests_open" } else { "" };
        if open_only {
            filter.always("open");
        }
        filter
            .text(IN_SIGHT, sight.pairs())
            .selector(&["source"], query.source_node_id.as_ref())
            .text("state = ?", query.state)
            .number("sequence < ?", query.cursor);
        let (clause, limit) = (filter.clause(), query.limit.map_or(ALL, i64::from));
        let sql = format!("{REQUEST} {index} {clause} ORDER BY sequence DESC LIMIT {limit}");
        self.all(&sql, filter.values(), |row| Ok((row.get(16)?, request(row)?)))
    }

    /// Those that are pending or approved, of one node or of all.
    pub fn open_requests(&self, source: Option<&NodeId>) -> Result<Vec<RequestRow>> {
        let query = RequestFilter {
            source_node_id: source.map(Into::into),
            history: Some(false),
            ..RequestFilter::default()
        };
        Ok(self
            .request_page(&query, &Sight::default())?
            .into_iter()
            .map(|(_, request)| request)
            .collect())
    }

    /// Open requests whose time is up, and leases that were last renewed before `silence`.
    pub fn overdue_requests(&self, silence: Time) -> Result<Vec<RequestRow>> {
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
        self.run(sql, row)
    }

    /// Stores its state, note and end, and who or what decided.
    pub fn update_request(&self, request: &RequestRow) -> Result<()> {
        let RequestRow { id, state, note, ends_at, decided_by, grant, .. } = request;
        let sql = "UPDATE requests SET state = ?2, note = ?3, ends_at = ?4, decided_by = ?5, grant_id = ?6, serial = ?7,
                       direct = ?8
                   WHERE id = ?1";
        let grant = grant.map(|id| id.to_string());
        self.run(
            sql,
            (
                id.to_string(),
                state.to_string(),
                note,
                ends_at.millis(),
                decided_by,
                grant,
                self.next_serial()?,
                request.is_direct,
            ),
        )?;
        self.redecide([request.key.clone()])
    }

    pub fn renew_request(&self, id: Uuid) -> Result<()> {
        let sql = "UPDATE requests SET renewed_at = ?2 WHERE id = ?1 AND open AND lease";
        self.run(sql, (id.to_string(), self.now.millis()))
    }
}

fn request(row: &Row<'_>) -> values::Result<RequestRow> {
    Ok(RequestRow {
        id: row.parsed(0)?,
        key: row.link_key(1)?,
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
        grant: row.optional(17)?,
        is_direct: row.get(18)?,
    })
}
