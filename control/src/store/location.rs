//! Where the hub's database is.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use smm_daemon::file;
use smm_model::text::without_bom;

use super::server::Server;

/// In control's data folder. Without it, the database is `control.db`.
pub const LOCATION_FILE: &str = "postgres.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    File,
    Postgres(Server),
}

impl Location {
    pub fn read(data_folder: &Path) -> Result<Self> {
        let path = data_folder.join(LOCATION_FILE);
        if !data_folder.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(Self::File);
        }
        let Some(text) = file::as_owner_of(data_folder, || file::read(&path))? else {
            return Ok(Self::File);
        };
        // The parser's own message might quote the password.
        serde_json::from_str(without_bom(&text)).map(Self::Postgres).map_err(|cause| {
            anyhow!(
                "{} is damaged at line {}; it says where the database is, so mend it or copy it from another hub",
                path.display(),
                cause.line()
            )
        })
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::File => None,
            Self::Postgres(server) => Some(server),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File => out.write_str("SQLite"),
            Self::Postgres(server) => server.fmt(out),
        }
    }
}

impl Server {
    /// Makes it the database of the hub with this data folder, from control's next start.
    pub fn write(&self, data_folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        let path = data_folder.join(LOCATION_FILE);
        file::as_owner_of(data_folder, || file::replace(&path, text, 0o600))
    }
}
