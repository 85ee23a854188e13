//! An identity at a hub. Its private key is made here, and only a signing request travels.

use std::fmt;
use std::net::IpAddr;

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};
use smm_api::{Certificate, OPERATOR_ALPN, Renew};
use smm_model::Time;
use smm_model::code::Code;

use crate::error::unusable;
use crate::hubs::Hubs;
use crate::route::{AGENTS_IDLE_TIMEOUT, Route};
use crate::{Client, Error, tls};

/// All that is needed to call a hub. Store it where only its owner can read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// Of the hub that was active last.
    pub url: String,
    /// Of the mesh's other hubs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_urls: Vec<String>,
    pub private_key_pem: TlsKey,
    #[serde(flatten)]
    pub certificate: Certificate,
}

/// A private key in PEM. Store it before enrolling: with the same key, a retry is safe.
#[derive(Clone, Serialize, Deserialize)]
pub struct TlsKey(String);

impl Credentials {
    /// For the hubs that this client has spoken to.
    pub fn new(client: &Client, private_key_pem: TlsKey, certificate: Certificate) -> Self {
        Self { url: client.url(), other_urls: client.other_urls(), private_key_pem, certificate }
    }

    pub fn client(&self) -> Result<Client, Error> {
        Ok(Client::new(Hubs::starting_at(&self.url, &self.other_urls, self.tls_config()?)?))
    }

    /// For an agent, which knows which hub is active and where it is, and so needs no DNS. It asks no other.
    pub fn client_at(&self, addresses: &[IpAddr]) -> Result<Client, Error> {
        Ok(Client::new(Hubs::only(Route::tls(
            addresses,
            &self.url,
            self.tls_config()?,
            AGENTS_IDLE_TIMEOUT,
        )?)))
    }

    /// A client that the hub serves apart from the agents, so that it never waits for a burst of them.
    pub fn operator_client(&self) -> Result<Client, Error> {
        let mut config = self.tls_config()?;
        config.alpn_protocols.push(OPERATOR_ALPN.into());
        Ok(Client::new(Hubs::starting_at(&self.url, &self.other_urls, config)?))
    }

    fn tls_config(&self) -> Result<ClientConfig, Error> {
        let Certificate { certificate_pem, certificate_authority_pem, .. } = &self.certificate;
        let identity = (self.private_key_pem.0.as_str(), certificate_pem.as_str());
        tls::config(tls::certificate(certificate_authority_pem)?, Some(identity))
    }

    /// Whether the code comes from the hub that these credentials are for. Its CAs all have one name.
    pub fn trusts(&self, code: &Code) -> bool {
        let ours = tls::certificate(&self.certificate.certificate_authority_pem).ok();
        let ours = ours.and_then(tls::name_of);
        ours.is_some() && ours == tls::name_of(code.authority[..].into())
    }

    pub fn renewal_is_due(&self, now: Time) -> bool {
        self.certificate.renew_after.is_some_and(|due| due <= now)
    }

    /// The same key with a fresh certificate. The old one stays good, so losing this loses nothing.
    pub async fn renewed(&self) -> Result<Self, Error> {
        self.renewed_by(&self.client()?).await
    }

    /// As [`Self::renewed`], over a client of these credentials that may be connected already.
    pub async fn renewed_by(&self, client: &Client) -> Result<Self, Error> {
        let body =
            Renew { certificate_signing_request_pem: self.private_key_pem.signing_request()? };
        let certificate = client.post("/api/v1/renew", &body).await?;
        Ok(Self::new(client, self.private_key_pem.clone(), certificate))
    }
}

impl TlsKey {
    pub fn generate() -> Result<Self, Error> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(unusable)?;
        Ok(Self(key.serialize_pem()))
    }

    pub fn signing_request(&self) -> Result<String, Error> {
        let key = KeyPair::from_pem(&self.0).map_err(unusable)?;
        CertificateParams::default()
            .serialize_request(&key)
            .and_then(|csr| csr.pem())
            .map_err(unusable)
    }
}

impl fmt::Debug for TlsKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TlsKey")
    }
}

impl Client {
    /// Talks, with no identity, to the active hub of the mesh that a code is for.
    pub fn for_code(code: &Code) -> Result<Self, Error> {
        let config = tls::config(code.authority[..].into(), None)?;
        Ok(Self::new(Hubs::starting_at(&code.url, &code.other_urls, config)?))
    }
}
