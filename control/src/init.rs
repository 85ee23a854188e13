//! `smm-control init`: the hub's folders, key, description and units.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use nix::unistd::Uid;
use smm_daemon::wireguard::{Interface, PrivateKey, device, port};
use smm_daemon::{file, service};
use smm_model::mesh::{Endpoint, Mesh, Network, files};

use crate::diagnostics::doctor::{UNITS, firewalls};
use crate::listen::names;
use crate::reconcile::MeshFolder;
use crate::settings::{self, Settings};

const USER: &str = "smm-control";
const AGENT_MEMBERSHIP: &str = "/var/lib/smm/agent/membership.json";

pub fn run(
    settings: &Settings,
    endpoint: Endpoint,
    network: Option<Network>,
    forget: &[Endpoint],
) -> Result<()> {
    ensure!(Uid::effective().is_root(), "init must run as root; use sudo");
    refuse_node()?;
    let mesh_folder = MeshFolder(settings.mesh_folder.clone());
    let before = mesh_folder.mesh_if_any()?;
    let kept = before.as_ref().map(|mesh| mesh.network);
    if let (Some(kept), Some(network)) = (kept, network) {
        ensure!(
            kept == network,
            "this hub already uses the network {kept}, which cannot change; leave out --network"
        );
    }
    if kept.is_none() {
        refuse_overlap(network.unwrap_or_default(), "choose another with --network")?;
    }
    let port = endpoint.port();
    ensure!(
        !port::is_taken_from(device::read()?.as_ref(), port)?,
        "{}; nothing changed\n  {}",
        port::taken_fault(port),
        port::taken_fix(port)
    );
    make_folders(settings)?;
    if !Path::new(settings::FILE).exists() {
        file::replace(Path::new(settings::FILE), settings::TEMPLATE, 0o644)?;
    }
    let key_path = settings.mesh_folder.join(files::PRIVATE_KEY);
    // A new key would cut off every node, so a hub that has lost its own must be told so.
    let key = if before.is_some() {
        PrivateKey::read(&key_path)
    } else {
        PrivateKey::read_or_create(&key_path)
    }?;
    let mesh = Mesh {
        network: kept.or(network).unwrap_or_default(),
        endpoint,
        hub_public_key: key.public(),
    };
    let described = names::carry_over(&settings.mesh_folder, &mesh, forget)?;
    file::replace(
        &settings.mesh_folder.join(files::MESH),
        serde_json::to_string_pretty(&described)? + "\n",
        0o640,
    )?;

    match before {
        Some(before) if before == mesh && !forget.is_empty() => println!("The name is forgotten."),
        Some(before) if before == mesh => println!("This hub is already set up; nothing changed."),
        Some(before) => println!("The endpoint is now {}, not {}.", mesh.endpoint, before.endpoint),
        None => println!("This hub is set up: it is {} in {}.", mesh.network.hub(), mesh.network),
    }
    names::remark(&described).inspect(|remark| println!("{remark}"));
    println!(
        "Nodes reach it at {}; let UDP port {} and TCP port {} in.",
        mesh.endpoint,
        mesh.endpoint.port(),
        settings.api_port
    );
    if mesh.endpoint.host().parse::<IpAddr>().is_ok() {
        println!(
            "A DNS name is a better --endpoint: with one, nodes follow the hub to a new address."
        );
    }
    for warning in firewalls::warnings_at_init(&mesh, settings.api_port) {
        eprintln!("warning: {warning}");
    }
    if service::start_units(&UNITS)? {
        println!("The hub is running, starts at boot, and makes a backup daily.");
        println!("Next: `sudo smm node add NAME`. Members of the group smm-admin need no sudo.");
    } else {
        println!(
            "Next: start `smm-firewall run` and `smm-control serve`, then `smm node add NAME`."
        );
    }
    Ok(())
}

pub fn make_folders(settings: &Settings) -> Result<()> {
    let (uid, gid) = file::ids_of(USER)?;
    if let Some(folder) = Path::new(settings::FILE).parent().filter(|folder| !folder.exists()) {
        file::make_folder(folder, (0, 0), 0o755)?;
    }
    // Setgid, so that what root writes there is readable by control's group.
    file::make_folder(&settings.mesh_folder, (0, gid), 0o2750)?;
    file::make_folder(&settings.data_folder, (uid, gid), 0o700)?;
    match settings.socket.parent().filter(|parent| !parent.exists()) {
        Some(parent) => file::make_folder(parent, (uid, gid), 0o755),
        None => Ok(()),
    }
}

pub fn refuse_node() -> Result<()> {
    ensure!(
        !Path::new(AGENT_MEMBERSHIP).exists(),
        "this machine is a node, and a hub would take its tunnel over; run `smm-agent leave` first"
    );
    Ok(())
}

/// The guard would cut the hub off from a network of its own that shares addresses with the mesh.
pub fn refuse_overlap(network: Network, advice: &str) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    match runtime.block_on(async { Interface::connect()?.overlap(network.net()).await })? {
        Some(local) => {
            bail!("the mesh network {network} overlaps {local}; {advice}")
        }
        None => Ok(()),
    }
}
