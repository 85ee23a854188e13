//! Copies of the database, for backups.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rusqlite::backup::{Backup, StepResult};
use serde_json::{Value, json};
use smm_daemon::file;
use smm_model::{LinkKey, Time};

use super::control_db::{FILE, Store};
use super::database::{Db, Engine};
use super::journal::{Author, EVENT_FLOOR};
use super::location::Location;
use super::row::Columns;
use super::schema;
use crate::clock::SystemClock;
use crate::error::{Error, Result};

/// What the audit shows to have been closed, shortened or revoked since some moment.
pub struct Closings {
    subjects: BTreeSet<String>,
    links: BTreeSet<LinkKey>,
    /// The nodes that were quarantined and the grants that were suspended, and not let go again.
    pub suspended: BTreeMap<String, Author>,
    /// Some records since then are no longer kept, so anything may have been.
    has_gap: bool,
}

impl Closings {
    pub fn name(&self, subject: impl ToString) -> bool {
        self.subjects.contains(&subject.to_string())
    }

    pub fn may_name(&self, subject: impl ToString) -> bool {
        self.has_gap || self.name(subject)
    }

    pub fn may_have_applied(&self) -> bool {
        self.may_name("policy.apply")
    }

    pub fn may_name_link(&self, key: &LinkKey) -> bool {
        self.has_gap || self.links.contains(key)
    }
}

/// Copies one moment of this data folder's database to a `control.db` in another, and delays no writer.
pub fn snapshot(folder: &Path, into: &Path) -> anyhow::Result<()> {
    if let location @ Location::Postgres(_) = Location::read(folder)? {
        let clock = Arc::new(SystemClock);
        let (source, copy) =
            (Store::read_only(&location, clock.clone())?, Store::open(into, clock)?);
        let copied = source.read(|source| copy.write(|db| db.fill_from(source)));
        return copied
            .and_then(|_| copy.settle())
            .with_context(|| format!("cannot copy {location}"));
    }
    let path = folder.join(FILE);
    let mut copy = schema::blank(&into.join(FILE))?;
    let copied = file::as_owner_of(folder, || {
        ensure!(path.symlink_metadata()?.is_file(), "it is no regular file");
        let source = schema::reader(&path)?;
        ensure!(Backup::new(&source, &mut copy)?.step(-1)? == StepResult::Done, "it is locked");
        Ok(())
    });
    copied.with_context(|| format!("cannot copy {}", path.display()))
}

impl Db<'_> {
    /// PostgreSQL checks its own files.
    pub fn require_sound(&self) -> Result<()> {
        if matches!(self.engine, Engine::Postgres(_)) {
            return Ok(());
        }
        match self.one("PRAGMA integrity_check(1)", [], |row| row.get::<String>(0))? {
            Some(verdict) if verdict == "ok" => Ok(()),
            verdict => Err(Error::internal(format!(
                "the database is damaged: {}",
                verdict.unwrap_or_default()
            ))),
        }
    }

    /// Since a backup that was made then and ends with that record, apart from what `actor` did.
    pub fn closings_since(&self, record: u64, made_at: Time, actor: &str) -> Result<Closings> {
        let since = "(sequence > ?1 OR recorded_at > ?2) AND actor <> ?3";
        let sql = format!("SELECT details, iif(action = 'policy.apply', action, subject)
                   FROM audit WHERE {since} AND action IN (
                       'link.disable', 'link.extend', 'link.shorten', 'permit.end', 'grant.add', 'grant.remove',
                       'identity.revoke', 'login.revoke', 'login.rotate', 'sso.set', 'sso.off', 'sso.map', 'sso.unmap',
                       'node.remove', 'node.replaced', 'node.left', 'node.rename',
                       'node.tag', 'node.untag', 'node.move', 'permit.add', 'key.revoke', 'key.add', 'policy.apply')");
        let values = (record, made_at.millis(), actor);
        let rows =
            self.all(&sql, values, |row| Ok((described_link(&row.json(0)?), row.get(1)?)))?;
        let (links, subjects): (Vec<_>, _) = rows.into_iter().unzip::<_, String, _, _>();
        let oldest = self.one("SELECT min(sequence) FROM audit", [], |row| row.get(0))?.flatten();
        let has_gap = oldest.unwrap_or(self.newest_record()? + 1) > record + 1;
        let sql = format!("SELECT subject, actor, details FROM audit WHERE sequence IN (
                       SELECT max(sequence) FROM audit WHERE {since}
                           AND action IN ('node.quarantine', 'node.release', 'grant.suspend', 'grant.resume')
                       GROUP BY subject
                   ) AND action IN ('node.quarantine', 'grant.suspend')");
        let suspended = self.all(&sql, values, |row| {
            let reason = row.json::<Value>(2)?["reason"].as_str().unwrap_or_default().into();
            Ok((row.get(0)?, Author { actor: row.get(1)?, reason, origin: None }))
        })?;
        Ok(Closings {
            suspended: suspended.into_iter().collect(),
            subjects,
            links: links.into_iter().flatten().collect(),
            has_gap,
        })
    }

    /// For a restored database: takes over the audit records of `other` that it lacks. Each keeps
    /// its number, unless that is taken.
    pub fn merge_audit(&self, other: &Db<'_>) -> Result<()> {
        type Record = (u64, i64, String, String, String, String, Option<String>);
        let same =
            "recorded_at = ?2 AND actor = ?3 AND action = ?4 AND subject = ?5 AND details = ?6";
        let page = "SELECT * FROM audit WHERE sequence > ?1 ORDER BY sequence LIMIT 1000";
        let keep = "INSERT INTO audit VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
        let renumber = format!(
            "INSERT INTO audit (recorded_at, actor, action, subject, details, origin) SELECT ?2, ?3, ?4, ?5, ?6, ?7
             WHERE ?1 > 0 AND NOT EXISTS (SELECT 1 FROM audit WHERE {same})"
        );
        self.number_records_after(other.newest_record()?)?;
        let mut last = 0;
        loop {
            let records: Vec<Record> = other.all(page, [last], |row| row.try_into())?;
            let Some(record) = records.last() else { return Ok(()) };
            last = record.0;
            for record in records {
                if self.count_changed(keep, record.clone())? == 0 {
                    self.run(&renumber, record)?;
                }
            }
        }
    }

    /// No later audit record gets this number or a lower one.
    pub fn number_records_after(&self, number: u64) -> Result<()> {
        self.number_after("audit", number)
    }

    /// For a restored database. Its codes, and the tokens issued so far, may have been spent since, so
    /// they are void. Its events move above any number that was ever given out, so that a stream
    /// resumed from one gets 410.
    pub fn begin_new_history(&self) -> Result<()> {
        self.run("DELETE FROM codes", [])?;
        self.void_earlier_tokens()?;
        let (floor, newest) = self.resumable()?.into_inner();
        let shift = self.now.millis().cast_unsigned().max(newest + 1) - floor;
        self.run("UPDATE events SET sequence = sequence + ?1", [shift])?;
        self.number_after("events", newest + shift)?;
        self.set_counter(EVENT_FLOOR, floor + shift)?;
        self.forget_moves()?;
        self.take_events_as_sent()
    }
}

/// The reverse of [`super::describe`].
fn described_link(details: &Value) -> Option<LinkKey> {
    let key = json!({"source": details["sourceNodeId"], "target": details["targetNodeId"],
                     "protocol": details["protocol"], "port": details["port"]});
    serde_json::from_str(&key.to_string()).ok()
}
