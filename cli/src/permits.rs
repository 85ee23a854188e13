//! `smm permit`

use clap::Subcommand;
use smm_api::{Link, LinkChanges, ListedPermit, Mutation, NodeFilter};
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};
use smm_model::{DesiredState, Invalid, NodeId, Time};
use uuid::Uuid;

use crate::grounds::permit_table;
use crate::links::{ends, open_state, sentences};
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// List the permits of operators, jobs and the policy file
    List {
        /// Only those from or to this node
        #[arg(long, value_name = "NAME", value_parser = NodeId::from_name)]
        node: Option<NodeId>,
    },
    /// End one permit, and leave the Link to any others
    End {
        /// As `smm permit list` prints it
        #[arg(value_parser = permit_id)]
        id: String,
        /// Why, for the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::List { node } => list(client, node).await,
            Self::End { id, reason } => end(client, &id, reason).await,
        }
    }
}

async fn list(client: &Client, node_id: Option<NodeId>) -> Result<Report, Failure> {
    let of = node_id.as_ref().map(|node| format!(" from or to {node}")).unwrap_or_default();
    let filter = NodeFilter { node_id, ..NodeFilter::default() };
    let rows: Vec<Answer<ListedPermit>> = client.list(&route("/permits"), &filter, None).await?;
    let (permits, json): (Vec<_>, Vec<_>) = rows.into_iter().map(|it| (it.body, it.json)).unzip();
    let lines = match permits.is_empty() {
        true => vec![format!("No permits{of}. `smm link add SOURCE TARGET PORT` gives one.")],
        false => permit_table(&permits),
    };
    Ok(Report::new(json, lines))
}

async fn end(client: &Client, id: &str, reason: Option<String>) -> Result<Report, Failure> {
    let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
    let Answer::<LinkChanges> { body, json } =
        client.post(&route(&format!("/permits/{id}/end")), &request).await?;
    let mut lines = vec![match body.changed_ids.is_empty() && body.held_links == 0 {
        true => format!("permit {id} had already ended; nothing changed"),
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
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, ':' | '-');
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
