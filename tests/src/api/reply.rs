use std::panic::Location;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub path: String,
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn header(&self, wanted: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then(|| value.trim()))
    }

    /// The JSON of a reply that had to have this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Result<Value> {
        ensure!(self.status == status, "{}: expected {status}, not {self:?}", Location::caller());
        self.body.parse().with_context(|| format!("no JSON in {self:?}"))
    }

    /// Fails unless this is an RFC 9457 problem of that status and type.
    #[track_caller]
    pub fn problem(&self, status: u16, kind: &str) -> Result<Value> {
        let problem = self.expect(status)?;
        ensure!(
            self.header("Content-Type") == Some("application/problem+json")
                && problem["type"] == format!("urn:smm:{kind}")
                && problem["status"] == status
                && problem["detail"].is_string(),
            "{}: expected the problem {kind}, not {self:?}",
            Location::caller()
        );
        Ok(problem)
    }

    pub(super) fn parse(path: &str, text: &str) -> Result<Self> {
        let (head, body) = text.split_once("\r\n\r\n").context("no HTTP head")?;
        let status = head.split(' ').nth(1).context("no HTTP status")?.parse()?;
        Ok(Self { path: path.into(), status, head: head.into(), body: body.into() })
    }
}
