//! The client's side of TLS. reqwest's own set-up cannot offer a further ALPN protocol.

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, unusable};

/// Trusts this CA and no other. `identity` is a private key and its certificate, in PEM.
pub fn config(
    authority: CertificateDer<'_>,
    identity: Option<(&str, &str)>,
) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(authority).map_err(unusable)?;
    let builder = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions();
    let builder = builder.map_err(unusable)?.with_root_certificates(roots);
    let mut config = match identity {
        Some((key, own)) => {
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(unusable)?;
            builder.with_client_auth_cert(vec![certificate(own)?], key).map_err(unusable)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

pub fn certificate(pem: &str) -> Result<CertificateDer<'static>, Error> {
    CertificateDer::from_pem_slice(pem.as_bytes()).map_err(unusable)
}

pub fn name_of(authority: CertificateDer<'_>) -> Option<Vec<u8>> {
    let mut store = RootCertStore::empty();
    store.add(authority).ok()?;
    Some(store.roots.pop()?.subject.to_vec())
}

pub fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    rustls::crypto::ring::default_provider()
}
