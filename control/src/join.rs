//! `smm-control join`: makes this machine a standby hub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use nix::unistd::Uid;
use smm_api::{HubAddress, Problem, Roster};
use smm_client::terminal::pasted;
use smm_daemon::wireguard::{PrivateKey, device, port};
use smm_daemon::{file, service};
use smm_model::Port;
use smm_model::code::{Code, CodeKind};
use smm_model::mesh::{Mesh, MeshFile, files};
use smm_model::text::printable;

use crate::diagnostics::doctor::{UNITS, firewalls};
use crate::failover::{self, Failover, JOIN_PATH, Join, Membership, Welcome};
use crate::identity::authority;
use crate::reconcile::MeshFolder;
use crate::settings::{self, Settings};
use crate::{init, serve};

const SOURCE: &str = "`smm hub add NAME --endpoint HOST` prints one";
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// Read the code from this file [default: stdin, or a prompt]
    #[arg(long, value_name = "FILE")]
    code_file: Option<PathBuf>,
    /// The UDP port on this machine, if a router forwards the endpoint's port to it
    #[arg(long, value_name = "PORT")]
    listen_port: Option<Port>,
    /// The public TCP port that a router forwards to the API's
    #[arg(long, value_name = "PORT")]
    public_api_port: Option<Port>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(Uid::effective().is_root(), "join must run as root; use sudo");
    init::refuse_node()?;
    let code = pasted::read(options.code_file.as_deref(), SOURCE);
    let code = code.map_err(|failure| anyhow!("{}\n  {SOURCE}", failure.detail))?;
    let code = code.with_context(|| format!("no code was given\n  {SOURCE}"))?;
    ensure!(code.kind == CodeKind::Standby, "this is no code for a standby hub\n  {SOURCE}");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let welcome = runtime.block_on(ask(&code, None))?;

    let own = file::read(Path::new(settings::FILE))?.filter(|text| text != settings::TEMPLATE);
    let text = own.as_ref().unwrap_or(&welcome.settings);
    let settings = Settings::with_environment(text)?;
    let key = PrivateKey::from_base64(&welcome.wireguard_key).context("the hub sent no key")?;
    let mesh = Mesh {
        network: welcome.network,
        endpoint: welcome.endpoint.clone(),
        hub_public_key: key.public(),
        listen_port: options.listen_port,
        public_api_port: options.public_api_port,
    };
    require_free(&settings, &mesh, &welcome.roster)?;
    let database = runtime.block_on(welcome.database.connect());
    drop(database.context("this machine cannot reach the database; nothing changed")?);

    init::make_folders(&settings)?;
    service::stop_units(&["smm-control.service"])?;
    let no_control = serve::claim(&settings.data_folder).context("stop smm-control first")?;
    file::replace(Path::new(settings::FILE), text, 0o644)?;
    store_keys(&settings, &code, &welcome, &mesh)?;
    let address = Failover::address(code.name.clone(), &settings, &mesh);
    let Welcome { secret, roster, .. } = runtime.block_on(ask(&code, Some(address)))?;
    let (data, membership) = (&settings.data_folder, Membership::new(code.name, secret, roster));
    file::as_owner_of(data, || membership.write(data))?;
    drop(no_control);

    println!("This machine is now the standby {}.", membership.name);
    let (udp, tcp) = (mesh.bound_port(), settings.api_port);
    println!(
        "Nodes and hubs reach it at {}; let UDP port {udp} and TCP port {tcp} in.",
        mesh.endpoint
    );
    if own.is_none() {
        println!("It has a copy of the active hub's {}; keep the two alike.", settings::FILE);
    }
    firewalls::warnings_at_init(&mesh, tcp).iter().for_each(|it| eprintln!("warning: {it}"));
    match service::start_units(&UNITS)? {
        true => println!("Next: `smm hub list` says when it is ready."),
        false => println!("Next: start `smm-firewall run` and `smm-control serve`."),
    }
    Ok(())
}

async fn ask(code: &Code, address: Option<HubAddress>) -> Result<Welcome> {
    let join = Join { name: code.name.clone(), token: code.token.clone(), address };
    let request =
        failover::client(code.authority.clone().into())?.post(code.url.clone() + JOIN_PATH);
    let answer = request.json(&join).timeout(PATIENCE).send().await;
    let answer = answer.map_err(reqwest::Error::without_url);
    let answer = answer.with_context(|| format!("cannot reach the active hub at {}", code.url))?;
    if answer.status().is_success() {
        return answer.json().await.context("the hub's answer is unreadable");
    }
    let Problem { detail, hint, .. } = answer.json().await.context("the hub refused")?;
    bail!("{}\n  {}", printable(&detail), printable(hint.as_deref().unwrap_or(SOURCE)))
}

/// A hub of the same mesh may join again, once it has been removed.
fn require_free(settings: &Settings, mesh: &Mesh, roster: &Roster) -> Result<()> {
    match MeshFolder(settings.mesh_folder.clone()).mesh_if_any()? {
        Some(own) if own.hub_public_key != mesh.hub_public_key => {
            bail!("this machine is the hub of another mesh, {}; nothing changed", own.endpoint)
        }
        Some(_) => {
            let data = &settings.data_folder;
            let name = file::as_owner_of(data, || Membership::read(data)).ok().map(|it| it.name);
            if let Some(hub) = name.and_then(|name| roster.hub(&name)) {
                bail!(
                    "this machine is the hub {} already; to join again, remove it first",
                    hub.name
                );
            }
        }
        None => init::refuse_overlap(mesh.network, "choose a machine without that network")?,
    }
    let port = mesh.bound_port();
    let is_taken = port::is_taken_from(device::read()?.as_ref(), port)?;
    ensure!(!is_taken, "{}; nothing changed\n  {}", port::taken_fault(port), port::taken_fix(port));
    Ok(())
}

/// The description comes last: with it the daemons can start, and then only as a standby.
fn store_keys(settings: &Settings, code: &Code, welcome: &Welcome, mesh: &Mesh) -> Result<()> {
    let (data, of_mesh) = (&settings.data_folder, |name| settings.mesh_folder.join(name));
    file::replace(&of_mesh(files::FENCED), "", 0o640)?;
    // A hub that joins again may know a history that a restore has ended.
    file::replace(&of_mesh(files::ACKNOWLEDGED), "\n", 0o660)?;
    file::replace(&of_mesh(files::PRIVATE_KEY), format!("{}\n", welcome.wireguard_key), 0o640)?;
    let membership =
        Membership::new(code.name.clone(), welcome.secret.clone(), welcome.roster.clone());
    file::as_owner_of(data, || {
        membership.write(data)?;
        file::replace(&data.join(authority::FILE), &welcome.ca, 0o600)?;
        welcome.database.write(data)
    })?;
    let described = MeshFile { mesh: mesh.clone(), former_hosts: Default::default() };
    file::replace(&of_mesh(files::MESH), serde_json::to_string_pretty(&described)? + "\n", 0o640)
}
