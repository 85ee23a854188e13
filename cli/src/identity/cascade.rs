//! `smm operator revoke --cascade`

use clap::Args;
use smm_api::{Cascade, Cascaded};
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use uuid::Uuid;

use crate::preview::{Consent, DryRun};
use crate::routes::route;
use crate::words::{listed, names};

#[derive(Args)]
pub struct CascadeOptions {
    /// Also end all that it has opened or handed out, after showing that
    #[arg(long)]
    pub cascade: bool,
    /// With --cascade, leave the nodes that it has enrolled and the tags that it has given
    #[arg(long, requires = "cascade")]
    keep_nodes: bool,
    /// With --cascade, go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

impl CascadeOptions {
    pub async fn run(
        self,
        client: &Client,
        name: NodeId,
        reason: Option<String>,
        preview: DryRun,
    ) -> Result<Report, Failure> {
        let request =
            Cascade { keep_nodes: self.keep_nodes, reason, idempotency_key: Uuid::new_v4() };
        let (path, consent) =
            (route(&format!("/devices/{name}/cascade")), Consent { yes: self.yes, preview });
        let action = format!("revoke {name}, and end all that it has opened or handed out");
        if let Some(report) = consent.review(client, &action, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<Cascaded> { body, json } = client.post(&path, &request).await?;
        let mut report = Report::new(json, lines(&name, &body));
        if body.permits.iter().any(|permit| permit.file.is_some()) {
            report.warnings.push("some of those are entries of a policy file; the next apply of that file opens them again".into());
        }
        report.warnings.extend(body.left.iter().map(|it| format!("this stays, so check it: {it}")));
        Ok(report)
    }
}

fn lines(name: &NodeId, done: &Cascaded) -> Vec<String> {
    if !done.changed {
        return vec![format!(
            "{name} is already revoked, and nothing is left to end; nothing changed"
        )];
    }
    let some = |number: usize, noun| (number > 0).then(|| count(number, noun));
    let parts = [
        names(&done.identities).map(|all| format!("revoked {all}")),
        listed(&done.logins).map(|all| format!("revoked the login of {all}")),
        listed(&done.groups).map(|all| format!("took the role from the group {all}")),
        some(done.permits.len(), "permit").map(|all| format!("ended {all}")),
        some(done.grants.len(), "grant").map(|all| format!("removed {all}")),
        listed(&done.keys).map(|all| format!("revoked the {all}")),
        names(&done.notification_targets).map(|all| format!("removed the notifications to {all}")),
        names(&done.untagged_nodes).map(|all| format!("took its tags from {all}")),
        names(&done.quarantined_nodes)
            .map(|all| format!("put {all} in quarantine, until `smm node release` or `remove`")),
        Some(format!("{} closed", count(done.closed_links, "Link"))),
    ];
    parts.into_iter().flatten().collect()
}
