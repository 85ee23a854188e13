//! When something that `evaluate` is not told of in a change kept Links closed.

use serde::{Deserialize, Serialize};
use smm_model::barrier::RootBlock;
use smm_model::{NodeId, Time};

use super::control_db::Store;
use super::database::Db;
use super::row::Columns;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Closure {
    Root(RootBlock),
    /// By `smm-firewall disable`, at this time.
    Mesh(Time),
    /// Its certificate has lapsed, so it is no peer.
    Lapsed(NodeId),
}

pub struct ClosureSpan {
    pub began_at: Time,
    pub ends_at: Time,
    pub closure: Closure,
}

impl Closure {
    /// Root acts on the kernel at once, however late control hears of it.
    fn made_at(&self) -> Option<Time> {
        match self {
            Self::Root(block) => Some(block.blocked_at),
            Self::Mesh(time) => Some(*time),
            Self::Lapsed(_) => None,
        }
    }

    pub fn is_roots(&self) -> bool {
        self.made_at().is_some()
    }
}

impl Store {
    /// Notes that just these stand now, of those that `is_meant` picks. It writes only if that is news.
    pub fn keep_closures(&self, is_meant: fn(&Closure) -> bool, all: &[Closure]) -> Result<()> {
        let known = standing(&self.read(|db| db.closure_spans())?, is_meant);
        if known.iter().all(|it| all.contains(it)) && all.iter().all(|it| known.contains(it)) {
            return Ok(());
        }
        self.write(|db| db.note_closures(is_meant, all))
    }
}

impl Db<'_> {
    pub fn closure_spans(&self) -> Result<Vec<ClosureSpan>> {
        self.all(
            "SELECT began_at, ends_at, closure FROM closure_spans ORDER BY sequence",
            [],
            |row| {
                Ok(ClosureSpan {
                    began_at: row.time(0)?,
                    ends_at: row.time(1)?,
                    closure: row.json(2)?,
                })
            },
        )
    }

    /// One that has gone ends now, since it takes control to open Links again.
    fn note_closures(&self, is_meant: fn(&Closure) -> bool, all: &[Closure]) -> Result<()> {
        let (known, never) = (self.closure_spans()?, Time::MAX.millis());
        let standing = standing(&known, is_meant);
        for gone in standing.iter().filter(|it| !all.contains(it)) {
            let sql = "UPDATE closure_spans SET ends_at = ?2 WHERE closure = ?1 AND ends_at = ?3";
            self.run(sql, (serde_json::to_string(gone)?, self.now.millis(), never))?;
        }
        for new in all.iter().filter(|it| !standing.contains(it)) {
            // A rename or a restore brings a block back with its first time, which is then not when it began.
            let is_first = |at: &Time| !known.iter().any(|it| it.closure.made_at() == Some(*at));
            let began_at = new.made_at().filter(is_first).map_or(self.now, |at| at.min(self.now));
            let sql = "INSERT INTO closure_spans (began_at, ends_at, closure) VALUES (?, ?, ?)";
            self.run(sql, (began_at.millis(), never, serde_json::to_string(new)?))?;
        }
        Ok(())
    }
}

fn standing(all: &[ClosureSpan], is_meant: fn(&Closure) -> bool) -> Vec<Closure> {
    let standing = all.iter().filter(|it| it.ends_at == Time::MAX && is_meant(&it.closure));
    standing.map(|it| it.closure.clone()).collect()
}
