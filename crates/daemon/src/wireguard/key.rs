use std::path::Path;

use crate::file;
use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use smm_model::PublicKey;
use x25519_dalek::StaticSecret;

/// A WireGuard private key. It has no `Debug` or `Display`, so that it cannot reach a log.
pub struct PrivateKey(StaticSecret);

impl PrivateKey {
    /// Reads a file in the form that `wg genkey` prints.
    pub fn read(path: &Path) -> Result<Self> {
        let text = file::read(path)?.with_context(|| format!("{} is missing", path.display()))?;
        Self::from_base64(&text)
            .with_context(|| format!("{} holds no WireGuard key", path.display()))
    }

    pub fn generate() -> Self {
        Self(StaticSecret::random())
    }

    pub fn from_base64(text: &str) -> Option<Self> {
        Some(Self::from_bytes(STANDARD.decode(text.trim()).ok()?.try_into().ok()?))
    }

    pub fn to_base64(&self) -> String {
        STANDARD.encode(self.as_bytes())
    }

    pub fn read_or_create(path: &Path) -> Result<Self> {
        if !path.exists() {
            let key = Self::generate().to_base64();
            file::replace(path, format!("{key}\n"), 0o600)?;
        }
        Self::read(path)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey::from_bytes(x25519_dalek::PublicKey::from(&self.0).to_bytes())
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}
