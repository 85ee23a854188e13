//! Which permits held which Links open, and when. It follows `evaluate`, in each change's transaction.

use std::collections::{BTreeMap, BTreeSet};

use smm_api::PastPermit;
use smm_model::access::{Decision, evaluate};
use smm_model::{LinkKey, NodeId, Service, Time};

use super::database::{AT_ONCE, Db};
use super::row::{Columns, KEY, fields};
use super::values::{self, Row, params};
use crate::error::Result;

const SPAN: &str =
    "SELECT source, target, protocol, port, sequence, began_at, ends_at, draining, holes, permit
     FROM access_spans";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanRow {
    pub key: LinkKey,
    pub sequence: i64,
    pub began_at: Time,
    /// [`Time::MAX`] if it has no end.
    pub ends_at: Time,
    pub is_draining: bool,
    pub holes: Vec<Service>,
    pub permit: PastPermit,
}

/// The names that the source, the target, and either of them must be among.
pub type EndNames = [Option<BTreeSet<NodeId>>; 3];

impl Db<'_> {
    /// Ends each Link's spans that its decision no longer bears out, and begins those that it adds.
    pub fn note_access(&self, decided: &[(&LinkKey, Decision<'_>)]) -> Result<()> {
        let sql = format!(
            "{SPAN} INDEXED BY access_spans_link WHERE {KEY} AND ends_at > ?5 AND standing"
        );
        let values = decided.iter().map(|(key, _)| {
            let (source, target, protocol, port) = fields(*key);
            (source, target, protocol, port, self.now.millis())
        });
        let mut all = decided.iter().zip(self.all_of_each(&sql, values, span)?);
        all.try_for_each(|((key, decision), standing)| self.update_spans(key, decision, standing))
    }

    fn update_spans(
        &self,
        key: &LinkKey,
        decision: &Decision<'_>,
        mut standing: Vec<SpanRow>,
    ) -> Result<()> {
        let ((source, target, protocol, port), now) = (fields(key), self.now.millis());
        for permit in &decision.permits {
            let mut parts = BTreeMap::<_, Vec<Service>>::new();
            for piece in decision.pieces_under(permit) {
                let end = piece.deadline.unwrap_or(Time::MAX);
                parts.entry((piece.is_draining, end)).or_default().push(piece.service);
            }
            for ((is_draining, end), services) in parts {
                let (holes, permit) = (key.service().without(services), PastPermit::from(*permit));
                let same = standing.iter().position(|it| {
                    it.is_draining == is_draining
                        && it.holes == holes
                        && permit.continues(&it.permit)
                });
                match same.map(|at| standing.swap_remove(at)) {
                    Some(same) if same.ends_at == end => {}
                    Some(same) => self.run(
                        "UPDATE access_spans SET ends_at = ?2 WHERE sequence = ?1",
                        (same.sequence, end.millis()),
                    )?,
                    None => {
                        let json =
                            (serde_json::to_string(&holes)?, serde_json::to_string(&permit)?);
                        let end = end.millis();
                        self.run(
                            "INSERT INTO access_spans (source, target, protocol, port, began_at, ends_at, standing, draining, holes, permit)
                             VALUES (?, ?, ?, ?, ?, ?, true, ?, ?, ?)",
                            params![
                                source,
                                target,
                                protocol,
                                port,
                                now,
                                end,
                                is_draining,
                                json.0,
                                json.1
                            ],
                        )?
                    }
                };
            }
        }
        let end = "UPDATE access_spans SET ends_at = ?2, standing = false WHERE sequence = ?1";
        standing.iter().try_for_each(|it| self.run(end, (it.sequence, now)))
    }

    /// Every Link that a permit names, or that the history has as open.
    pub(super) fn links_to_note(&self) -> Result<Vec<LinkKey>> {
        let sql = "SELECT source, target, protocol, port FROM access_spans WHERE ends_at > ?1 AND standing";
        let mut keys = self.all_rules()?.links();
        keys.extend(self.all(sql, [self.now.millis()], |row| row.link_key(0))?);
        Ok(keys.into_iter().collect())
    }

    pub(super) fn note_links(&self, keys: &[LinkKey]) -> Result<()> {
        let rules = self.rules(keys)?;
        let decide = |key| (key, evaluate(&rules, key, self.now));
        keys.chunks(AT_ONCE)
            .try_for_each(|keys| self.note_access(&Vec::from_iter(keys.iter().map(decide))))
    }

    /// For a name that a node gives up.
    pub(super) fn end_access_of(&self, name: &NodeId) -> Result<()> {
        let sql = "UPDATE access_spans SET ends_at = ?2, standing = false
                   WHERE ends_at > ?2 AND ?1 IN (source, target) AND standing";
        self.run(sql, (name.as_str(), self.now.millis()))
    }

    /// The numbers of those that held at any moment of this time, the highest first. One index has
    /// all that this reads.
    pub fn spans_within(&self, since: Time, until: Time, names: &EndNames) -> Result<Vec<i64>> {
        let [from, to, either] =
            names.each_ref().map(|it| it.as_ref().map(|it| serde_json::json!(it).to_string()));
        let sql = "SELECT sequence FROM access_spans INDEXED BY access_spans_time
                   WHERE ends_at > ?1 AND began_at <= ?2
                     AND (?3 IS NULL OR source IN (SELECT value FROM json_each(?3)))
                     AND (?4 IS NULL OR target IN (SELECT value FROM json_each(?4)))
                     AND (?5 IS NULL OR source IN (SELECT value FROM json_each(?5))
                                     OR target IN (SELECT value FROM json_each(?5)))";
        let values = (since.millis(), until.millis(), from, to, either);
        let mut found = self.all(sql, values, |row| row.get::<i64>(0))?;
        found.sort_unstable_by(|a, b| b.cmp(a));
        Ok(found)
    }

    /// Those of any Link between the same nodes that passed this one's port in this time.
    pub fn spans_carrying(&self, key: &LinkKey, since: Time, until: Time) -> Result<Vec<SpanRow>> {
        let of = |ports: &str| {
            format!(
                "{SPAN} INDEXED BY access_spans_link
                 WHERE source = ?1 AND target = ?2 AND {ports} AND ends_at > ?4 AND began_at <= ?5"
            )
        };
        let (source, target, _, port) = fields(key);
        let sql = format!("{} UNION ALL {}", of("port IN (0, ?3)"), of("port > 65535"));
        let mut spans =
            self.all(&sql, (source, target, port, since.millis(), until.millis()), span)?;
        let own = key.service();
        spans.retain(|it| {
            it.key.service().contains(own) && !it.holes.iter().any(|it| it.contains(own))
        });
        Ok(spans)
    }

    pub fn span(&self, sequence: i64) -> Result<Option<SpanRow>> {
        self.one(&format!("{SPAN} WHERE sequence = ?1"), [sequence], span)
    }
}

fn span(row: &Row<'_>) -> values::Result<SpanRow> {
    Ok(SpanRow {
        key: row.link_key(0)?,
        sequence: row.get(4)?,
        began_at: row.time(5)?,
        ends_at: row.time(6)?,
        is_draining: row.get(7)?,
        holes: row.json(8)?,
        permit: row.json(9)?,
    })
}
