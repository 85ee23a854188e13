//! What goes into a statement and what comes out of one, for either database.

use std::borrow::Cow;
use std::sync::Arc;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
pub use rusqlite::{Result, types::Value};
use tokio_postgres::types::{self as wire, Type};

/// PostgreSQL's text holds no NUL, so NUL is stored there as two of these, and this as itself and
/// the next character. That keeps texts in their order.
const ESCAPE: char = '\u{1}';

pub type Sent = Box<dyn wire::ToSql + Send + Sync>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

pub trait Param: ToSql {
    /// Of the Rust type, so that it is the same for NULL.
    fn column_type(&self) -> Type;
}

/// A tuple, an array, or what [`params`] gives.
pub trait Params {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T;
}

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$(&$value as &dyn $crate::store::values::Param),*] as &[&dyn $crate::store::values::Param]
    };
}
pub(super) use params;

impl Row<'_> {
    pub fn get<T: FromSql>(&self, column: usize) -> Result<T> {
        match self {
            Self::Sqlite(row) => row.get(column),
            Self::Postgres(_) => self.read(column, T::column_result),
        }
    }

    /// A boolean is 0 or 1 in either database.
    pub fn values(&self) -> Result<Vec<Value>> {
        let count = match self {
            Self::Sqlite(row) => row.as_ref().column_count(),
            Self::Postgres(row) => row.len(),
        };
        (0..count).map(|column| self.get(column)).collect()
    }

    /// Without copying the value.
    pub fn read<T>(
        &self,
        column: usize,
        read: impl FnOnce(ValueRef<'_>) -> FromSqlResult<T>,
    ) -> Result<T> {
        Ok(match self {
            Self::Sqlite(row) => read(row.get_ref(column)?),
            Self::Postgres(row) => match row.try_get(column).map_err(FromSqlError::other)? {
                None => read(ValueRef::Null),
                Some(Received::Integer(number)) => read(ValueRef::Integer(number)),
                Some(Received::Text(text)) => read(ValueRef::Text(text.as_bytes())),
                Some(Received::Blob(bytes)) => read(ValueRef::Blob(bytes)),
            },
        }?)
    }
}

/// As PostgreSQL takes it for a parameter of this type.
pub fn sent(value: &dyn Param, wanted: &Type) -> Result<Sent> {
    let output = value.to_sql()?;
    let value = match &output {
        ToSqlOutput::Borrowed(value) => *value,
        ToSqlOutput::Owned(value) => value.into(),
        _ => return Err(FromSqlError::InvalidType.into()),
    };
    Ok(match *wanted {
        Type::BOOL => Box::new(Option::<bool>::column_result(value)?),
        Type::INT8 => Box::new(value.as_i64_or_null()?),
        Type::BYTEA => Box::new(value.as_blob_or_null()?.map(Vec::from)),
        _ => Box::new(value.as_str_or_null()?.map(escaped)),
    })
}

fn escaped(text: &str) -> String {
    match text.contains(['\0', ESCAPE]) {
        true => text.replace(ESCAPE, "\u{1}\u{2}").replace('\0', "\u{1}\u{1}"),
        false => text.into(),
    }
}

fn unescaped(text: &str) -> Cow<'_, str> {
    match text.contains(ESCAPE) {
        true => text.replace("\u{1}\u{1}", "\0").replace("\u{1}\u{2}", "\u{1}").into(),
        false => text.into(),
    }
}

enum Received<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
    Blob(&'a [u8]),
}

impl<'a> wire::FromSql<'a> for Received<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> std::result::Result<Self, Failure> {
        Ok(match *kind {
            Type::BOOL => Self::Integer(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::BYTEA => Self::Blob(raw),
            _ => Self::Text(unescaped(str::from_utf8(raw)?)),
        })
    }

    fn accepts(kind: &Type) -> bool {
        [Type::TEXT, Type::INT8, Type::BOOL, Type::INT4, Type::BYTEA, Type::NAME].contains(kind)
    }
}

pub trait Typed {
    const TYPE: Type;
}

macro_rules! typed {
    ($($name:ident: $($rust:ty),*;)*) => {
        $($(impl Typed for $rust { const TYPE: Type = Type::$name; })*)*
    };
}

typed! {
    BOOL: bool;
    INT8: u8, u16, u32, u64, usize, i32, i64;
    TEXT: str, String, Arc<str>;
    BYTEA: [u8], [u8; 4], Vec<u8>;
    // One that was read from a column takes the type of the column that it goes to.
    UNKNOWN: Value;
}

impl<T: Typed + ?Sized> Typed for &T {
    const TYPE: Type = T::TYPE;
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

impl<T: Typed + ToSql> Param for T {
    fn column_type(&self) -> Type {
        T::TYPE
    }
}

impl Params for [&dyn Param; 0] {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
        work(self)
    }
}

impl<P: Param> Params for [P; 1] {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
        work(&[&self[0]])
    }
}

impl Params for &[&dyn Param] {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
        work(self)
    }
}

impl Params for Vec<&dyn Param> {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
        work(self)
    }
}

impl Params for Vec<Value> {
    fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
        work(&Vec::from_iter(self.iter().map(|value| value as &dyn Param)))
    }
}

/// Tuples that can be sent, and read from a row.
macro_rules! tuples {
    ($([$($name:ident $at:tt)*])*) => {$(
        impl<$($name: Param),*> Params for ($($name,)*) {
            fn with<T>(&self, work: impl FnOnce(&[&dyn Param]) -> T) -> T {
                work(&[$(&self.$at),*])
            }
        }

        impl<$($name: FromSql),*> TryFrom<&Row<'_>> for ($($name,)*) {
            type Error = rusqlite::Error;

            fn try_from(row: &Row<'_>) -> Result<Self> {
                Ok(($(row.get($at)?,)*))
            }
        }
    )*};
}

tuples! {
    [A 0 B 1]
    [A 0 B 1 C 2]
    [A 0 B 1 C 2 D 3]
    [A 0 B 1 C 2 D 3 E 4]
    [A 0 B 1 C 2 D 3 E 4 F 5]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_without_nul_reads_back_whole_and_keeps_its_order() {
        let letters = ["", "\0", "\u{1}", "\u{2}", "a"];
        let pairs = letters.map(|first| letters.map(|second| [first, second].concat()));
        let triples = pairs.iter().flatten().flat_map(|it| letters.map(|last| it.clone() + last));
        let mut texts = Vec::from_iter(triples);
        texts.sort();
        let stored = Vec::from_iter(texts.iter().map(|text| escaped(text)));
        assert!(stored.is_sorted() && !stored.concat().contains('\0'));
        assert_eq!(Vec::from_iter(stored.iter().map(|text| unescaped(text))), texts);
    }
}
