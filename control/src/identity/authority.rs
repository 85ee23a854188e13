//! The hub's own CA.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber, SubjectPublicKeyInfo,
};
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer, PrivateKeyDer};
use smm_api::Certificate;
use smm_daemon::file;
use smm_model::Time;
use time::OffsetDateTime;
use uuid::Uuid;
use x509_parser::prelude::{FromDer, X509Certificate, X509CertificationRequest};

use crate::error::{Error, Result};
use crate::store::Principal;

/// The certificate and then the key, in one file, so that neither exists without the other.
pub const FILE: &str = "ca.pem";
/// Nodes stay joined for as long as the CA lasts.
const LIFE: Duration = Duration::from_hours(24 * 365 * 30);
/// Certificates start this much in the past, for clocks that are behind.
const BACKDATE: Duration = Duration::from_mins(10);
const SERVER_LIFE: Duration = Duration::from_hours(24 * 30);

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    der: CertificateDer<'static>,
    pem: String,
    tokens: hmac::Key,
}

/// All that is taken from a signing request: its public key, once it has shown that it holds the other half.
pub struct RequestedKey {
    info: SubjectPublicKeyInfo,
    pub der: Vec<u8>,
}

/// What a client's certificate says.
#[derive(Clone, Debug)]
pub struct Presented {
    pub enrolment: Uuid,
    pub is_agent: bool,
    pub starts_at: Time,
    pub expires_at: Time,
}

impl Authority {
    /// A CA is made only where none was ever used: a new one would lock out every identity.
    pub fn open(folder: &Path, may_create: bool, now: Time) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        if !path.try_exists()? {
            ensure!(
                may_create,
                "{} is missing, and identities depend on it; restore it from a backup",
                path.display()
            );
            file::replace(&path, create(now)?, 0o600)?;
            crate::store::give_to_folder_owner(&path)?;
        }
        let text = file::read(&path)?.unwrap_or_default();
        Self::parse(&text).with_context(|| format!("{} is damaged", path.display()))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (pem, key) =
            text.split_at(text.find("-----BEGIN PRIVATE KEY").context("it holds no key")?);
        let (der, key) = (CertificateDer::from_pem_slice(pem.as_bytes())?, KeyPair::from_pem(key)?);
        let tokens = hmac::Key::new(hmac::HMAC_SHA256, key.serialized_der());
        Ok(Self { issuer: Issuer::from_ca_cert_der(&der, key)?, der, pem: pem.into(), tokens })
    }

    pub fn der(&self) -> &CertificateDer<'static> {
        &self.der
    }

    /// The token for a request. It is derived, so that a replay gives it again though only its hash is stored.
    pub fn token(&self, request: Uuid, issued_at: Time) -> String {
        URL_SAFE_NO_PAD
            .encode(hmac::sign(&self.tokens, format!("token {request} {issued_at}").as_bytes()))
    }

    pub fn client_certificate(
        &self,
        principal: &Principal,
        enrolment: Uuid,
        key: &RequestedKey,
        life: Duration,
        now: Time,
    ) -> Result<Certificate> {
        // A certificate counts whole seconds.
        let expires_at =
            Time::from_millis((now + principal.lifetime.unwrap_or(life)).millis() / 1000 * 1000);
        let mut params = self.leaf(
            principal.name.as_str(),
            ExtendedKeyUsagePurpose::ClientAuth,
            now,
            expires_at,
        )?;
        params.distinguished_name.push(DnType::OrganizationalUnitName, principal.role.to_string());
        params.distinguished_name.push(DnType::OrganizationName, enrolment.to_string());
        Ok(Certificate {
            certificate_pem: params
                .signed_by(&key.info, &self.issuer)
                .map_err(Error::internal)?
                .pem(),
            certificate_authority_pem: self.pem.clone(),
            expires_at,
            renew_after: principal.lifetime.is_none().then(|| now + life / 3),
        })
    }

    pub fn server_certificate(
        &self,
        names: Vec<String>,
        now: Time,
    ) -> anyhow::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        let mut params =
            self.leaf("smm-control", ExtendedKeyUsagePurpose::ServerAuth, now, now + SERVER_LIFE)?;
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        let key = new_key()?;
        Ok((
            params.signed_by(&key, &self.issuer)?.der().clone(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    }

    fn leaf(
        &self,
        name: &str,
        purpose: ExtendedKeyUsagePurpose,
        now: Time,
        end: Time,
    ) -> anyhow::Result<CertificateParams> {
        let mut params = params(name, now - BACKDATE, end)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        Ok(params)
    }
}

impl RequestedKey {
    pub fn from_request(pem: &str) -> Result<Self> {
        let refuse = |cause: &str| Error::invalid(format!("certificateSigningRequestPem {cause}"));
        let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| refuse("is no PEM certificate request"))?;
        let (_, request) =
            X509CertificationRequest::from_der(&der).map_err(|_| refuse("is damaged"))?;
        let unsupported = || {
            refuse(
                "must be signed by its own key: P-256, P-384, Ed25519, or RSA of 2048 bits or more",
            )
        };
        request.verify_signature().map_err(|_| unsupported())?;
        let der = request.certification_request_info.subject_pki.raw.to_vec();
        Ok(Self { info: SubjectPublicKeyInfo::from_der(&der).map_err(|_| unsupported())?, der })
    }
}

impl Presented {
    pub fn read(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
        let (subject, validity) = (certificate.subject(), certificate.validity());
        Some(Self {
            enrolment: subject.iter_organization().next()?.as_str().ok()?.parse().ok()?,
            is_agent: subject.iter_organizational_unit().next()?.as_str().ok()?.parse()
                == Ok(smm_api::Role::Agent),
            starts_at: Time::from_millis(validity.not_before.timestamp().saturating_mul(1000)),
            expires_at: Time::from_millis(validity.not_after.timestamp().saturating_mul(1000)),
        })
    }
}

fn create(now: Time) -> anyhow::Result<String> {
    // It starts in 1970, so that a hub whose clock was ahead at first is not stuck with that.
    let mut params =
        params(&format!("smm CA {}", Uuid::new_v4()), Time::from_millis(0), now + LIFE)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = new_key()?;
    Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
}

/// rcgen's default, P-384, has no fast code in ring, and would be most of every handshake.
fn new_key() -> anyhow::Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

fn params(name: &str, start: Time, end: Time) -> anyhow::Result<CertificateParams> {
    let moment = |time: Time| OffsetDateTime::from_unix_timestamp(time.millis() / 1000);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(Uuid::new_v4().as_bytes()));
    (params.not_before, params.not_after) = (moment(start)?, moment(end)?);
    Ok(params)
}
