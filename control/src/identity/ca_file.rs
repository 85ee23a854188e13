//! What `ca.pem` holds: the CA that signs and, once it has been rotated, those before it.
//!
//! It is one file, so that each step of a rotation happens whole or not at all.

use std::time::Duration;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber,
};
use ring::digest::{SHA256, digest};
use ring::hmac;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use smm_model::Time;
use time::OffsetDateTime;
use uuid::Uuid;
use x509_parser::prelude::{FromDer, X509Certificate};

/// Nodes stay joined for as long as the CA lasts.
const LIFE: Duration = Duration::from_hours(24 * 365 * 30);
/// Begins the last line, which is JSON. Readers of PEM pass over it.
const HISTORY: &str = "# history: ";
/// How many rotations a code or a key that carries a CA outlives.
const REMEMBERED: u8 = 3;

pub struct CaFile {
    pub current: Signer,
    /// The CA before, while its certificates are still accepted.
    pub outgoing: Option<Signer>,
    /// Newest first.
    pub formers: Vec<Former>,
    /// When `current` was made, if it replaced another.
    pub rotated_at: Option<Time>,
    /// The last step of a rotation.
    pub changed_at: Option<Time>,
}

pub struct Signer {
    pub issuer: Issuer<'static, KeyPair>,
    pub der: CertificateDer<'static>,
    pub pem: String,
    pub tokens: hmac::Key,
    text: String,
}

pub struct Former {
    pub der: CertificateDer<'static>,
    /// Its successor's key, signed by it. With this, whoever trusts it can still recognise the hub.
    pub bridge: CertificateDer<'static>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    outgoing: Option<String>,
    /// Each one's certificate and bridge.
    formers: Vec<(String, String)>,
    rotated_at: Option<Time>,
    changed_at: Option<Time>,
}

impl CaFile {
    /// The text of a new hub's file.
    pub fn create(now: Time) -> Result<String> {
        let (params, key) = (ca_params(&format!("smm CA {}", Uuid::new_v4()), now)?, new_key()?);
        Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let (current, history) = split(text)?;
        let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes());
        let formers = history.formers.iter().map(|(own, bridge)| {
            Ok(Former { der: certificate(own)?, bridge: certificate(bridge)? })
        });
        Ok(Self {
            current: Signer::parse(current)?,
            outgoing: history.outgoing.as_deref().map(Signer::parse).transpose()?,
            formers: formers.collect::<Result<_>>()?,
            rotated_at: history.rotated_at,
            changed_at: history.changed_at,
        })
    }

    /// The text with a new CA. That keeps the name, so a bridge does not count towards the length of a
    /// path, which the first CA of an older hub limits to none.
    pub fn with_new_ca(text: &str, now: Time) -> Result<String> {
        let (old, mut history) = split(text)?;
        let (old, key) = (Signer::parse(old)?, new_key()?);
        let (_, certificate) = X509Certificate::from_der(&old.der)?;
        let name = certificate.subject().iter_common_name().next().context("the CA has no name")?;
        let (own, mut bridge) = (ca_params(name.as_str()?, now)?, ca_params(name.as_str()?, now)?);
        bridge.use_authority_key_identifier_extension = true;
        history.formers.insert(0, (old.pem, bridge.signed_by(&key, &old.issuer)?.pem()));
        (history.outgoing, history.rotated_at) = (Some(old.text), Some(now));
        join(&(own.self_signed(&key)?.pem() + &key.serialize_pem()), history, now)
    }

    /// The text without the old CA's key.
    pub fn without_outgoing(text: &str, now: Time) -> Result<String> {
        let (current, history) = split(text)?;
        join(current, History { outgoing: None, ..history }, now)
    }

    /// Those that a handshake still deals with, newest first.
    pub fn remembered(&self) -> &[Former] {
        &self.formers[..self.formers.len().min(REMEMBERED.into())]
    }

    /// Whether rotations have led from `other` to this.
    pub fn is_later_than(&self, other: &Self) -> bool {
        match self.current.der == other.current.der {
            true => self.outgoing.is_none() && other.outgoing.is_some(),
            false => self.formers.iter().any(|former| former.der == other.current.der),
        }
    }
}

impl Signer {
    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, &self.der))
    }

    /// The certificate, and then the key.
    fn parse(text: &str) -> Result<Self> {
        let (pem, key) =
            text.split_at(text.find("-----BEGIN PRIVATE KEY").context("it holds no key")?);
        let (der, key) = (CertificateDer::from_pem_slice(pem.as_bytes())?, KeyPair::from_pem(key)?);
        let tokens = hmac::Key::new(hmac::HMAC_SHA256, key.serialized_der());
        let issuer = Issuer::from_ca_cert_der(&der, key)?;
        Ok(Self { issuer, der, pem: pem.into(), tokens, text: text.into() })
    }
}

/// rcgen's default, P-384, has no fast code in ring, and would be most of every handshake.
pub(super) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

pub(super) fn params(name: &str, start: Time, end: Time) -> Result<CertificateParams> {
    let moment = |time: Time| OffsetDateTime::from_unix_timestamp(time.millis() / 1000);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(Uuid::new_v4().as_bytes()));
    (params.not_before, params.not_after) = (moment(start)?, moment(end)?);
    Ok(params)
}

fn ca_params(name: &str, now: Time) -> Result<CertificateParams> {
    // It starts in 1970, so that a hub whose clock was ahead at first is not stuck with that.
    let mut params = params(name, Time::from_millis(0), now + LIFE)?;
    // The hub signs no CA but its successors.
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(REMEMBERED));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

fn split(text: &str) -> Result<(&str, History)> {
    match text.split_once(HISTORY) {
        Some((current, history)) => Ok((current, serde_json::from_str(history)?)),
        None => Ok((text, History::default())),
    }
}

fn join(current: &str, history: History, now: Time) -> Result<String> {
    let history = serde_json::to_string(&History { changed_at: Some(now), ..history })?;
    Ok(format!("{current}{HISTORY}{history}\n"))
}
