//! `smm-agent join`

mod enrolment;
mod name;

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use smm_client::terminal::lifetime::Span;
use smm_client::terminal::{Failure, Report, operands, pasted};
use smm_daemon::service;
use smm_model::NodeId;
use smm_model::code::{Code, CodeKind};
use smm_model::mesh::Network;
use tokio::time::Instant;

use self::enrolment::{advised, enrol, pending_code};
use crate::ci::JobNode;
use crate::local::{Question, Status, ask};
use crate::membership::{UNIT, require_no_overlap, require_node};
use crate::settings::Settings;
use crate::state::{Membership, State};
use crate::{proxy, readiness, retry};

pub const CODE_SOURCE: &str =
    "`smm node add NAME` on the hub prints a code, and `smm key add NAME` a key";
/// Time for a second handshake, if the first is lost.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Join {
    /// Read the code or key from this file [default: a hidden prompt, or stdin]
    #[arg(long, value_name = "PATH")]
    code_file: Option<PathBuf>,
    /// With a key, the name to join under [default: from the host name]
    #[arg(long, value_parser = operands::node)]
    name: Option<NodeId>,
    /// Keep trying for this long after a failure that may pass, such as a hub that is away
    #[arg(long, value_name = "DURATION")]
    retry: Option<Span<1>>,
    // Taken only to be refused, since clap's refusal would repeat it.
    #[arg(hide = true)]
    code: Vec<String>,
}

pub async fn join(Join { code_file, name, retry, code }: Join) -> Result<Report, Failure> {
    if !code.is_empty() {
        return Err(Failure::usage("a code is not taken as an argument, which others can see")
            .hint("run `smm-agent join` and paste it, pipe it in, or use --code-file PATH"));
    }
    require_node("join")?;
    // Better now than at the first start, when the code is spent.
    Settings::load()?;
    let code = pasted::read(code_file.as_deref(), CODE_SOURCE)?;
    let retry_until = Instant::now() + Duration::from_secs(retry.map_or(0, Span::seconds));
    let is_key = code.as_ref().is_some_and(|code| code.kind == CodeKind::Key);
    let (member, changed) = enter(code, name, retry_until).await?;
    let end = match retry {
        None if is_key => Instant::now() + readiness::PATIENCE,
        _ => retry_until.max(Instant::now() + TUNNEL_PATIENCE),
    };
    Ok(start(&member, changed, is_key, end).await)
}

/// Also says whether the membership is new.
async fn enter(
    code: Option<Code>,
    name: Option<NodeId>,
    retry_until: Instant,
) -> Result<(Membership, bool), Failure> {
    code.iter().try_for_each(|code| network_of(code, name.as_ref()).map(drop))?;
    let state = State::system();
    let before = state.membership().map_err(|damage| {
        Failure::from(damage)
            .hint("run `smm-agent leave`, and join with a code from `smm node replace NAME`")
    })?;
    if let Some(before) = before {
        code.iter().try_for_each(|code| require_same_node(code, &before))?;
        let credentials = before.credentials_for_any_hub();
        match retry::until(retry_until, async || credentials.renewed().await).await {
            Ok(_) => {
                require_name(name, &before)?;
                proxy::remember(&state)?;
                return Ok((before, false));
            }
            Err(error) if error.is("identity-revoked") && code.is_some() => {}
            Err(error) => return Err(advised(error)),
        }
    }
    let code = code.or_else(|| pending_code(&state));
    let code = code.ok_or_else(|| Failure::new("no code was given").hint(CODE_SOURCE))?;
    require_no_overlap(network_of(&code, name.as_ref())?).await?;
    let name = match name {
        Some(name) => name,
        None if code.kind == CodeKind::Key => name::of_this_machine()?,
        None => code.name.clone(),
    };
    JobNode::require_none().await?;
    Ok((enrol(&State::create()?, &code, name, retry_until).await?, true))
}

/// Fails unless a machine can join with this code, under this name.
fn network_of(code: &Code, name: Option<&NodeId>) -> Result<Network, Failure> {
    match (code.kind, code.network, name) {
        (CodeKind::Hub, ..) => {
            Err(Failure::new("this code only says where the hub is, for `smm-agent with --oidc`")
                .hint(CODE_SOURCE))
        }
        (CodeKind::Standby, ..) => Err(Failure::new("this is the code of a standby hub")
            .hint("on a machine that is to be one: sudo smm-control join")),
        (CodeKind::Device, ..) | (_, None, _) => {
            Err(Failure::new("this code is an operator's or an automation's, for `smm login`")
                .hint(CODE_SOURCE))
        }
        (CodeKind::Node, _, Some(name)) if *name != code.name => {
            Err(Failure::new(format!("the code is for {}, and --name says {name}", code.name))
                .hint("leave --name out, which is for keys; the code is still good"))
        }
        (_, Some(network), _) => Ok(network),
    }
}

fn require_same_node(code: &Code, member: &Membership) -> Result<(), Failure> {
    let is_key = code.kind == CodeKind::Key;
    if (is_key || code.name == member.node_id) && member.credentials.trusts(code) {
        return Ok(());
    }
    let (name, url) = (&member.node_id, &member.credentials.url);
    let (what, whom) = if is_key { ("key", "another hub") } else { ("code", code.name.as_str()) };
    Err(Failure::new(format!(
        "this machine has joined {url} as {name}, and the {what} is for {whom} at {}",
        code.url
    ))
    .hint(format!("run `smm-agent leave` first; the {what} is still good")))
}

fn require_name(name: Option<NodeId>, member: &Membership) -> Result<(), Failure> {
    name.filter(|name| *name != member.node_id).map_or(Ok(()), |name| {
        Err(Failure::new(format!(
            "this machine has joined as {}, and --name says {name}",
            member.node_id
        ))
        .hint("run `smm-agent leave` first, or rename the node on the hub"))
    })
}

/// The join is stored by now, so it is reported whatever becomes of the agent.
async fn start(member: &Membership, changed: bool, is_key: bool, end: Instant) -> Report {
    let mut report = joined(member, changed);
    let starts_at_boot = match service::start_units(&[UNIT]) {
        Ok(started) => started,
        Err(error) => return Report { failure: Some(error.into()), ..report },
    };
    if !starts_at_boot && ask::<Status>(&Question::Status).await.is_err() {
        report.notes.extend(changed.then(|| "next: start `smm-agent run`".into()));
        return report;
    }
    match readiness::wait(member, end).await {
        Ok(_) => {
            let boot = if starts_at_boot { ", starts at boot," } else { "," };
            report.notes.push(format!("the tunnel is up{boot} and needs no inbound port"));
            let next = format!("next, on the hub: `smm link add SOURCE {} PORT`", member.node_id);
            report.notes.extend((!is_key).then_some(next));
        }
        Err(cause) if is_key => {
            report.failure = Some(cause.hint(
                "the node has joined, and its Links do not pass yet; its agent keeps trying",
            ));
        }
        Err(cause) => report.warnings.push(format!(
            "the node does not work yet ({cause}), and `smm-agent status` says more; \
             the hub must let UDP port {} in",
            member.mesh.endpoint.port()
        )),
    }
    report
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
