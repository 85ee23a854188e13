//! Stands between the store and the tests' server, and fails as a network does.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;

use smm_control::store::Server;
use smm_lab_postgres::ScratchDatabase;

const SOCKET: &str = ".s.PGSQL.5432";

pub struct Relay {
    pub server: Server,
    state: Arc<Mutex<State>>,
    _folder: tempfile::TempDir,
}

#[derive(Default)]
pub struct State {
    /// The connections so far.
    pub made: usize,
    /// Those with a lower number pass nothing, and stay open.
    pub silent_below: usize,
    /// The next commit reaches the server, and its answer is lost with the connection.
    pub loses_commit: bool,
}

impl Relay {
    pub fn to(database: &ScratchDatabase) -> Self {
        let (url, folder) = (database.url(), tempfile::tempdir().unwrap());
        let (start, real) = url.split_once("host=").unwrap();
        let server = Server::parse(&format!("{start}host={}", folder.path().display())).unwrap();
        let listener = UnixListener::bind(folder.path().join(SOCKET)).unwrap();
        let (state, real) = (Arc::<Mutex<State>>::default(), format!("{real}/{SOCKET}"));
        let shared = state.clone();
        thread::spawn(move || {
            for (number, near) in listener.incoming().flatten().enumerate() {
                shared.lock().unwrap().made += 1;
                let far = UnixStream::connect(&real).unwrap();
                for ends in [[&near, &far], [&far, &near]] {
                    let (ends, state) = (ends.map(|it| it.try_clone().unwrap()), shared.clone());
                    thread::spawn(move || pass_on(ends, number, &state));
                }
            }
        });
        Self { server, state, _folder: folder }
    }

    pub fn with<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        edit(&mut self.state.lock().unwrap())
    }
}

fn pass_on([mut from, mut to]: [UnixStream; 2], number: usize, state: &Mutex<State>) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let (bytes, mut state) = (&buffer[..count], state.lock().unwrap());
        // The server's CommandComplete.
        let is_committed = bytes.windows(12).any(|it| it == b"C\0\0\0\x0bCOMMIT\0");
        if is_committed && std::mem::take(&mut state.loses_commit) {
            break;
        }
        let is_silent = number < state.silent_below;
        drop(state);
        if !is_silent && to.write_all(bytes).is_err() {
            break;
        }
    }
    if number >= state.lock().unwrap().silent_below {
        let _ = to.shutdown(Shutdown::Both);
    }
}
