//! Control's view of root's mesh folder, which it can read and not write.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use smm_daemon::{barriers, copies, file};
use smm_model::barrier::Barriers;
use smm_model::mesh::{Mesh, Network, files};
use smm_model::nodes_file::NodesFile;
use smm_model::text::without_bom;
use smm_model::{NodeId, Time};

#[derive(Clone, Debug)]
pub struct MeshFolder(pub PathBuf);

/// Differs whenever `nodes.tsv` has been replaced, written or removed.
pub type NodesStamp = Option<(u64, u64, i64, i64)>;

impl MeshFolder {
    pub fn mesh(&self) -> Result<Mesh> {
        self.mesh_if_any()?
            .context("this hub is not set up; run `sudo smm-control init --endpoint HOST` first")
    }

    pub fn mesh_if_any(&self) -> Result<Option<Mesh>> {
        let path = self.0.join(files::MESH);
        let parse = |text: String| serde_json::from_str(without_bom(&text));
        file::read(&path)?
            .map(parse)
            .transpose()
            .with_context(|| format!("{} is damaged", path.display()))
    }

    /// A file that cannot be read is as good as lost, and is rebuilt.
    pub fn nodes(&self, network: Network) -> NodesFile {
        NodesFile::parse(&self.nodes_text(), network)
    }

    /// See [`NodesFile::parse_some`].
    pub fn some_nodes(&self, network: Network, nodes: &BTreeSet<&NodeId>) -> NodesFile {
        NodesFile::parse_some(&self.nodes_text(), network, nodes)
    }

    fn nodes_text(&self) -> String {
        file::read(&self.0.join(files::NODES)).ok().flatten().unwrap_or_default()
    }

    /// While a file of them is damaged the helper opens nothing, and says why.
    pub fn barriers(&self) -> Barriers {
        let (blocks, cuts) = (barriers::blocks(&self.0), barriers::cuts(&self.0));
        Barriers { blocks: blocks.unwrap_or_default(), cuts: cuts.unwrap_or_default() }
    }

    pub fn nodes_stamp(&self) -> NodesStamp {
        let file = self.0.join(files::NODES).metadata().ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }

    /// The marker's content, if it stands. One that cannot be read still asks for a pass.
    pub fn marker(&self) -> Option<String> {
        let content = file::read(&self.0.join(files::MARKER)).unwrap_or(Some(String::new()));
        content.map(|text| without_bom(&text).trim().to_owned())
    }

    pub fn marker_age(&self) -> Option<Duration> {
        self.age(files::MARKER)
    }

    pub fn tunnel_age(&self) -> Option<Duration> {
        self.age(files::TUNNEL_CREATED)
    }

    pub fn disabled_age(&self) -> Option<Duration> {
        self.disabled_at().map(|at| Time::now().since(at))
    }

    fn age(&self, name: &str) -> Option<Duration> {
        self.0.join(name).metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn is_disabled(&self) -> bool {
        self.disabled_at().is_some()
    }

    /// When root disabled the mesh, here or on another hub, if it is disabled.
    pub fn disabled_at(&self) -> Option<Time> {
        copies::disabled_at(&self.0)
    }

    /// Calls `changed` after each change in the folder, until that returns false.
    pub fn watch(&self, changed: impl Fn() -> bool + Send + 'static) -> Result<()> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC).context("cannot start inotify")?;
        let changes = AddWatchFlags::IN_MOVE | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DELETE;
        inotify
            .add_watch(&self.0, changes)
            .with_context(|| format!("cannot watch {}", self.0.display()))?;
        let watch = move || {
            while matches!(inotify.read_events(), Ok(_) | Err(Errno::EINTR)) && changed() {}
        };
        std::thread::Builder::new().name("mesh-folder".into()).spawn(watch)?;
        Ok(())
    }
}
