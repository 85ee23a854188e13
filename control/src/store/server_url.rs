//! A PostgreSQL URL, as libpq spells it. No error here repeats any of it, as it may hold a password.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use smm_model::text::{printable, without_bom};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const EXAMPLE: &str = "postgres://USER@HOST/DATABASE";
const PASSED_ON: [&str; 9] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "channel_binding",
    "sslnegotiation",
    "connect_timeout",
];

pub struct ServerUrl {
    pub config: Config,
    /// The file that `sslrootcert` names.
    pub ca_file: Option<String>,
    is_plain: bool,
}

/// One of the URL's hosts.
pub struct Address<'a>(pub &'a Host, pub u16);

impl ServerUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let text = without_bom(text).trim();
        let has_scheme = ["postgres://", "postgresql://"].iter().any(|it| text.starts_with(it));
        ensure!(has_scheme, "the database's URL must look like {EXAMPLE}");
        // The rest of such a password would be taken for the host, and shown.
        ensure!(
            text.matches('@').count() <= 1,
            "the database's URL has more than one @; write one in a name or password as %40"
        );
        ensure!(!text.contains(char::is_control), "the database's URL must be one line");
        let after_user = text.find('@').unwrap_or(0);
        let query_at = text[after_user..].find('?').map_or(text.len(), |at| after_user + at);
        let (base, query) = text.split_at(query_at);

        let (mut passed_on, mut ca_file, mut is_plain) = (Vec::new(), None, false);
        for parameter in query.trim_start_matches('?').split('&').filter(|it| !it.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
                ("sslmode", "verify-full") => is_plain = false,
                ("sslmode", "disable") => is_plain = true,
                ("sslmode", _) => bail!(
                    "that sslmode does not verify the server; leave it out, which means verify-full, and add sslrootcert=FILE if the server has a CA of its own"
                ),
                ("sslrootcert", "system") => ca_file = None,
                ("sslrootcert", file) => ca_file = Some(file.to_owned()),
                ("target_session_attrs", "read-write" | "primary") => {}
                _ if PASSED_ON.contains(&name) => passed_on.push(parameter),
                _ => bail!(
                    "the database's URL has a parameter that smm does not take; it takes sslmode, sslrootcert, target_session_attrs=read-write, {}",
                    PASSED_ON.join(", ")
                ),
            }
        }
        let config = format!("{base}?{}", passed_on.join("&")).parse::<Config>();
        let config = config.map_err(anyhow::Error::from).context("the database's URL is wrong")?;
        let url = Self { config, ca_file, is_plain };
        url.require_whole().map(|()| url)
    }

    pub fn addresses(&self) -> impl Iterator<Item = Address<'_>> {
        let ports = self.config.get_ports();
        let port = move |index| ports.get(index).or(ports.first()).copied().unwrap_or(5432);
        let hosts = self.config.get_hosts().iter().enumerate();
        hosts.map(move |(index, host)| Address(host, port(index)))
    }

    /// All that the URL says, for one of its hosts.
    pub fn config_for(&self, &Address(host, port): &Address<'_>) -> Config {
        let (all, mut one) = (&self.config, Config::new());
        match host {
            Host::Tcp(name) if self.is_plain => one.host(name).ssl_mode(SslMode::Disable),
            Host::Tcp(name) => one.host(name).ssl_mode(SslMode::Require),
            Host::Unix(folder) => one.host_path(folder).ssl_mode(SslMode::Disable),
        };
        one.port(port).user(self.user()).dbname(self.database());
        one.channel_binding(all.get_channel_binding()).ssl_negotiation(all.get_ssl_negotiation());
        if let Some(password) = all.get_password() {
            one.password(password);
        }
        if let Some(options) = all.get_options() {
            one.options(options);
        }
        one
    }

    pub fn uses_tls(&self) -> bool {
        !self.is_plain && self.config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)))
    }

    fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or(self.user())
    }

    fn require_whole(&self) -> Result<()> {
        let lacks = |part| anyhow!("the database's URL names no {part}; write it as {EXAMPLE}");
        let (hosts, ports) = (self.config.get_hosts(), self.config.get_ports());
        ensure!(!self.user().is_empty(), lacks("user"));
        ensure!(!hosts.is_empty() && !hosts.contains(&Host::Tcp(String::new())), lacks("host"));
        ensure!(
            ports.len() <= 1 || ports.len() == hosts.len(),
            "the database's URL has more ports than hosts, or fewer; write each as HOST:PORT"
        );
        ensure!(
            self.ca_file.is_none() || self.uses_tls(),
            "the database's URL has sslrootcert, but uses no TLS; leave one of the two out"
        );
        Ok(())
    }
}

/// Without the password or any parameter.
impl fmt::Display for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = Vec::from_iter(self.addresses().map(|address| address.to_string())).join(",");
        let (user, database) = (printable(self.user()), printable(self.database()));
        write!(out, "postgres://{user}@{hosts}/{database}")
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.0 {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]"),
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.to_string_lossy().replace('/', "%2F"),
        };
        write!(out, "{}:{}", printable(&host), self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str) -> String {
        format!("{:#}", ServerUrl::parse(url).err().expect(url))
    }

    fn modes(url: &str) -> Vec<SslMode> {
        let url = ServerUrl::parse(url).unwrap();
        url.addresses().map(|it| url.config_for(&it).get_ssl_mode()).collect()
    }

    #[test]
    fn tcp_needs_tls_unless_that_is_disabled_and_a_socket_needs_none() {
        assert_eq!(modes("postgres://u@a,%2Frun/d"), [SslMode::Require, SslMode::Disable]);
        assert_eq!(modes("postgresql://u@a/d?sslmode=verify-full"), [SslMode::Require]);
        assert_eq!(modes("postgres://u@a/d?sslmode=disable"), [SslMode::Disable]);
    }

    #[test]
    fn a_mode_that_does_not_verify_is_refused() {
        for mode in ["allow", "prefer", "require", "verify-ca", ""] {
            let refusal = refusal(&format!("postgres://u@a/d?sslmode={mode}"));
            assert!(refusal.contains("does not verify the server"), "{refusal}");
        }
    }

    #[test]
    fn it_is_shown_without_its_password() {
        for url in [
            "postgres://u:hush@a,[::1]:7/d",
            "\u{feff}postgres://u:hu?sh/@a,[::1]:7/d\r\n",
            "postgres://u@a,[::1]:7/d?password=hush",
        ] {
            let shown = ServerUrl::parse(url).unwrap().to_string();
            assert_eq!(shown, "postgres://u@a:5432,[::1]:7/d");
        }
    }

    #[test]
    fn no_refusal_repeats_a_password() {
        for url in [
            "postgres://u:hush@hush@a/d",
            "postgres://u:hush/d",
            "postgres://u@a/d?password=x&hush",
            "postgres://u@a/d?password=x&hush=hush",
            "postgres://u:hush@/d",
            "postgres://:hush@a/d",
            "host=a password=hush",
        ] {
            assert!(!refusal(url).contains("hush"), "{url}");
        }
    }
}
