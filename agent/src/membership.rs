//! `smm-agent join` and `smm-agent leave`

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smm_api::{AgentEnrolled, EffectKind, EnrollAgent};
use smm_client::terminal::{Failure, Report, confirm, pasted};
use smm_client::{Client, Credentials, Error, TlsKey};
use smm_daemon::service;
use smm_daemon::wireguard::{Interface, PrivateKey};
use smm_model::Time;
use smm_model::check::Verdict;
use smm_model::code::Code;
use smm_model::mesh::{Network, files};
use uuid::Uuid;

use crate::local::{Links, Question, Status, ask};
use crate::settings::Settings;
use crate::state::{MEMBERSHIP, Membership, PENDING, State, VIEW};
use crate::{guard, hosts};

const CODE_SOURCE: &str = "`smm node add NAME` on the hub prints a code";
const FAREWELL_PATIENCE: Duration = Duration::from_secs(10);
/// Time for a second handshake, if the first is lost.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(10);
const UNIT: &str = "smm-agent.service";

#[derive(Serialize, Deserialize)]
struct Keys {
    tls: TlsKey,
    wireguard: String,
    /// A second `smm node add` prints no code, once the hub has taken the first.
    code: String,
}

pub async fn join(code_file: Option<&Path>) -> Result<Report, Failure> {
    require_node("join")?;
    // Better now than at the first start, when the code is spent.
    Settings::load()?;
    let code = pasted::read(code_file, CODE_SOURCE)?;
    let state = State::system();
    let before = state.membership().map_err(|damage| {
        Failure::from(damage)
            .hint("run `smm-agent leave`, and join with a code from `smm node replace NAME`")
    })?;
    if let Some(before) = &before {
        if let Some(code) = &code {
            require_same_node(code, before)?;
        }
        match before.credentials.renewed().await {
            Ok(_) => return Ok(start(before, false).await),
            Err(error) if error.is("identity-revoked") && code.is_some() => {}
            Err(error) => return Err(advised(error)),
        }
    }
    let pending = || Code::parse(&state.read::<Keys>(PENDING).ok()??.code).ok();
    let code =
        code.or_else(pending).ok_or_else(|| Failure::new("no code was given").hint(CODE_SOURCE))?;
    let network = network_of(&code)?;
    if let Some(local) = Interface::connect()?.overlap(network.net()).await? {
        return Err(Failure::new(format!("the mesh network {network} overlaps {local}")).hint(
            "move that network, or set the hub up with another --network; the code is still good",
        ));
    }
    Ok(start(&enrol(&State::create()?, code).await?, true).await)
}

/// As the hub's previews give them: a kind, and a sentence.
async fn effects_of_leaving() -> Vec<(EffectKind, String)> {
    let links = ask::<Option<Links>>(&Question::Links).await.ok().flatten();
    let mut effects =
        vec![(EffectKind::Node, "delete this node's keys, its tunnel and its .smm names".into())];
    effects.extend(links.iter().flat_map(|it| &it.outbound).map(|link| {
        (
            EffectKind::Closes,
            format!("close its Link to {} {}/{}", link.target_node_id, link.protocol, link.port),
        )
    }));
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
    let mut warnings = Vec::new();
    let effects =
        if matches!(membership, Ok(None)) { Vec::new() } else { effects_of_leaving().await };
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
    if let Ok(Some(membership)) = &membership
        && let Err(error) = say_farewell(&membership.credentials).await
    {
        let name = &membership.node_id;
        warnings
            .push(format!("the hub was not told ({error}); run `smm node remove {name}` there"));
    }
    // Before the lock, which the agent may be waiting for.
    warnings.extend(service::disable_units(&[UNIT]).err().map(|error| format!("{error:#}")));
    let _lock = state.lock()?;
    let changed = state.clear()? | dismantle().await?;
    let line =
        if changed { "left the mesh" } else { "this machine is in no mesh; nothing changed" };
    Ok(Report { warnings, ..Report::new(json!({"changed": changed}), vec![line.into()]) })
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
async fn dismantle() -> anyhow::Result<bool> {
    Ok(Interface::connect()?.remove().await? | hosts::update(None)? | guard::remove()?)
}

async fn enrol(state: &State, code: Code) -> Result<Membership, Failure> {
    let keys = pending_keys(state, &code)?;
    let wireguard =
        PrivateKey::from_base64(&keys.wireguard).context("the stored key is damaged")?;
    let request = EnrollAgent {
        node_id: code.name.clone(),
        token: code.token.clone(),
        certificate_signing_request_pem: keys.tls.signing_request()?,
        wireguard_public_key: wireguard.public(),
        sent_at: Some(Time::now()),
        idempotency_key: Uuid::new_v4(),
    };
    let answer = Client::for_code(&code)?.post("/api/v1/agent-enroll", &request).await;
    let AgentEnrolled { certificate, view } = answer.map_err(advised)?;
    let membership = Membership {
        node_id: view.node_id.clone(),
        address: view.address,
        mesh: view.mesh.clone(),
        wireguard_private_key: keys.wireguard,
        credentials: Credentials { url: code.url, private_key_pem: keys.tls, certificate },
    };
    let _lock = state.lock()?;
    let stored = state.write(VIEW, &view).and_then(|()| state.write(MEMBERSHIP, &membership));
    stored.map_err(|cause| Failure::from(cause).hint("mend that, and join with the same code"))?;
    state.remove(PENDING)?;
    Ok(membership)
}

/// On disk before the hub hears of them, and the same at every try.
fn pending_keys(state: &State, code: &Code) -> anyhow::Result<Keys> {
    let _lock = state.lock()?;
    let in_use = state.membership()?.map(|membership| membership.wireguard_private_key);
    let stored = state.read::<Keys>(PENDING).ok().flatten();
    let (tls, wireguard) = match stored.filter(|keys| Some(&keys.wireguard) != in_use.as_ref()) {
        Some(keys) => (keys.tls, keys.wireguard),
        None => (TlsKey::generate()?, PrivateKey::generate().to_base64()),
    };
    let keys = Keys { tls, wireguard, code: code.encode() };
    state.write(PENDING, &keys).map(|()| keys)
}

async fn say_farewell(credentials: &Credentials) -> Result<(), Error> {
    // The certificate may have expired, and renewal alone accepts such a one.
    let farewell = async {
        credentials.renewed().await?.client()?.post_empty::<Value>("/api/v1/agent/leave").await
    };
    match tokio::time::timeout(FAREWELL_PATIENCE, farewell).await.unwrap_or(Err(Error::TimedOut)) {
        Err(error) if !error.is("identity-revoked") => Err(error),
        _ => Ok(()),
    }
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

fn network_of(code: &Code) -> Result<Network, Failure> {
    code.network.ok_or_else(|| {
        Failure::new("this code is an operator's or an automation's, for `smm login`")
            .hint(CODE_SOURCE)
    })
}

fn require_same_node(code: &Code, member: &Membership) -> Result<(), Failure> {
    network_of(code)?;
    if code.name == member.node_id && member.credentials.trusts(code) {
        return Ok(());
    }
    let (name, url) = (&member.node_id, &member.credentials.url);
    Err(Failure::new(format!(
        "this machine has joined {url} as {name}, and the code is for {} at {}",
        code.name, code.url
    ))
    .hint("run `smm-agent leave` first; the code is still good"))
}

fn advised(error: Error) -> Failure {
    let unanswered = matches!(error, Error::Unreachable { .. } | Error::TimedOut);
    let failure = Failure::from(error);
    if unanswered {
        failure.hint("the hub must let its API port in; the same code can be tried again")
    } else {
        failure
    }
}

/// The join is stored by now, so it is reported whatever becomes of the unit.
async fn start(member: &Membership, changed: bool) -> Report {
    let mut report = joined(member, changed);
    match service::start_units(&[UNIT]) {
        Err(error) => report.failure = Some(error.into()),
        Ok(false) => report.notes.extend(changed.then(|| "next: start `smm-agent run`".into())),
        Ok(true) if tokio::time::timeout(TUNNEL_PATIENCE, working(member)).await.is_ok() => {
            report.notes.push("the tunnel is up, starts at boot, and needs no inbound port".into());
            let name = &member.node_id;
            report.notes.push(format!("next, on the hub: `smm link add SOURCE {name} PORT`"));
        }
        Ok(true) => report.warnings.push(format!(
            "the node does not work yet, and `smm-agent status` says why; \
             the hub must let UDP port {} in",
            member.mesh.endpoint.port()
        )),
    }
    report
}

async fn working(member: &Membership) {
    let works = |status: Status| {
        status.node_id.as_ref() == Some(&member.node_id)
            && status.checks.iter().all(|check| check.verdict != Verdict::Fault)
    };
    while !ask(&Question::Status).await.is_ok_and(works) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn joined(member: &Membership, changed: bool) -> Report {
    let Membership { node_id, address, mesh, .. } = member;
    let line = match changed {
        true => format!("joined {} as {node_id}, {address}", mesh.endpoint.host()),
        false => format!("already joined as {node_id}, {address}; nothing changed"),
    };
    let json = json!({"nodeId": node_id, "address": address, "mesh": mesh, "changed": changed});
    Report::new(json, vec![line])
}
