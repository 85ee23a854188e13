//! The hub's own CA.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{
    CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose, SubjectPublicKeyInfo,
};
use ring::digest::{SHA256, digest};
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer, PrivateKeyDer};
use smm_api::Certificate;
use smm_daemon::file;
use smm_model::Time;
use uuid::Uuid;
use x509_parser::prelude::{FromDer, X509Certificate, X509CertificationRequest};

use super::ca_file::{CaFile, new_key, params};
use super::standing::{Generations, SignedBy};
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::store::Principal;

/// The certificate and then the key, in one file, so that neither exists without the other.
pub const FILE: &str = "ca.pem";
/// Certificates start this much in the past, for clocks that are behind.
const BACKDATE: Duration = Duration::from_mins(10);
const SERVER_LIFE: Duration = Duration::from_hours(24 * 30);

pub struct Authority {
    path: PathBuf,
    /// Its text, and what that says.
    file: Mutex<(String, Arc<CaFile>)>,
    generations: Arc<Generations>,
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
    pub signed_by: SignedBy,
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
            file::replace(&path, CaFile::create(now)?, 0o600)?;
            crate::store::give_to_folder_owner(&path)?;
        }
        let text = file::read(&path)?.unwrap_or_default();
        let read =
            CaFile::parse(&text).with_context(|| format!("{} is damaged", path.display()))?;
        let generations = Arc::new(Generations::default());
        generations.set(read.formers.len(), read.outgoing.is_some());
        Ok(Self { path, file: Mutex::new((text, Arc::new(read))), generations })
    }

    /// As it is at this moment.
    pub fn file(&self) -> Arc<CaFile> {
        lock(&self.file).1.clone()
    }

    /// With its keys, for another hub.
    pub fn text(&self) -> String {
        lock(&self.file).0.clone()
    }

    /// Differs between two hubs whose files differ.
    pub fn digest(&self) -> String {
        hex::encode(digest(&SHA256, lock(&self.file).0.as_bytes()))
    }

    /// Takes a step of a rotation, on the disk first. No two calls may overlap.
    pub fn rewrite(&self, step: impl FnOnce(&str) -> anyhow::Result<String>) -> anyhow::Result<()> {
        let before = lock(&self.file).0.clone();
        let text = step(&before)?;
        let read = CaFile::parse(&text)?;
        file::replace(&self.path, &text, 0o600)?;
        let mut held = lock(&self.file);
        self.generations.set(read.formers.len(), read.outgoing.is_some());
        *held = (text, Arc::new(read));
        Ok(())
    }

    /// The token for a request. It is derived, so that a replay gives it again though only its hash is stored.
    pub fn token(&self, request: Uuid, issued_at: Time) -> String {
        let file = self.file();
        let then = file.outgoing.as_ref().filter(|_| Some(issued_at) <= file.rotated_at);
        let key = &then.unwrap_or(&file.current).tokens;
        URL_SAFE_NO_PAD.encode(hmac::sign(key, format!("token {request} {issued_at}").as_bytes()))
    }

    /// For a certificate that a handshake has accepted. All of a hub's CAs have one name, so only its
    /// signature tells which of them made it.
    pub fn identify(&self, certificate: &[u8]) -> Option<Presented> {
        let (file, presented) = (self.file(), Presented::read(certificate)?);
        let has_signed = |ca: &CertificateDer<'_>| {
            let both =
                X509Certificate::from_der(certificate).ok().zip(X509Certificate::from_der(ca).ok());
            both.is_some_and(|((_, own), (_, ca))| {
                own.verify_signature(Some(ca.public_key())).is_ok()
            })
        };
        let mut all =
            [&file.current.der].into_iter().chain(file.remembered().iter().map(|it| &it.der));
        let age = if file.formers.is_empty() { 0 } else { all.position(has_signed)? };
        let (generation, all) = (file.formers.len() - age, self.generations.clone());
        Some(Presented { signed_by: SignedBy { generation, all }, ..presented })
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
        let ca = &self.file().current;
        Ok(Certificate {
            certificate_pem: params
                .signed_by(&key.info, &ca.issuer)
                .map_err(Error::internal)?
                .pem(),
            certificate_authority_pem: ca.pem.clone(),
            expires_at,
            renew_after: principal.lifetime.is_none().then(|| now + life / 3),
        })
    }

    /// Its chain also leads to the CAs before, for those who know only one of them.
    pub fn server_certificate(
        &self,
        names: Vec<String>,
        now: Time,
    ) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let mut params =
            self.leaf("smm-control", ExtendedKeyUsagePurpose::ServerAuth, now, now + SERVER_LIFE)?;
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        let (key, file) = (new_key()?, self.file());
        let own = params.signed_by(&key, &file.current.issuer)?.der().clone();
        Ok((
            [own].into_iter().chain(file.remembered().iter().map(|it| it.bridge.clone())).collect(),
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
            signed_by: SignedBy::default(),
        })
    }
}
