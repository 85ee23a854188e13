//! `control.env` and the environment, checked before anything starts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use smm_model::mesh::{CONTROL_SOCKET, files};
use smm_model::text::{nearest, quoted, without_bom};

pub const FILE: &str = "/etc/smm/control.env";
/// What `init` writes there.
pub const TEMPLATE: &str = include_str!("control.env");

const PREFIX: &str = "control__";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub data_folder: PathBuf,
    pub mesh_folder: PathBuf,
    pub socket: PathBuf,
    pub escalation: Option<PathBuf>,
    pub helper: PathBuf,
    pub helper_timeout: Duration,
    pub pass_interval: Duration,
    pub retention: Retention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub links: Duration,
    pub audit: Duration,
    pub events: Duration,
    pub idempotency: Duration,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let text = smm_daemon::file::read(Path::new(FILE))?.unwrap_or_default();
        let environment = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self::parse(&text, environment)
    }

    pub fn parse(file: &str, environment: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let mut given = Given::default();
        let mut in_file = Vec::new();
        for entry in dotenvy::from_read_iter(without_bom(file).as_bytes()) {
            let (name, value) = entry.map_err(|error| match error {
                dotenvy::Error::LineParse(line, _) => anyhow::anyhow!(
                    "{FILE}: cannot read {}; write NAME=VALUE in UTF-8, and quote a value with spaces",
                    quoted(line.trim())
                ),
                other => anyhow::Error::new(other).context(FILE),
            })?;
            given.values.insert(name.to_ascii_lowercase(), value);
            in_file.push(name);
        }
        given.values.extend(environment.map(|(name, value)| (name.to_ascii_lowercase(), value)));
        let settings = Self::from(&mut given)?;
        in_file.iter().try_for_each(|name| given.require_known(name))?;
        Ok(settings)
    }

    fn from(given: &mut Given) -> Result<Self> {
        let direct = given.text("PrivilegeEscalationPath") == Some("");
        Ok(Self {
            data_folder: given.path("DataDirectory", "/var/lib/smm/control")?,
            mesh_folder: given.path("MeshDirectory", files::FOLDER)?,
            socket: given.path("SocketPath", CONTROL_SOCKET)?,
            escalation: (!direct)
                .then(|| given.path("PrivilegeEscalationPath", "/usr/bin/sudo"))
                .transpose()?,
            helper: given.path("HubHelperPath", "/usr/libexec/smm/smm-policy-helper")?,
            helper_timeout: Duration::from_secs(given.number(
                "HelperTimeoutSeconds",
                30,
                1..=300,
            )?),
            pass_interval: Duration::from_secs(given.number(
                "LinkReconciliationSeconds",
                300,
                30..=3600,
            )?),
            retention: Retention {
                links: given.days("LinkRetentionDays", 90)?,
                audit: given.days("AuditRetentionDays", 90)?,
                events: given.days("EventRetentionDays", 90)?,
                idempotency: given.days("IdempotencyRetentionDays", 1)?,
            },
        })
    }
}

/// Values by lowercase name, and the names that have been asked for.
#[derive(Default)]
struct Given {
    values: BTreeMap<String, String>,
    known: BTreeMap<String, &'static str>,
}

impl Given {
    fn text(&mut self, name: &'static str) -> Option<&str> {
        let lowercase = name.to_ascii_lowercase();
        self.known.insert(lowercase.clone(), name);
        self.values.get(&format!("{PREFIX}{lowercase}")).map(|value| value.trim())
    }

    fn path(&mut self, name: &'static str, default: &str) -> Result<PathBuf> {
        let text = self.text(name).unwrap_or(default);
        ensure!(
            text.starts_with('/'),
            "Control__{name} must be an absolute path, not {}",
            quoted(text)
        );
        Ok(text.into())
    }

    fn number(
        &mut self,
        name: &'static str,
        default: u64,
        range: RangeInclusive<u64>,
    ) -> Result<u64> {
        let Some(text) = self.text(name) else { return Ok(default) };
        text.parse().ok().filter(|number| range.contains(number)).with_context(|| {
            let (low, high) = (range.start(), range.end());
            format!(
                "Control__{name} must be a whole number from {low} to {high}, not {}",
                quoted(text)
            )
        })
    }

    fn days(&mut self, name: &'static str, default: u64) -> Result<Duration> {
        Ok(Duration::from_hours(24 * self.number(name, default, 1..=3650)?))
    }

    /// A misspelt name would otherwise leave its default in force unnoticed.
    fn require_known(&self, name: &str) -> Result<()> {
        let lowercase = name.to_ascii_lowercase();
        let bare = lowercase.strip_prefix(PREFIX);
        if bare.is_some_and(|bare| self.known.contains_key(bare)) {
            return Ok(());
        }
        let near = nearest(bare.unwrap_or(&lowercase), self.known.keys().map(String::as_str));
        let hint = near
            .map_or(String::new(), |near| format!("; did you mean Control__{}?", self.known[near]));
        bail!("{FILE}: there is no setting {}{hint}", quoted(name))
    }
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
            ("Control__LinkRetentionDay=5", "did you mean Control__LinkRetentionDays?"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
