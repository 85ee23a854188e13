//! The names in the server's certificate. A change of endpoint keeps the former one among them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use smm_api::Roster;
use smm_daemon::file;
use smm_model::mesh::{Endpoint, Mesh, MeshFile, files};
use smm_model::text::without_bom;

use crate::settings::Settings;

pub fn all(settings: &Settings, roster: &Roster) -> Result<BTreeSet<String>> {
    let MeshFile { mesh, former_hosts: mut names } =
        read(&settings.mesh_folder)?.context("this hub is not set up")?;
    names.extend(settings.extra_names.iter().cloned());
    names
        .extend([mesh.endpoint.host(), "hub.smm", "localhost", "127.0.0.1", "::1"].map(Into::into));
    names.extend(roster.hubs.iter().map(|hub| hub.api.host().into()));
    names.insert(mesh.network.hub().to_string());
    Ok(names)
}

/// What `mesh.json` is to hold from now on.
pub fn carry_over(folder: &Path, mesh: &Mesh, forget: &[Endpoint]) -> Result<MeshFile> {
    let mut former_hosts = BTreeSet::new();
    if let Some(before) = read(folder)? {
        former_hosts = before.former_hosts;
        former_hosts.insert(before.mesh.endpoint.host().into());
    }
    former_hosts.remove(mesh.endpoint.host());
    for host in BTreeSet::from_iter(forget.iter().map(Endpoint::host)) {
        ensure!(
            former_hosts.remove(host),
            "{host} is not a former name of this hub; those are: {}",
            if former_hosts.is_empty() { "none".into() } else { spell(&former_hosts) }
        );
    }
    Ok(MeshFile { mesh: mesh.clone(), former_hosts })
}

/// For `init` to print.
pub fn remark(MeshFile { former_hosts, .. }: &MeshFile) -> Option<String> {
    (!former_hosts.is_empty()).then(|| {
        format!(
            "Its certificate still names {}, for earlier nodes and logins; --forget-name drops one.",
            spell(former_hosts)
        )
    })
}

fn spell(hosts: &BTreeSet<String>) -> String {
    Vec::from_iter(hosts.iter().map(String::as_str)).join(", ")
}

fn read(folder: &Path) -> Result<Option<MeshFile>> {
    let path = folder.join(files::MESH);
    let parsed = file::read(&path)?.map(|text| serde_json::from_str(without_bom(&text)));
    parsed.transpose().with_context(|| format!("{} is damaged", path.display()))
}
