//! Links' records: one for each stretch of a Link's life, from its opening to its end.

use std::collections::BTreeMap;

use smm_api::{LinkFilter, Pair};
use smm_model::access::{PermitKind, Selector};
use smm_model::{ActualState, DesiredState, LinkKey, NodeId, Service, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{ALL, Columns, Filter, KEY, WIDE, fields};
use super::sight::{IN_SIGHT, Sight};
use super::values::{self, Row, params};
use crate::error::{Error, Kind, Result};

const LINK: &str = "SELECT source, target, protocol, port, id, version, effective, desired, actual, goal, expires_at,
        drains_until, manager, reason, ttl_seconds, created_by, disabled_by, created_at, updated_at, last_error,
        earlier_bytes, sequence,
        CASE WHEN actual = 'Active' OR version = 1 THEN false ELSE EXISTS (
            SELECT 1 FROM links AS older
            WHERE (older.source, older.target, older.protocol, older.port)
                    = (links.source, links.target, links.protocol, links.port)
                AND NOT older.effective AND older.actual <> 'Disabled') END,
    holes, direct, direct_until
    FROM links";

#[derive(Clone, Debug)]
pub struct LinkRow {
    pub key: LinkKey,
    pub id: Uuid,
    pub version: u64,
    /// It is its Link's newest.
    pub effective: bool,
    pub desired: DesiredState,
    pub actual: ActualState,
    pub terms: Terms,
    pub ttl_seconds: u64,
    pub created_by: String,
    pub disabled_by: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
    pub last_error: Option<String>,
    /// What the kernel had counted before changes of the lifetime, each of which resets its counter.
    pub earlier_bytes: u64,
    /// It replaced a record whose end the kernel was not seen to carry out.
    pub follows_unconfirmed: bool,
}

/// What was last decided for the Link while it was wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub goal: Goal,
    pub expires_at: Option<Time>,
    pub drains_until: Option<Time>,
    /// The parts of a wide Link that do not pass, though the rest does.
    pub holes: Vec<Service>,
    pub is_direct: bool,
    /// When it stops being direct, if it stays open after that.
    pub direct_until: Option<Time>,
    pub manager: PermitKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Goal {
    Open,
    Draining,
    Stopped,
    Waiting,
}

impl LinkRow {
    /// Wanted, and not past its deadline.
    pub fn is_live(&self, now: Time) -> bool {
        self.desired == DesiredState::Active && self.terms.expires_at.is_none_or(|end| end > now)
    }

    /// The kernel has yet to be seen doing what it asks.
    pub fn is_drifted(&self) -> bool {
        use ActualState::{Connecting, Disconnecting, Failed, Partial};
        self.effective && matches!(self.actual, Connecting | Disconnecting | Failed | Partial)
    }
}

impl Db<'_> {
    pub fn link(&self, id: Uuid) -> Result<LinkRow> {
        self.one(&format!("{LINK} WHERE id = ?1"), [id.to_string()], link)?.ok_or_else(|| {
            Error::new(Kind::UnknownLink, format!("no Link has the id {id}"))
                .hint("`smm link list --history` shows them all")
        })
    }

    pub fn effective_link(&self, key: &LinkKey) -> Result<Option<LinkRow>> {
        self.one(&format!("{LINK} WHERE {KEY} AND effective"), fields(key), link)
    }

    /// One for each key, in their order.
    pub fn effective_links<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k LinkKey>,
    ) -> Result<Vec<Option<LinkRow>>> {
        let sql = format!("{LINK} WHERE {KEY} AND effective");
        let found = self.all_of_each(&sql, keys.into_iter().map(fields), link)?;
        Ok(found.into_iter().map(|mut rows| rows.pop()).collect())
    }

    pub fn live_link(&self, key: &LinkKey) -> Result<Option<LinkRow>> {
        Ok(self.effective_link(key)?.filter(|link| link.is_live(self.now)))
    }

    /// Every record that is active or drifted. To a pass, any other is the same as none. It holds
    /// only what `keep` makes of each.
    pub fn open_links_as<T>(&self, mut keep: impl FnMut(LinkRow) -> T) -> Result<Vec<T>> {
        self.all(&format!("{LINK} WHERE open"), [], |row| link(row).map(&mut keep))
    }

    /// Those that are asked to be direct.
    pub fn direct_links(&self) -> Result<Vec<LinkRow>> {
        self.all(&format!("{LINK} WHERE open AND direct"), [], link)
    }

    /// Those that match and are active or drifted.
    pub fn open_links(&self, query: LinkFilter) -> Result<Vec<LinkRow>> {
        let page =
            self.link_page(&LinkFilter { history: Some(false), ..query }, &Sight::default())?;
        Ok(page.into_iter().map(|(_, link)| link).collect())
    }

    /// Of the Links that are active or drifted: those from or to a node, or all.
    pub fn open_keys(&self, node: Option<&NodeId>) -> Result<Vec<LinkKey>> {
        let (open, key) =
            ("SELECT source, target, protocol, port FROM links WHERE open", |row: &Row<'_>| {
                row.link_key(0)
            });
        match node {
            Some(node) => self.all(
                &format!("{open} AND source = ?1 UNION ALL {open} AND target = ?1"),
                [node.as_str()],
                key,
            ),
            None => self.all(open, [], key),
        }
    }

    /// Those of them that are wide, between this Link's two nodes.
    pub fn open_wide_keys(&self, key: &LinkKey) -> Result<Vec<LinkKey>> {
        let sql = format!(
            "SELECT source, target, protocol, port FROM links INDEXED BY policies_effective
                           WHERE source = ?1 AND target = ?2 AND effective AND {WIDE} AND open"
        );
        self.all(&sql, (key.source().as_str(), key.target().as_str()), |row| row.link_key(0))
    }

    /// Those whose time is up, or whose time as a direct Link is.
    pub fn expired_keys(&self) -> Result<Vec<LinkKey>> {
        let sql = "SELECT source, target, protocol, port FROM links WHERE desired = 'Active' AND expires_at <= ?1
                   UNION ALL SELECT source, target, protocol, port FROM links WHERE direct_until <= ?1";
        self.all(sql, [self.now.millis()], |row| row.link_key(0))
    }

    pub fn unconfirmed_keys(&self) -> Result<Vec<LinkKey>> {
        let sql = "SELECT source, target, protocol, port FROM links WHERE open AND actual IN ('Partial', 'Disconnecting', 'Failed')";
        self.all(sql, [], |row| row.link_key(0))
    }

    pub fn next_deadline(&self) -> Result<Option<Time>> {
        let sql = "SELECT min(soonest) FROM (SELECT min(expires_at) AS soonest FROM links WHERE desired = 'Active'
                   UNION ALL SELECT min(direct_until) FROM links WHERE direct_until IS NOT NULL) AS ends";
        Ok(self.one(sql, [], |row| row.optional_time(0))?.flatten())
    }

    /// Newest first, each with the cursor that follows it.
    pub fn link_page(&self, query: &LinkFilter, sight: &Sight) -> Result<Vec<(u64, LinkRow)>> {
        let ((index, filter), limit) =
            (self.link_filter(query, sight)?, query.limit.map_or(ALL, i64::from));
        let sql =
            format!("{LINK} {index} {} ORDER BY sequence DESC LIMIT {limit}", filter.clause());
        self.all(&sql, filter.values(), |row| Ok((row.get(21)?, link(row)?)))
    }

    /// Of all the pages together.
    pub fn count_links(&self, query: &LinkFilter, sight: &Sight) -> Result<u64> {
        let (index, filter) =
            self.link_filter(&LinkFilter { cursor: None, ..query.clone() }, sight)?;
        let sql = format!("SELECT count(*) FROM links {index} {}", filter.clause());
        Ok(self.one(&sql, filter.values(), |row| row.get(0))?.unwrap_or(0))
    }

    fn link_filter(&self, query: &LinkFilter, sight: &Sight) -> Result<(&'static str, Filter)> {
        let mut filter = Filter::default();
        let open_only = query.history == Some(false);
        if open_only {
            filter.always("open");
        }
        filter
            .text(IN_SIGHT, sight.pairs())
            .selector(&["source"], query.source_node_id.as_ref())
            .selector(&["target"], query.target_node_id.as_ref())
            .selector(&["source", "target"], query.node_id.as_ref())
            .carrying(query.protocol, query.port)
            .text("desired = ?", query.desired_state)
            .text("actual = ?", query.actual_state)
            .number("sequence < ?", query.cursor);
        self.add_search(&mut filter, query.search.as_deref().unwrap_or_default())?;
        // Left to itself, SQLite would walk the whole history, which is already in this order.
        let index = match (open_only, &query.source_node_id, &query.target_node_id) {
            (false, ..) => "",
            (_, Some(Selector::Node(_)), _) => "INDEXED BY policies_from",
            (_, _, Some(Selector::Node(_))) => "INDEXED BY policies_to",
            _ => "INDEXED BY policies_open",
        };
        Ok((index, filter))
    }

    /// By source and target.
    pub fn pairs(&self, skipped: u64, limit: u32, sight: &Sight) -> Result<Vec<Pair>> {
        // With so much added, every port has eleven digits, and sorts as text with its protocol behind it.
        let mut filter = Filter::default();
        filter.always("open").text(IN_SIGHT, sight.pairs());
        let sql = format!(
            "SELECT source, target, count(*), count(*) FILTER (WHERE actual = 'Active'),
                       count(*) FILTER (WHERE actual IN ('Connecting', 'Disconnecting', 'Failed', 'Partial')),
                       substr(min((port + 10000000000) || protocol), 12), min(port),
                       count(*) FILTER (WHERE actual = 'Draining'), count(*) FILTER (WHERE holes <> '[]')
                   FROM links INDEXED BY policies_open {}
                   GROUP BY source, target ORDER BY source, target LIMIT {limit} OFFSET {}", filter.clause(), skipped.min(ALL.cast_unsigned()));
        self.all(&sql, filter.values(), |row| {
            Ok(Pair {
                source_node_id: row.parsed(0)?,
                target_node_id: row.parsed(1)?,
                links: row.get(2)?,
                open: row.get(3)?,
                drifted: row.get(4)?,
                first_port: Service::new(row.parsed(5)?, row.ports(6)?)
                    .map(|it| it.to_string())
                    .unwrap_or_default(),
                draining: row.get(7)?,
                partial: row.get(8)?,
            })
        })
    }

    pub fn open_link_counts(&self) -> Result<BTreeMap<ActualState, usize>> {
        let sql = "SELECT actual, count(*) FROM links WHERE open GROUP BY actual";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.get(1)?)))?.into_iter().collect())
    }

    pub fn count_open_links(&self) -> Result<usize> {
        Ok(self.one("SELECT count(*) FROM links WHERE open", [], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn put_link(&self, link: &LinkRow) -> Result<()> {
        let sql = "INSERT INTO links (source, target, protocol, port, id, created_by, created_at, version, effective,
                       desired, actual, goal, expires_at, drains_until, manager, reason, ttl_seconds, disabled_by,
                       updated_at, last_error, earlier_bytes, holes, direct, direct_until)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT (id) DO UPDATE SET (version, effective, desired, actual, goal, expires_at, drains_until,
                       manager, reason, ttl_seconds, disabled_by, updated_at, last_error, earlier_bytes, holes,
                       direct, direct_until)
                       = (?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24)";
        let ((source, target, protocol, port), terms) = (fields(&link.key), &link.terms);
        let row = params![
            source,
            target,
            protocol,
            port,
            link.id.to_string(),
            link.created_by,
            link.created_at.millis(),
            link.version,
            link.effective,
            <&str>::from(link.desired),
            <&str>::from(link.actual),
            <&str>::from(terms.goal),
            terms.expires_at.map(Time::millis),
            terms.drains_until.map(Time::millis),
            terms.manager.to_string(),
            terms.reason,
            link.ttl_seconds,
            link.disabled_by,
            link.updated_at.millis(),
            link.last_error,
            link.earlier_bytes,
            serde_json::to_string(&terms.holes)?,
            terms.is_direct,
            terms.direct_until.map(Time::millis),
        ];
        self.run(sql, row)
    }

    /// For records that were superseded before their own end was confirmed.
    pub fn confirm_older_links(&self, key: &LinkKey) -> Result<()> {
        let sql = format!(
            "UPDATE links SET actual = 'Disabled', last_error = NULL WHERE {KEY} AND NOT effective AND actual <> 'Disabled'"
        );
        self.run(&sql, fields(key))
    }
}

fn link(row: &Row<'_>) -> values::Result<LinkRow> {
    Ok(LinkRow {
        key: row.link_key(0)?,
        id: row.parsed(4)?,
        version: row.get(5)?,
        effective: row.get(6)?,
        desired: row.parsed(7)?,
        actual: row.parsed(8)?,
        terms: Terms {
            goal: row.parsed(9)?,
            expires_at: row.optional_time(10)?,
            drains_until: row.optional_time(11)?,
            holes: row.json(23)?,
            is_direct: row.get(24)?,
            direct_until: row.optional_time(25)?,
            manager: row.parsed(12)?,
            reason: row.get(13)?,
        },
        ttl_seconds: row.get(14)?,
        created_by: row.get(15)?,
        disabled_by: row.get(16)?,
        created_at: row.time(17)?,
        updated_at: row.time(18)?,
        last_error: row.get(19)?,
        earlier_bytes: row.get(20)?,
        follows_unconfirmed: row.get(22)?,
    })
}
