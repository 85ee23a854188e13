//! A webhook's receiver on a lab host's loopback, which keeps what it is sent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Host, eventually};

/// The part of its URL that smm must never show.
pub const SECRET_PATH: &str = "T0-hush-hush";

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Debug)]
pub struct Post {
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
    /// What it was answered. `None` is never.
    pub status: Option<u16>,
}

type Answer = Box<dyn Fn(&Value) -> Option<u16> + Send>;

struct State {
    answer: Answer,
    posts: Vec<Post>,
    unanswered: Vec<TcpStream>,
}

impl Receiver {
    /// It takes every message, until told otherwise.
    pub fn start(host: &Host) -> Result<Self> {
        let listener = host.enter(|| TcpListener::bind("127.0.0.1:0"))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}/{SECRET_PATH}", listener.local_addr()?);
        let state = State { answer: Box::new(|_| Some(200)), posts: vec![], unanswered: vec![] };
        let state = Arc::new(Mutex::new(state));
        let own = Arc::downgrade(&state);
        std::thread::spawn(move || listen(&listener, &own));
        Ok(Self { url, state })
    }

    /// `answer` gives the status for a body, or `None` to keep the connection open in silence.
    pub fn answer_with(&self, answer: impl Fn(&Value) -> Option<u16> + Send + 'static) {
        self.state.lock().unwrap().answer = Box::new(answer);
    }

    /// Every attempt, in order.
    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().posts.clone()
    }

    /// Waits until it has taken at least so many messages, and gives all that it has.
    #[track_caller]
    pub fn taken(&self, least: usize) -> Result<Vec<Post>> {
        let taken = || Vec::from_iter(self.posts().into_iter().filter(|it| it.status == Some(200)));
        eventually(&format!("{least} messages are taken"), || Ok(taken().len() >= least))?;
        Ok(taken())
    }
}

fn listen(listener: &TcpListener, state: &Weak<Mutex<State>>) {
    while let Some(state) = state.upgrade() {
        match listener.accept() {
            // A sender may be killed half way.
            Ok((stream, _)) => drop(serve(stream, &state)),
            Err(_) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Result<()> {
    let (mut reader, mut headers) = (BufReader::new(&stream), BTreeMap::new());
    for line in reader.by_ref().lines().skip(1) {
        let line = line?;
        let Some((name, value)) = line.split_once(": ") else { break };
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let length = headers.get("content-length").context("no length")?.parse()?;
    let body = std::io::read_to_string(reader.take(length))?;
    let (json, mut state) = (body.parse()?, state.lock().unwrap());
    let status = (state.answer)(&json);
    state.posts.push(Post { headers, body, json, status });
    let Some(status) = status else {
        state.unanswered.push(stream);
        return Ok(());
    };
    let head = format!("Location: /{SECRET_PATH}/moved\r\nConnection: close");
    Ok(write!(stream, "HTTP/1.1 {status} \r\n{head}\r\n\r\n{SECRET_PATH}")?)
}
