//! Records the connections that come to this node directly: as they begin, as they leave conntrack,
//! and in listings. It remembers none of them, so that its memory does not grow with their number.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::{Result, ensure};
use smm_api::MAX_REPORTED_RECORDS;
use smm_daemon::conntrack::Entry;
use smm_daemon::flows::entry::{self, Fate, Reading};
use smm_daemon::flows::settings::{self, Timeouts};
use smm_daemon::flows::{Backlog, Listener, Listing, News, Topic};
use smm_model::direct::marks::DIRECT;
use smm_model::flows::{Batch, Connection, FlowState, LossCause, Millis};
use smm_model::{Protocol, Time};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use uuid::Uuid;

use super::clock::now;
use super::filter;

/// Half a megabyte when it is full.
const ROOM: usize = 8192;
/// Of the kernel's memory, for the news of some 3,000 connections.
const QUEUE_BYTES: usize = 2 << 20;
/// The lease is renewed on the same thread.
const NEWS_PER_TURN: usize = 1000;
/// The end of a connection is known to within this.
const ROUNDING: Millis = 2000;

pub struct Recorder {
    pub socket: Rc<AsyncFd<Listener>>,
    pub backlog: Backlog,
    own: Ipv4Addr,
    timeouts: Timeouts,
    run: Uuid,
    listening_since: Millis,
    /// When the last whole listing began.
    swept_at: Option<Millis>,
    /// While a listing is read: the ids of the entries that have gone since it began.
    gone: Option<BTreeSet<u32>>,
}

pub struct Sweep {
    listing: Listing,
    began_at: Millis,
}

impl Recorder {
    #[allow(unsafe_code, reason = "tokio has no safe way to wait on a netlink socket")]
    pub fn open(own: Ipv4Addr) -> Result<Self> {
        let listener = Listener::open(&[Topic::Beginnings, Topic::Ends], QUEUE_BYTES)?;
        filter::attach(&listener, own)?;
        // SAFETY: the listener owns its socket, and never replaces or closes it.
        let socket = unsafe { AsyncFd::register_with_interest(listener, Interest::READABLE) };
        Ok(Self {
            socket: socket.map_err(std::io::Error::from)?.into(),
            backlog: Backlog::new(ROOM, MAX_REPORTED_RECORDS),
            own,
            timeouts: Timeouts::read(),
            run: Uuid::new_v4(),
            listening_since: now(),
            swept_at: None,
            gone: None,
        })
    }

    /// Takes the news that has come. True if there may be more.
    pub fn hear(&mut self) -> Result<bool> {
        let mut news = News::at_most(NEWS_PER_TURN);
        while let Some((entry, fate)) = self.socket.get_ref().next(&mut news)? {
            self.note(entry, fate);
        }
        if news.has_overflowed {
            self.backlog.lose(LossCause::Overflow, self.whole_until(), now());
        }
        Ok(news.may_have_more())
    }

    pub fn begin_sweep(&mut self) -> Result<Sweep> {
        if !settings::sends_news() {
            self.backlog.lose(LossCause::Settings, self.whole_until(), now());
        }
        (self.timeouts, self.gone) = (Timeouts::read(), Some(BTreeSet::new()));
        Ok(Sweep { began_at: now(), listing: Listing::begin(DIRECT)? })
    }

    /// Lists some more. False once it has ended.
    pub fn go_on(&mut self, sweep: &mut Sweep) -> Result<bool> {
        ensure!(self.gone.is_some(), "the listing is that of an earlier recorder");
        // So a connection's beginning is recorded before it is listed.
        self.hear()?;
        let has_more = sweep.listing.go_on(|entry| self.note(entry, Fate::Listed))?;
        if !has_more {
            self.backlog.end_sweep(sweep.began_at);
            self.swept_at = Some(sweep.began_at);
        }
        Ok(has_more)
    }

    /// Whether it has ended or not.
    pub fn leave_sweep(&mut self) {
        self.gone = None;
    }

    pub fn batch(&self) -> Batch {
        let (skipped, records, has_more) = self.backlog.next();
        Batch { run: self.run, listening_since: self.listening_since, skipped, records, has_more }
    }

    pub fn confirm(&mut self, stored: &Batch) {
        if stored.run == self.run {
            self.backlog.confirm(stored.skipped + stored.records.len() as u64);
        }
    }

    fn note(&mut self, entry: Entry<'_>, fate: Fate) {
        let wall_time = Time::now().millis();
        let reading = entry::read(entry, fate, &self.timeouts, wall_time);
        let Some(Reading { connection: seen, is_flushed, .. }) = reading else { return };
        let seen =
            if seen.is_picked_up && seen.client.0 == self.own { seen.swapped() } else { seen };
        if entry.mark() & DIRECT == 0 || seen.server.0 != self.own || !seen.protocol.has_ports() {
            return;
        }
        let last_at = now() - (wall_time - seen.last_at).max(0);
        if is_flushed {
            self.backlog.lose(LossCause::Flush, last_at, last_at);
        }
        match (&mut self.gone, fate) {
            (Some(gone), Fate::Ended | Fate::Deleted) if gone.len() < ROOM => {
                _ = gone.insert(seen.id)
            }
            (Some(gone), Fate::Listed) if gone.contains(&seen.id) => return,
            _ => {}
        }
        // A TCP connection's entry outlives it by minutes.
        let is_over = matches!(seen.state, FlowState::Closed | FlowState::Unanswered);
        let was_listed = seen.protocol == Protocol::Tcp && Some(last_at + ROUNDING) < self.swept_at;
        if !(is_over && was_listed) {
            let began_at = if fate == Fate::Begun && !seen.is_picked_up { last_at } else { 0 };
            self.backlog.add(Connection { began_at, last_at, ..seen });
        }
    }

    fn whole_until(&self) -> Millis {
        self.swept_at.unwrap_or(self.listening_since)
    }
}
