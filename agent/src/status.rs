//! `smm-agent status` and `smm-agent links`. Both ask the running agent, and need no privilege.

use serde_json::json;
use smm_api::Reach;
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{Failure, Report, checks, table};
use smm_model::check::Check;
use smm_model::{PortRange, Protocol};

use crate::local::{Links, Question, Status, ask};

const START: &str = "sudo systemctl restart smm-agent, or without systemd: sudo smm-agent run";

pub async fn show() -> Result<Report, Failure> {
    let status = ask_agent().await;
    Ok(checks::report(json!(status), &status.checks))
}

pub async fn ask_agent() -> Status {
    ask(&Question::Status).await.unwrap_or_else(|error| Status {
        node_id: None,
        address: None,
        checks: vec![Check::fault("agent", format!("{error:#}"), START)],
    })
}

pub async fn links() -> Result<Report, Failure> {
    let links: Option<Links> =
        ask(&Question::Links).await.map_err(|e| Failure::from(e).hint(START))?;
    let Links { mut outbound, now, is_current, .. } = links.ok_or_else(|| {
        Failure::new("the agent has not heard of any Links from a hub")
            .hint("`smm-agent status` says why")
    })?;
    outbound.retain(|link| !link.has_ended(now));
    outbound.sort_by_key(|link| (link.target_node_id.clone(), link.port, link.protocol));
    let row = |link: &Reach| {
        vec![
            format!("{}.smm", link.target_node_id),
            link.target_address.to_string(),
            match link.except.is_empty() {
                true => port_cell(link.protocol, link.port),
                false => format!("{} except {}", port_cell(link.protocol, link.port), holes(link)),
            },
            link.expires_at.map_or("no end".into(), |end| roughly(end.since(now))),
            match link.actual_state.as_str() {
                "Active" => "open".into(),
                "PendingActivation" => format!("waiting for {} to join", link.target_node_id),
                other => other.to_lowercase(),
            },
        ]
    };
    let lines = match outbound.is_empty() {
        true => {
            vec!["this node may reach nothing; an operator opens a Link with `smm link add`".into()]
        }
        false => table(&["TARGET", "ADDRESS", "PORT", "LEFT", "STATE"], outbound.iter().map(row)),
    };
    let mut report = Report::new(json!(outbound), lines);
    let stale = "the hub does not answer, so this may be out of date; see `smm-agent status`";
    report.warnings.extend((!is_current).then(|| stale.into()));
    Ok(report)
}

/// Such as `22/tcp`, `30000-32767/udp` or `ping`.
pub fn port_cell(protocol: Protocol, port: PortRange) -> String {
    if protocol.has_ports() { format!("{port}/{protocol}") } else { protocol.to_string() }
}

fn holes(link: &Reach) -> String {
    Vec::from_iter(link.except.iter().map(|it| port_cell(it.protocol(), it.port()))).join(",")
}
