use std::cell::Cell;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::panic::Location;

use anyhow::{Result, ensure};
use socket2::Socket;

use super::Path;
use super::path::local_port;
use crate::eventually;

/// A live connection that is silent until an end is told to speak.
pub struct Connection {
    pub path: Path,
    pub source_port: u16,
    ends: [Socket; 2],
    /// A socket reports a reset once, to whichever call comes next.
    is_reset: [Cell<bool>; 2],
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Client,
    Server,
}

impl End {
    pub const BOTH: [Self; 2] = [Self::Client, Self::Server];
}

impl Connection {
    /// Connects, and returns once it has carried a word each way and has nothing left to acknowledge.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_from(path, 0)
    }

    pub fn open_from(path: &Path, source_port: u16) -> Result<Self> {
        let (client, server) = path.connect_patiently(source_port)?;
        let source_port = local_port(&client)?;
        let (ends, is_reset) = ([client, server], Default::default());
        let connection = Self { path: path.clone(), source_port, ends, is_reset };
        End::BOTH.into_iter().try_for_each(|end| connection.expect_heard(end))?;
        // The wait for a word that nobody sent outlasts a delayed acknowledgement.
        connection.expect_silence(End::Client).map(|()| connection)
    }

    /// Has both ends forget it at once. Each sends one reset, and never another.
    pub fn abandon(self) -> Result<()> {
        Ok(self.ends.iter().try_for_each(|end| end.set_linger(Some(std::time::Duration::ZERO)))?)
    }

    /// Fails unless what `speaker` says now reaches the other end.
    #[track_caller]
    pub fn expect_heard(&self, speaker: End) -> Result<()> {
        self.ends[speaker as usize].send(b"word")?;
        self.expect_word_from(speaker)
    }

    /// As [`Self::expect_heard`], with the word and the end of the connection in one packet.
    #[track_caller]
    pub fn expect_last_word_heard(&self, speaker: End) -> Result<()> {
        let socket = &self.ends[speaker as usize];
        socket.set_tcp_cork(true)?;
        socket.send(b"word")?;
        socket.shutdown(Shutdown::Write)?;
        self.expect_word_from(speaker)
    }

    #[track_caller]
    pub fn expect_unheard(&self, speaker: End) -> Result<()> {
        // A word that the speaker's own kernel refuses is unheard like any other.
        let _ = self.ends[speaker as usize].send(b"word");
        self.expect_silence(speaker)
    }

    /// Fails unless `speaker` is reset when it speaks, and the other end hears nothing.
    #[track_caller]
    pub fn expect_reset(&self, speaker: End) -> Result<()> {
        let socket = &self.ends[speaker as usize];
        self.note(speaker as usize, socket.send(b"word").err());
        eventually(&format!("the {speaker:?} of `{}` is reset", self.path), || {
            self.note(speaker as usize, socket.take_error()?);
            Ok(self.is_reset[speaker as usize].get())
        })?;
        self.expect_silence(speaker)
    }

    /// Each end speaks in turn. Neither hears the other, and each is reset.
    #[track_caller]
    pub fn expect_both_reset(&self, first: End) -> Result<()> {
        self.expect_reset(first)?;
        self.expect_reset(End::BOTH[1 - first as usize])
    }

    #[track_caller]
    fn expect_word_from(&self, speaker: End) -> Result<()> {
        let what = format!("the {speaker:?} of `{}` is heard", self.path);
        eventually(&what, || Ok(self.hears(speaker))).map(drop)
    }

    #[track_caller]
    fn expect_silence(&self, speaker: End) -> Result<()> {
        let caller = Location::caller();
        ensure!(!self.hears(speaker), "{caller}: the {speaker:?} of `{}` was heard", self.path);
        Ok(())
    }

    fn hears(&self, speaker: End) -> bool {
        let listener = 1 - speaker as usize;
        let heard = (&self.ends[listener]).read(&mut [0; 4]);
        heard.map_err(|error| self.note(listener, Some(error))).is_ok_and(|length| length > 0)
    }

    fn note(&self, end: usize, error: Option<io::Error>) {
        if error.is_some_and(|error| error.kind() == ErrorKind::ConnectionReset) {
            self.is_reset[end].set(true);
        }
    }
}
