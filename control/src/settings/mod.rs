//! `control.env` and the environment, checked before anything starts.

mod console;
mod flows;
mod recipient;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use smm_daemon::settings::SettingValues;
use smm_model::Port;
use smm_model::mesh::{CONTROL_SOCKET, Endpoint, files};

pub use self::console::ConsoleSettings;
pub use self::flows::FlowSettings;
pub use self::recipient::Recipient;

pub const FILE: &str = "/etc/smm/control.env";
/// What `init` writes there.
pub const TEMPLATE: &str = include_str!("control.env");

const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub data_folder: PathBuf,
    pub mesh_folder: PathBuf,
    pub socket: PathBuf,
    /// `None` is every address, of both families.
    pub listen_address: Option<IpAddr>,
    pub api_port: Port,
    /// Names in the server's certificate besides the endpoint's.
    pub extra_names: Vec<String>,
    /// Where `/metrics` is served with no TLS and no identity.
    pub metrics_listen: Option<SocketAddr>,
    pub escalation: Option<PathBuf>,
    pub helper: PathBuf,
    pub helper_timeout: Duration,
    pub pass_interval: Duration,
    pub certificate_life: Duration,
    /// How long after its end an agent's certificate is still renewed.
    pub certificate_grace: Duration,
    pub offline_after: Duration,
    /// How long an ephemeral node may be silent.
    pub ephemeral_life: Duration,
    /// How long a request waits for a person.
    pub request_patience: Duration,
    /// How long a lease outlives its last renewal.
    pub lease_life: Duration,
    /// How long an agent's claim on a task outlives its last renewal.
    pub task_lease: Duration,
    /// How long a node may carry direct Links with no word from the hub.
    pub direct_lease: Duration,
    pub retention: Retention,
    pub flows: FlowSettings,
    pub backup: Backup,
    /// `None` if it is switched off.
    pub console: Option<ConsoleSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    pub folder: PathBuf,
    pub kept: usize,
    pub command: Option<PathBuf>,
    /// With none, backups are not encrypted.
    pub recipients: Vec<Recipient>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub links: Duration,
    pub audit: Duration,
    pub events: Duration,
    pub idempotency: Duration,
    pub metrics: Duration,
}

impl Settings {
    pub fn load() -> Result<Self> {
        Self::from(SettingValues::load(FILE, "Control")?)
    }

    /// As [`Self::load`], for a file with this text.
    pub fn with_environment(text: &str) -> Result<Self> {
        Self::parse(text, smm_daemon::settings::environment())
    }

    pub fn parse(text: &str, environment: impl Iterator<Item = (String, String)>) -> Result<Self> {
        Self::from(SettingValues::parse(FILE, "Control", text, environment)?)
    }

    fn from(mut given: SettingValues) -> Result<Self> {
        let mut days = |name, default| {
            given.number(name, default, 1..=3650).map(|days| Duration::from_secs(days * DAY))
        };
        let retention = Retention {
            links: days("LinkRetentionDays", 90)?,
            audit: days("AuditRetentionDays", 90)?,
            events: days("EventRetentionDays", 90)?,
            idempotency: days("IdempotencyRetentionDays", 1)?,
            metrics: days("MetricsRetentionDays", 7)?,
        };
        let has_command = given.text("BackupCommand").is_some_and(|text| !text.is_empty());
        let backup = Backup {
            folder: given.path("BackupDirectory", "/var/backups/smm")?,
            kept: given.number("BackupsKept", 7, 1..=3650)?.try_into()?,
            command: has_command.then(|| given.path("BackupCommand", "")).transpose()?,
            recipients: Recipient::list(given.text("BackupRecipients").unwrap_or_default())
                .context("Control__BackupRecipients is wrong")?,
        };
        let direct = given.text("PrivilegeEscalationPath") == Some("");
        let address =
            |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
        let seconds = Duration::from_secs;
        let settings = Self {
            data_folder: given.path("DataDirectory", "/var/lib/smm/control")?,
            mesh_folder: given.path("MeshDirectory", files::FOLDER)?,
            socket: given.path("SocketPath", CONTROL_SOCKET)?,
            listen_address: given
                .parsed("ListenAddress", "an IP address, or empty", address)?
                .flatten(),
            api_port: given.number("ApiPort", 7443, 1..=65535)?.cast_signed().try_into()?,
            extra_names: given
                .parsed("ExtraNames", "host names or addresses, with commas between", hosts)?
                .unwrap_or_default(),
            metrics_listen: given
                .parsed("MetricsListen", "like 127.0.0.1:7445, or empty", listener)?
                .flatten(),
            escalation: (!direct)
                .then(|| given.path("PrivilegeEscalationPath", "/usr/bin/sudo"))
                .transpose()?,
            helper: given.path("HubHelperPath", "/usr/libexec/smm/smm-policy-helper")?,
            helper_timeout: seconds(given.number("HelperTimeoutSeconds", 30, 1..=300)?),
            pass_interval: seconds(given.number("LinkReconciliationSeconds", 300, 30..=3600)?),
            certificate_life: seconds(given.number(
                "CertificateSeconds",
                30 * DAY,
                5..=365 * DAY,
            )?),
            certificate_grace: seconds(given.number("CertificateGraceDays", 90, 0..=3650)? * DAY),
            offline_after: seconds(given.number("NodeOfflineSeconds", 90, 2..=3600)?),
            ephemeral_life: seconds(given.number("EphemeralSeconds", 600, 2..=30 * DAY)?),
            request_patience: seconds(given.number("RequestSeconds", 3600, 2..=7 * DAY)?),
            lease_life: seconds(given.number("LeaseSeconds", 45, 3..=3600)?),
            task_lease: seconds(given.number("TaskLeaseSeconds", 10, 3..=300)?),
            direct_lease: seconds(given.number("DirectLeaseSeconds", 30, 5..=DAY)?),
            retention,
            flows: FlowSettings::read(&mut given)?,
            backup,
            console: ConsoleSettings::read(&mut given)?,
        };
        given.finish().map(|()| settings)
    }
}

fn listener(text: &str) -> Option<Option<SocketAddr>> {
    let address = text.parse().ok().filter(|address: &SocketAddr| address.port() > 0);
    (text.is_empty() || address.is_some()).then_some(address)
}

fn hosts(list: &str) -> Option<Vec<String>> {
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| Some(name.parse::<Endpoint>().ok()?.host().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(file: &str) -> Result<Settings> {
        Settings::parse(file, std::iter::empty())
    }

    #[test]
    fn the_template_shows_the_true_defaults() {
        assert_eq!(parse(&TEMPLATE.replace("#Control", "Control")).unwrap(), parse("").unwrap());
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let saved = "\u{feff}CONTROL__linkretentiondays = 7 \r\n\r\n# note\r\nControl__HubHelperPath=\"/x\"";
        let clean = "Control__LinkRetentionDays=7\nControl__HubHelperPath=/x\n";
        assert_eq!(parse(saved).unwrap(), parse(clean).unwrap());
        assert_eq!(parse(saved).unwrap().retention.links, Duration::from_hours(7 * 24));
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let environment = [("Control__LinkReconciliationSeconds".into(), "45".into())];
        let settings =
            Settings::parse("Control__LinkReconciliationSeconds=60", environment.into_iter());
        assert_eq!(settings.unwrap().pass_interval, Duration::from_secs(45));
    }

    #[test]
    fn a_bad_setting_is_refused_by_name() {
        for (line, said) in [
            ("Control__LinkReconciliationSeconds=29", "Control__LinkReconciliationSeconds must be"),
            ("Control__LinkRetentionDays=3651", "Control__LinkRetentionDays must be"),
            ("Control__HubHelperPath=helper", "Control__HubHelperPath must be an absolute"),
            ("Control__MetricsListen=7445", "Control__MetricsListen must be like"),
            ("Control__LinkRetentionDay=5", "did you mean Control__LinkRetentionDays?"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
