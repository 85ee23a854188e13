//! `smm policy`, `smm plan` and `smm apply`

mod apply;
pub mod file;
mod words;

pub use apply::{Apply, MakePlan};

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use smm_api::{Link, LinkFilter, Revision};
use smm_client::terminal::{Failure, Report, count, table};
use smm_client::{Answer, Client};
use smm_model::DesiredState;
use smm_policy::export;

use self::file::File;
use crate::route;

#[derive(Subcommand)]
pub enum Command {
    /// Check a file and run its tests, with no hub
    Check {
        /// The policy file, or - for standard input
        file: PathBuf,
    },
    /// List the revisions, newest first
    History,
    /// Print the file of a revision
    Show { revision: u64 },
    /// Print today's permanent Links as a file
    Export,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Check { file } => check(&file),
            Self::History => history(client).await,
            Self::Show { revision } => {
                let Answer { body, json } = fetch(client, revision).await?;
                let text = smm_model::text::without_bom(body.file.as_deref().unwrap_or_default());
                Ok(Report::new(json, text.lines().map(|line| line.replace('\t', " ")).collect()))
            }
            Self::Export => {
                let filter = LinkFilter {
                    history: Some(false),
                    desired_state: Some(DesiredState::Active),
                    ..LinkFilter::default()
                };
                let links: Vec<Link> = client.list(&route("/links"), &filter, None).await?;
                let permanent = links.into_iter().filter(|link| link.expires_at.is_none());
                let links = permanent.map(|link| link.key().map(|key| (key, link.reason)));
                let lines = export::lines(&links.collect::<Result<Vec<_>, _>>()?);
                Ok(Report::new(json!({"file": lines.join("\n") + "\n"}), lines))
            }
        }
    }
}

pub fn check(path: &Path) -> Result<Report, Failure> {
    let file = File::read(path)?;
    let policy = file.policy()?;
    let (links, tests) = (policy.links.len(), policy.count_tests());
    let mut lines = words::layers(&policy.layers);
    lines.push(format!(
        "{} is valid: {}, {} passed",
        file.name,
        count(links, "Link"),
        count(tests, "test")
    ));
    let doubts = policy.doubtful_names().into_iter().map(|fault| file.locate(&fault));
    let warnings = policy.warnings.iter().cloned().chain(doubts).collect();
    let json = json!({"layers": policy.layers, "links": Vec::from_iter(policy.links.keys()), "tests": tests});
    Ok(Report { warnings, ..Report::new(json, lines) })
}

async fn fetch(client: &Client, revision: u64) -> Result<Answer<Revision>, Failure> {
    Ok(client.get(&route(&format!("/policy/revisions/{revision}")), &()).await?)
}

async fn history(client: &Client) -> Result<Report, Failure> {
    let Answer::<Vec<Revision>> { body, json } =
        client.get(&route("/policy/revisions"), &()).await?;
    if body.is_empty() {
        return Ok(Report::new(
            json,
            vec!["No revisions. `smm apply FILE` makes the first.".into()],
        ));
    }
    let row = |it: Revision| {
        let [opened, adopted, closed] = [it.opened, it.adopted, it.closed].map(|n| n.to_string());
        vec![
            it.number.to_string(),
            format!("{:.0}", it.applied_at),
            it.applied_by,
            opened,
            adopted,
            closed,
            it.reason,
        ]
    };
    let header = ["REVISION", "APPLIED", "BY", "OPENED", "ADOPTED", "CLOSED", "REASON"];
    Ok(Report::new(json, table(&header, body.into_iter().map(row))))
}
