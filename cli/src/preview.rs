//! What a change would touch: for `--dry-run`, and before a question.

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use serde_json::json;
use smm_api::Preview;
use smm_client::terminal::{self, Failure, Report, note};
use smm_client::{Client, Error};

/// How many effects of each kind are shown.
const IN_A_QUESTION: usize = 8;
const IN_A_DRY_RUN: usize = 50;
/// A hub that is slow to list what would close must not hold up the closing.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Args, Clone, Copy)]
pub struct DryRun {
    /// List what this would touch, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The options of a command that asks first.
#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub preview: DryRun,
}

impl DryRun {
    /// The report to end with, if this is a dry run.
    pub async fn report(
        self,
        client: &Client,
        path: &str,
        request: &impl Serialize,
    ) -> Result<Option<Report>, Failure> {
        match self.dry_run {
            true => Ok(Some(report(fetch(client, path, request).await?))),
            false => Ok(None),
        }
    }
}

impl Consent {
    /// As [`DryRun::report`]. Otherwise it fails unless the user agrees to `action`.
    pub async fn review(
        self,
        client: &Client,
        action: &str,
        path: &str,
        request: &impl Serialize,
    ) -> Result<Option<Report>, Failure> {
        if self.preview.dry_run || self.yes {
            return self.preview.report(client, path, request).await;
        }
        if terminal::can_ask() {
            let preview = tokio::time::timeout(PATIENCE, fetch(client, path, request)).await;
            match preview.unwrap_or(Err(Error::TimedOut)) {
                Ok(preview) => lines(&preview, IN_A_QUESTION).iter().for_each(|it| note(it)),
                Err(error) if dooms_the_change(&error) => return Err(error.into()),
                Err(error) => note(&format!("warning: cannot list what this would touch: {error}")),
            }
        }
        confirm(client, action).map(|()| None)
    }
}

/// Asks whether to do `action`, and names the hub.
pub fn confirm(client: &Client, action: &str) -> Result<(), Failure> {
    terminal::confirm(&format!("{action}, on {}", client.whereabouts()), false).map_err(|failure| {
        match terminal::can_ask() {
            true => failure,
            false => failure.hint("--dry-run lists what it would touch"),
        }
    })
}

pub async fn fetch(
    client: &Client,
    path: &str,
    request: &impl Serialize,
) -> Result<Preview, Error> {
    client.post(&format!("{path}/preview"), request).await
}

pub fn report(preview: Preview) -> Report {
    let mut json = json!(preview);
    json["dryRun"] = true.into();
    let notes = vec!["This was a dry run; nothing changed.".into()];
    Report { notes, ..Report::new(json, lines(&preview, IN_A_DRY_RUN)) }
}

/// A hub whose database has failed can still close Links, and an older hub has no previews.
fn dooms_the_change(error: &Error) -> bool {
    match error {
        Error::Problem(answer) => answer.body.status < 500 && !error.is("unknown-route"),
        Error::TimedOut | Error::Broken(_) | Error::Unreadable(_) => false,
        _ => true,
    }
}

fn lines(Preview { changed, effects, .. }: &Preview, most: usize) -> Vec<String> {
    if effects.is_empty() {
        let what = if *changed { "touch no Link, permit or grant" } else { "change nothing" };
        return vec![format!("This would {what}.")];
    }
    let mut lines = vec!["This would:".into()];
    for alike in effects.chunk_by(|a, b| a.kind == b.kind) {
        lines.extend(alike.iter().take(most).map(|effect| format!("  {}", effect.text)));
        if alike.len() > most {
            let rest = alike.len() - most;
            lines.push(format!("    and {rest} more like these, which --dry-run --json lists"));
        }
    }
    lines
}
