//! A backup is a flat `.tar.gz` that `tar` and `sha256sum -c` can check by hand.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use ring::digest;
use serde::{Deserialize, Serialize};
use smm_daemon::wireguard::PrivateKey;
use smm_daemon::{barriers, file};
use smm_model::Time;
use smm_model::mesh::{Mesh, files};
use smm_model::text::quoted;

use crate::clock::SystemClock;
use crate::identity::authority::{self, Authority};
use crate::reconcile::MeshFolder;
use crate::store::{self, Store};

pub const SETTINGS: &str = "control.env";
const MANIFEST: &str = "manifest.json";
const SUMS: &str = "SHA256SUMS";
const FORMAT: u32 = 1;

const REQUIRED: [&str; 5] =
    [MANIFEST, store::FILE, authority::FILE, files::MESH, files::PRIVATE_KEY];
const OPTIONAL: [&str; 7] = [
    SETTINGS,
    files::NODES,
    files::ENDPOINTS,
    files::DISABLED,
    files::BLOCKS,
    files::COPIES,
    files::CUTS,
];
const MAX_DATABASE: u64 = 16 << 30;
const MAX_OTHER_FILE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    format: u32,
    made_at: Time,
    smm_version: String,
}

/// An archive that has passed every check. Its database is migrated to this release.
pub struct Unpacked {
    pub made_at: Time,
    pub mesh: Mesh,
    pub store: Store,
}

pub fn write(folder: &Path, archive: &Path) -> Result<()> {
    let manifest = Manifest {
        format: FORMAT,
        made_at: Time::now(),
        smm_version: env!("CARGO_PKG_VERSION").into(),
    };
    file::replace(&folder.join(MANIFEST), serde_json::to_vec_pretty(&manifest)?, 0o600)?;
    let sums = sums(folder)?;
    let lines: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
    file::replace(&folder.join(SUMS), lines, 0o600)?;
    let write = || {
        let mut tar = tar::Builder::new(GzEncoder::new(create(archive)?, Compression::fast()));
        tar.sparse(false);
        for name in
            [MANIFEST, SUMS].into_iter().chain(sums.into_keys().filter(|name| *name != MANIFEST))
        {
            tar.append_path_with_name(folder.join(name), name)?;
        }
        tar.into_inner()?.finish()?.sync_all()
    };
    write().context("cannot write the archive")
}

/// Packs files that make no sound backup, as they are.
pub fn write_loose(folder: &Path, archive: &Path) -> io::Result<()> {
    let mut tar = tar::Builder::new(GzEncoder::new(create(archive)?, Compression::fast()));
    tar.append_dir_all(".", folder)?;
    tar.into_inner()?.finish().map(drop)
}

pub fn unpack(archive: impl Read, folder: &Path) -> Result<Unpacked> {
    extract(archive, folder)?;
    let found = sums(folder)?;
    for name in REQUIRED {
        ensure!(found.contains_key(name), "it has no {name}");
    }
    let listed = file::read(&folder.join(SUMS))?.with_context(|| format!("it has no {SUMS}"))?;
    let listed: BTreeMap<&str, &str> = listed
        .lines()
        .filter_map(|line| line.split_once("  "))
        .map(|(sum, name)| (name, sum))
        .collect();
    for name in REQUIRED.into_iter().chain(OPTIONAL) {
        ensure!(
            found.get(name).map(String::as_str) == listed.get(name).copied(),
            "{name} does not match its checksum"
        );
    }
    let mesh = MeshFolder(folder.into()).mesh()?;
    let key = PrivateKey::read(&folder.join(files::PRIVATE_KEY))?;
    ensure!(key.public() == mesh.hub_public_key, "its WireGuard key is not that of its mesh");
    Authority::open(folder, false, Time::now())?;
    barriers::read(folder)?;
    let store = Store::open(folder, Arc::new(SystemClock))?;
    store.read(|db| db.require_sound())?;
    Ok(Unpacked { made_at: manifest(folder)?.made_at, mesh, store })
}

pub fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// No name or kind of entry is taken on trust.
fn extract(archive: impl Read, folder: &Path) -> Result<()> {
    let damaged = |cause: io::Error| match cause.kind() {
        io::ErrorKind::StorageFull => {
            anyhow::Error::from(cause).context("there is no room to unpack it")
        }
        _ => anyhow::Error::from(cause).context("it is damaged, cut short, or no smm backup"),
    };
    let mut tar = tar::Archive::new(GzDecoder::new(BufReader::new(archive)));
    for entry in tar.entries().map_err(damaged)?.raw(true) {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_known =
            REQUIRED.into_iter().chain(OPTIONAL).chain([SUMS]).any(|known| known == name);
        ensure!(
            is_known && entry.header().entry_type().is_file(),
            "it holds {}, which no smm backup does",
            quoted(&name)
        );
        let most = if name == store::FILE { MAX_DATABASE } else { MAX_OTHER_FILE };
        ensure!(entry.size() <= most, "its {name} is over {} MiB", most >> 20);
        create(&folder.join(&name))
            .and_then(|mut copy| io::copy(&mut entry, &mut copy))
            .map_err(damaged)?;
        if name == MANIFEST {
            manifest(folder)?;
        }
    }
    // gzip's own checksum comes after the end of the tar.
    io::copy(&mut tar.into_inner().take(MAX_OTHER_FILE), &mut io::sink()).map(drop).map_err(damaged)
}

fn manifest(folder: &Path) -> Result<Manifest> {
    let manifest: Manifest = serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)
        .context("its manifest is damaged")?;
    ensure!(
        manifest.format <= FORMAT,
        "it is from a newer smm, {}; upgrade first",
        quoted(&manifest.smm_version)
    );
    Ok(manifest)
}

fn sums(folder: &Path) -> Result<BTreeMap<&'static str, String>> {
    let present = REQUIRED.into_iter().chain(OPTIONAL).filter(|name| folder.join(name).exists());
    present.map(|name| Ok((name, sha256(&folder.join(name))?))).collect()
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut sum, mut block) =
        (File::open(path)?, digest::Context::new(&digest::SHA256), vec![0; 64 << 10]);
    while let length @ 1.. = file.read(&mut block)? {
        sum.update(&block[..length]);
    }
    Ok(sum.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
