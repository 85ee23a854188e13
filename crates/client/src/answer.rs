use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A body together with the JSON that it came as, which keeps the fields that `T` does not know.
#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub body: T,
    pub json: Value,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Answer<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(from)?;
        Ok(Self { body: T::deserialize(&json).map_err(D::Error::custom)?, json })
    }
}
