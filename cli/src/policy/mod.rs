//! `smm policy`, `smm plan` and `smm apply`

mod apply;
mod export;
mod revisions;
mod words;

pub use apply::{Apply, MakePlan};

use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde_json::json;

use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};

use crate::file::File;
use crate::filters::ByTime;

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
    /// Print today's permanent permits, grants and never rules as a file, less the named files and what is disabled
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
            Self::Export => export::run(client).await,
        }
    }
}

pub fn check(path: &Path) -> Result<Report, Failure> {
    let file = File::read(path)?;
    let policy = file.policy()?;
    let (links, tests) = (policy.links.len(), policy.count_tests());
    let mut lines = words::layers(&policy.layers);
    let selected = match policy.patterns.len() {
        0 => String::new(),
        number => format!(" and {} with a tag or *", count(number, "path")),
    };
    let direct = Vec::from_iter(policy.direct_paths());
    let more = [
        (policy.standing.grants.len(), "grant"),
        (policy.standing.never.len(), "never rule"),
        (direct.len(), "direct path"),
    ];
    let more = String::from_iter(
        more.iter().filter(|it| it.0 > 0).map(|it| format!(", {}", count(it.0, it.1))),
    );
    lines.push(format!(
        "{} is valid: {}{selected}{more}, {} passed",
        file.name,
        count(links, "Link"),
        count(tests, "test")
    ));
    let doubts = policy.doubtful_names().into_iter().map(|fault| file.locate(&fault));
    let warnings = doubts.collect();
    let later =
        "Tests that depend on which nodes have a tag are judged by `smm plan`, which asks the hub.";
    let notes = Vec::from_iter(policy.tests_need_fleet().then(|| later.into()));
    let json = json!({
        "layers": policy.layers, "links": Vec::from_iter(policy.links.keys()),
        "selectors": Vec::from_iter(policy.patterns.keys()), "tests": tests, "name": policy.name,
        "grants": policy.standing.grants.len(), "never": Vec::from_iter(policy.standing.never.keys()),
        "direct": direct,
    });
    Ok(Report { notes, warnings, ..Report::new(json, lines) })
}
