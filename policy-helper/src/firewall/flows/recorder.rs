//! Hears of each entry that leaves conntrack, and lists those that are still there when asked.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use smm_daemon::conntrack::{self, Entry};
use smm_daemon::flows::entry::{Fate, Reading};
use smm_daemon::flows::settings::{self, Timeouts};
use smm_daemon::flows::{Backlog, Listener, News, Topic};
use smm_model::direct::PROBE_PORT;
use smm_model::flows::{Batch, Connection, FlowState, LossCause, MAX_BATCH, Millis, Pull};
use smm_model::mesh::Network;
use smm_model::{Protocol, Time};
use uuid::Uuid;

use super::passed;
use crate::folder;

/// Records that take some 12 MB.
const ROOM: usize = 200_000;
/// Room for the news of some 25,000 connections.
const QUEUE_BYTES: usize = 16 << 20;
/// An endless flood must not keep control from its answer.
const NEWS_PER_TURN: usize = 50_000;
/// A long listing stops this often for the news, which would overflow meanwhile.
const ENTRIES_PER_TURN: usize = 1000;

pub struct Recorder {
    listener: Listener,
    network: Network,
    timeouts: Timeouts,
    run: Uuid,
    listening_since: Millis,
    /// When the last whole listing began. What is lost later began after it, or was reported by it.
    swept_at: Millis,
    backlog: Backlog,
    /// The entries that outlive their connections, by their start and id.
    lingering: BTreeMap<(Millis, u32), Lingering>,
}

#[derive(Clone, Copy, Default)]
struct Lingering {
    /// How it was reported as over, and with how many bytes.
    reported: Option<(FlowState, Option<[u64; 2]>)>,
    /// A new connection has taken the entry of a cut one: when, and the bytes that are not its own.
    taken_over: Option<(Millis, [u64; 2])>,
    seen_at: Millis,
}

impl Recorder {
    pub fn open(network: Network) -> Result<Self> {
        let listener = Listener::open(&[Topic::Ends], QUEUE_BYTES)?;
        settings::mend()?;
        Ok(Self {
            listener,
            network,
            timeouts: Timeouts::read(),
            run: Uuid::new_v4(),
            listening_since: now(),
            swept_at: now(),
            backlog: Backlog::new(ROOM, MAX_BATCH),
            lingering: BTreeMap::new(),
        })
    }

    pub fn answer(&mut self, pull: &Pull) -> Result<Batch> {
        self.hear()?;
        let stored = pull.stored.filter(|(run, _)| *run == self.run);
        self.backlog.confirm(stored.map_or(0, |(_, count)| count));
        if pull.sweep {
            self.sweep()?;
        }
        let (skipped, records, has_more) = self.backlog.next();
        Ok(Batch {
            run: self.run,
            listening_since: self.listening_since,
            skipped,
            records,
            has_more,
        })
    }

    /// Takes the news that has come so far.
    pub fn hear(&mut self) -> Result<()> {
        let (mut news, began_at) = (News::at_most(NEWS_PER_TURN), now());
        while let Some((entry, fate)) = self.listener.next(&mut news)? {
            self.note(entry, fate, began_at);
        }
        if news.has_overflowed {
            self.backlog.lose(LossCause::Overflow, self.swept_at, now());
        }
        Ok(())
    }

    fn sweep(&mut self) -> Result<()> {
        let (began_at, mut count, mut heard) = (now(), 0, Ok(()));
        if !settings::mend()? {
            self.backlog.lose(LossCause::Settings, self.swept_at, began_at);
        }
        self.timeouts = Timeouts::read();
        self.network = folder::mesh().map_or(self.network, |mesh| mesh.network);
        let each = |entry: Entry<'_>| {
            self.note(entry, Fate::Listed, now());
            count += 1;
            if count % ENTRIES_PER_TURN == 0 && heard.is_ok() {
                heard = self.hear();
            }
        };
        conntrack::list(0, each).and(heard)?;
        self.hear()?;
        self.lingering.retain(|_, it| it.seen_at >= began_at);
        self.backlog.end_sweep(began_at);
        self.swept_at = began_at;
        Ok(())
    }

    fn note(&mut self, entry: Entry<'_>, fate: Fate, now: Millis) {
        let reading = passed::read(entry, fate, self.network, &self.timeouts, now);
        let Some(Reading { connection: mut seen, has_cut_mark, is_flushed }) = reading else {
            return;
        };
        // A Link that covers the port lets a node's knock through to the hub's own TCP.
        let is_knock =
            seen.protocol == Protocol::Tcp && seen.server == (self.network.hub(), PROBE_PORT);
        if is_knock && seen.state == FlowState::Unanswered {
            return;
        }
        if is_flushed {
            self.backlog.lose(LossCause::Flush, seen.last_at, seen.last_at);
        }
        let (key, whole) = ((seen.began_at, seen.id), seen.bytes);
        let mut known = self.lingering.remove(&key).unwrap_or_default();
        let is_news = match known.reported {
            Some((FlowState::Cut, _)) if has_cut_mark => false,
            // Conntrack resyncs the entry of a cut connection, if a new one takes its ports.
            Some((FlowState::Cut, bytes)) => {
                known.taken_over = Some((known.seen_at, bytes.unwrap_or_default()));
                true
            }
            reported => reported != Some((seen.state, whole)),
        };
        if let Some((began_at, earlier)) = known.taken_over {
            let bytes = whole.map(|all| [0, 1].map(|way| all[way].saturating_sub(earlier[way])));
            seen = Connection { began_at, last_at: seen.last_at.max(began_at), bytes, ..seen };
        }
        if is_news && self.backlog.add(seen) {
            known.reported = (seen.state != FlowState::Open).then_some((seen.state, whole));
        }
        if fate == Fate::Listed && (known.reported.is_some() || known.taken_over.is_some()) {
            self.lingering.insert(key, Lingering { seen_at: now, ..known });
        }
    }
}

impl AsFd for Recorder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

fn now() -> Millis {
    Time::now().millis()
}
