//! Reads columns into checked types, and builds filters whose values stay values.

use std::str::FromStr;

use rusqlite::types::FromSqlError;
use serde::de::DeserializeOwned;
use smm_model::access::{Pattern, Selector};
use smm_model::{LinkKey, Port, PortRange, Protocol, Service, Time};

use super::values::{Param, Result, Row};

/// Takes [`fields`].
pub const KEY: &str = "source = ?1 AND target = ?2 AND protocol = ?3 AND port = ?4";

/// A row with a tag or `*` at either end. The indexes have this very text.
pub const SELECTING: &str = "source || target GLOB '*[*:]*'";
pub const WIDE: &str = "(port > 65535 OR protocol = 'all')";

/// As a `LIMIT`.
pub const ALL: i64 = i64::MAX;

pub fn fields(key: impl Into<Pattern>) -> (String, String, &'static str, u32) {
    let Pattern { source, target, service } = key.into();
    (
        source.to_string(),
        target.to_string(),
        service.protocol().as_str(),
        port_number(service.port()),
    )
}

pub fn port_number(port: PortRange) -> u32 {
    u32::from(port.first()) + if port.count() > 1 { u32::from(port.last()) << 16 } else { 0 }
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
    /// NULL reads as none.
    fn ports(&self, column: usize) -> Result<PortRange>;

    fn parsed<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<T> {
        self.optional(column)?.ok_or(FromSqlError::InvalidType.into())
    }

    /// From four columns in a row: source, target, protocol and port.
    fn link_key(&self, first: usize) -> Result<LinkKey> {
        let (source, target) = (self.parsed(first)?, self.parsed(first + 1)?);
        LinkKey::new(source, target, self.parsed(first + 2)?, self.ports(first + 3)?)
            .map_err(damaged)
    }

    /// As [`Self::link_key`].
    fn pattern(&self, first: usize) -> Result<Pattern> {
        let service =
            Service::new(self.parsed(first + 2)?, self.ports(first + 3)?).map_err(damaged)?;
        Ok(Pattern { source: self.parsed(first)?, target: self.parsed(first + 1)?, service })
    }
}

impl Columns for Row<'_> {
    fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        self.read(column, |it| {
            serde_json::from_str(it.as_str_or_null()?.unwrap_or("null"))
                .map_err(FromSqlError::other)
        })
    }

    fn optional<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<Option<T>> {
        self.read(column, |it| {
            it.as_str_or_null()?.map(str::parse).transpose().map_err(FromSqlError::other)
        })
    }

    fn optional_time(&self, column: usize) -> Result<Option<Time>> {
        Ok(self.get::<Option<i64>>(column)?.map(Time::from_millis))
    }

    fn time(&self, column: usize) -> Result<Time> {
        self.get(column).map(Time::from_millis)
    }

    fn port(&self, column: usize) -> Result<Port> {
        Port::try_from(self.get::<i64>(column)?).map_err(damaged)
    }

    fn ports(&self, column: usize) -> Result<PortRange> {
        let number = self.get::<Option<u32>>(column)?.unwrap_or(0);
        let (first, last) = (number as u16, (number >> 16) as u16);
        Ok(PortRange::new(first, last.max(first)).unwrap_or_default())
    }
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(error)).into()
}

/// A `WHERE` clause of the conditions that have a value.
#[derive(Default)]
pub struct Filter {
    conditions: Vec<String>,
    values: Vec<Box<dyn Param>>,
}

impl Filter {
    pub fn always(&mut self, condition: &'static str) -> &mut Self {
        self.conditions.push(condition.into());
        self
    }

    pub fn text(&mut self, condition: &'static str, value: Option<impl ToString>) -> &mut Self {
        self.with(condition, value.map(|value| value.to_string()))
    }

    pub fn number(
        &mut self,
        condition: &'static str,
        value: Option<impl TryInto<i64>>,
    ) -> &mut Self {
        self.with(condition, value.map(|value| value.try_into().unwrap_or(i64::MAX)))
    }

    /// For rows that have a matching node in any of these columns.
    pub fn selector(&mut self, columns: &[&str], nodes: Option<&Selector>) -> &mut Self {
        let listed = columns.join(", ");
        let (condition, value) = match nodes {
            None | Some(Selector::Any) => return self,
            Some(Selector::Node(node)) if columns.len() == 1 => {
                (format!("{listed} = ?"), node.to_string())
            }
            Some(Selector::Node(node)) => (format!("? IN ({listed})"), node.to_string()),
            Some(Selector::Tag(tag)) => (
                format!(
                    "EXISTS (SELECT 1 FROM nodes n WHERE n.id IN ({listed}) AND instr(n.tags, json_quote(?)) > 0)"
                ),
                tag.to_string(),
            ),
        };
        self.with(&condition, Some(value))
    }

    /// For Links that carry any of these ports.
    pub fn carrying(&mut self, protocol: Option<Protocol>, ports: Option<PortRange>) -> &mut Self {
        let overlaps = "(protocol = 'all' OR EXISTS (SELECT 1 FROM (SELECT ? AS asked) AS ports
                        WHERE port % 65536 <= max(asked % 65536, asked / 65536)
                          AND asked % 65536 <= max(port % 65536, port / 65536)))";
        self.text("protocol IN (?, 'all')", protocol)
            .number(overlaps, ports.filter(|it| !it.is_none()).map(port_number))
    }

    pub fn clause(&self) -> String {
        ["WHERE true"]
            .into_iter()
            .chain(self.conditions.iter().map(String::as_str))
            .collect::<Vec<_>>()
            .join(" AND ")
    }

    pub fn values(&self) -> Vec<&dyn Param> {
        self.values.iter().map(Box::as_ref).collect()
    }

    fn with(&mut self, condition: &str, value: Option<impl Param + 'static>) -> &mut Self {
        self.conditions.extend(value.is_some().then(|| condition.into()));
        self.values.extend(value.map(|value| Box::new(value) as _));
        self
    }
}
