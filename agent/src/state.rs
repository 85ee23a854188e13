//! `/var/lib/smm/agent`: what the node remembers. Only the agent's user can enter it.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smm_api::{AgentEnrolled, Roster, View};
use smm_client::{Client, Credentials, TlsKey};
use smm_daemon::file;
use smm_daemon::wireguard::PrivateKey;
use smm_model::mesh::Mesh;
use smm_model::{NodeId, Port};

const FOLDER: &str = "/var/lib/smm/agent";
const JOB_FOLDER: &str = "/run/smm-job";
const USER: &str = "smm-agent";

/// Takes the place of the usual folder in the agent of a CI job.
static OWN_FOLDER: OnceLock<PathBuf> = OnceLock::new();

pub const MEMBERSHIP: &str = "membership.json";
/// The keys of a join whose answer has not come. With the same keys it is safe to repeat.
pub const PENDING: &str = "pending.json";
pub const VIEW: &str = "view.json";
/// Where the hub was last found, for a start without DNS.
pub const HUB_ADDRESS: &str = "hub-address.json";
/// With its id after it, an empty file for each request that `request --wait` has not yet kept.
pub const AWAITED: &str = "awaited-";
/// The proxy of the last join that named one.
pub const PROXY: &str = "proxy.json";
pub const SAMPLES: &str = "samples";

#[derive(Clone)]
pub struct State(PathBuf);

/// All that it takes to be this node. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub node_id: NodeId,
    pub address: Ipv4Addr,
    pub mesh: Mesh,
    /// With the highest epoch that this node has followed. `mesh` and `url` are the active hub's.
    #[serde(default, skip_serializing_if = "Roster::is_empty")]
    pub roster: Roster,
    pub wireguard_private_key: String,
    #[serde(flatten)]
    pub credentials: Credentials,
}

impl State {
    pub fn system() -> Self {
        Self(OWN_FOLDER.get().cloned().unwrap_or_else(|| FOLDER.into()))
    }

    /// That of a CI job's node, which no reboot and no ordinary agent brings back.
    pub fn of_job() -> Self {
        Self(JOB_FOLDER.into())
    }

    /// Makes this the [`Self::system`] of the process.
    pub fn adopt(&self) {
        OWN_FOLDER.get_or_init(|| self.0.clone());
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Needs root, unless the folder is there.
    pub fn create() -> Result<Self> {
        let state = Self::system();
        if !state.0.exists() {
            file::make_folder(&state.0, file::ids_of(USER)?, 0o700)?;
        }
        Ok(state)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Held by whoever changes the folder, the tunnel or the names, so that a leave is never undone.
    pub fn lock(&self) -> Result<File> {
        let locked = File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        locked.with_context(|| format!("cannot open {}", self.0.display()))
    }

    pub fn membership(&self) -> Result<Option<Membership>> {
        self.read(MEMBERSHIP)
    }

    pub fn view(&self) -> Result<Option<View>> {
        self.read(VIEW)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        if !self.0.exists() {
            return Ok(None);
        }
        let text = self.as_owner(|| file::read(&path))?;
        // The parser's own message may quote a key.
        let damaged = |_| anyhow!("{} is damaged", path.display());
        text.map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        self.as_owner(|| file::replace(&self.path(name), serde_json::to_vec(content)?, 0o600))
    }

    pub fn remove(&self, name: &str) -> Result<bool> {
        self.as_owner(|| file::remove(&self.path(name)))
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.as_owner(|| {
            let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
            Ok(fs::read_dir(&self.0)?.map(|entry| entry.map(name)).collect::<Result<_, _>>()?)
        })
    }

    /// Empties the folder, and says whether there was anything in it.
    pub fn clear(&self) -> Result<bool> {
        self.as_owner(|| {
            let mut removed = file::remove(&self.path(MEMBERSHIP))?;
            for entry in fs::read_dir(&self.0)? {
                removed |= file::remove(&entry?.path())?;
            }
            Ok(removed)
        })
    }

    pub fn as_owner<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        file::as_owner_of(&self.0, work)
    }

    #[cfg(test)]
    pub fn at(folder: &Path) -> Self {
        Self(folder.into())
    }
}

impl Membership {
    /// `client` has brought this answer, and the keys are those that the hub was sent.
    pub fn new(
        client: &Client,
        tls: TlsKey,
        wireguard: &PrivateKey,
        answer: &AgentEnrolled,
    ) -> Self {
        let AgentEnrolled { certificate, view } = answer;
        Self {
            node_id: view.node_id.clone(),
            address: view.address,
            mesh: view.mesh.clone(),
            roster: view.roster.clone(),
            wireguard_private_key: wireguard.to_base64(),
            credentials: Credentials {
                url: client.url(),
                other_urls: Vec::new(),
                private_key_pem: tls,
                certificate: certificate.clone(),
            },
        }
    }

    /// For a command, which has to find the active hub by itself.
    pub fn credentials_for_any_hub(&self) -> Credentials {
        Credentials { other_urls: self.roster.standby_urls(), ..self.credentials.clone() }
    }

    pub fn key(&self) -> Result<PrivateKey> {
        PrivateKey::from_base64(&self.wireguard_private_key)
            .with_context(|| format!("the WireGuard key in {FOLDER}/{MEMBERSHIP} is damaged"))
    }

    pub fn api_port(&self) -> Option<Port> {
        self.credentials.url.rsplit(':').next()?.parse().ok()
    }

    /// Whether both come from one join. Certificates and endpoints change within it.
    pub fn is_same_join(&self, other: &Self) -> bool {
        self.wireguard_private_key == other.wireguard_private_key
    }
}
