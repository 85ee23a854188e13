//! The history of access as a whole: where it begins, where it may be wrong, and how it is kept true
//! through an upgrade, a restore and a step of the clock.

use std::time::Duration;

use smm_api::{Gap, GapCause};
use smm_model::Time;

use super::control_db::Store;
use super::database::Db;
use super::row::Columns;
use crate::error::Result;

pub(super) const HISTORY_TABLES: [&str; 4] =
    ["access_spans", "node_spans", "closure_spans", "access_gaps"];
/// When the history was first whole. It never changes, and so tells one hub's history from another's.
const BEGUN: &str = "access-history-begun";
/// What ended before this may have been deleted.
const FLOOR: &str = "access-history-floor";
/// Picks the rows that no answer needs, and ends with the column of their age.
pub(super) const BELOW_FLOOR: &str =
    "ends_at <= (SELECT value FROM counters WHERE name = 'access-history-floor') AND ends_at";
/// Links per transaction, so that a disable never waits long for the writer.
const BATCH: usize = 200;
/// A closing that the kernel confirms within this leaves no gap.
const PROMPT: Duration = Duration::from_secs(5);

impl Store {
    /// Notes whatever no change has, as after an upgrade.
    pub fn catch_up_access_history(&self) -> Result<()> {
        let pause = || std::thread::sleep(Duration::from_millis(2));
        for names in self.read(|db| db.nodes_to_note())?.chunks(BATCH) {
            self.write(|db| names.iter().try_for_each(|name| db.note_node(name)))?;
            pause();
        }
        for keys in self.read(|db| db.links_to_note())?.chunks(BATCH) {
            self.write(|db| db.note_links(keys))?;
            pause();
        }
        if self.read(|db| db.counter(BEGUN))? == 0 {
            self.write(|db| db.set_counter(BEGUN, db.now.millis().cast_unsigned()))?;
        }
        Ok(())
    }

    /// Comes before any deleting, so that no answer takes a part for the whole.
    pub(super) fn raise_history_floor(&self, kept: Duration) -> Result<()> {
        self.write(|db| {
            let floor = (db.now - kept).millis().cast_unsigned();
            match floor > db.counter(FLOOR)?.max(db.counter(BEGUN)?) {
                true => db.set_counter(FLOOR, floor),
                false => Ok(()),
            }
        })
    }
}

impl Db<'_> {
    /// The first moment that the history can answer for.
    pub fn access_known_since(&self) -> Result<Time> {
        Ok(self.time_counter(BEGUN)?.max(self.time_counter(FLOOR)?).unwrap_or(self.now))
    }

    /// Those that touch this time, the earliest first.
    pub fn access_gaps(&self, since: Time, until: Time) -> Result<Vec<Gap>> {
        let (begun, known) = (self.time_counter(BEGUN)?, self.access_known_since()?);
        let mut gaps = Vec::new();
        if since < known || begun.is_none() {
            let is_deleted = begun.is_some_and(|begun| begun < known);
            let cause = if is_deleted { GapCause::Retention } else { GapCause::NotBegun };
            gaps.push(Gap::new(cause, since, known));
        }
        let sql = "SELECT cause, began_at, ends_at FROM access_gaps
                   WHERE ends_at > ?1 AND began_at <= ?2 ORDER BY began_at, sequence";
        gaps.extend(self.all(sql, (since.millis(), until.millis()), |row| {
            Ok(Gap::new(row.parsed(0)?, row.time(1)?, row.time(2)?))
        })?);
        let sql = "SELECT min(updated_at) FROM links WHERE open
                   AND (actual = 'Partial' OR (actual = 'Disconnecting' AND updated_at < ?1))";
        let waiting = self.one(sql, [(self.now - PROMPT).millis()], |row| row.optional_time(0))?;
        let waiting = waiting.flatten().filter(|first| *first <= until);
        gaps.extend(waiting.map(|first| Gap::new(GapCause::Unconfirmed, first, self.now)));
        Ok(gaps)
    }

    /// For a closing that the kernel had yet to confirm from `since` until now.
    pub fn note_slow_closing(&self, since: Time, has_failed: bool) -> Result<()> {
        match has_failed || self.now.since(since) > PROMPT {
            true => self.add_access_gap(GapCause::Unconfirmed, since, self.now),
            false => Ok(()),
        }
    }

    /// For a database from a backup that was made then. `present` is the one that it replaces, if
    /// that can be read and has lost nothing.
    pub fn restore_access_history(&self, made_at: Time, present: Option<&Db<'_>>) -> Result<()> {
        let own = self.counter(BEGUN)?;
        let goes_on =
            |it: &&Db<'_>| it.counter(BEGUN).is_ok_and(|at| at > 0 && [0, at].contains(&own));
        match present.filter(goes_on) {
            Some(present) => self.copy_history(present)?,
            None => self.end_history_at(made_at)?,
        }
        self.nodes_to_note()?.iter().try_for_each(|name| self.note_node(name))?;
        self.note_links(&self.links_to_note()?)
    }

    /// What still stands moves with the deadlines. The rest keeps the times that the clock showed.
    pub(super) fn set_history_back(&self, step: Duration, ends_timed_links: bool) -> Result<()> {
        let (now, was, never) = (self.now.millis(), (self.now + step).millis(), Time::MAX.millis());
        self.run(
            "UPDATE access_spans SET standing = false WHERE ends_at BETWEEN ?1 AND ?2",
            (now, was),
        )?;
        let sql = "UPDATE access_spans SET began_at = min(began_at, ?1),
                       ends_at = CASE WHEN ends_at = ?3 THEN ?3 WHEN ?4 THEN ?1 ELSE ends_at - (?2 - ?1) END
                   WHERE ends_at > ?2 AND standing AND (began_at > ?1 OR ends_at < ?3)";
        self.run(sql, (now, was, never, ends_timed_links))?;
        for table in ["node_spans", "closure_spans"] {
            let sql =
                format!("UPDATE {table} SET began_at = ?1 WHERE ends_at = ?2 AND began_at > ?1");
            self.run(&sql, (now, never))?;
        }
        match step.as_secs() {
            0 => Ok(()),
            _ => self.add_access_gap(GapCause::Clock, self.now, self.now + step),
        }
    }

    fn copy_history(&self, other: &Db<'_>) -> Result<()> {
        for table in HISTORY_TABLES {
            self.run(&format!("DELETE FROM {table}"), [])?;
            other.scan(&format!("SELECT * FROM {table}"), [], |row| {
                let values = row.values()?;
                let marks = vec!["?"; values.len()].join(", ");
                self.run(&format!("INSERT INTO {table} VALUES ({marks})"), values)?;
                Ok(true)
            })?;
        }
        [BEGUN, FLOOR].iter().try_for_each(|name| self.set_counter(name, other.counter(name)?))
    }

    fn end_history_at(&self, end: Time) -> Result<()> {
        self.run("UPDATE access_spans SET standing = false WHERE ends_at > ?1", [end.millis()])?;
        for table in HISTORY_TABLES {
            self.run(&format!("DELETE FROM {table} WHERE began_at > ?1"), [end.millis()])?;
            self.run(
                &format!("UPDATE {table} SET ends_at = ?1 WHERE ends_at > ?1"),
                [end.millis()],
            )?;
        }
        self.add_access_gap(GapCause::Restore, end, self.now)
    }

    /// One that touches the last of its cause lengthens that.
    fn add_access_gap(&self, cause: GapCause, since: Time, until: Time) -> Result<()> {
        let values = (since.millis(), until.millis(), cause.to_string());
        let sql = "UPDATE access_gaps SET began_at = min(began_at, ?1), ends_at = max(ends_at, ?2)
                   WHERE sequence = (SELECT max(sequence) FROM access_gaps WHERE cause = ?3)
                     AND ends_at + 1000 >= ?1 AND began_at <= ?2";
        if self.count_changed(sql, values.clone())? == 0 {
            self.run(
                "INSERT INTO access_gaps (began_at, ends_at, cause) VALUES (?, ?, ?)",
                values,
            )?;
        }
        Ok(())
    }

    /// `None` if it was never set.
    pub(super) fn time_counter(&self, name: &str) -> Result<Option<Time>> {
        Ok(Some(Time::from_millis(self.counter(name)?.cast_signed())).filter(|it| it.millis() > 0))
    }
}
