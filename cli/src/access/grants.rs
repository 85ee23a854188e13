use std::time::Duration;

use clap::Subcommand;
use serde_json::json;
use smm_api::{AddGrant, Grant, GrantChanged, LinkFilter, Mutation};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};
use smm_model::LinkKey;
use uuid::Uuid;

use crate::path::Path;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// Approve a node's requests for one Link from now on
    Add {
        #[command(flatten)]
        path: Path,
        /// The most time that one request gets
        #[arg(long, value_name = "DURATION")]
        max: Lifetime,
        /// The group on the source whose members may use it [default: root alone]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        /// Why, for the list and the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the grants
    List,
    /// Resume a grant that a disable has suspended
    Resume(Path),
    /// Remove a grant, and end the access that it gave
    Remove(Path),
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let idempotency_key = Uuid::new_v4();
        let mutation = Mutation { reason: None, idempotency_key };
        match self {
            Self::List => list(client).await,
            Self::Add { path, max, group, reason } => {
                let key = path.key()?;
                let body = AddGrant {
                    source_node_id: key.source().clone(),
                    target_node_id: key.target().clone(),
                    protocol: key.protocol(),
                    port: key.port(),
                    max_seconds: max.seconds(),
                    group,
                    reason,
                    idempotency_key,
                };
                standing(client.post(&route("/grants"), &body).await?)
            }
            Self::Resume(path) => {
                let key = path.key()?;
                let missing = || {
                    Failure::new(format!("there is no grant for {key}"))
                        .hint("`smm grant list` shows them all")
                };
                let id = find(&all(client).await?, &key).ok_or_else(missing)?;
                standing(client.post(&route(&format!("/grants/{id}/resume")), &mutation).await?)
            }
            Self::Remove(path) => {
                let key = path.key()?;
                let grants = all(client).await?;
                let Some(id) = find(&grants, &key) else {
                    require_ends(client, &key).await?;
                    let line = format!("there is no grant for {key}; nothing changed");
                    let report = Report::new(json!({"changed": false}), vec![line]);
                    return Ok(Report { warnings: near(&grants, &key), ..report });
                };
                let json: serde_json::Value =
                    client.post(&route(&format!("/grants/{id}/remove")), &mutation).await?;
                Ok(Report::new(
                    json,
                    vec![format!("the grant for {key} is removed, with the access that it gave")],
                ))
            }
        }
    }
}

fn standing(
    Answer { body: GrantChanged { grant, changed }, json }: Answer<GrantChanged>,
) -> Result<Report, Failure> {
    let (key, same) = (grant.key()?, if changed { "" } else { "; nothing changed" });
    let line =
        format!("{key} is granted to {}, for up to {} at a time{same}", grant.whom(), most(&grant));
    let mut report = Report::new(json, vec![line]);
    report.warnings.extend(grant.suspended_by.map(|operator| {
        format!("{operator} suspended it, until `smm grant resume {}`", key.operands())
    }));
    Ok(report)
}

async fn list(client: &Client) -> Result<Report, Failure> {
    let rows: Vec<Answer<Grant>> = client.list(&route("/grants"), &(), None).await?;
    let (grants, json): (Vec<_>, Vec<_>) = rows.into_iter().map(|row| (row.body, row.json)).unzip();
    if grants.is_empty() {
        let line =
            "No grants. Add one with `smm grant add SOURCE TARGET PORT --max 1h --group NAME`.";
        return Ok(Report::new(json, vec![line.into()]));
    }
    let row = |grant: &Grant| {
        vec![
            grant.source_node_id.to_string(),
            grant.target_node_id.to_string(),
            format!("{}/{}", grant.protocol, grant.port),
            grant.whom(),
            most(grant),
            grant
                .suspended_by
                .as_ref()
                .map_or("active".into(), |operator| format!("suspended by {operator}")),
            grant.reason.clone(),
        ]
    };
    Ok(Report::new(
        json,
        table(
            &["SOURCE", "TARGET", "PORT", "TO", "MAX", "STATE", "REASON"],
            grants.iter().map(row),
        ),
    ))
}

async fn all(client: &Client) -> Result<Vec<Grant>, Failure> {
    Ok(client.list(&route("/grants"), &(), None).await?)
}

/// Control refuses a filter that names a node which it has never had.
async fn require_ends(client: &Client, key: &LinkKey) -> Result<(), Failure> {
    let filter = LinkFilter {
        source_node_id: Some(key.source().clone()),
        target_node_id: Some(key.target().clone()),
        history: Some(false),
        limit: Some(1),
        ..LinkFilter::default()
    };
    Ok(client.get::<serde_json::Value>(&route("/links"), &filter).await.map(drop)?)
}

fn find(grants: &[Grant], key: &LinkKey) -> Option<Uuid> {
    grants.iter().find(|grant| grant.key().as_ref() == Ok(key)).map(|grant| grant.id)
}

/// A removal that misses by a slip must not leave the operator thinking that the access is gone.
fn near(grants: &[Grant], missed: &LinkKey) -> Vec<String> {
    let keys = grants.iter().filter_map(|grant| grant.key().ok());
    let is_near = |key: &LinkKey| {
        let ends = [missed.source(), missed.target()].map(|node| key.touches(node));
        ends == [true; 2] || ends.contains(&true) && key.port() == missed.port()
    };
    keys.filter(is_near).take(8).map(|key| format!("the grant for {key} stands")).collect()
}

fn most(grant: &Grant) -> String {
    roughly(Duration::from_secs(grant.max_seconds))
}
