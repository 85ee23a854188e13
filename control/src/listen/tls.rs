//! The TLS listener: a server certificate that renews itself, and optional client certificates.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use futures_util::FutureExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{setsockopt, sockopt};
use rustls::CipherSuite::TLS13_CHACHA20_POLY1305_SHA256;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{
    Acceptor, ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{
    DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
};
use smm_api::{OPERATOR_ALPN, Role};
use smm_model::Time;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::{LazyConfigAcceptor, StartHandshake};
use uuid::Uuid;

use super::connection_limits::{ConnectionLimit, Slot};
use super::http::{ACCEPT_PAUSE, HEAD_TIMEOUT, serve, serve_agent};
use super::names;
use crate::api::Connection;
use crate::hub::Hub;
use crate::identity::authority::Presented;
use crate::identity::ca_file::CaFile;
use crate::identity::caller::Proof;
use crate::identity::standing::Standing;
use crate::lock::lock;
use crate::settings::Settings;

/// Room for 4,000 agents that arrive at once, each with a report and a long poll.
const HANDSHAKES: usize = 8704;
/// Connections that have shown no identity.
const STRANGERS: usize = 2560;
const PER_NODE: usize = 16;
/// Connections whose certificate no database has vouched for, as on a standby, where each agent
/// holds one. There is room for 4,000 agents whose old connections have not yet ended, and for more.
const UNCHECKED: usize = 16_384;
const PER_OPERATOR: usize = 128;
const BACKLOG: u32 = 4096;
const SERVER_RENEWAL: Duration = Duration::from_hours(24 * 10);

struct Gate {
    hub: Hub,
    router: Router,
    /// With the state of the CA that it was made for.
    config: Mutex<(Arc<CaFile>, Arc<ServerConfig>)>,
    agents_thread: Handle,
    handshakes: Arc<ConnectionLimit<IpAddr>>,
    strangers: Arc<ConnectionLimit<IpAddr>>,
    unchecked: Arc<ConnectionLimit<Uuid>>,
    nodes: Arc<ConnectionLimit<Uuid>>,
    operators: Arc<ConnectionLimit<Uuid>>,
}

pub fn bind(settings: &Settings) -> Result<TcpListener> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
        .context("cannot raise the limit of open files")?;
    // A kernel may be booted without IPv6.
    let everywhere = if TcpSocket::new_v6().is_ok() {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    };
    let address =
        SocketAddr::new(settings.listen_address.unwrap_or(everywhere), settings.api_port.get());
    let bind = || -> std::io::Result<TcpListener> {
        let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        if address.is_ipv6() {
            setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
        }
        socket.set_reuseaddr(true)?;
        // Accepted connections inherit these. A quiet event stream must outlast a NAT's patience.
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        setsockopt(&socket, sockopt::TcpKeepIdle, &60)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

/// Serves those who say that they are operators where it runs, and all others on `agents_thread`.
pub fn server(
    listener: TcpListener,
    hub: Hub,
    router: Router,
    agents_thread: Handle,
) -> Result<impl Future<Output = ()>> {
    let cas = hub.authority.file();
    let gate = Arc::new(Gate {
        config: Mutex::new((cas.clone(), Arc::new(config(&hub, &cas)?))),
        agents_thread,
        hub,
        router,
        handshakes: ConnectionLimit::new(HANDSHAKES, HANDSHAKES),
        strangers: ConnectionLimit::new(STRANGERS, STRANGERS),
        unchecked: ConnectionLimit::new(PER_NODE, UNCHECKED),
        nodes: ConnectionLimit::new(PER_NODE, usize::MAX),
        operators: ConnectionLimit::new(PER_OPERATOR, usize::MAX),
    });
    Ok(async move {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    drop(tokio::spawn(gate.clone().choose_thread(stream, origin(peer.ip()))))
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    })
}

impl Gate {
    /// Reading a hello costs little beside the handshake that follows.
    async fn choose_thread(self: Arc<Self>, stream: TcpStream, origin: IpAddr) -> Option<()> {
        let (mut slot, deadline) = (self.handshakes.take(origin), Instant::now() + HEAD_TIMEOUT);
        let hello = timeout_at(deadline, LazyConfigAcceptor::new(Acceptor::default(), stream));
        let StartHandshake { accepted, io, .. } = slot.during(Box::pin(hello)).await?.ok()?.ok()?;
        let offered = accepted.client_hello().alpn();
        let thread = match offered.into_iter().flatten().any(|name| name == OPERATOR_ALPN) {
            true => Handle::current(),
            false => self.agents_thread.clone(),
        };
        // The thread that serves a socket must also be the one that polls it.
        let _within = thread.enter();
        let stream = TcpStream::from_std(io.into_std().ok()?).ok()?;
        let hello = Box::new(StartHandshake::from_parts(accepted, stream));
        thread.spawn(self.admit(hello, origin, slot, deadline));
        Some(())
    }

    async fn admit(
        self: Arc<Self>,
        hello: Box<StartHandshake<TcpStream>>,
        origin: IpAddr,
        mut slot: Slot<IpAddr>,
        deadline: Instant,
    ) -> Option<()> {
        // `into_stream` already signs, so it too waits until the slot is seen to be held.
        let handshake = async { hello.into_stream(self.config()).await };
        let handshake = Box::pin(timeout_at(deadline, handshake));
        let stream = Box::new(slot.during(handshake).await?.ok()?.ok()?);
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let presented =
            certificate.and_then(|certificate| self.hub.authority.identify(certificate));
        let (mut limit, mut urgent) = (None, false);
        if let Some(Presented { enrolment, is_agent, ref signed_by, .. }) = presented
            && signed_by.standing() != Standing::Retired
        {
            let hub = if is_agent { self.hub.in_background() } else { self.hub.clone() };
            let is_active = hub.failover.active_hub().borrow().is_here;
            let identity = match is_active {
                true => slot.during(hub.read(move |db| db.enrolled(enrolment))).await?.ok(),
                false => None,
            };
            let role = identity.map(|found| found.map(|identity| identity.principal.role));
            urgent = role == Some(Some(Role::Operator));
            limit = match role {
                None => Some((&self.unchecked, enrolment)),
                Some(None) => None,
                Some(Some(_)) if urgent => Some((&self.operators, enrolment)),
                Some(Some(_)) => Some((&self.nodes, enrolment)),
            };
        }
        let is_agent = presented.as_ref().is_some_and(|it| it.is_agent);
        let proof = presented.map_or(Proof::None, Proof::Certificate);
        let (router, connection) =
            (self.router.clone(), Connection { proof, origin: Some(origin), urgent });
        let serving = match is_agent && limit.is_some() {
            true => serve_agent(stream, router, connection).boxed(),
            false => serve(stream, router, connection).boxed(),
        };
        drop(slot);
        match limit {
            Some((limit, enrolment)) => limit.take(enrolment).during(serving).await,
            None => self.strangers.take(origin).during(serving).await,
        }
    }

    fn config(&self) -> Arc<ServerConfig> {
        let (mut known, cas) = (lock(&self.config), self.hub.authority.file());
        if !Arc::ptr_eq(&known.0, &cas) {
            match config(&self.hub, &cas) {
                Ok(config) => *known = (cas, Arc::new(config)),
                Err(error) => tracing::error!("cannot serve with the new CA: {error:#}"),
            }
        }
        known.1.clone()
    }
}

pub(super) fn origin(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

fn config(hub: &Hub, cas: &CaFile) -> Result<ServerConfig> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let mut provider = rustls::crypto::ring::default_provider();
    // Connections are many and short, and setting up AES-GCM's keys can be most of a handshake.
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != TLS13_CHACHA20_POLY1305_SHA256);
    let provider = Arc::new(provider);
    let mut roots = RootCertStore::empty();
    roots.add(cas.current.der.clone())?;
    // A retired CA's certificate passes the handshake only to be told why each request is refused.
    cas.remembered().iter().try_for_each(|former| roots.add(former.der.clone()))?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let certificate = ServerCertificate {
        hub: hub.clone(),
        provider: provider.clone(),
        current: Mutex::default(),
    };
    certificate.fresh()?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(Undated(verifier)))
        .with_cert_resolver(Arc::new(certificate));
    // A resumed session would bring its old certificate back after a renewal.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.ignore_client_order = true;
    Ok(config)
}

/// Its key lives in memory alone. It is made anew with age, a step of the clock or other names.
struct ServerCertificate {
    hub: Hub,
    provider: Arc<CryptoProvider>,
    current: Mutex<Option<Issued>>,
}

struct Issued {
    names: BTreeSet<String>,
    at: Time,
    key: Arc<CertifiedKey>,
}

impl ServerCertificate {
    fn fresh(&self) -> Result<Arc<CertifiedKey>> {
        let roster = self.hub.failover.look(|election, _| election.roster().clone());
        let (names, now) = (names::all(&self.hub.settings, &roster), Time::now());
        let mut current = lock(&self.current);
        // A damaged file leaves the last good names in force.
        let names =
            names.or_else(|cause| current.as_ref().map(|it| it.names.clone()).ok_or(cause))?;
        if let Some(issued) = &*current
            && issued.names == names
            && (issued.at..issued.at + SERVER_RENEWAL).contains(&now)
        {
            return Ok(issued.key.clone());
        }
        let listed = names.iter().cloned().collect();
        let (chain, key) = self.hub.authority.server_certificate(listed, now)?;
        let key = Arc::new(CertifiedKey::from_der(chain, key, &self.provider)?);
        *current = Some(Issued { names, at: now, key: key.clone() });
        Ok(key)
    }
}

impl ResolvesServerCert for ServerCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.fresh()
            .inspect_err(|error| {
                tracing::error!("cannot renew the server's certificate: {error:#}")
            })
            .ok()
    }
}

impl fmt::Debug for ServerCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ServerCertificate")
    }
}

/// Checks all but a certificate's age. [`Proof::check`] does that for each request, since a
/// connection may outlast it, and renewal takes an agent's expired one.
#[derive(Debug)]
struct Undated(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for Undated {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let start = Presented::read(leaf).map(|read| read.starts_at.since(Time::from_millis(0)));
        self.0.verify_client_cert(leaf, &[], start.map_or(now, UnixTime::since_unix_epoch))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
