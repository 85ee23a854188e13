use std::io::Read;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use socket2::Socket;

use super::Path;
use super::path::local_port;
use super::tap::SILENCE;
use crate::{eventually, slowed};

const TICK: Duration = Duration::from_millis(10);

/// A live connection on which each end sends a hundred messages a second, heard or not.
///
/// A message holds the moment it was sent. So "nothing sent after the cut arrived" is judged
/// exactly, however long a busy machine keeps earlier messages in its queues.
pub struct Stream {
    pub path: Path,
    pub source_port: u16,
    state: Arc<Mutex<State>>,
}

/// The tally of one direction of a stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Direction {
    pub sent: u64,
    pub received: u64,
    pub last_attempt: Option<Instant>,
    /// When the newest message that arrived was sent.
    pub last_delivered: Option<Instant>,
}

#[derive(Default)]
struct State {
    directions: [Direction; 2],
    muted: bool,
}

impl Stream {
    /// Connects, and returns once messages arrive both ways.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_from(path, 0)
    }

    pub fn open_all(paths: &[Path]) -> Result<Vec<Self>> {
        paths.iter().map(Self::open).collect()
    }

    pub fn open_from(path: &Path, source_port: u16) -> Result<Self> {
        let (client, server) = path.connect_patiently(source_port)?;
        client.set_nonblocking(true)?;
        server.set_nonblocking(true)?;
        let source_port = local_port(&client)?;
        let stream = Self { path: path.clone(), source_port, state: Arc::default() };

        let state = Arc::downgrade(&stream.state);
        thread::spawn(move || {
            let mut pumps = [Pump::new(&client, &server), Pump::new(&server, &client)];
            while let Some(state) = state.upgrade() {
                let mut state = lock(&state);
                let muted = state.muted;
                for (pump, direction) in pumps.iter_mut().zip(&mut state.directions) {
                    if !muted {
                        pump.send(direction);
                    }
                    pump.receive(direction);
                }
                drop(state);
                thread::sleep(slowed(TICK));
            }
        });
        stream.expect_flowing()?;
        Ok(stream)
    }

    /// Source to target, then target to source.
    pub fn directions(&self) -> [Direction; 2] {
        lock(&self.state).directions
    }

    /// When the newest message that arrived, in either direction, was sent.
    pub fn last_delivered(&self) -> Result<Instant> {
        let [forth, back] = self.directions();
        forth.last_delivered.max(back.last_delivered).context("nothing ever arrived")
    }

    /// Fails unless messages sent from now on arrive both ways.
    #[track_caller]
    pub fn expect_flowing(&self) -> Result<()> {
        let now = Some(Instant::now());
        eventually(&format!("the stream on `{}` flows both ways", self.path), || {
            Ok(self.directions().iter().all(|direction| direction.last_delivered > now))
        })
        .map(drop)
    }

    /// Fails if a message sent after `moment` arrives at either end.
    #[track_caller]
    pub fn expect_cut_since(&self, moment: Instant) -> Result<()> {
        let long_after = Some(moment + slowed(SILENCE));
        eventually("both ends have kept trying", || {
            Ok(self.directions().iter().all(|way| way.last_attempt > long_after))
        })?;
        let late = self.last_delivered()?.saturating_duration_since(moment);
        let caller = Location::caller();
        ensure!(late.is_zero(), "{caller}: `{}` still carried data {late:?} too late", self.path);
        Ok(())
    }

    /// Ends the stream, and fails unless it is alive and all that was ever sent has arrived.
    /// Only UDP shows a dropped packet; TCP sends it again.
    #[track_caller]
    pub fn expect_no_loss(self) -> Result<()> {
        self.expect_flowing()?;
        lock(&self.state).muted = true;
        eventually(&format!("every message on `{}` has arrived", self.path), || {
            Ok(self.directions().iter().all(|direction| direction.sent == direction.received))
        })
        .map(drop)
        .with_context(|| format!("{:?}", self.directions()))
    }
}

/// Moves the messages of one direction.
struct Pump<'a> {
    sender: &'a Socket,
    receiver: &'a Socket,
    epoch: Instant,
    unread: Vec<u8>,
}

impl<'a> Pump<'a> {
    fn new(sender: &'a Socket, receiver: &'a Socket) -> Self {
        Self { sender, receiver, epoch: Instant::now(), unread: Vec::new() }
    }

    fn send(&self, direction: &mut Direction) {
        let now = Instant::now();
        direction.last_attempt = Some(now);
        direction.sent += 1;
        // A message that the sender's own kernel refuses is lost like any other.
        let _ = self.sender.send(&(now - self.epoch).as_secs_f64().to_be_bytes());
    }

    fn receive(&mut self, direction: &mut Direction) {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = self.receiver.read(&mut buffer) {
            self.unread.extend(&buffer[..length]);
        }
        let (messages, rest) = self.unread.as_chunks();
        for message in messages {
            let sent = self.epoch + Duration::from_secs_f64(f64::from_be_bytes(*message));
            direction.received += 1;
            direction.last_delivered = direction.last_delivered.max(Some(sent));
        }
        self.unread = rest.to_vec();
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
