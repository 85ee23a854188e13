//! The socket on which control pulls the records.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result};
use smm_daemon::service::FailureLog;
use smm_model::flows::Pull;
use smm_model::mesh::{Network, files};

use super::recorder::Recorder;
use crate::firewall::socket::{RETRY, bind, wait};

/// News gathers for this long, since waking for each would cost more than reading it.
const GATHERING: Duration = Duration::from_millis(20);
/// For control to say its piece, and to take the answer.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_PULL: u64 = 1024;

struct Server {
    network: Network,
    is_wanted: bool,
    /// One that has failed is made anew, and control takes the new run for a gap.
    recorder: Option<Recorder>,
    listener: Option<UnixListener>,
    troubles: [FailureLog; 3],
}

/// It listens by the time that this returns, if it can. Call it once the table is loaded, which loads conntrack.
pub fn start(network: Network) -> Result<()> {
    let troubles = Default::default();
    let mut server = Server { network, is_wanted: true, recorder: None, listener: None, troubles };
    server.open();
    let serve = move || loop {
        server.turn();
        server.open();
    };
    std::thread::Builder::new()
        .name("flows".into())
        .spawn(serve)
        .map(drop)
        .context("cannot record flows")
}

impl Server {
    fn open(&mut self) {
        if self.is_wanted && self.recorder.is_none() {
            self.recorder = self.troubles[0].note("record flows", Recorder::open(self.network));
        }
        if self.listener.is_none() {
            self.listener =
                self.troubles[1].note("offer flows to control", bind(files::FLOWS_SOCKET));
        }
    }

    fn turn(&mut self) {
        let listener = self.listener.as_ref().map(AsFd::as_fd);
        let is_whole = listener.is_some() && self.recorder.is_some() == self.is_wanted;
        let both = listener.into_iter().chain(self.recorder.as_ref().map(AsFd::as_fd));
        wait(both, (!is_whole).then_some(RETRY));
        wait(listener, Some(GATHERING));
        if let Some(Err(error)) = self.recorder.as_mut().map(Recorder::hear) {
            self.recorder = self.troubles[0].note("record flows", Err(error));
        }
        if let Some(Ok((stream, _))) = self.listener.as_ref().map(UnixListener::accept) {
            let answered = self.answer(stream);
            self.troubles[2].note("hand flows to control", answered);
        }
    }

    fn answer(&mut self, mut stream: UnixStream) -> Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut asked = Vec::new();
        (&stream).take(MAX_PULL).read_to_end(&mut asked)?;
        let pull: Pull = serde_json::from_slice(&asked)?;
        self.is_wanted = pull.is_wanted;
        self.recorder.take_if(|_| !pull.is_wanted);
        self.open();
        let batch = match &mut self.recorder {
            Some(recorder) => recorder.answer(&pull).map_err(|error| format!("{error:#}")),
            None => Err(self.troubles[0].current().unwrap_or("it is switched off").into()),
        };
        Ok(stream.write_all(&serde_json::to_vec(&batch)?)?)
    }
}
