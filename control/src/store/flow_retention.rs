//! Keeps `flows.db` within its time and its size. Room is taken from the sources that have the most.
//!
//! The hub's own rows and those that targets report each have a right to half of the room, and
//! the latter are charged to the target that reported them.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::{Gap, GapCause};
use smm_model::{NodeId, Time};

use super::flows::{FLOOR, FlowDb, Flows};
use super::row::Columns;
use crate::error::Result;

/// Rows per transaction, so that the log stays small.
const BATCH: usize = 10_000;
/// Each round deletes one part in so many.
const SHARE: u64 = 10;

/// A reported row takes so many times the room of one of the hub's, as it is in an index too.
const REPORTED_WEIGHT: u64 = 2;

/// The node that a row is charged to. `None` for addresses whose node is not known.
type Source = Option<NodeId>;

impl Flows {
    pub fn enforce_age(&self, kept: Duration) -> Result<()> {
        let floor = self.write(|db| {
            let floor = db.0.now - kept;
            if db.known_since()?.is_some_and(|(known, _)| known < floor) {
                db.0.set_counter(FLOOR, floor.millis().cast_unsigned())?;
            }
            db.0.run("DELETE FROM gaps WHERE ends_at < ?1", [floor.millis()]).map(|_| floor)
        })?;
        let sql = format!(
            "DELETE FROM flows WHERE (began_at, id) IN
                 (SELECT began_at, id FROM flows WHERE began_at < ?1 AND last_at < ?1 LIMIT {BATCH})"
        );
        let mut has_deleted = false;
        while self.store.write(|db| db.count_changed(&sql, [floor.millis()]))? > 0 {
            has_deleted = true;
        }
        if has_deleted { self.write(|db| db.delete_unused_parties()) } else { Ok(()) }
    }

    /// It begins short of the limit, so that the next batch fits.
    pub fn enforce_size(&self, most_bytes: u64) -> Result<()> {
        while self.read(|db| db.bytes())?.0 > most_bytes / 8 * 7 && self.make_room()? {}
        let (used, whole) = self.read(|db| db.bytes())?;
        if whole > most_bytes && used <= most_bytes { self.store.vacuum() } else { Ok(()) }
    }

    /// Deletes the oldest flows of the largest sources, and notes a gap for each. False if there are none.
    fn make_room(&self) -> Result<bool> {
        let (are_reported, counted): (bool, Vec<(i64, Source, u64)>) = self.store.read(|db| {
            let mut counts = [BTreeMap::<i64, u64>::new(), BTreeMap::new()];
            db.scan("SELECT id >> 32 > 0, parties FROM flows", [], |row| {
                *counts[row.get::<usize>(0)?].entry(row.get(1)?).or_default() += 1;
                Ok(true)
            })?;
            let [own, reported] = counts.each_ref().map(|it| it.values().sum::<u64>());
            let are_reported = reported * REPORTED_WEIGHT > own;
            let sql = "SELECT id, iif(?1, target, source) ->> 'name' FROM parties";
            let counted = db.all(sql, [are_reported], |row| {
                let id = row.get(0)?;
                let count = counts[usize::from(are_reported)].get(&id);
                Ok((id, row.optional(1)?, count.copied().unwrap_or(0)))
            })?;
            Ok((are_reported, counted))
        })?;
        let mut surplus = BTreeMap::<&Source, u64>::new();
        counted.iter().for_each(|(_, source, count)| *surplus.entry(source).or_default() += count);
        let mut due = surplus.values().sum::<u64>().div_ceil(SHARE);
        let level = level(&Vec::from_iter(surplus.values().copied()), due);
        surplus.values_mut().for_each(|count| *count = count.saturating_sub(level));
        let sources = BTreeMap::from_iter(counted.iter().map(|(id, source, _)| (*id, source)));

        let page = format!(
            "SELECT began_at, id, parties, last_at FROM flows WHERE (began_at, id) > (?1, ?2)
             AND (id >> 32 > 0) = {are_reported} ORDER BY began_at, id LIMIT {BATCH}"
        );
        let (has_any, mut after) = (due > 0, Some((-1, 0)));
        while let Some(place) = after.filter(|_| due > 0) {
            after = self.write(|db| {
                let rows: Vec<(i64, i64, i64, i64)> =
                    db.0.all(&page, place, |row| row.try_into())?;
                let mut gaps = BTreeMap::<&Source, (i64, i64)>::new();
                for &(began_at, id, parties, last_at) in &rows {
                    let source = sources.get(&parties).copied().unwrap_or(&None);
                    let Some(left) = surplus.get_mut(source).filter(|left| **left > 0 && due > 0)
                    else {
                        continue;
                    };
                    (*left, due) = (*left - 1, due - 1);
                    db.0.run("DELETE FROM flows WHERE began_at = ?1 AND id = ?2", (began_at, id))?;
                    let gap = gaps.entry(source).or_insert((began_at, last_at));
                    gap.1 = gap.1.max(last_at);
                }
                for (source, (since, until)) in gaps {
                    let (since, until) = (Time::from_millis(since), Time::from_millis(until));
                    db.put_gap(&match are_reported {
                        true => Gap::in_reports(GapCause::Size, source.clone(), since, until),
                        false => {
                            Gap { source: source.clone(), ..Gap::new(GapCause::Size, since, until) }
                        }
                    })?;
                }
                Ok(rows.last().map(|row| (row.0, row.1)))
            })?;
        }
        self.write(|db| db.delete_unused_parties()).map(|()| has_any)
    }
}

impl FlowDb<'_> {
    /// Those in use, and those of the whole file.
    fn bytes(&self) -> Result<(u64, u64)> {
        let sql = "SELECT (page_count - freelist_count) * page_size, page_count * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.0.one(sql, [], |row| row.try_into())?.unwrap_or_default())
    }

    fn delete_unused_parties(&self) -> Result<()> {
        self.0.run("DELETE FROM parties WHERE id NOT IN (SELECT parties FROM flows)", [])
    }
}

/// The most that each may keep, if at least `due` are to go.
fn level(counts: &[u64], due: u64) -> u64 {
    let (mut low, mut high) = (0, counts.iter().copied().max().unwrap_or(0));
    while low < high {
        let middle = (low + high).div_ceil(2);
        match counts.iter().map(|count| count.saturating_sub(middle)).sum::<u64>() >= due {
            true => low = middle,
            false => high = middle - 1,
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_from_the_largest_until_the_next_is_as_large() {
        assert_eq!(level(&[1000, 10, 5], 100), 900);
        assert_eq!(level(&[100, 90, 5], 30), 80);
        assert_eq!(level(&[1, 1, 1], 1), 0);
    }
}
