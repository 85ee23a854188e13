//! An encrypted backup is the same archive in age's format, so the `age` program opens it too.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, Encryptor, IdentityFile};
use anyhow::{Context, Result, anyhow, ensure};
use smm_model::text::without_bom;

use super::archive;
use crate::settings::Recipient;

pub const SUFFIX: &str = ".age";
const BEGINNINGS: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE"];
const MAX_IDENTITY_FILE: u64 = 1 << 20;

pub fn encrypt(clear: &Path, recipients: &[Recipient], to: &Path) -> Result<()> {
    let encryptor = Encryptor::with_recipients(recipients.iter().map(Recipient::key))?;
    let write = || {
        let mut output = encryptor.wrap_output(archive::create(to)?)?;
        io::copy(&mut File::open(clear)?, &mut output)?;
        output.finish()?.sync_all()
    };
    write().context("cannot write the encrypted archive")
}

/// What the archive holds, decrypted if need be. An encrypted one also gives the identity's recipients.
pub fn open(archive: &Path, identity: Option<&Path>) -> Result<(Box<dyn Read>, Vec<Recipient>)> {
    let (mut file, mut head) = (File::open(archive)?, Vec::new());
    file.by_ref().take(64).read_to_end(&mut head)?;
    let is_encrypted = begins_like_age(&head);
    let whole = io::Cursor::new(head).chain(file);
    if !is_encrypted {
        return Ok((Box::new(whole), Vec::new()));
    }
    let identity =
        identity.context("it is encrypted; name the age identity with --identity FILE")?;
    let (identities, recipients) = read_identities(identity)?;
    let clear = Decryptor::new_buffered(ArmoredReader::new(BufReader::new(whole)))
        .and_then(|it| it.decrypt(identities.iter().map(|it| &**it as &dyn age::Identity)));
    let clear = clear.map_err(|cause| match cause {
        DecryptError::NoMatchingKeys => {
            anyhow!("it is not encrypted to the key that --identity names")
        }
        cause => anyhow!("it is damaged or cut short: {cause}"),
    })?;
    Ok((Box::new(clear), recipients))
}

type Identities = Vec<Box<dyn age::Identity + Send + Sync>>;

/// No error quotes the file, or its name, which may be the key by mistake.
fn read_identities(path: &Path) -> Result<(Identities, Vec<Recipient>)> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_IDENTITY_FILE).read_to_end(&mut bytes))
        .context("cannot read the file that --identity names")?;
    ensure!(
        !begins_like_age(&bytes),
        "the identity file has a passphrase; run `age -d FILE | sudo smm-control restore ARCHIVE --identity /dev/stdin --yes`"
    );
    let text = String::from_utf8_lossy(&bytes);
    let tidy = Vec::from_iter(without_bom(&text).lines().map(str::trim)).join("\n");
    let read = || {
        let (file, mut public) = (IdentityFile::from_buffer(tidy.as_bytes()).ok()?, Vec::new());
        file.write_recipients_file(&mut public).ok()?;
        let first = String::from_utf8(public).ok()?.lines().next().map(Recipient::list)?.ok()?;
        Some((file.into_identities().ok()?, first))
    };
    read().context("the file that --identity names is not as `age-keygen` writes one")
}

fn begins_like_age(bytes: &[u8]) -> bool {
    BEGINNINGS.iter().any(|beginning| bytes.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;

    /// The lab's `age` program is too old for these keys.
    #[test]
    fn a_post_quantum_key_opens_what_is_encrypted_to_it() -> Result<()> {
        let (folder, key) = (tempfile::tempdir()?, age::pq::Identity::generate());
        let [clear, encrypted, identity] = ["a", "b", "c"].map(|name| folder.path().join(name));
        std::fs::write(&clear, "the hub's keys")?;
        std::fs::write(&identity, key.to_string().expose_secret())?;
        encrypt(&clear, &Recipient::list(&key.to_public().to_string())?, &encrypted)?;
        assert_eq!(io::read_to_string(open(&encrypted, Some(&identity))?.0)?, "the hub's keys");
        Ok(())
    }
}
