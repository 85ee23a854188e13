//! The table's sets, and the changes that make them hold a lease and its Links.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use smm_daemon::clock::uptime;
use smm_host_firewall::DIRECT_TABLE;
use smm_model::Protocol;

use super::lease::Terms;
use super::side::{Place, Side};
use smm_daemon::nftables::{self, Element, Entry, KeyType, Set, Table};

/// How long a path stays in use with nothing heard, and no agent to notice.
pub const HEARD_LIFE: Duration = Duration::from_secs(4);
const SENT_LIFE: Duration = Duration::from_millis(300);
const HOUR: Duration = Duration::from_hours(1);
const MOST: i32 = 8192;
/// An element whose timeout is no further than this from its deadline is left as it is.
const TOLERANCE: Duration = Duration::from_millis(100);

/// What a direct path carries. ICMP is for the errors of its connections.
pub const PROTOCOLS: [Protocol; 3] = [Protocol::Tcp, Protocol::Udp, Protocol::Ping];
/// The protocols, for as long as the lease lasts.
pub const LEASED: Set = Set { name: "leased", key: KeyType::PROTOCOL, filled: None, counts: false };
/// Each peer twice over, as a rule cannot compare two addresses.
pub const SAME: Set = Set { name: "same", key: KeyType::PAIR, ..LEASED };
/// Counts the first packets of each inbound Link.
pub const BEGUN: Set =
    Set { name: "begun", key: KeyType::SERVICE, filled: Some((HOUR, MOST)), counts: true };
/// The first packets that no Link allows.
pub const REFUSED: Set = Set { name: "refused", ..BEGUN };
/// Keeps one peer from filling that.
pub const QUOTA: Set = peers("refused_quota", HOUR);

impl Side {
    /// The other end, protocol and port of each Link, with its deadline as the timeout.
    pub fn links(self) -> Set {
        let name = ["outbound", "inbound"][self as usize];
        Set { name, key: KeyType::SERVICE, filled: None, counts: self == Self::Inbound }
    }

    /// The peers whose path is in use. The time left tells when each was last heard.
    pub fn heard(self) -> Set {
        peers(["outbound_heard", "inbound_heard"][self as usize], HEARD_LIFE)
    }

    /// The peers to which a packet has just been steered.
    pub fn sent(self) -> Set {
        peers(["outbound_sent", "inbound_sent"][self as usize], SENT_LIFE)
    }
}

pub fn all() -> impl Iterator<Item = Set> {
    let of_sides =
        Side::BOTH.into_iter().flat_map(|side| [side.links(), side.heard(), side.sent()]);
    of_sides.chain([LEASED, SAME, BEGUN, REFUSED, QUOTA])
}

/// Leaves just the Links of these terms. One that is written anew keeps its count.
pub fn put_links(table: &mut Table, is_new: bool, place: Place, terms: &Terms) -> Result<()> {
    let twice = terms.content.peers.iter().map(|peer| (peer.address.octets().repeat(2), None));
    let links = Side::BOTH.map(|side| (side.links(), wanted(side, place, terms)));
    for (set, mut missing) in links.into_iter().chain([(SAME, twice.collect())]) {
        let found = match is_new {
            true => of_earlier_table(set),
            false => nftables::elements(DIRECT_TABLE, set.name)?,
        };
        let (mut stale, mut entries) = (Vec::new(), Vec::new());
        for element in found {
            let life = missing.remove(&element.key);
            if is_new || life.is_none_or(|life| !is_near(life, element.left)) {
                stale.extend((!is_new).then(|| element.key.clone()));
                entries.extend(life.map(|life| successor(set, &element, life)));
            }
        }
        table.delete(set.name, &stale);
        table.insert_entries(set.name, entries);
        table.insert(set.name, missing);
    }
    Ok(())
}

pub fn put_lease(table: &mut Table, left: Duration) {
    let protocols = PROTOCOLS.map(|it| [it.number()]);
    table.delete(LEASED.name, &protocols);
    table.insert(
        LEASED.name,
        protocols.into_iter().filter(|_| !left.is_zero()).map(|it| (it, Some(left))),
    );
}

/// For a table that takes the place of another, so that its streams stay where they are.
pub fn carry_paths_over(table: &mut Table) {
    for set in Side::BOTH.map(Side::heard) {
        table.insert(set.name, of_earlier_table(set).into_iter().map(|it| (it.key, None)));
    }
}

/// For such a table too, so that what the hub has yet to hear is not lost with this agent.
pub fn carry_counts_over(table: &mut Table) {
    for set in [BEGUN, REFUSED] {
        let found = of_earlier_table(set);
        table.insert_entries(set.name, found.iter().map(|it| successor(set, it, it.left)));
    }
}

/// There may be no such table.
fn of_earlier_table(set: Set) -> Vec<Element> {
    nftables::elements(DIRECT_TABLE, set.name).unwrap_or_default()
}

fn successor(set: Set, element: &Element, life: Option<Duration>) -> Entry {
    let counted = set.counts.then_some((element.bytes, element.packets));
    Entry { life, counted, ..Entry::of(&element.key) }
}

fn is_near(wanted: Option<Duration>, found: Option<Duration>) -> bool {
    wanted.zip(found).map_or(wanted == found, |(wanted, found)| wanted.abs_diff(found) <= TOLERANCE)
}

/// Each key, with the time that it has left.
fn wanted(side: Side, place: Place, terms: &Terms) -> BTreeMap<Vec<u8>, Option<Duration>> {
    let gone_by = uptime() - terms.asked_at;
    let element = |link: &smm_api::LeasedLink| {
        let (own_side, peer) = place.pairing(&link.lane);
        let left =
            link.milliseconds_left.map(|it| Duration::from_millis(it).saturating_sub(gone_by));
        let [high, low] = link.lane.port.get().to_be_bytes();
        let key =
            [peer.octets(), [link.lane.protocol.number(), 0, 0, 0], [high, low, 0, 0]].concat();
        (own_side == side && left != Some(Duration::ZERO)).then_some((key, left))
    };
    terms.content.links.iter().filter_map(element).collect()
}

const fn peers(name: &'static str, life: Duration) -> Set {
    Set { name, key: KeyType::ADDRESS, filled: Some((life, MOST)), counts: false }
}
