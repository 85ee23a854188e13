use clap::Args;
use smm_api::{KeyChanged, KeyKind, KeyStatus, Mutation, RevokeKey};
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use uuid::Uuid;

use super::naming::{collection, name};
use crate::preview::{Consent, DryRun};
use crate::words::names;

#[derive(Args)]
pub struct Revoke {
    #[command(flatten)]
    named: Named,
    /// Also remove the nodes that it enrolled; asks first
    #[arg(long = "nodes")]
    with_nodes: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
struct Named {
    /// Its name
    #[arg(value_parser = name)]
    name: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Revoke {
    pub async fn run(self, client: &Client, kind: KeyKind) -> Result<Report, Failure> {
        let Self { named: Named { name, reason }, with_nodes: nodes, consent } = self;
        let path = format!("{}/{name}/revoke", collection(kind));
        let request = RevokeKey { nodes, reason, idempotency_key: Uuid::new_v4() };
        let consent = Consent { yes: consent.yes || !nodes, ..consent };
        let action = format!("revoke {kind} {name} and remove the nodes that it enrolled");
        if let Some(report) = consent.review(client, &action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<KeyChanged> { body, json } = client.post(&path, &request).await?;
        let state = if body.changed { "revoked" } else { "already revoked; nothing changed" };
        let mut report = Report::new(json, vec![format!("{kind} {name} is {state}")]);
        let removed = count(body.removed_nodes.len(), "node");
        report
            .lines
            .extend(names(&body.removed_nodes).map(|all| format!("{removed} removed: {all}")));
        report.notes.extend((!nodes && body.key.nodes > 0).then(|| {
            let left = count(body.key.nodes, "node");
            format!("  the mesh keeps its {left}, until `smm {kind} revoke {name} --nodes`")
        }));
        Ok(report)
    }
}

impl Resume {
    pub async fn run(self, client: &Client, kind: KeyKind) -> Result<Report, Failure> {
        let Named { name, reason } = self.named;
        let path = format!("{}/{name}/resume", collection(kind));
        let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<KeyChanged> { body, json } = client.post(&path, &request).await?;
        let state = match (body.changed, body.key.status) {
            (true, KeyStatus::Active) => "in use again".into(),
            (true, status) => format!("no longer suspended, but it is {status}"),
            (false, status) => format!("{status}, not suspended; nothing changed"),
        };
        Ok(Report::new(json, vec![format!("{kind} {name} is {state}")]))
    }
}
