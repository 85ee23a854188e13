use smm_model::access::Pattern;
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{Columns, KEY, SELECTING, fields};
use super::values::{self, Params, Row, params};
use crate::error::{Error, Kind, Result};

const GRANT: &str = "SELECT source, target, protocol, port, id, max_seconds, local_group, reason, created_by, created_at,
        removed_at IS NOT NULL,
        (SELECT owner FROM blocks b
         WHERE (b.source, b.target, b.protocol, b.port, grant_id) = (g.source, g.target, g.protocol, g.port, g.id)
         LIMIT 1),
        file, ends_at, direct
    FROM grants g";

/// What no two grants share, unless one is removed. The index has this very text.
const PLACE: &str = "source, target, protocol, port, coalesce(local_group, ''), coalesce(file, '')";

#[derive(Clone, Debug)]
pub struct GrantRow {
    pub pattern: Pattern,
    pub id: Uuid,
    pub max_seconds: u64,
    pub group: Option<String>,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
    /// The policy file that it is in.
    pub file: Option<NodeId>,
    pub ends_at: Option<Time>,
    pub is_direct: bool,
    pub is_removed: bool,
    /// The owner of the block that stops it. It is read from that block, and not stored.
    pub suspended_by: Option<String>,
    /// The parts of it that other blocks stop, each with its owner.
    pub except: Vec<(Pattern, String)>,
}

impl Db<'_> {
    pub fn grants(&self) -> Result<Vec<GrantRow>> {
        let sql = format!("{GRANT} WHERE removed_at IS NULL ORDER BY {PLACE}");
        self.grants_by(&sql, [])
    }

    /// Those with just these ends and this service.
    pub fn grants_on(&self, pattern: &Pattern) -> Result<Vec<GrantRow>> {
        self.grants_by(
            &format!("{GRANT} WHERE {KEY} AND removed_at IS NULL ORDER BY {PLACE}"),
            fields(pattern),
        )
    }

    /// Those that cover a Link. One that is stopped on any of that Link counts as suspended.
    pub fn grants_for(&self, key: &LinkKey) -> Result<Vec<GrantRow>> {
        let sql = format!(
            "{GRANT} WHERE removed_at IS NULL AND ((source = ?1 AND target = ?2) OR {SELECTING}) ORDER BY {PLACE}"
        );
        let (fleet, own) = (self.fleet_of([key.source(), key.target()])?, Pattern::from(key));
        let mut grants = self.grants_by(&sql, (key.source().as_str(), key.target().as_str()))?;
        grants.retain(|it| {
            fleet.holds(&it.pattern, &own) && it.pattern.target.is_hub() == key.target().is_hub()
        });
        for GrantRow { except, suspended_by, .. } in &mut grants {
            let stop = except.iter().find(|(part, _)| fleet.meet(part, &own));
            *suspended_by = suspended_by.take().or(stop.map(|(_, owner)| owner.clone()));
        }
        Ok(grants)
    }

    fn grants_by(&self, sql: &str, values: impl Params) -> Result<Vec<GrantRow>> {
        let mut grants = self.grants_with_removed(sql, values)?;
        grants.retain(|it| !it.is_removed);
        Ok(grants)
    }

    /// One whose end has passed counts as removed.
    fn grants_with_removed(&self, sql: &str, values: impl Params) -> Result<Vec<GrantRow>> {
        let mut grants = self.all(sql, values, grant)?;
        grants
            .iter_mut()
            .for_each(|it| it.is_removed |= it.ends_at.is_some_and(|end| end <= self.now));
        for grant in grants.iter_mut().filter(|grant| grant.pattern.is_broad()) {
            let parts = self
                .blocks_of_grant(grant.id)?
                .into_iter()
                .filter_map(|it| Some((it.paths.pattern()?, it.owner)));
            grant.except = parts.filter(|(part, _)| *part != grant.pattern).collect();
        }
        Ok(grants)
    }

    /// One that was removed too.
    pub fn grant(&self, id: Uuid) -> Result<GrantRow> {
        self.grants_with_removed(&format!("{GRANT} WHERE id = ?1"), [id.to_string()])?
            .pop()
            .ok_or_else(|| {
                Error::new(Kind::UnknownGrant, format!("no grant has the id {id}"))
                    .hint("`smm grant list` shows them all")
            })
    }

    /// They count for nothing already, but would keep a new grant from taking their place.
    pub fn remove_ended_grants(&self) -> Result<()> {
        let ended = "removed_at IS NULL AND ends_at <= ?1";
        self.run(
            &format!("DELETE FROM blocks WHERE grant_id IN (SELECT id FROM grants WHERE {ended})"),
            [self.now.millis()],
        )?;
        self.run(&format!("UPDATE grants SET removed_at = ?1 WHERE {ended}"), [self.now.millis()])
    }

    pub fn put_grant(&self, grant: &GrantRow) -> Result<()> {
        let (source, target, protocol, port) = fields(&grant.pattern);
        let GrantRow { id, max_seconds, group, reason, created_by, created_at, .. } = grant;
        let (id, made, removed) =
            (id.to_string(), created_at.millis(), grant.is_removed.then(|| self.now.millis()));
        let row = params![
            id,
            source,
            target,
            protocol,
            port,
            max_seconds,
            group,
            reason,
            created_by,
            made,
            removed,
            grant.file.as_ref().map(NodeId::as_str),
            grant.ends_at.map(Time::millis),
            grant.is_direct
        ];
        self.run("DELETE FROM grants WHERE id = ?1", [&id])?;
        if !grant.is_removed {
            let sql = format!(
                "DELETE FROM grants WHERE removed_at IS NULL AND ({PLACE}) = (?, ?, ?, ?, ?, ?)"
            );
            let (group, file) =
                (group.as_deref().unwrap_or(""), grant.file.as_ref().map_or("", NodeId::as_str));
            self.run(&sql, (&source, &target, protocol, port, group, file))?;
        }
        self.run("INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    }
}

fn grant(row: &Row<'_>) -> values::Result<GrantRow> {
    Ok(GrantRow {
        pattern: row.pattern(0)?,
        except: Vec::new(),
        id: row.parsed(4)?,
        max_seconds: row.get(5)?,
        group: row.get(6)?,
        reason: row.get(7)?,
        created_by: row.get(8)?,
        created_at: row.time(9)?,
        is_removed: row.get(10)?,
        suspended_by: row.get(11)?,
        file: row.optional(12)?,
        ends_at: row.optional_time(13)?,
        is_direct: row.get(14)?,
    })
}
