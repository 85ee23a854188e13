use reqwest::Response;
use serde::de::DeserializeOwned;

use crate::{Error, Place};

const MAX_LINE: usize = 16 << 20;

/// An NDJSON stream.
#[derive(Debug)]
pub struct Lines {
    response: Response,
    place: Place,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` starts.
    start: usize,
}

impl Lines {
    /// The next object, or `None` once control has ended the stream. Blank lines are passed over.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        loop {
            while let Some(length) = self.buffer[self.start..].iter().position(|b| *b == b'\n') {
                let line = self.buffer[self.start..][..length].trim_ascii();
                self.start += length + 1;
                if !line.is_empty() {
                    return Ok(Some(serde_json::from_slice(line)?));
                }
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            if self.buffer.len() > MAX_LINE {
                return Err(Error::Unreadable("a line is longer than 16 MiB".into()));
            }
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.buffer.extend_from_slice(&chunk),
                Ok(None) if self.buffer.is_empty() => return Ok(None),
                Ok(None) => return Err(Error::Broken("it ended within a line".into())),
                Err(cause) => return Err(Error::from_transport(&cause, &self.place)),
            }
        }
    }

    pub(crate) fn new(response: Response, place: Place) -> Self {
        Self { response, place, buffer: Vec::new(), start: 0 }
    }
}
