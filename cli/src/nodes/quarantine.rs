use clap::Args;
use smm_api::{KeyName, Mutation, NodeChanged};
use smm_client::terminal::{Failure, Report, count, operands};
use smm_client::{Answer, Client};
use smm_model::access::Selector;
use uuid::Uuid;

use super::selected::Selected;
use crate::preview::DryRun;
use crate::words::{listed, names};

#[derive(Args)]
pub struct Quarantine {
    #[command(flatten)]
    selected: Selected,
    /// Leave the Links to it from this node, or from those that have tag:NAME now; may be repeated
    #[arg(long, value_name = "NODE", value_parser = operands::selector, value_delimiter = ',')]
    except_from: Vec<Selector>,
    /// Do not suspend the key or trust that enrolled it; the machine could then join again under a new name
    #[arg(long)]
    keep_key: bool,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    selected: Selected,
    #[command(flatten)]
    preview: DryRun,
}

impl Quarantine {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { selected, except_from, keep_key, preview } = self;
        let (path, reason) = (selected.route("quarantine"), selected.reason.clone());
        let request =
            smm_api::Quarantine { except_from, keep_key, reason, idempotency_key: Uuid::new_v4() };
        if let Some(report) = preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeChanged> { body, json } = client.post(&path, &request).await?;
        let spared = match &body.node {
            Some(node) => listed(&node.except_from),
            None => listed(&request.except_from),
        };
        let but = spared.map(|list| format!(", except from {list}")).unwrap_or_default();
        let said = match body.changed {
            true => format!("is in quarantine{but}; {} suspended", count(body.links, "Link")),
            false => format!("is already in quarantine{but}; nothing changed"),
        };
        let mut lines = selected.sentences(&body, &said);
        lines.extend(names(&body.logins).map(|all| format!("logins suspended with it: {all}")));
        lines.extend(body.keys.iter().map(|KeyName { kind, name }| {
            format!("{kind} {name} is suspended, so nothing joins with it until the release or `smm {kind} resume {name}`")
        }));
        let undo = format!("  `smm node release {}` ends it", selected.selector.operand());
        let notes = Vec::from_iter((body.node.is_some() || !body.nodes.is_empty()).then_some(undo));
        Ok(Report { notes, warnings: body.warnings, ..Report::new(json, lines) })
    }
}

impl Release {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (path, reason) = (self.selected.route("release"), self.selected.reason.clone());
        let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeChanged> { body, json } = client.post(&path, &request).await?;
        let said = match body.changed {
            true => format!("is released; {} brought back", count(body.links, "Link")),
            false => "is not in quarantine; nothing changed".into(),
        };
        let mut lines = self.selected.sentences(&body, &said);
        lines.extend(names(&body.logins).map(|all| format!("logins let in again: {all}")));
        lines.extend(body.keys.iter().map(|key| format!("{key} is in use again")));
        Ok(Report { warnings: body.warnings, ..Report::new(json, lines) })
    }
}
