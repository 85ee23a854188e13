//! The folder that holds a login. Its files are written whole, and are for their owner alone.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smm_api::WhoAmI;
use smm_client::terminal::{self as terminal, Failure};
use smm_client::{Client, Credentials, TlsKey};
use smm_model::text::without_bom;
use smm_model::{NodeId, Time};
use tempfile::NamedTempFile;

const VARIABLE: &str = "SMM_CONFIG_DIR";
const CREDENTIALS: &str = "credentials.json";
const PENDING: &str = "pending-";
/// The command's own work is done or under way, and the next command tries again.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(3);
const RENEWAL_CHECK: Duration = Duration::from_hours(1);

pub struct Profile(PathBuf);

/// A stored login.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub device_id: NodeId,
    /// Tells the code that made this login from any other.
    pub code_digest: String,
    #[serde(flatten)]
    pub credentials: Credentials,
}

impl Profile {
    pub fn find() -> Result<Self, Failure> {
        let named = std::env::var_os(VARIABLE);
        if named.as_ref().is_some_and(|name| name.is_empty()) {
            return Err(Failure::new(format!("{VARIABLE} is set, but empty"))
                .hint("name the folder of a login, or unset it"));
        }
        let folder = named.map(PathBuf::from).or_else(|| Some(dirs::config_dir()?.join("smm")));
        folder.map(Self).ok_or_else(|| {
            Failure::new("this user has no config folder").hint("name one with SMM_CONFIG_DIR")
        })
    }

    /// The login that commands use. `None` only if none was asked for, since the command then goes
    /// to the socket, where the user may have more rights than the login has.
    pub fn chosen() -> Result<Option<(Self, Session)>, Failure> {
        let is_named = std::env::var_os(VARIABLE).is_some();
        let profile = match Self::find() {
            Err(_) if !is_named => return Ok(None),
            profile => profile?,
        };
        match profile.session()? {
            None if is_named => Err(profile.no_login()),
            session => Ok(session.map(|session| (profile, session))),
        }
    }

    /// A logout leaves the folder, so one that is named and absent is a slip.
    pub fn require_if_named(&self) -> Result<(), Failure> {
        match std::env::var_os(VARIABLE).is_some() && !self.0.exists() {
            true => Err(self.no_login()),
            false => Ok(()),
        }
    }

    pub fn file(&self) -> PathBuf {
        self.0.join(CREDENTIALS)
    }

    pub fn session(&self) -> Result<Option<Session>, Failure> {
        // A folder that this user cannot even see, as after `runuser`, holds no login of theirs.
        if self.0.symlink_metadata().is_err() {
            return Ok(None);
        }
        let unreadable = |cause| Failure::new(format!("cannot open {}: {cause}", self.0.display()));
        self.0.metadata().map_err(unreadable)?;
        read(&self.file())
    }

    pub fn save(&self, session: &Session) -> Result<(), Failure> {
        let save = || {
            let draft = self.draft(session)?;
            if let Err(cause) = smm_attributes::keep(&self.file(), draft.as_file()) {
                terminal::note(&format!(
                    "warning: cannot keep the owner or an attribute of {}: {cause}",
                    self.file().display()
                ));
            }
            draft.persist(self.file()).map_err(io::Error::from)
        };
        save().and_then(|_| self.sync()).map_err(|cause| self.unwritable(&cause))
    }

    /// The key for a code: the same at every try, and on disk before the hub hears of it.
    pub fn key_for(&self, code_digest: &str) -> Result<TlsKey, Failure> {
        let (path, key) = (self.pending(code_digest), TlsKey::generate()?);
        let store = || self.draft(&key)?.persist_noclobber(&path).map_err(io::Error::from);
        match store().and_then(|_| self.sync()) {
            Err(cause) if !path.exists() => Err(self.unwritable(&cause)),
            _ => Ok(read(&path)?.unwrap_or(key)),
        }
    }

    pub fn forget_key_for(&self, code_digest: &str) {
        // One that stays is harmless, and `smm logout` removes it.
        let _ = fs::remove_file(self.pending(code_digest));
    }

    /// Removes every key. True if there was a login.
    pub fn clear(&self) -> Result<bool, Failure> {
        let had_login = self.file().exists();
        let clear = || -> io::Result<()> {
            for entry in fs::read_dir(&self.0)? {
                let name = entry?.file_name();
                if name == CREDENTIALS || name.to_string_lossy().starts_with(PENDING) {
                    fs::remove_file(self.0.join(name))?;
                }
            }
            Ok(())
        };
        match clear() {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(self.unwritable(&cause)),
            _ => Ok(had_login),
        }
    }

    /// Never fails: the certificate in hand is good for a while yet.
    pub async fn renew_if_due(&self, session: &Session, client: &Client) {
        if !session.credentials.renewal_is_due(Time::now()) && !client.is_told_to_renew() {
            return;
        }
        let renewal = tokio::time::timeout(RENEWAL_PATIENCE, self.renew(session, client)).await;
        if let Err(failure) = renewal.unwrap_or(Err(smm_client::Error::TimedOut.into())) {
            let end = session.credentials.certificate.expires_at;
            terminal::note(&format!(
                "warning: the login was not renewed, and ends at {end:.0}: {failure}"
            ));
        }
    }

    /// Stores which hub was active and which others there are, for the next command to start from.
    pub fn remember_hubs(&self, session: &Session, client: &Client) {
        let (url, other_urls) = (client.url(), client.other_urls());
        if (&url, &other_urls) != (&session.credentials.url, &session.credentials.other_urls)
            && let Ok(Some(stored)) = self.session()
            && stored.code_digest == session.code_digest
        {
            // A login in a folder that cannot be written works all the same.
            let credentials = Credentials { url, other_urls, ..stored.credentials };
            let _ = self.save(&Session { credentials, ..stored });
        }
    }

    /// For a command that may outlast the certificate, so that the next one still finds a good login.
    pub async fn keep_renewed(&self) -> Infallible {
        loop {
            if let Ok(Some(session)) = self.session()
                && let Ok(client) = session.credentials.client()
            {
                self.renew_if_due(&session, &client).await;
            }
            tokio::time::sleep(RENEWAL_CHECK).await;
        }
    }

    async fn renew(&self, session: &Session, client: &Client) -> Result<(), Failure> {
        let credentials = session.credentials.renewed_by(client).await?;
        // A logout or another login in the meantime stands.
        match self.session()? {
            Some(stored) if stored.code_digest == session.code_digest => {
                self.save(&Session { credentials: credentials.clone(), ..stored })?;
                // The hub counts a login as moved to its new CA once it sees the certificate used.
                if client.is_told_to_renew() {
                    let _ =
                        credentials.operator_client()?.get::<WhoAmI>("/api/v1/whoami", &()).await;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn pending(&self, code_digest: &str) -> PathBuf {
        self.0.join(format!("{PENDING}{code_digest}.json"))
    }

    /// A temporary file has mode 0600 from its start.
    fn draft(&self, content: &impl Serialize) -> io::Result<NamedTempFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let mut file = NamedTempFile::with_prefix_in(PENDING, &self.0)?;
        file.write_all(&serde_json::to_vec_pretty(content)?)?;
        file.as_file().sync_all().map(|()| file)
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }

    fn no_login(&self) -> Failure {
        Failure::new(format!("there is no login in {}, which {VARIABLE} names", self.0.display()))
            .hint("mend the name, run `smm login`, or unset it to act as yourself on the hub")
    }

    fn unwritable(&self, cause: &io::Error) -> Failure {
        Failure::new(format!("cannot write in {}: {cause}", self.0.display()))
            .hint("mend that, or name another folder with SMM_CONFIG_DIR, and try again")
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Failure> {
    if path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let failure = |what: String| {
        Failure::new(format!("{} {what}", path.display()))
            .hint("`smm logout` removes it, and --socket does without it on the hub")
    };
    let text = fs::read_to_string(path).map_err(|e| failure(format!("cannot be read: {e}")))?;
    // The parser's own message may quote the key.
    serde_json::from_str(without_bom(&text))
        .map(Some)
        .map_err(|cause| failure(format!("is damaged at line {}", cause.line())))
}
