//! Bounds the memory of all requests together. One that may take much waits for its turn before
//! its body is read. Closing access has a queue to itself, so it waits behind nothing else.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::CONTENT_LENGTH;
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::wire::{MAX_BODY, SMALL_BODY};
use crate::error::{Error, Result};
use crate::identity::access::Access;

const FILES_AT_ONCE: usize = 1;
const LISTS_AT_ONCE: usize = 2;
const DIAGNOSES_AT_ONCE: usize = 4;
/// Of each queue. Parsed, a body may take fifteen times as much.
const BODY_BYTES: usize = 8 * MAX_BODY;
/// Of the answers that are made and not yet taken.
const ANSWER_BYTES: usize = 32 << 20;
const CHUNK: usize = 32 << 10;
/// For a client to take the next chunk.
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);

/// One for the whole service.
pub struct Queues {
    files: Arc<Semaphore>,
    lists: Arc<Semaphore>,
    diagnoses: Arc<Semaphore>,
    closings: Arc<Semaphore>,
    operators: Arc<Semaphore>,
    nodes: Arc<Semaphore>,
    answers: Arc<Semaphore>,
}

/// What the requests of one route wait for.
#[derive(Clone)]
pub enum Queue {
    /// A turn, and then room for the answer.
    Work {
        turns: Arc<Semaphore>,
        answers: Arc<Semaphore>,
    },
    /// Room for the body, unless it is small.
    Bodies(Arc<Semaphore>),
    None,
}

impl Queues {
    pub fn new() -> Self {
        let of = |permits| Arc::new(Semaphore::new(permits));
        Self {
            files: of(FILES_AT_ONCE),
            lists: of(LISTS_AT_ONCE),
            diagnoses: of(DIAGNOSES_AT_ONCE),
            closings: of(BODY_BYTES),
            operators: of(BODY_BYTES),
            nodes: of(BODY_BYTES),
            answers: of(ANSWER_BYTES),
        }
    }

    pub fn of(&self, access: Access, path: &str, is_get: bool) -> Queue {
        let work = |turns: &Arc<Semaphore>| Queue::Work {
            turns: turns.clone(),
            answers: self.answers.clone(),
        };
        match (access, path.rsplit('/').next().unwrap_or_default()) {
            // Their bodies are small, and strangers must not be able to fill a queue.
            (Access::Public | Access::AnyIdentity | Access::Renewal, _) => Queue::None,
            (Access::Agent | Access::KnownAgent | Access::Automation, _) => {
                Queue::Bodies(self.nodes.clone())
            }
            (_, "plan" | "apply" | "restart" | "preview") => work(&self.files),
            (_, "why" | "doctor" | "flows") => work(&self.diagnoses),
            (_, "events" | "status") => Queue::None,
            _ if is_get => work(&self.lists),
            (
                _,
                "disable" | "quarantine" | "untag" | "revoke" | "remove" | "replace" | "deny"
                | "end" | "cascade",
            ) => Queue::Bodies(self.closings.clone()),
            _ => Queue::Bodies(self.operators.clone()),
        }
    }
}

pub async fn admit(State(queue): State<Queue>, request: Request, next: Next) -> Result<Response> {
    let length = length_of(request.body()).map_or(MAX_BODY, |length| length.min(MAX_BODY));
    let (turn, answers) = match queue {
        Queue::Work { turns, answers } => (take(turns, 1).await?, Some(answers)),
        Queue::Bodies(room) if length > SMALL_BODY => (take(room, length).await?, None),
        _ => return Ok(next.run(request).await),
    };
    // Work on another thread goes on when its caller hangs up, so the turn must outlast the caller.
    let work = tokio::spawn(async move {
        let _turn = turn;
        let answer = next.run(request).await;
        match (answers, length_of(answer.body())) {
            (Some(room), Some(length)) if length > CHUNK => {
                hand_out(answer, take(room, length.min(ANSWER_BYTES)).await?).await
            }
            _ => Ok(answer),
        }
    });
    work.await.map_err(Error::internal)?
}

/// In copies of a chunk each, so that a client which stops reading is left holding none of the rest.
async fn hand_out(answer: Response, room: OwnedSemaphorePermit) -> Result<Response> {
    let (mut head, body) = answer.into_parts();
    let whole = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
    head.headers.insert(CONTENT_LENGTH, whole.len().into());
    let (sender, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        let _room = room;
        for chunk in whole.chunks(CHUNK).map(Bytes::copy_from_slice) {
            if sender.send_timeout(Ok::<_, Infallible>(chunk), ANSWER_PATIENCE).await.is_err() {
                break;
            }
        }
    });
    let chunks = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
    Ok(Response::from_parts(head, Body::from_stream(chunks)))
}

async fn take(from: Arc<Semaphore>, count: usize) -> Result<OwnedSemaphorePermit> {
    from.acquire_many_owned(count.try_into().map_err(Error::internal)?)
        .await
        .map_err(Error::internal)
}

fn length_of(body: &Body) -> Option<usize> {
    body.size_hint().exact()?.try_into().ok()
}
