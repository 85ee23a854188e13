//! `smm-agent leave` and `smm-agent teardown`, and which machines may be nodes.

use std::path::Path;
use std::time::Duration;

use nix::unistd::Uid;
use serde_json::{Value, json};
use smm_api::EffectKind;
use smm_client::terminal::{Failure, Report, confirm};
use smm_client::{Credentials, Error};
use smm_daemon::service;
use smm_daemon::wireguard::Interface;
use smm_model::NodeId;
use smm_model::mesh::{Network, files};

use crate::local::{Links, Question, Status, ask};
use crate::state::State;
use crate::{direct, guard, hosts};

pub const UNIT: &str = "smm-agent.service";
const FAREWELL_PATIENCE: Duration = Duration::from_secs(10);

/// As the hub's previews give them: a kind, and a sentence.
async fn effects_of_leaving(is_ephemeral: bool) -> Vec<(EffectKind, String)> {
    let links = ask::<Option<Links>>(&Question::Links).await.ok().flatten();
    let mut effects =
        vec![(EffectKind::Node, "delete this node's keys, its tunnel and its .smm names".into())];
    effects.extend(links.iter().flat_map(|it| &it.outbound).filter_map(|link| {
        let text = format!("close its Link to {} {}", link.target_node_id, link.service()?);
        Some((EffectKind::Closes, text))
    }));
    if is_ephemeral {
        effects.push((EffectKind::Closes, "close every Link to it".into()));
        let text = "remove it from the hub and free its name and address, since it is ephemeral";
        effects.push((EffectKind::Node, text.into()));
        return effects;
    }
    effects.push((
        EffectKind::Closes,
        "close every Link to it; only those with no end open again if it rejoins".into(),
    ));
    effects.push((EffectKind::Grant, "suspend its grants".into()));
    effects
}

pub async fn leave(yes: bool, dry_run: bool) -> Result<Report, Failure> {
    require_node("leave")?;
    let state = State::create()?;
    let membership = state.membership();
    let is_ephemeral = state.view().ok().flatten().is_some_and(|view| view.ephemeral);
    let (mut warnings, mut removed) = (Vec::new(), None);
    let effects = if matches!(membership, Ok(None)) {
        Vec::new()
    } else {
        effects_of_leaving(is_ephemeral).await
    };
    let mut lines = Vec::from_iter(effects.iter().map(|(_, text)| format!("  {text}")));
    if dry_run {
        lines.push("This was a dry run; nothing changed.".into());
        let listed =
            Vec::from_iter(effects.iter().map(|(kind, text)| json!({"kind": kind, "text": text})));
        return Ok(Report::new(
            json!({"dryRun": true, "changed": !listed.is_empty(), "effects": listed}),
            lines,
        ));
    }
    if !effects.is_empty() {
        lines.iter().filter(|_| !yes).for_each(|line| smm_client::terminal::note(line));
        confirm("leave the mesh and delete this node's keys", yes)?;
    }
    if let Ok(Some(membership)) = &membership {
        let name = &membership.node_id;
        match say_farewell(&membership.credentials_for_any_hub()).await {
            Ok(()) => removed = Some(name).filter(|_| is_ephemeral),
            Err(error) if is_ephemeral => warnings.push(not_told(&error, name)),
            Err(error) => warnings.push(format!(
                "the hub was not told ({error}); run `smm node remove {name}` there"
            )),
        }
    }
    // Before the lock, which the agent may be waiting for.
    warnings.extend(service::disable_units(&[UNIT]).err().map(|error| format!("{error:#}")));
    let _lock = state.lock()?;
    let changed = state.clear()? | dismantle().await?;
    let line = match removed {
        Some(name) => format!("left the mesh; {name} was ephemeral, so the hub has removed it"),
        None if changed => "left the mesh".into(),
        None => "this machine is in no mesh; nothing changed".into(),
    };
    let json = json!({"changed": changed, "removed": removed.is_some()});
    Ok(Report { warnings, ..Report::new(json, vec![line]) })
}

/// For an uninstall. The keys stay, so a later `run` brings the node back.
pub async fn teardown() -> Result<Report, Failure> {
    require_node("teardown")?;
    if ask::<Status>(&Question::Status).await.is_ok() {
        return Err(Failure::new("`smm-agent run` would bring the tunnel back")
            .hint("stop it first: systemctl stop smm-agent"));
    }
    let changed = dismantle().await?;
    let line =
        if changed { "removed the tunnel, its guard and the names" } else { "nothing changed" };
    Ok(Report::new(json!({"changed": changed}), vec![line.into()]))
}

/// The guard goes after the address that it guards. True if there was anything.
pub async fn dismantle() -> anyhow::Result<bool> {
    let interface = Interface::connect()?;
    Ok(direct::remove(&interface).await?
        | interface.remove().await?
        | hosts::update(None)?
        | guard::remove()?)
}

pub async fn say_farewell(credentials: &Credentials) -> Result<(), Error> {
    // The certificate may have expired, and renewal alone accepts such a one.
    let farewell = async {
        credentials.renewed().await?.client()?.post_empty::<Value>("/api/v1/agent/leave").await
    };
    match tokio::time::timeout(FAREWELL_PATIENCE, farewell).await.unwrap_or(Err(Error::TimedOut)) {
        Err(error) if !error.is("identity-revoked") => Err(error),
        _ => Ok(()),
    }
}

/// The warning of an ephemeral node whose farewell failed.
pub fn not_told(error: &Error, name: &NodeId) -> String {
    format!(
        "the hub was not told ({error}); it removes {name} once that has been silent for a while"
    )
}

pub fn require_node(command: &str) -> Result<(), Failure> {
    if !Uid::effective().is_root() {
        return Err(Failure::new(format!("{command} must run as root; use sudo")));
    }
    if Path::new(files::FOLDER).join(files::MESH).exists() {
        return Err(Failure::new("this machine is a hub, which needs no agent")
            .hint("a Link reaches it by the name `hub`"));
    }
    Ok(())
}

pub async fn require_no_overlap(network: Network) -> Result<(), Failure> {
    match Interface::connect()?.overlap(network.net()).await? {
        None => Ok(()),
        Some(local) => Err(Failure::new(format!("the mesh network {network} overlaps {local}")).hint(
            "move that network, or set the hub up with another --network; the code is still good",
        )),
    }
}
