//! The console's listener. Whatever is wrong with it, the rest of control goes on.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use smm_daemon::service::FailureLog;
use smm_model::text::without_bom;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connection_limits::ConnectionLimit;
use super::http::{ACCEPT_PAUSE, HEAD_TIMEOUT, serve};
use super::tls;
use crate::api::Connection;
use crate::api::browser;
use crate::hub::Hub;
use crate::identity::caller::Proof;
use crate::lock::lock;
use crate::settings::ConsoleSettings;

const CONNECTIONS: usize = 128;
const RETRY: Duration = Duration::from_secs(5);

type Door = (TcpListener, Option<TlsAcceptor>);

/// Returns after the first try, so that `smm console` never has to guess.
pub async fn start(hub: Hub, api: Router) {
    let Some(settings) = hub.settings.console.clone() else { return };
    let mut failures = FailureLog::default();
    let mut door = attempt(&hub, &settings, &mut failures).await;
    tokio::spawn(async move {
        loop {
            if let Some(door) = door {
                return accept(door, browser::router(hub, settings, api)).await;
            }
            sleep(RETRY).await;
            door = attempt(&hub, &settings, &mut failures).await;
        }
    });
}

async fn attempt(hub: &Hub, settings: &ConsoleSettings, failures: &mut FailureLog) -> Option<Door> {
    let door = failures.note("serve the console", open(settings).await);
    *lock(&hub.console_failure) = failures.current().map(Into::into);
    door
}

async fn open(ConsoleSettings { address, tls, .. }: &ConsoleSettings) -> Result<Door> {
    let tls = tls.as_ref().map(|(certificate, key)| acceptor(certificate, key)).transpose()?;
    let listener = TcpListener::bind(address).await;
    Ok((listener.with_context(|| format!("cannot listen on {address}"))?, tls))
}

async fn accept((listener, acceptor): Door, router: Router) {
    let limit = ConnectionLimit::new(CONNECTIONS, CONNECTIONS);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (origin, router, acceptor) = (tls::origin(peer.ip()), router.clone(), acceptor.clone());
        let connection = Connection { proof: Proof::None, origin: Some(origin), urgent: false };
        let visit = async move {
            stream.set_nodelay(true).ok()?;
            match acceptor {
                Some(acceptor) => {
                    let stream = timeout(HEAD_TIMEOUT, acceptor.accept(stream)).await.ok()?.ok()?;
                    serve(stream, router, connection).await;
                }
                None => serve(stream, router, connection).await,
            }
            Some(())
        };
        let mut slot = limit.take(origin);
        tokio::spawn(async move { slot.during(Box::pin(visit)).await });
    }
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let read = |path: &Path| {
        let text = std::fs::read_to_string(path);
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        anyhow::Ok(without_bom(&text).as_bytes().to_vec())
    };
    let chain = CertificateDer::pem_slice_iter(&read(certificate)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no certificate in PEM", certificate.display());
    let private = PrivateKeyDer::from_pem_slice(&read(key)?).ok();
    let private =
        private.with_context(|| format!("{} holds no unencrypted key in PEM", key.display()))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .with_context(|| format!("cannot use {} with {}", key.display(), certificate.display()))?;
    Ok(Arc::new(config).into())
}
