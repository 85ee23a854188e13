use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rusqlite::{Row, params};
use smm_api::{Link, LinkFilter, MAX_SEARCH, Manager};
use smm_model::reconcile::Policy;
use smm_model::{ActualState, LinkKey, NodeId, Time};
use uuid::Uuid;

use super::Db;
use super::row::{Columns, Filter};
use crate::error::{Error, Result};

/// What the reconciler reads. [`LINK`] starts with the same columns.
const POLICY: &str =
    "SELECT id, source, target, protocol, port, version, desired, actual, expires_at, drains_until,
    CASE WHEN actual = 'Active' OR version = 1 THEN 0 ELSE EXISTS (
        SELECT 1 FROM policies AS older
        WHERE (older.source, older.target, older.protocol, older.port)
                = (policies.source, policies.target, policies.protocol, policies.port)
            AND NOT older.effective AND older.actual <> 'Disabled') END";
const LINK: &str = ", ttl_seconds, reason, effective, created_by, disabled_by, created_at, updated_at, last_error, sequence, manager, earlier_bytes";
const HAS_WORD: &str = "instr(lower(concat_ws(' ', source, target, protocol || '/' || port, reason, created_by)), lower(?))";
pub(super) const KEY: &str = "source = ?1 AND target = ?2 AND protocol = ?3 AND port = ?4";

pub struct NewPolicy<'a> {
    pub key: &'a LinkKey,
    pub ttl: Option<Duration>,
    pub reason: &'a str,
    pub actor: &'a str,
    pub manager: Manager,
}

impl Db<'_> {
    /// Every policy that is active or drifted. To a pass, any other is the same as none.
    pub fn open_policies(&self) -> Result<Vec<Policy>> {
        self.all(&format!("{POLICY} FROM policies WHERE open"), [], policy)
    }

    pub fn effective_policy(&self, key: &LinkKey) -> Result<Option<Policy>> {
        self.one(&format!("{POLICY} FROM policies WHERE {KEY} AND effective"), fields(key), policy)
    }

    pub fn expired_policies(&self) -> Result<Vec<Policy>> {
        let sql = format!("{POLICY} FROM policies WHERE desired = 'Active' AND expires_at <= ?1");
        self.all(&sql, [self.now.millis()], policy)
    }

    pub fn unconfirmed_policies(&self) -> Result<Vec<Policy>> {
        self.all(
            &format!(
                "{POLICY} FROM policies WHERE open AND actual IN ('Partial', 'Disconnecting', 'Failed')"
            ),
            [],
            policy,
        )
    }

    pub fn next_deadline(&self) -> Result<Option<Time>> {
        let sql = "SELECT min(expires_at) FROM policies WHERE desired = 'Active'";
        Ok(self.one(sql, [], |row| row.optional_time(0))?.flatten())
    }

    pub fn link(&self, id: Uuid) -> Result<Link> {
        let sql = format!("{POLICY}{LINK} FROM policies WHERE id = ?1");
        self.one(&sql, [id.to_string()], link)?.ok_or_else(|| {
            Error::not_found("unknown-link", format!("no Link has the id {id}"))
                .hint("`smm link list --history` shows them all")
        })
    }

    pub fn effective_link(&self, key: &LinkKey) -> Result<Option<Link>> {
        self.one(
            &format!("{POLICY}{LINK} FROM policies WHERE {KEY} AND effective"),
            fields(key),
            link,
        )
    }

    /// Newest first, each with the cursor that follows it.
    pub fn link_page(&self, query: &LinkFilter) -> Result<Vec<(u64, Link)>> {
        let mut filter = Filter::default();
        let open_only = query.history == Some(false);
        if open_only {
            filter.always("open");
        }
        filter
            .text("source = ?", query.source_node_id.as_ref())
            .text("target = ?", query.target_node_id.as_ref())
            .text("? IN (source, target)", query.node_id.as_ref())
            .text("protocol = ?", query.protocol)
            .number("port = ?", query.port.map(|port| port.get()))
            .text("desired = ?", query.desired_state)
            .text("actual = ?", query.actual_state)
            .number("sequence < ?", query.cursor);
        let search = query.search.as_deref().unwrap_or_default();
        if search.chars().count() > MAX_SEARCH {
            return Err(Error::invalid(format!("a search has at most {MAX_SEARCH} characters")));
        }
        for word in search.split_whitespace().collect::<BTreeSet<_>>() {
            filter.text(HAS_WORD, Some(word));
        }
        // Left to itself, SQLite would walk the whole history, which is already in this order.
        let index = match (open_only, &query.source_node_id, &query.target_node_id) {
            (false, ..) => "",
            (_, Some(_), _) => "INDEXED BY policies_from",
            (_, _, Some(_)) => "INDEXED BY policies_to",
            _ => "INDEXED BY policies_open",
        };
        let (clause, limit) = (filter.clause(), query.limit.map_or(-1, i64::from));
        let sql = format!(
            "{POLICY}{LINK} FROM policies {index} {clause} ORDER BY sequence DESC LIMIT {limit}"
        );
        self.all(&sql, filter.values(), |row| Ok((row.get(19)?, link(row)?)))
    }

    /// Those that match and are active or drifted.
    pub fn open_links(&self, query: LinkFilter) -> Result<Vec<Link>> {
        let page = self.link_page(&LinkFilter { history: Some(false), ..query })?;
        Ok(page.into_iter().map(|(_, link)| link).collect())
    }

    /// Those from or to a node that are active or drifted.
    pub fn links_of(&self, node: &NodeId) -> Result<Vec<Link>> {
        let from = self.open_links(LinkFilter {
            source_node_id: Some(node.clone()),
            ..LinkFilter::default()
        })?;
        let to = self.open_links(LinkFilter {
            target_node_id: Some(node.clone()),
            ..LinkFilter::default()
        })?;
        Ok([from, to].concat())
    }

    pub fn open_link_counts(&self) -> Result<BTreeMap<ActualState, usize>> {
        let sql = "SELECT actual, count(*) FROM policies WHERE open GROUP BY actual";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.get(1)?)))?.into_iter().collect())
    }

    pub fn count_open_links(&self) -> Result<usize> {
        Ok(self.one("SELECT count(*) FROM policies WHERE open", [], |row| row.get(0))?.unwrap_or(0))
    }

    /// Makes it the effective policy of its key.
    pub fn insert_policy(&self, new: &NewPolicy<'_>) -> Result<Uuid> {
        self.run(
            &format!("UPDATE policies SET effective = 0 WHERE {KEY} AND effective"),
            fields(new.key),
        )?;
        let sql = format!(
            "INSERT INTO policies (source, target, protocol, port, id, ttl_seconds, expires_at, reason,
                 created_by, created_at, updated_at, manager, effective, desired, actual, version)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10, ?11, 1, 'Active', 'Connecting',
                 1 + (SELECT coalesce(max(version), 0) FROM policies WHERE {KEY}))"
        );
        let (id, (source, target, protocol, port)) = (Uuid::new_v4(), fields(new.key));
        let (seconds, end) = self.lifetime(new.ttl);
        let (text, now) = (id.to_string(), self.now.millis());
        self.run(
            &sql,
            params![
                source,
                target,
                protocol,
                port,
                text,
                seconds,
                end,
                new.reason,
                new.actor,
                now,
                new.manager.to_string()
            ],
        )?;
        Ok(id)
    }

    /// With no actor, it expired.
    pub fn end_policy(&self, id: Uuid, actor: Option<&str>) -> Result<()> {
        let sql =
            "UPDATE policies SET desired = 'Disabled', actual = 'Disconnecting', disabled_by = ?2, drains_until = NULL,
                       version = version + 1, updated_at = ?3, last_error = NULL WHERE id = ?1";
        self.run(sql, (id.to_string(), actor, self.now.millis())).map(drop)
    }

    /// It is still wanted, but is to leave the kernel for now.
    pub fn withdraw_policy(&self, id: Uuid) -> Result<()> {
        let sql = "UPDATE policies SET actual = 'Disconnecting', version = version + 1, updated_at = ?2 WHERE id = ?1";
        self.run(sql, (id.to_string(), self.now.millis())).map(drop)
    }

    pub fn set_lifetime(&self, id: Uuid, ttl: Option<Duration>) -> Result<()> {
        let sql = "UPDATE policies SET ttl_seconds = ?2, expires_at = ?3,
                       actual = iif(actual = 'Active', 'Connecting', actual),
                       version = version + 1, updated_at = ?4 WHERE id = ?1";
        let (seconds, end) = self.lifetime(ttl);
        self.run(sql, (id.to_string(), seconds, end, self.now.millis())).map(drop)
    }

    /// With no end, it takes connections again.
    pub fn set_drain(&self, id: Uuid, until: Option<Time>) -> Result<()> {
        let sql = "UPDATE policies SET drains_until = ?2, actual = iif(?2 IS NULL, 'Connecting', 'Disconnecting'),
                       version = version + 1, updated_at = ?3 WHERE id = ?1";
        self.run(sql, (id.to_string(), until.map(Time::millis), self.now.millis())).map(drop)
    }

    pub fn set_manager(&self, id: Uuid, manager: Manager) -> Result<()> {
        self.run(
            "UPDATE policies SET manager = ?2 WHERE id = ?1",
            (id.to_string(), manager.to_string()),
        )
        .map(drop)
    }

    pub fn carry_bytes(&self, id: Uuid, bytes: u64) -> Result<()> {
        let sql = "UPDATE policies SET earlier_bytes = earlier_bytes + ?2 WHERE id = ?1";
        self.run(sql, (id.to_string(), bytes)).map(drop)
    }

    pub fn set_actual(
        &self,
        policy: &Policy,
        state: ActualState,
        error: Option<&str>,
    ) -> Result<()> {
        let (state_name, now) = (<&str>::from(state), self.now.millis());
        let sql = "UPDATE policies SET actual = ?2, last_error = ?3, updated_at = ?4 WHERE id = ?1";
        self.run(sql, (policy.id.to_string(), state_name, error, now))?;
        let is_open_afresh = state == ActualState::Active && policy.follows_unconfirmed;
        if state == ActualState::Disabled || is_open_afresh {
            // Versions that were superseded before their own end was confirmed are over too.
            let sql = format!(
                "UPDATE policies SET actual = 'Disabled', last_error = NULL
                 WHERE {KEY} AND NOT effective AND actual <> 'Disabled'"
            );
            self.run(&sql, fields(&policy.key))?;
        }
        Ok(())
    }

    fn lifetime(&self, ttl: Option<Duration>) -> (u64, Option<i64>) {
        (ttl.map_or(0, |ttl| ttl.as_secs()), ttl.map(|ttl| (self.now + ttl).millis()))
    }
}

pub(super) fn fields(key: &LinkKey) -> (&str, &str, &str, u16) {
    (key.source().as_str(), key.target().as_str(), key.protocol().as_str(), key.port().get())
}

fn policy(row: &Row<'_>) -> rusqlite::Result<Policy> {
    Ok(Policy {
        id: row.parsed(0)?,
        key: row.link_key(1)?,
        version: row.get(5)?,
        desired: row.parsed(6)?,
        actual: row.parsed(7)?,
        expires_at: row.optional_time(8)?,
        drains_until: row.optional_time(9)?,
        follows_unconfirmed: row.get(10)?,
        awaits_repair: false,
    })
}

fn link(row: &Row<'_>) -> rusqlite::Result<Link> {
    let Policy { id, key, version, desired, actual, expires_at, drains_until, .. } = policy(row)?;
    Ok(Link {
        id,
        source_node_id: key.source().clone(),
        target_node_id: key.target().clone(),
        protocol: key.protocol(),
        port: key.port(),
        version,
        desired_state: desired,
        actual_state: actual,
        expires_at,
        drains_until,
        ttl_minutes: row.get::<_, u32>(11)?.div_ceil(60),
        reason: row.get(12)?,
        effective: row.get(13)?,
        created_by: row.get(14)?,
        disabled_by: row.get(15)?,
        created_at: row.time(16)?,
        updated_at: row.time(17)?,
        last_error: row.get(18)?,
        managed_by: row.parsed(20)?,
        usage: None,
        earlier_bytes: row.get(21)?,
    })
}
