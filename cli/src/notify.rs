//! `smm notify`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use smm_api::{
    AddNotificationTarget, MAX_WEBHOOK_URL, MessageFormat, Mutation, NotificationTarget,
    NotificationTargetAdded, NotificationTargetRemoved,
};
use smm_client::terminal::{Failure, Report, count, table};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use smm_model::text::without_bom;
use uuid::Uuid;

use crate::filters::one_of;
use crate::preview::DryRun;
use crate::routes::route;
use crate::words::{ago, listed};

#[derive(Subcommand)]
pub enum Command {
    /// Add a target, and print the secret that signs its messages; it is shown only now
    Add(Add),
    /// List the targets, with their failures
    List,
    /// Send a target a test message, and exit 1 if it does not get through
    Test(Named),
    /// Stop notifying a target
    Remove(Named),
}

#[derive(Args)]
#[command(group(ArgGroup::new("webhook").required(true)))]
pub struct Add {
    #[command(flatten)]
    named: Named,
    /// The webhook: https://, or http:// on the hub's loopback
    #[arg(long, group = "webhook")]
    url: Option<String>,
    /// Read the URL from this file, or from stdin for -, so that other users cannot see it
    #[arg(long, value_name = "PATH", group = "webhook")]
    url_file: Option<PathBuf>,
    /// The events, with commas between: request.pending, a family such as 'node.*', or '*'
    #[arg(long, required = true, value_name = "EVENTS", value_delimiter = ',')]
    on: Vec<String>,
    /// standard has the event and a text for Slack; slack has the text alone
    #[arg(long, default_value_t, ignore_case = true)]
    #[arg(value_parser = one_of(&[MessageFormat::Standard, MessageFormat::Slack]))]
    format: MessageFormat,
}

#[derive(Args)]
pub struct Named {
    /// The target's name
    #[arg(value_parser = NodeId::from_name)]
    name: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List => list(client).await,
            Self::Test(named) => test(client, named).await,
            Self::Remove(named) => remove(client, named).await,
        }
    }
}

impl Add {
    async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { named: Named { name, reason, preview }, url, url_file, on, format } = self;
        let url = url_file.map(|path| read_url(&path)).transpose()?.or(url).unwrap_or_default();
        let (path, idempotency_key) = (route("/notifications"), Uuid::new_v4());
        let request = AddNotificationTarget { name, url, on, format, reason, idempotency_key };
        if let Some(report) = preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NotificationTargetAdded> { body, json } = client.post(&path, &request).await?;
        let NotificationTarget { name, site, on, .. } = body.target;
        let notes = vec![
            format!("{name}, at {site}, is told of {}", listed(on).unwrap_or_default()),
            "  a receiver checks signatures with this secret, which is shown only now; Slack needs none"
                .into(),
            format!("  next: smm notify test {name}"),
        ];
        Ok(Report { notes, ..Report::new(json, vec![body.secret]) })
    }
}

async fn list(client: &Client) -> Result<Report, Failure> {
    let rows: Vec<Answer<NotificationTarget>> =
        client.list(&route("/notifications"), &(), None).await?;
    let header = ["NAME", "STATUS", "WAITING", "LOST", "DELIVERED", "SITE", "ON", "FAILURE"];
    let lines = match rows.is_empty() {
        true => {
            vec!["No targets. Add one with `smm notify add NAME --url URL --on EVENTS`.".into()]
        }
        false => table(&header, rows.iter().map(|it| row(&it.body))),
    };
    Ok(Report::new(Vec::from_iter(rows.into_iter().map(|it| it.json)), lines))
}

async fn test(client: &Client, Named { name, reason, preview }: Named) -> Result<Report, Failure> {
    let path = route(&format!("/notifications/{name}/test"));
    let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
    if let Some(report) = preview.report(client, &path, &request).await? {
        return Ok(report);
    }
    let Answer::<NotificationTarget> { json, .. } = client.post(&path, &request).await?;
    Ok(Report::new(json, vec![format!("{name} took the test message")]))
}

async fn remove(
    client: &Client,
    Named { name, reason, preview }: Named,
) -> Result<Report, Failure> {
    let path = route(&format!("/notifications/{name}/remove"));
    let request = Mutation { reason, idempotency_key: Uuid::new_v4() };
    if let Some(report) = preview.report(client, &path, &request).await? {
        return Ok(report);
    }
    let Answer::<NotificationTargetRemoved> { body, json } = client.post(&path, &request).await?;
    let mut report = Report::new(json, vec![format!("{name} is removed")]);
    let unsent = count(body.unsent as usize, "event");
    report.notes.extend((body.unsent > 0).then(|| format!("  it had yet to get {unsent}")));
    Ok(report)
}

fn row(target: &NotificationTarget) -> Vec<String> {
    let failure = target.failure.as_ref().map(|it| {
        let attempts = count(it.attempts as usize, "attempt");
        format!("{} ({attempts}, the first {})", it.cause, ago(it.since))
    });
    vec![
        target.name.to_string(),
        target.status.to_string(),
        target.waiting.to_string(),
        target.lost.to_string(),
        target.last_delivered_at.map_or("-".into(), ago),
        target.site.clone(),
        listed(&target.on).unwrap_or_default().replace(' ', ""),
        failure.unwrap_or_default(),
    ]
}

/// The error leaves the path out, which may be the URL by mistake.
fn read_url(path: &Path) -> Result<String, Failure> {
    let (mut text, most) = (String::new(), 2 * MAX_WEBHOOK_URL as u64);
    let read = match path == Path::new("-") {
        true => io::stdin().take(most).read_to_string(&mut text),
        false => File::open(path).and_then(|file| file.take(most).read_to_string(&mut text)),
    };
    read.map_err(|cause| Failure::new(format!("cannot read what --url-file names: {cause}")))?;
    Ok(without_bom(&text).trim().into())
}
