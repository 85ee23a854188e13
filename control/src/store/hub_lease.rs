//! The one row that says which hub is active. It is outside the migrations, so that hubs of different
//! releases agree on it, and has a connection of its own, so that no change delays it.

use std::time::Duration;

use anyhow::Result;
use smm_api::Roster;
use smm_model::Time;
use tokio_postgres::Client;

use super::postgres::WRITER_LOCK;
use super::schema::MIGRATIONS;
use super::server::{RUNNING_LOCK, Server};
use super::witness::older;

pub(super) const TABLE: &str = "CREATE TABLE IF NOT EXISTS hub_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch bigint NOT NULL,
    holder text NOT NULL,
    roster text NOT NULL,
    beats bigint NOT NULL DEFAULT 0,
    hub_time bigint NOT NULL,
    database_time timestamptz NOT NULL DEFAULT clock_timestamp()
)";

pub struct HubLease(Client);

#[derive(Clone, Debug, Default)]
pub struct LeaseRow {
    pub roster: Roster,
    /// Rises with each renewal.
    pub beats: i64,
    /// On the clock that the stored deadlines are on, when it was last renewed.
    pub time: i64,
    /// Since then, by the database's clock.
    pub age: Duration,
    pub schema: usize,
    pub newest_record: u64,
}

impl HubLease {
    pub async fn connect(server: &Server) -> Result<Self> {
        let client = server.connect().await?;
        client.batch_execute(&format!("SELECT pg_advisory_lock_shared({RUNNING_LOCK})")).await?;
        Ok(Self(client))
    }

    pub async fn read(&self) -> Result<Option<LeaseRow>> {
        let sql = "SELECT roster, beats, hub_time,
                    (extract(epoch FROM clock_timestamp() - database_time) * 1000)::bigint,
                    (SELECT version FROM schema_version)::bigint, last_number('audit')::bigint
             FROM hub_lease";
        let Some(row) = self.0.query_typed(sql, &[]).await?.pop() else { return Ok(None) };
        let number = |column| row.try_get(column).map(|it: i64| it.max(0).cast_unsigned());
        Ok(Some(LeaseRow {
            roster: serde_json::from_str(row.try_get(0)?)?,
            beats: row.try_get(1)?,
            time: row.try_get(2)?,
            age: Duration::from_millis(number(3)?),
            schema: number(4)?.try_into()?,
            newest_record: number(5)?,
        }))
    }

    /// False if another hub has this epoch or a later one. A replica may have an earlier one.
    pub async fn renew(&self, roster: &Roster, time: Option<Time>) -> Result<bool> {
        let sql = "INSERT INTO hub_lease AS was (epoch, holder, roster, hub_time)
                   VALUES ($1, $2, $3, coalesce($4::bigint, 0))
                   ON CONFLICT (only_row) DO UPDATE
                   SET epoch = $1, holder = $2, roster = $3, beats = was.beats + 1,
                       hub_time = coalesce($4, was.hub_time),
                       database_time = CASE WHEN $4 IS NULL THEN was.database_time ELSE clock_timestamp() END
                   WHERE was.epoch < $1 OR (was.epoch = $1 AND was.holder = $2)";
        let ((epoch, holder, text), time) = (columns(roster)?, time.map(Time::millis));
        Ok(self.0.execute(sql, &[&epoch, &holder, &text, &time]).await? == 1)
    }

    /// False if the lease has moved since `seen`.
    pub async fn claim(&self, seen: &LeaseRow, roster: &Roster) -> Result<bool> {
        let sql = "UPDATE hub_lease SET epoch = $1, holder = $2, roster = $3, beats = beats + 1
                   WHERE epoch = $4 AND beats = $5";
        let ((epoch, holder, text), was) = (columns(roster)?, seen.roster.epoch.cast_signed());
        if self.0.execute(sql, &[&epoch, &holder, &text, &was, &seen.beats]).await? == 0 {
            return Ok(false);
        }
        // The former hub may be frozen within a write that has passed the epoch's check.
        let end_writer = format!(
            "SELECT pg_terminate_backend(pid, 1000) FROM pg_locks
             WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {WRITER_LOCK}
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        );
        Ok(self.0.batch_execute(&end_writer).await.map(|()| true)?)
    }
}

impl LeaseRow {
    pub fn is_unmoved(&self, later: &Self) -> bool {
        (self.roster.epoch, self.beats) == (later.roster.epoch, later.beats)
    }

    /// The least that the former hub's clock shows, once the lease has been seen to stand for so long.
    pub fn least_time(&self, stood: Duration) -> Time {
        Time::from_millis(self.time) + stood.max(self.age)
    }

    pub fn needs_migration(&self) -> bool {
        self.schema < MIGRATIONS.len()
    }

    /// Why this release must not take over on this database, if it must not.
    pub fn unfit_for(&self, acknowledged: u64) -> Option<String> {
        let (Self { schema, newest_record: newest, .. }, known) = (self, MIGRATIONS.len());
        if *schema > known {
            Some(format!(
                "the database is from a newer smm (schema {schema}, and this hub knows {known}); upgrade it"
            ))
        } else {
            (*newest < acknowledged)
                .then(|| format!("the database {}", older(*newest, acknowledged)))
        }
    }
}

fn columns(roster: &Roster) -> Result<(i64, String, String)> {
    let holder = roster.active.as_ref().map(ToString::to_string).unwrap_or_default();
    Ok((roster.epoch.cast_signed(), holder, serde_json::to_string(roster)?))
}
