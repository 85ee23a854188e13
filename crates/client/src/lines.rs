use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::Response;
use serde::de::DeserializeOwned;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, LinesCodec, LinesCodecError};

use crate::error::{Error, Place};
use crate::hubs::{self, Hubs};

const MAX_LINE: usize = 16 << 20;

/// An NDJSON stream.
pub struct Lines {
    response: Response,
    place: Place,
    buffer: BytesMut,
    codec: LinesCodec,
    /// Ends when another hub has taken over. Nothing else tells a dead stream from a quiet one.
    lookout: Option<BoxFuture<'static, ()>>,
}

impl Lines {
    /// The next object, or `None` once control has ended the stream. Blank lines are passed over.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        loop {
            while let Some(line) = self.codec.decode(&mut self.buffer).map_err(unreadable)? {
                if !line.trim_ascii().is_empty() {
                    return Ok(Some(serde_json::from_str(&line)?));
                }
            }
            let chunk = match &mut self.lookout {
                None => self.response.chunk().await,
                Some(lookout) => tokio::select! {
                    biased;
                    chunk = self.response.chunk() => chunk,
                    () = lookout => {
                        self.lookout = Some(Box::pin(async {}));
                        return Err(hubs::taken_over());
                    }
                },
            };
            match chunk {
                Ok(Some(chunk)) => self.buffer.extend_from_slice(&chunk),
                Ok(None) if self.buffer.is_empty() => return Ok(None),
                Ok(None) => return Err(Error::Broken("it ended within a line".into())),
                Err(cause) => return Err(Error::from_transport(&cause, &self.place)),
            }
        }
    }

    pub(crate) fn new(response: Response, place: Place, hubs: Arc<Hubs>) -> Self {
        let lookout = hubs
            .follows()
            .then(|| Box::pin(async move { hubs.taken_over().await }) as BoxFuture<'static, ()>);
        let codec = LinesCodec::new_with_max_length(MAX_LINE);
        Self { response, place, buffer: BytesMut::new(), codec, lookout }
    }
}

fn unreadable(cause: LinesCodecError) -> Error {
    Error::Unreadable(match cause {
        LinesCodecError::MaxLineLengthExceeded => "a line is longer than 16 MiB".into(),
        LinesCodecError::Io(cause) => cause.to_string(),
    })
}
