//! The public keys that backups are encrypted to.

#![allow(deprecated, reason = "X25519 keys are the only kind that Debian 12's age makes")]

use age::{pq, x25519};
use anyhow::{Result, bail, ensure};

/// As `age-keygen` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recipient {
    Classic(x25519::Recipient),
    PostQuantum(Box<pq::Recipient>),
}

impl Recipient {
    /// With commas or spaces between. No error repeats one, since it may be a private key by mistake.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        let words = text.split([',', ' ']).filter(|word| !word.is_empty());
        let all = words.map(Self::parse).collect::<Result<Vec<_>>>()?;
        ensure!(
            all.iter().all(|it| std::mem::discriminant(it) == std::mem::discriminant(&all[0])),
            "age does not mix post-quantum recipients with others"
        );
        Ok(all)
    }

    pub fn key(&self) -> &dyn age::Recipient {
        match self {
            Self::Classic(key) => key,
            Self::PostQuantum(key) => &**key,
        }
    }

    fn parse(word: &str) -> Result<Self> {
        match (word.parse(), word.parse()) {
            (Ok(key), _) => Ok(Self::Classic(key)),
            (_, Ok(key)) => Ok(Self::PostQuantum(Box::new(key))),
            _ if word.to_uppercase().starts_with("AGE-SECRET-KEY") => {
                bail!("this is a private key; `age-keygen -y FILE` prints its recipient")
            }
            _ => bail!("this is no recipient like age1…; `age-keygen -o FILE` makes one"),
        }
    }
}
