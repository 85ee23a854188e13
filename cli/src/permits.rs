//! `smm permit`

use clap::{Args, Subcommand};
use smm_api::{Link, LinkChanges, ListedPermit, Mutation, NodeFilter};
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::access::PermitKind;
use smm_model::{DesiredState, Invalid, Time};
use uuid::Uuid;

use crate::filters::{ByPath, ByTime, NO_MATCH, is_any_or, is_by, keep, one_of};
use crate::grounds::permit_table;
use crate::links::{ends, open_state, sentences};
use crate::preview::DryRun;
use crate::routes::route;

const KINDS: [PermitKind; 3] = [PermitKind::Operator, PermitKind::File, PermitKind::Request];

#[derive(Subcommand)]
pub enum Command {
    /// List the permits of operators, jobs and the policy file
    List(List),
    /// End one permit, and leave the Link to any others
    End {
        /// As `smm permit list` prints it
        #[arg(value_parser = permit_id)]
        id: String,
        /// Why, for the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        preview: DryRun,
    },
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    path: ByPath,
    /// Only the permits of operators, of the policy file, or of nodes' requests
    #[arg(long, ignore_case = true, value_parser = one_of(&KINDS))]
    kind: Option<PermitKind>,
    /// Only those of this operator, or of this user on a node
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    #[command(flatten)]
    time: ByTime,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::List(list) => list.run(client).await,
            Self::End { id, reason, preview } => end(client, &id, reason, preview).await,
        }
    }
}

impl List {
    async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { mut path, kind, owner, time } = self;
        path.resolve(client).await?;
        let filter = NodeFilter { node_id: path.node.clone(), ..NodeFilter::default() };
        let rows: Vec<Answer<ListedPermit>> =
            client.list(&route("/permits"), &filter, None).await?;
        let ends = rows.iter().map(|row| &row.body.permit.paths).map(|it| [&it.source, &it.target]);
        path.resolve_rows(client, ends).await?;
        let has_any = !rows.is_empty();
        let (permits, json) = keep(rows, |ListedPermit { permit, .. }| {
            path.overlaps(&permit.paths)
                && is_any_or(kind, permit.kind)
                && is_by(owner.as_deref(), &permit.owner)
                && time.admits(permit.created_at)
        });
        let of = path.node.map(|node| format!(" from or to {node}")).unwrap_or_default();
        let lines = match permits.is_empty() {
            true if has_any => vec![NO_MATCH.into()],
            true => vec![format!("No permits{of}. `smm link add SOURCE TARGET PORT` gives one.")],
            false => permit_table(&permits),
        };
        Ok(Report::new(json, lines))
    }
}

async fn end(
    client: &Client,
    id: &str,
    reason: Option<String>,
    preview: DryRun,
) -> Result<Report, Failure> {
    let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
    let path = route(&format!("/permits/{id}/end"));
    if let Some(report) = preview.report(client, &path, &request).await? {
        return Ok(report);
    }
    let Answer::<LinkChanges> { body, json } = client.post(&path, &request).await?;
    let mut lines =
        vec![match !body.changed && body.changed_ids.is_empty() && body.held_links == 0 {
            true => format!("permit {id} had already ended; nothing changed"),
            false if id.starts_with("file:") => {
                format!("permit {id} is blocked, until `smm link release`")
            }
            false => format!("permit {id} has ended"),
        }];
    let (ends, now) = (ends(client, &body.links).await, Time::now());
    lines.extend(sentences(&body.links, |link: &Link| match link.desired_state {
        DesiredState::Active => format!("is still {}", open_state(link, &ends, now)),
        DesiredState::Disabled => "is closed".into(),
    }));
    Ok(Report { warnings: body.warnings, ..Report::new(json, lines) })
}

/// It becomes part of an address, where other characters would change the route.
fn permit_id(text: &str) -> Result<String, Invalid> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, ':' | '-' | '*');
    match !text.is_empty() && text.chars().all(is_plain) {
        true => Ok(text.to_ascii_lowercase()),
        false => Err(Invalid::new("permit id", text, "copy it from `smm permit list`")),
    }
}

#[cfg(test)]
mod tests {
    use super::permit_id;

    #[test]
    fn an_id_cannot_name_another_route() {
        assert_eq!(permit_id("file:Web-1:db:tcp:22").as_deref(), Ok("file:web-1:db:tcp:22"));
        for bad in ["", "..", "a/b", "a?b", "a#b", "a b"] {
            assert!(permit_id(bad).is_err(), "{bad}");
        }
    }
}
