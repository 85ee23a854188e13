//! Where the console listens, and by which names a browser may call it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Uri;
use smm_daemon::settings::SettingValues;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsoleSettings {
    pub address: SocketAddr,
    /// The files of the user's own certificate and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// As a browser writes it in `Origin`.
    url: Option<String>,
    pub session_life: Duration,
}

impl ConsoleSettings {
    /// `None` if it is switched off.
    pub fn read(given: &mut SettingValues) -> Result<Option<Self>> {
        let mut file = |name| {
            let is_given = given.text(name).is_some_and(|text| !text.is_empty());
            is_given.then(|| given.path(name, "")).transpose()
        };
        let (certificate, key) = (file("ConsoleCertificate")?, file("ConsoleKey")?);
        ensure!(
            certificate.is_some() == key.is_some(),
            "Control__ConsoleCertificate and Control__ConsoleKey must be set together"
        );
        let ip = given.parsed("ConsoleAddress", "an IP address", |text| text.parse().ok())?;
        let ip: IpAddr = ip.unwrap_or(Ipv4Addr::LOCALHOST.into());
        ensure!(
            ip.is_loopback() || key.is_some(),
            "Control__ConsoleAddress must be a loopback address, not {ip}, unless \
             Control__ConsoleCertificate and Control__ConsoleKey are set"
        );
        let rule = "like https://smm.example.com or http://127.0.0.1:8080 (http for loopback \
                    alone, and no path), or empty";
        let url = |text: &str| if text.is_empty() { Some(None) } else { origin_of(text).map(Some) };
        let life = given.number("ConsoleSessionSeconds", 12 * 3600, 2..=7 * 24 * 3600)?;
        let settings = Self {
            address: (ip, given.number("ConsolePort", 7444, 1..=65535)?.try_into()?).into(),
            tls: certificate.zip(key),
            url: given.parsed("ConsoleUrl", rule, url)?.flatten(),
            session_life: Duration::from_secs(life),
        };
        Ok(given.flag("Console", true)?.then_some(settings))
    }

    /// What a sign-in link starts with.
    pub fn origin(&self, endpoint: &str) -> String {
        let port = self.address.port();
        let own = match self.tls {
            Some(_) if endpoint.contains(':') => format!("https://[{endpoint}]:{port}"),
            Some(_) => format!("https://{endpoint}:{port}"),
            // Not `localhost`: another user could listen on the other family's loopback.
            None => format!("http://{}", self.address),
        };
        self.url.clone().or_else(|| origin_of(&own)).unwrap_or(own)
    }

    pub fn tunnel(&self) -> Option<String> {
        (self.tls.is_none() && self.url.is_none()).then(|| format!("{0}:{0}", self.address))
    }

    /// The origins whose pages may send this `Host`. There are none for a stranger's name, which
    /// DNS may have pointed here. A tunnel may begin at any port.
    pub fn origins_for(&self, host: &str, endpoint: &str) -> Vec<String> {
        let own = self.origin(endpoint);
        if own.split_once("://").is_some_and(|(_, own)| own.eq_ignore_ascii_case(host)) {
            return vec![own];
        }
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        match origin_of(&format!("http://{host}")) {
            Some(_) => vec![format!("{scheme}://{host}"), own],
            None => Vec::new(),
        }
    }
}

/// Takes `http` for loopback alone.
fn origin_of(text: &str) -> Option<String> {
    let uri: Uri = text.to_ascii_lowercase().parse().ok()?;
    let (scheme, host) = (uri.scheme_str()?, uri.host().filter(|host| !host.is_empty())?);
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let usual = match scheme {
        "https" => 443,
        "http" if host == "localhost" || address.is_ok_and(|ip| ip.is_loopback()) => 80,
        _ => return None,
    };
    let port = match uri.authority()?.as_str().strip_prefix(host)? {
        "" => usual,
        rest => rest.strip_prefix(':')?.parse::<u16>().ok().filter(|port| *port != 0)?,
    };
    let port = if port == usual { String::new() } else { format!(":{port}") };
    let is_bare = uri.path() == "/" && !text.contains(['?', '#', '@']);
    is_bare.then(|| format!("{scheme}://{host}{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    const OWN: &str = "Control__ConsoleCertificate=/c\nControl__ConsoleKey=/k\n";

    fn parse(file: &str) -> Result<ConsoleSettings> {
        Settings::parse(file, std::iter::empty()).map(|settings| settings.console.unwrap())
    }

    #[test]
    fn links_start_as_a_browser_spells_the_origin() {
        for (file, origin) in [
            ("", "http://127.0.0.1:7444"),
            ("Control__ConsoleAddress=::1", "http://[::1]:7444"),
            ("Control__ConsoleUrl=HTTPS://Smm.Example.com:443/", "https://smm.example.com"),
            (OWN, "https://hub.example.com:7444"),
        ] {
            assert_eq!(parse(file).unwrap().origin("hub.example.com"), origin);
        }
    }

    #[test]
    fn nothing_goes_over_a_network_in_the_clear() {
        for (file, said) in [
            ("Control__ConsoleAddress=0.0.0.0", "must be a loopback address"),
            ("Control__ConsoleKey=/k", "must be set together"),
            ("Control__ConsoleUrl=http://smm.example.com", "ConsoleUrl must be"),
            ("Control__ConsoleUrl=https://smm.example.com/smm", "ConsoleUrl must be"),
            ("Control__ConsoleUrl=https://smm.example.com:70000", "ConsoleUrl must be"),
            ("Control__ConsoleUrl=smm.example.com", "ConsoleUrl must be"),
        ] {
            let error = parse(file).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }

    #[test]
    fn only_its_own_name_and_loopback_are_hosts() {
        let settings = parse("Control__ConsoleUrl=https://smm.example.com").unwrap();
        let is_known = |host: &str| !settings.origins_for(host, "hub").is_empty();
        assert!(
            ["smm.example.com", "localhost:9", "[::1]:9", "127.0.0.1"].into_iter().all(is_known)
        );
        let others = ["", "example.com", "localhost.example.com", "127.0.0.1.test", "a@localhost"];
        assert!(!others.into_iter().any(is_known));
    }
}
