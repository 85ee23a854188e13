//! `smm policy`, `smm plan` and `smm apply`

mod apply;
mod revisions;
mod words;

pub use apply::{Apply, MakePlan};

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;
use smm_api::{Link, LinkFilter};
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::DesiredState;
use smm_policy::export;

use crate::file::File;
use crate::filters::ByTime;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// Check a file and run its tests, with no hub
    Check {
        /// The policy file, or - for standard input
        file: PathBuf,
    },
    /// List the revisions, newest first
    History {
        /// Only those that this operator applied
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        #[command(flatten)]
        time: ByTime,
    },
    /// Print the file of a revision
    Show {
        /// Its number, as `smm policy history` prints it
        revision: u64,
    },
    /// Print today's permanent Links as a file
    Export,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Check { file } => check(&file),
            Self::History { by, time } => revisions::history(client, by, time).await,
            Self::Show { revision } => {
                let Answer { body, json } = revisions::fetch(client, revision).await?;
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
    let warnings = doubts.collect();
    let json = json!({"layers": policy.layers, "links": Vec::from_iter(policy.links.keys()), "tests": tests});
    Ok(Report { warnings, ..Report::new(json, lines) })
}
