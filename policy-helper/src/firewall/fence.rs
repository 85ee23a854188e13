//! Takes control's orders for the fence, on a thread that waits for no lock and lists no Link.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use smm_daemon::file;
use smm_daemon::service::FailureLog;
use smm_model::fence::FenceOrder;
use smm_model::mesh::files;

use super::socket;
use super::switch::is_disabled;
use crate::folder;
use crate::table::fence::{self, State};

/// With no order for this long, the chain is held against the file.
const LULL: Duration = Duration::from_secs(1);
/// For control to say its piece. The next order waits meanwhile.
const PATIENCE: Duration = Duration::from_millis(250);
const MAX_ORDER: u64 = 256;

#[derive(Default)]
struct Server {
    listener: Option<UnixListener>,
    /// The last order could not be stored, so the file is wrong.
    is_unstored: bool,
    troubles: [FailureLog; 3],
}

/// It listens by the time that this returns, if it can.
pub fn start() -> Result<()> {
    let mut server = Server::default();
    server.listen();
    let serve = move || loop {
        server.turn();
        server.listen();
    };
    let thread = std::thread::Builder::new().name("fence".into());
    thread.spawn(serve).map(drop).context("cannot take orders for the fence")
}

/// For `status` and `hub-check`. A lone hub has nothing to say, and a shut fence is no fault.
pub fn describe() -> Option<Result<&'static str>> {
    let describe = || match fence::state()? {
        Some(State::Open) => Ok("open, for as long as control renews it: this hub is active"),
        Some(State::Shut) => Ok("shut, as on every hub but the active one: nothing passes here"),
        Some(State::Alone) | None => bail!("missing, though this hub is one of several"),
    };
    fence::is_fenced().then(describe)
}

impl Server {
    fn listen(&mut self) {
        if self.listener.is_none() {
            let bound = socket::bind(files::FENCE_SOCKET);
            self.listener = self.troubles[0].note("take orders for the fence", bound);
        }
    }

    fn turn(&mut self) {
        socket::wait(self.listener.as_ref().map(AsFd::as_fd), Some(LULL));
        if let Some(Ok((stream, _))) = self.listener.as_ref().map(UnixListener::accept) {
            // Control tells of its own failures, and of one that it did not stay to hear.
            let _ = self.answer(stream);
        } else if !self.is_unstored {
            self.troubles[1].note("check the fence", fence::follow_file());
        }
    }

    fn answer(&mut self, mut stream: UnixStream) -> Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut asked = Vec::new();
        (&stream).take(MAX_ORDER).read_to_end(&mut asked)?;
        let order = serde_json::from_slice(&asked).context("that is no order for the fence");
        let done = order.and_then(|order| self.carry_out(order));
        let answer = done.as_ref().map_err(|error| format!("{error:#}"));
        let answer = serde_json::to_vec(&answer)?;
        self.troubles[2].note("set the fence", done);
        Ok(stream.write_all(&answer)?)
    }

    /// The file comes first, so that a repair which overtakes this finds it when it looks again.
    fn carry_out(&mut self, order: FenceOrder) -> Result<()> {
        if order == FenceOrder::Alone {
            file::remove(&folder::path(files::FENCED))?;
            self.is_unstored = false;
            return fence::follow_file();
        }
        let is_stored = !self.is_unstored && fence::is_fenced();
        let stored = if is_stored { Ok(()) } else { folder::raise_flag(files::FENCED) };
        self.is_unstored = stored.is_err();
        // A disabled mesh has no table, and `enable` makes one with the fence shut.
        fence::write(order).or_else(|error| if is_disabled() { Ok(()) } else { Err(error) })?;
        stored
    }
}
