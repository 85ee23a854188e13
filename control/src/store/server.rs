//! A PostgreSQL database, and the way to connect to it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use smm_model::text::printable;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::server_url::ServerUrl;

/// The advisory lock that every running control shares, and that a restore or a move takes for itself.
pub const RUNNING_LOCK: i64 = i64::from_be_bytes(*b"smm-runs");

/// For all that comes before a connection can be used, unless the URL has `connect_timeout`.
const CONNECTING: Duration = Duration::from_secs(3);
/// How long the server's machine may be silent.
const SILENCE: Duration = Duration::from_secs(4);
/// What each host of the URL has over the next, so that a dead one delays nobody for long.
const HEAD_START: Duration = Duration::from_millis(100);

/// A commit is on the server's disk before it is acknowledged, and the server soon frees the locks
/// of a hub that has vanished.
const SET_UP: &str = "
    SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 6000;
    SELECT current_setting('transaction_read_only'), set_config('synchronous_commit',
        replace(current_setting('synchronous_commit'), 'off', 'on'), false)";

/// It is shown without its password, but serialized with it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    url: String,
    /// It overrides one in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    password: Option<String>,
    /// What `sslrootcert` held. Without it, the system's roots are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ca: Option<String>,
}

impl Server {
    /// Reads the file that `sslrootcert` names, which is not needed afterwards.
    pub fn parse(url: &str) -> Result<Self> {
        let read = |path: String| {
            let text = std::fs::read_to_string(&path).map_err(anyhow::Error::from);
            text.and_then(|text| certificates(&text))
                .with_context(|| format!("cannot use sslrootcert={}", printable(&path)))
        };
        let ca = ServerUrl::parse(url)?.ca_file.map(read).transpose()?;
        Ok(Self { url: url.trim().into(), password: None, ca })
    }

    pub fn with_password(self, password: String) -> Self {
        Self { password: Some(password), ..self }
    }

    pub fn has_password(&self) -> bool {
        self.password.is_some()
            || ServerUrl::parse(&self.url).is_ok_and(|url| url.config.get_password().is_some())
    }

    /// To one of the URL's hosts that takes writes. The connection is a task of the current runtime,
    /// and ends with the client.
    pub async fn connect(&self) -> Result<Client> {
        self.try_hosts().await.with_context(|| format!("cannot connect to {self}"))
    }

    async fn try_hosts(&self) -> Result<Client> {
        let url = ServerUrl::parse(&self.url)?;
        let (url, tls) = (&url, &self.tls(&url)?);
        let patience = url.config.get_connect_timeout().copied().unwrap_or(CONNECTING);
        let mut attempts = FuturesUnordered::new();
        for (place, address) in (0..).zip(url.addresses()) {
            attempts.push(async move {
                sleep(HEAD_START * place).await;
                let attempt = timeout(patience, self.open(url.config_for(&address), tls.clone()));
                let silent = |_| Err(anyhow!("no answer in {} s", patience.as_secs()));
                attempt.await.unwrap_or_else(silent).map_err(|cause| (place, address, cause))
            });
        }
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(client) => return Ok(client),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort_by_key(|failure| failure.0);
        let told = failures.iter().map(|(_, address, cause)| match failures.len() {
            1 => format!("{cause:#}"),
            _ => format!("{address}: {cause:#}"),
        });
        bail!("{}", printable(&Vec::from_iter(told).join(". ")))
    }

    async fn open(&self, mut config: Config, tls: MakeRustlsConnect) -> Result<Client> {
        if let Some(password) = &self.password {
            config.password(password);
        }
        let second = Duration::from_secs(1);
        config.application_name("smm-control").tcp_user_timeout(SILENCE);
        config.keepalives_idle(2 * second).keepalives_interval(second);
        let (client, connection) = config.connect(tls).await.map_err(explain)?;
        tokio::spawn(connection);
        let answers = client.simple_query(SET_UP).await.map_err(explain)?;
        let takes_writes = answers
            .iter()
            .any(|it| matches!(it, SimpleQueryMessage::Row(row) if row.get(0) == Some("off")));
        ensure!(
            takes_writes,
            "it takes no writes; name the primary in the URL, or promote this one"
        );
        Ok(client)
    }

    fn tls(&self, url: &ServerUrl) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        if let Some(ca) = &self.ca {
            roots
                .add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
        } else if url.uses_tls() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ServerUrl::parse(&self.url) {
            Ok(url) => url.fmt(out),
            Err(_) => out.write_str("PostgreSQL"),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// The certificates of a PEM file, without any key that lies between them.
fn certificates(text: &str) -> Result<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    let pem = String::from_iter(bodies.map(|(body, _)| format!("{BEGIN}{body}{END}\n")));
    let parsed = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten();
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(parsed);
    ensure!(usable > 0, "it holds no certificate in PEM form");
    Ok(pem)
}

/// Adds the next step, where the cause tells it.
fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    if let Some(refusal) = error.as_db_error() {
        return match *refusal.code() {
            SqlState::INVALID_PASSWORD => {
                anyhow!("{}; check the user and the password", refusal.message())
            }
            SqlState::INVALID_CATALOG_NAME => {
                anyhow!("{}; create it, with this user as its owner", refusal.message())
            }
            _ => anyhow!("{}", refusal.message()),
        };
    }
    let error = anyhow::Error::from(error);
    let cause = error.root_cause().to_string();
    let of_tls = error.chain().find_map(|it| {
        it.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>()
    });
    match of_tls {
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => anyhow!("{cause}; use a name in the URL that the server's certificate has"),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => anyhow!(
            "the server's certificate is not from a trusted CA; name its CA with sslrootcert=FILE in the URL"
        ),
        _ if cause.contains("CaUsedAsEndEntity") => anyhow!(
            "the server's certificate is itself a CA's; give the server one that is not, such as one that this CA has signed"
        ),
        _ if cause.contains("server does not support TLS") => anyhow!(
            "the server offers no TLS; set `ssl = on` there, or add sslmode=disable to the URL if nobody else can reach that network"
        ),
        _ if cause.contains("password missing") => {
            anyhow!("the server asks for a password; give it with --password-file")
        }
        _ => anyhow!("{cause}"),
    }
}

#[cfg(test)]
mod tests {
    use smm_lab_postgres::ScratchDatabase;

    use super::*;

    #[tokio::test]
    async fn commits_are_durable_whatever_the_database_is_set_to() -> Result<()> {
        let database = ScratchDatabase::create()?;
        for (asked, held) in [("off", "on"), ("remote_apply", "remote_apply")] {
            let url = format!("{}&options=-csynchronous_commit%3D{asked}", database.url());
            let client = Server::parse(&url)?.connect().await?;
            let setting = client.query_one("SHOW synchronous_commit", &[]).await?;
            assert_eq!(setting.get::<_, &str>(0), held);
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_server_that_takes_no_writes_is_not_used() -> Result<()> {
        let database = ScratchDatabase::create()?;
        let url = format!("{}&options=-cdefault_transaction_read_only%3Don", database.url());
        let refusal = Server::parse(&url)?.connect().await.unwrap_err();
        assert!(format!("{refusal:#}").contains("it takes no writes"), "{refusal:#}");
        Ok(())
    }
}
