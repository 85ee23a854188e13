//! The mesh folder: root's files, and the lock that puts root's programs in single file.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smm_daemon::{barriers, copies, file, reserved_file};
use smm_model::NodeId;
use smm_model::access::Fleet;
use smm_model::barrier::Barriers;
use smm_model::copies::Receipts;
use smm_model::direct::LeaseFile;
use smm_model::mesh::{Mesh, Network, files};
use smm_model::nodes_file::NodesFile;
use smm_model::text::without_bom;
use uuid::Uuid;

/// Control reads these through its group, which the setgid folder gives them.
pub const SHARED: u32 = 0o640;
const CONTROL_WRITES: u32 = 0o660;

pub fn root() -> &'static Path {
    Path::new(files::FOLDER)
}

pub fn path(name: &str) -> PathBuf {
    root().join(name)
}

/// Makes the files that must not need room when they are wanted.
pub fn reserve() -> Result<()> {
    lock_gate().and_then(|_lock| barriers::reserve(root()))?;
    if !path(files::ACKNOWLEDGED).try_exists()? {
        file::replace(&path(files::ACKNOWLEDGED), "\n", CONTROL_WRITES)?;
    }
    reserved_file::reserve::<LeaseFile>(&path(files::LEASES), CONTROL_WRITES)?;
    if path(files::FENCED).exists() {
        lock_gate().and_then(|_lock| copies::reserve(root()))?;
        reserved_file::reserve::<Receipts>(&path(files::COPIED), CONTROL_WRITES)?;
    }
    if path(files::LEASE_END).try_exists()? { Ok(()) } else { note(files::LEASE_END, "") }
}

pub fn is_reserved() -> bool {
    let have = |names: &[&str]| names.iter().all(|name| path(name).exists());
    have(&[files::ACKNOWLEDGED, files::CUTS, files::LEASES, files::LIFTED])
        && (!have(&[files::FENCED]) || have(&[files::COPIES, files::COPIED]))
}

/// It is control's word, which may be anything.
pub fn leases() -> Result<LeaseFile> {
    reserved_file::read(&path(files::LEASES))
}

/// Keeps one short line in a file. It is overwritten in place, which a full disk allows.
pub fn note(name: &str, line: &str) -> Result<()> {
    let (path, line) = (path(name), format!("{:40}\n", line.trim()));
    match file::read(&path)? {
        Some(noted) if noted == line => Ok(()),
        Some(noted) if noted.len() == line.len() => (File::options().write(true).open(&path))
            .and_then(|file| file.write_all_at(line.as_bytes(), 0))
            .with_context(|| format!("cannot write {}", path.display())),
        _ => file::replace(&path, line, SHARED),
    }
}

/// Makes an empty file for good, which a full disk allows. One that stands keeps its age.
pub fn raise_flag(name: &str) -> Result<()> {
    (File::options().append(true).create(true).open(path(name)))
        .and_then(|flag| flag.sync_all())
        .and_then(|()| File::open(root())?.sync_all())
        .with_context(|| format!("cannot write {}", path(name).display()))
}

pub fn barriers() -> Result<Barriers> {
    barriers::read(root())
}

pub fn mesh() -> Result<Mesh> {
    let path = path(files::MESH);
    let text = file::read(&path)?
        .context("this hub is not set up; run `smm-control init --endpoint HOST` first")?;
    serde_json::from_str(without_bom(&text))
        .with_context(|| format!("{} is damaged", path.display()))
}

/// Waits for the helper call or repair in flight. With no folder there is nobody to wait for.
pub fn lock() -> Result<Option<File>> {
    wait_for(files::LOCK)
}

/// Waits for the one commit in flight that adds to the gate. Take it after [`lock`], never before.
pub fn lock_gate() -> Result<Option<File>> {
    // A lock goes to whoever asks next, so a large apply would take it straight back from a cut.
    let _place = wait_for(files::GATE_QUEUE)?;
    wait_for(files::GATE_LOCK)
}

fn wait_for(name: &str) -> Result<Option<File>> {
    if !root().exists() {
        return Ok(None);
    }
    let file = lock_file(name)?;
    file.lock().context("cannot lock the mesh folder")?;
    Ok(Some(file))
}

/// Only root may open it, so that no other user can hold it.
pub fn lock_file(name: &str) -> Result<File> {
    let path = path(name);
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

pub fn nodes() -> Result<NodesFile> {
    read_nodes(&path(files::NODES), mesh()?.network)
}

/// See [`NodesFile::parse_some`].
pub fn some_nodes(nodes: &BTreeSet<&NodeId>) -> Result<NodesFile> {
    let text = file::read(&path(files::NODES))?.unwrap_or_default();
    Ok(NodesFile::parse_some(&text, mesh()?.network, nodes))
}

/// With no file to read, no node has a tag.
pub fn fleet() -> Fleet {
    nodes().map(|nodes| nodes.fleet()).unwrap_or_default()
}

/// A missing file has no nodes.
pub fn read_nodes(path: &Path, network: Network) -> Result<NodesFile> {
    Ok(NodesFile::parse(&file::read(path)?.unwrap_or_default(), network))
}

pub fn write_nodes(path: &Path, nodes: &NodesFile) -> Result<()> {
    file::replace(path, nodes.to_string(), SHARED)
}

/// The generation that the marker holds, if it stands.
pub fn read_marker(path: &Path) -> Result<Option<Uuid>> {
    let parse = |text: String| {
        let generation = Uuid::try_parse(without_bom(&text).trim());
        generation.ok().with_context(|| format!("{} holds no generation", path.display()))
    };
    file::read(path)?.map(parse).transpose()
}

/// Asks control for a pass. Hold the lock, or a `reconcile-complete` may remove the new marker.
pub fn request_pass() -> Result<()> {
    file::replace(&path(files::MARKER), format!("{}\n", Uuid::new_v4()), SHARED)
}
