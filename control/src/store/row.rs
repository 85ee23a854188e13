//! Reads columns into checked types, and builds filters whose values stay values.

use std::str::FromStr;

use rusqlite::types::{FromSqlError, Value};
use rusqlite::{ParamsFromIter, Result, Row, params_from_iter};
use serde::de::DeserializeOwned;
use smm_model::{LinkKey, Port, Time};

/// Takes [`fields`].
pub const KEY: &str = "source = ?1 AND target = ?2 AND protocol = ?3 AND port = ?4";

pub fn fields(key: &LinkKey) -> (&str, &str, &str, u16) {
    (key.source().as_str(), key.target().as_str(), key.protocol().as_str(), key.port().get())
}

pub trait Columns {
    /// NULL reads as JSON's `null`.
    fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T>;
    fn optional<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<Option<T>>;
    fn optional_time(&self, column: usize) -> Result<Option<Time>>;
    fn time(&self, column: usize) -> Result<Time>;
    fn port(&self, column: usize) -> Result<Port>;

    fn parsed<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<T> {
        self.optional(column)?.ok_or(FromSqlError::InvalidType.into())
    }

    /// From four columns in a row: source, target, protocol and port.
    fn link_key(&self, first: usize) -> Result<LinkKey> {
        let (source, target) = (self.parsed(first)?, self.parsed(first + 1)?);
        LinkKey::new(source, target, self.parsed(first + 2)?, self.port(first + 3)?)
            .map_err(damaged)
    }
}

impl Columns for Row<'_> {
    fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.get_ref(column)?.as_str_or_null()?.unwrap_or("null"))
            .map_err(damaged)
    }

    fn optional<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<Option<T>> {
        let text = self.get_ref(column)?.as_str_or_null()?;
        text.map(str::parse).transpose().map_err(damaged)
    }

    fn optional_time(&self, column: usize) -> Result<Option<Time>> {
        Ok(self.get::<_, Option<i64>>(column)?.map(Time::from_millis))
    }

    fn time(&self, column: usize) -> Result<Time> {
        self.get(column).map(Time::from_millis)
    }

    fn port(&self, column: usize) -> Result<Port> {
        Port::try_from(self.get::<_, i64>(column)?).map_err(damaged)
    }
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(error)).into()
}

/// A `WHERE` clause of the conditions that have a value.
#[derive(Default)]
pub struct Filter {
    conditions: Vec<&'static str>,
    values: Vec<Value>,
}

impl Filter {
    pub fn always(&mut self, condition: &'static str) -> &mut Self {
        self.conditions.push(condition);
        self
    }

    pub fn text(&mut self, condition: &'static str, value: Option<impl ToString>) -> &mut Self {
        self.with(condition, value.map(|value| value.to_string().into()))
    }

    pub fn number(
        &mut self,
        condition: &'static str,
        value: Option<impl TryInto<i64>>,
    ) -> &mut Self {
        self.with(condition, value.map(|value| value.try_into().unwrap_or(i64::MAX).into()))
    }

    pub fn clause(&self) -> String {
        ["WHERE true"].iter().chain(&self.conditions).copied().collect::<Vec<_>>().join(" AND ")
    }

    pub fn values(&self) -> ParamsFromIter<&Vec<Value>> {
        params_from_iter(&self.values)
    }

    fn with(&mut self, condition: &'static str, value: Option<Value>) -> &mut Self {
        self.conditions.extend(value.is_some().then_some(condition));
        self.values.extend(value);
        self
    }
}
