//! Checks the certificate that a client shows.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ring::digest::{SHA256, digest};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, SignatureScheme};
use smm_model::Time;

use crate::identity::authority::Presented;
use crate::lock::lock;

/// With more, all are forgotten.
const MOST_VERIFIED: usize = 16_384;

/// Checks all but a certificate's age. `Proof::check` does that for each request, since a
/// connection may outlast it, and renewal takes an agent's expired one.
#[derive(Debug)]
pub struct Undated {
    verifier: Arc<dyn ClientCertVerifier>,
    /// The hashes of those that have passed. Checking the CA's signature is most of a handshake, and
    /// an agent makes one for each report. Each handshake still proves that the client has the key.
    verified: Mutex<BTreeSet<Vec<u8>>>,
}

impl Undated {
    pub fn new(verifier: Arc<dyn ClientCertVerifier>) -> Self {
        Self { verifier, verified: Mutex::default() }
    }
}

impl ClientCertVerifier for Undated {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.verifier.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let hash = digest(&SHA256, leaf).as_ref().to_vec();
        if lock(&self.verified).contains(&hash) {
            return Ok(ClientCertVerified::assertion());
        }
        let start = Presented::read(leaf).map(|read| read.starts_at.since(Time::from_millis(0)));
        let passed = self.verifier.verify_client_cert(
            leaf,
            &[],
            start.map_or(now, UnixTime::since_unix_epoch),
        )?;
        let mut verified = lock(&self.verified);
        if verified.len() >= MOST_VERIFIED {
            verified.clear();
        }
        verified.insert(hash);
        Ok(passed)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
