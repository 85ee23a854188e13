//! Keeps deadlines true when the wall clock is set back.
//!
//! The database holds one reading of the wall clock and the uptime, taken together. From it follows
//! the least time that can have passed. If the wall clock shows less, it was stepped, and every
//! deadline moves back by as much. A step forward moves none, so Links then end early.

use std::time::Duration;

use serde_json::json;
use smm_model::Time;

use super::database::Db;
use crate::clock::Reading;
use crate::error::Result;

const TIME: &str = "clock-time";
const UPTIME: &str = "clock-uptime";
const BOOT: &str = "clock-boot";
/// Two readings of a clock that nobody has touched differ by less.
const JITTER: Duration = Duration::from_millis(10);
/// The clock that keeps time through a reboot counts whole seconds.
const REBOOT_JITTER: Duration = Duration::from_secs(2);
/// How old the stored reading may get while a Link has a deadline. A reboot is judged by it.
const LIFE: Duration = Duration::from_secs(30);

/// Each table and column of them, and the rows in which they still count.
const DEADLINES: [(&str, &str, &str); 15] = [
    ("file_links", "ends_at", "true"),
    ("file_links", "named_ends_at", "true"),
    ("file_patterns", "ends_at", "true"),
    ("grants", "ends_at", "true"),
    ("nodes", "ends_at", "true"),
    ("permits", "ends_at", "true"),
    ("blocks", "drains_until", "true"),
    ("links", "expires_at", "desired = 'Active'"),
    ("links", "drains_until", "desired = 'Active'"),
    ("links", "direct_until", "true"),
    ("requests", "ends_at", "open"),
    ("requests", "renewed_at", "open"),
    ("logins", "retires_at", "NOT revoked"),
    ("logins", "confirmed_until", "NOT revoked"),
    ("codes", "expires_at", "used_at IS NULL"),
];

impl Db<'_> {
    /// The machine's boot, on the clock of [`Self::now`].
    pub fn booted_at(&self) -> Time {
        self.now - self.reading.uptime
    }

    /// Whether a write would store a new reading.
    pub fn clock_is_stale(&self) -> Result<bool> {
        Ok(self.stored_reading()?.is_none_or(|stored| {
            stored.booted_at().distance(self.reading.booted_at()) > JITTER
                || self.reading.uptime.checked_sub(stored.uptime).is_none_or(|age| age > LIFE)
        }))
    }

    /// For a database that is restored. All that is known is that it was in use at `made_at`.
    pub fn resume_clock_from(&self, made_at: Time) -> Result<()> {
        self.store_reading(Reading { time: made_at, ..self.reading })
    }

    /// A reader cannot move the deadlines, so it keeps to the clock that they are on.
    pub(super) fn keep_to_stored_clock(&mut self) -> Result<()> {
        self.now = self.now + self.step_back()?;
        Ok(())
    }

    pub(super) fn move_deadlines_with_clock(&self) -> Result<()> {
        if !self.clock_is_stale()? {
            return Ok(());
        }
        let step = self.step_back()?;
        if !step.is_zero() {
            let millis = i64::try_from(step.as_millis()).unwrap_or(i64::MAX);
            self.move_deadlines("@ - ?1", millis)?;
            self.set_history_back(step, false)?;
            self.report_step(step, false)?;
        }
        self.store_reading(self.reading)
    }

    pub(super) fn note_boot(&self, boot: Option<u64>) -> Result<()> {
        match boot {
            Some(boot) if boot != self.counter(BOOT)? => self.set_counter(BOOT, boot),
            _ => Ok(()),
        }
    }

    /// A hub that boots with its clock behind cannot know how long it was off.
    pub(super) fn end_deadlines_if_time_is_lost(&self, boot: Option<u64>) -> Result<()> {
        let last_boot = self.counter(BOOT)?;
        let has_rebooted = boot.is_some_and(|boot| ![0, boot].contains(&last_boot))
            || self.stored_reading()?.is_some_and(|stored| self.reading.uptime < stored.uptime);
        let step = self.step_back()?;
        if !has_rebooted || step <= REBOOT_JITTER {
            return Ok(());
        }
        self.move_deadlines("min(@, ?1)", self.now.millis())?;
        self.set_history_back(step, true)?;
        self.report_step(step, true)?;
        self.store_reading(self.reading)
    }

    /// `@` in the formula stands for the deadline.
    fn move_deadlines(&self, formula: &str, value: i64) -> Result<()> {
        DEADLINES.iter().try_for_each(|(table, column, rows)| {
            let moved = formula.replace('@', column);
            let sql = format!(
                "UPDATE {table} SET {column} = {moved} WHERE {rows} AND {column} IS NOT NULL"
            );
            self.run(&sql, [value])
        })
    }

    /// How far the wall clock is behind the least time that it can be.
    fn step_back(&self) -> Result<Duration> {
        let (Some(stored), now) = (self.stored_reading()?, self.reading) else {
            return Ok(Duration::ZERO);
        };
        let least = stored.time + now.uptime.checked_sub(stored.uptime).unwrap_or(now.uptime);
        Ok(Some(least.since(now.time)).filter(|step| *step > JITTER).unwrap_or_default())
    }

    fn report_step(&self, step: Duration, ended_timed_links: bool) -> Result<()> {
        let seconds = step.as_secs();
        if seconds == 0 {
            return Ok(());
        }
        tracing::warn!(seconds, ended_timed_links, "the clock was set back");
        let details = json!({"seconds": seconds, "endedTimedLinks": ended_timed_links});
        self.emit("hub.clock-set-back", "mesh", &details)
    }

    fn stored_reading(&self) -> Result<Option<Reading>> {
        let sql = "SELECT coalesce((SELECT value FROM counters WHERE name = ?1), 0),
                          coalesce((SELECT value FROM counters WHERE name = ?2), 0)";
        let (time, uptime) =
            self.one(sql, (TIME, UPTIME), |row| row.try_into())?.unwrap_or_default();
        let (time, uptime) = (Time::from_millis(time), Duration::from_millis(uptime));
        Ok((time.millis() > 0).then_some(Reading { time, uptime }))
    }

    pub(super) fn store_reading(&self, Reading { time, uptime }: Reading) -> Result<()> {
        self.set_counter(TIME, time.millis().cast_unsigned())?;
        self.set_counter(UPTIME, u64::try_from(uptime.as_millis()).unwrap_or(u64::MAX))
    }
}
