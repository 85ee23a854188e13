use std::fmt;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use rustls::CertificateError;
use smm_api::Problem;

use crate::Answer;
use crate::proxy::{BadSetting, Proxy};

const IMPOSTOR: &str = "something other than the hub answers there, such as a proxy that inspects TLS, a captive portal, or a host named by a wrong DNS record";

/// Why a request failed. The text may hold other people's words: make it printable before printing.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Control answered, and said no.
    #[error("{}", .0.body.detail)]
    Problem(Box<Answer<Problem>>),
    #[error("there is no control socket at {0}")]
    NoSocket(PathBuf),
    #[error("nothing is listening on {0}")]
    NotListening(PathBuf),
    #[error("no permission to use {0}")]
    Denied(PathBuf),
    #[error("cannot reach smm-control at {place}: {cause}")]
    Unreachable { place: String, cause: String },
    #[error("cannot reach {place}: the proxy {proxy} {fault}")]
    Proxy { place: String, proxy: String, fault: String },
    #[error(transparent)]
    ProxySetting(#[from] BadSetting),
    #[error("smm-control did not answer in time")]
    TimedOut,
    #[error("the connection to smm-control broke: {0}")]
    Broken(String),
    #[error("cannot read the answer of smm-control: {0}")]
    Unreadable(String),
    #[error("the clock of this machine or of the hub is wrong: the hub's certificate {0}")]
    Clock(&'static str),
    #[error("the key, certificate or address for the hub is unusable: {0}")]
    Unusable(String),
}

/// Where control listens, for messages.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Socket(PathBuf),
    Url(String, Option<Proxy>),
}

impl Place {
    pub(crate) fn proxy(&self) -> Option<&Proxy> {
        match self {
            Self::Socket(_) => None,
            Self::Url(_, proxy) => proxy.as_ref(),
        }
    }
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Problem(answer) => Some(&answer.body),
            _ => None,
        }
    }

    /// Whether control refused with this problem type, such as `certificate-expired`.
    pub fn is(&self, kind: &str) -> bool {
        self.problem().is_some_and(|problem| problem.kind.strip_prefix("urn:smm:") == Some(kind))
    }

    /// Whether no active hub gave an answer, so that another hub might.
    pub fn is_hub_away(&self) -> bool {
        use Error::{Broken, Proxy, TimedOut, Unreachable};
        self.is("not-active")
            || matches!(self, Unreachable { .. } | Proxy { .. } | TimedOut | Broken(_))
    }

    /// What to do next.
    pub fn hint(&self) -> Option<&str> {
        Some(match self {
            Self::Problem(answer) => return answer.body.hint.as_deref(),
            Self::NoSocket(_) => {
                "away from the hub, run `smm login` first; on it, start `smm-control serve`; \
                 --socket or SMM_SOCKET names another socket"
            }
            Self::NotListening(_) => "smm-control has stopped; start `smm-control serve` again",
            Self::Denied(_) => "run this as root, or join the group smm-admin and log in again",
            Self::Unreachable { .. } => "check the address, and that smm-control is running",
            Self::Proxy { .. } => {
                "check HTTPS_PROXY, and that the proxy allows CONNECT to that port; \
                 or list the host in NO_PROXY"
            }
            Self::ProxySetting(_) => {
                "write HTTPS_PROXY=http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, \
                 with signs in the password percent-encoded"
            }
            Self::TimedOut | Self::Broken(_) => {
                "a change may have been stored all the same, and is safe to repeat; \
                 the log of smm-control says more"
            }
            Self::Clock(_) => {
                "compare `date -u` on both, and turn on NTP: `timedatectl set-ntp true`"
            }
            Self::Unusable(_) => "enrol again with a new code",
            Self::Unreadable(_) => "check that this is smm-control, and of the same release",
        })
    }

    /// What the proxy did, if it kept a request from reaching that place.
    pub fn of_proxy(error: &reqwest::Error, place: &str, proxy: &Proxy) -> Option<Self> {
        let chain = || std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
        // The type of these errors is private.
        let tunnel =
            chain().find_map(|e| e.to_string().strip_prefix("tunnel error: ").map(String::from));
        let fault = match tunnel.as_deref() {
            Some("proxy authorization required") => {
                "wants a user and a password, or other ones".into()
            }
            Some("unsuccessful") => {
                "refuses the request or its password, or cannot reach that place".into()
            }
            Some(_) => format!("does not answer: {}", chain().last()?),
            None if error.is_connect() && error.is_timeout() => "made no connection in time".into(),
            None => return None,
        };
        Some(Self::Proxy { place: place.into(), proxy: proxy.to_string(), fault })
    }

    pub(crate) fn from_transport(error: &reqwest::Error, place: &Place) -> Self {
        let chain = || std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
        let cause = chain().last().map(ToString::to_string).unwrap_or_default();
        if let Place::Url(url, Some(proxy)) = place
            && let Some(fault) = Self::of_proxy(error, url, proxy)
        {
            return fault;
        }
        if error.is_timeout() {
            return Self::TimedOut;
        }
        if !error.is_connect() && !error.is_builder() {
            return Self::Broken(cause);
        }
        let kind = chain().find_map(|e| e.downcast_ref::<io::Error>()).map(io::Error::kind);
        let path = match place {
            Place::Socket(path) => path,
            Place::Url(url, proxy) => {
                let through = proxy.as_ref().map(|it| format!(" through the proxy {it}"));
                let place = format!("{url}{}", through.unwrap_or_default());
                let cause =
                    if chain().any(is_impostor) { format!("{IMPOSTOR} ({cause})") } else { cause };
                let fault = chain().find_map(certificate_fault).and_then(clock_fault);
                return fault.map_or(Self::Unreachable { place, cause }, Self::Clock);
            }
        };
        match kind {
            Some(ErrorKind::NotFound) => Self::NoSocket(path.clone()),
            Some(ErrorKind::ConnectionRefused) => Self::NotListening(path.clone()),
            Some(ErrorKind::PermissionDenied) => Self::Denied(path.clone()),
            _ => Self::Unreachable { place: path.display().to_string(), cause },
        }
    }
}

pub(crate) fn unusable(cause: impl fmt::Display) -> Error {
    Error::Unusable(cause.to_string())
}

/// An `io::Error` does not give what it wraps as its source, and here they are nested.
fn tls_fault<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    error.downcast_ref().or_else(|| tls_fault(error.downcast_ref::<io::Error>()?.get_ref()?))
}

fn certificate_fault<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a CertificateError> {
    match tls_fault(error)? {
        rustls::Error::InvalidCertificate(fault) => Some(fault),
        _ => None,
    }
}

/// Whether the other end speaks no TLS, or has a certificate that the hub's CA did not sign.
fn is_impostor(error: &(dyn std::error::Error + 'static)) -> bool {
    use CertificateError::{BadSignature, Other, UnknownIssuer};
    matches!(tls_fault(error), Some(rustls::Error::InvalidMessage(_)))
        || matches!(certificate_fault(error), Some(UnknownIssuer | BadSignature | Other(_)))
}

/// The hub renews its certificate long before the end, so one that is out of date means a clock.
fn clock_fault(fault: &CertificateError) -> Option<&'static str> {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    match fault {
        Expired | ExpiredContext { .. } => Some("seems to have expired"),
        NotValidYet | NotValidYetContext { .. } => Some("seems not to be valid yet"),
        _ => None,
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Unreadable(cause.to_string())
    }
}
