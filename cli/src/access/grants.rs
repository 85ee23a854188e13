use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use smm_api::{AddGrant, Grant, GrantChanged, LinkFilter, Mutation, Preview};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};
use smm_model::access::{Paths, Pattern, Selector};
use uuid::Uuid;

use crate::filters::{ByPath, NO_MATCH, keep, require_nodes};
use crate::path::Paths as Operands;
use crate::preview::{self, DryRun};
use crate::routes::route;
use crate::words::{listed, service};

#[derive(Subcommand)]
pub enum Command {
    /// Approve a node's requests for these Links from now on
    Add {
        #[command(flatten)]
        path: Operands,
        /// The most time that one request gets
        #[arg(long, value_name = "DURATION")]
        max: Lifetime,
        /// The group on the source whose members may use it [default: root alone]
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        /// Have those requests go from node to node where that is possible
        #[arg(long)]
        direct: bool,
        /// Why, for the list and the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the grants
    List {
        #[command(flatten)]
        path: ByPath,
        /// Only the grants to this group
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        /// Only those that are suspended, wholly or in part
        #[arg(long)]
        suspended: bool,
    },
    /// Resume a Link's grants, which a disable or a node's replacement has suspended
    Resume(Which),
    /// Remove a Link's grants, and end the access that they gave
    Remove(Which),
}

#[derive(Args)]
pub struct Which {
    #[command(flatten)]
    path: Operands,
    /// Only the grant to this group [default: every grant of the Link]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Only the grant to root alone
    #[arg(long, conflicts_with = "group")]
    root: bool,
    #[command(flatten)]
    preview: DryRun,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::List { path, group, suspended } => list(client, path, group, suspended).await,
            Self::Add { path, max, group, direct, reason } => {
                let mut answers = Vec::new();
                for Pattern { source, target, service } in path.patterns()? {
                    let body = AddGrant {
                        source_node_id: source,
                        target_node_id: target,
                        protocol: service.protocol(),
                        port: service.port(),
                        max_seconds: max.seconds(),
                        group: group.clone(),
                        direct,
                        reason: reason.clone(),
                        idempotency_key: Uuid::new_v4(),
                    };
                    answers.push(client.post(&route("/grants"), &body).await?);
                }
                report(answers, standing)
            }
            Self::Resume(which) => which.resume(client).await,
            Self::Remove(which) => which.remove(client).await,
        }
    }
}

impl Which {
    async fn resume(self, client: &Client) -> Result<Report, Failure> {
        let (key, meant, others) = self.split(all(client).await?)?;
        if meant.is_empty() {
            let wider =
                others.iter().filter(|it| it.except.contains(&key)).flat_map(Grant::pattern);
            let hints = wider.map(|it| format!("it is a stopped part of a wider grant; `smm grant resume {}` resumes every part", it.operands()));
            let failure = hints.fold(Failure::new(self.missing(&key)), Failure::hint);
            return Err(failure.hint("`smm grant list` shows them all"));
        }
        if self.preview.dry_run {
            return preview_each(client, &meant, "resume").await;
        }
        report(change_each(client, &meant, "resume").await?, standing)
    }

    async fn remove(self, client: &Client) -> Result<Report, Failure> {
        let (key, meant, others) = self.split(all(client).await?)?;
        if meant.is_empty() {
            require_ends(client, &key).await?;
            let line = format!("{}; nothing changed", self.missing(&key));
            let report = Report::new(json!({"changed": false}), vec![line]);
            let report =
                if self.preview.dry_run { preview::report(Preview::default()) } else { report };
            return Ok(Report { warnings: near(&others, &key), ..report });
        }
        if self.preview.dry_run {
            return preview_each(client, &meant, "remove").await;
        }
        report(change_each(client, &meant, "remove").await?, |report, key, answer| {
            let whom = answer.grant.whom();
            report.lines.push(format!(
                "the grant for {key} to {whom} is removed, with the access that it gave"
            ));
        })
    }

    /// The first path that is named, the grants that are meant, and the others.
    fn split(&self, grants: Vec<Grant>) -> Result<(Pattern, Vec<Grant>, Vec<Grant>), Failure> {
        let keys = self.path.patterns()?;
        let is_any = self.group.is_none() && !self.root;
        let (meant, others) = grants.into_iter().partition(|it| {
            it.pattern().is_ok_and(|own| keys.contains(&own)) && (is_any || it.group == self.group)
        });
        Ok((keys[0].clone(), meant, others))
    }

    fn missing(&self, key: &Pattern) -> String {
        match &self.group {
            Some(group) => format!("there is no grant for {key} to the group {group}"),
            None if self.root => format!("there is no grant for {key} to root alone"),
            None => format!("there is no grant for {key}"),
        }
    }
}

async fn change_each(
    client: &Client,
    grants: &[Grant],
    verb: &str,
) -> Result<Vec<Answer<GrantChanged>>, Failure> {
    let mut answers = Vec::new();
    for Grant { id, .. } in grants {
        let request = Mutation { reason: None, idempotency_key: Uuid::new_v4() };
        answers.push(client.post(&route(&format!("/grants/{id}/{verb}")), &request).await?);
    }
    Ok(answers)
}

async fn preview_each(client: &Client, grants: &[Grant], verb: &str) -> Result<Report, Failure> {
    let mut all = Preview::default();
    for Grant { id, .. } in grants {
        let request = Mutation { reason: None, idempotency_key: Uuid::new_v4() };
        let one = preview::fetch(client, &route(&format!("/grants/{id}/{verb}")), &request).await?;
        all.changed |= one.changed;
        all.effects.extend(one.effects);
    }
    all.effects.sort_by_key(|effect| effect.kind);
    Ok(preview::report(all))
}

/// Its JSON is an object for one grant, and an array for several.
fn report(
    answers: Vec<Answer<GrantChanged>>,
    say: impl Fn(&mut Report, &Pattern, &GrantChanged),
) -> Result<Report, Failure> {
    let (mut report, mut objects) = (Report::default(), Vec::new());
    for Answer { body, json } in answers {
        say(&mut report, &body.grant.pattern()?, &body);
        objects.push(json);
    }
    report.json = <[Value; 1]>::try_from(objects).map_or_else(Value::from, |[one]| one);
    Ok(report)
}

fn standing(
    report: &mut Report,
    key: &Pattern,
    GrantChanged { grant, changed, replaced, warnings }: &GrantChanged,
) {
    let (whom, same) = (grant.whom(), if *changed { "" } else { "; nothing changed" });
    report.lines.push(format!(
        "{key} is granted to {whom}, for up to {} at a time{}{same}",
        most(grant),
        direct(grant)
    ));
    report.lines.extend(replaced.iter().map(|former| {
        let why =
            if former.reason.is_empty() { String::new() } else { format!(": {}", former.reason) };
        let kind = if former.direct { "direct grant" } else { "grant" };
        format!("  it replaces {}'s {kind} of up to {}{why}", former.created_by, most(former))
    }));
    if replaced.as_ref().is_some_and(|former| former.direct && !grant.direct) {
        report.warnings.push(format!(
            "the grant for {key} is no longer direct; add it with --direct to keep that"
        ));
    }
    report.warnings.extend_from_slice(warnings);
    report.warnings.extend(grant.suspended_by.iter().map(|operator| {
        format!("{operator} suspended it, until `smm grant resume {}`", key.operands())
    }));
    report.warnings.extend(listed(&grant.except).map(|parts| {
        format!("it approves nothing for {parts}, until `smm grant resume {}`", key.operands())
    }));
}

async fn list(
    client: &Client,
    mut path: ByPath,
    group: Option<String>,
    suspended: bool,
) -> Result<Report, Failure> {
    path.resolve(client).await?;
    let rows: Vec<Answer<Grant>> = client.list(&route("/grants"), &(), None).await?;
    let ends = rows.iter().map(|row| [&row.body.source_node_id, &row.body.target_node_id]);
    path.resolve_rows(client, ends).await?;
    let has_any = !rows.is_empty();
    let (grants, json) = keep(rows, |it| {
        it.pattern()
            .map(|it| Paths::from(&it))
            .is_ok_and(|it| path.touches(&it) && path.overlaps(&it))
            && (group.is_none() || group == it.group)
            && (!suspended || it.suspended_by.is_some() || !it.except.is_empty())
    });
    if grants.is_empty() && has_any {
        return Ok(Report::new(json, vec![NO_MATCH.into()]));
    }
    if grants.is_empty() {
        let line =
            "No grants. Add one with `smm grant add SOURCE TARGET PORT --max 1h --group NAME`.";
        return Ok(Report::new(json, vec![line.into()]));
    }
    let row = |grant: &Grant| {
        vec![
            grant.source_node_id.to_string(),
            grant.target_node_id.to_string(),
            service(grant.protocol, [grant.port]),
            grant.whom(),
            most(grant),
            state(grant),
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

async fn require_ends(client: &Client, key: &Pattern) -> Result<(), Failure> {
    let filter = LinkFilter {
        source_node_id: Some(key.source.clone()),
        target_node_id: Some(key.target.clone()),
        ..LinkFilter::default()
    };
    require_nodes(client, filter).await
}

/// A removal that misses by a slip must not leave the operator thinking that the access is gone.
fn near(grants: &[Grant], missed: &Pattern) -> Vec<String> {
    let keys = grants.iter().filter_map(|grant| Some((grant.pattern().ok()?, grant.whom())));
    let is_near = |(key, _): &(Pattern, String)| {
        let ends =
            [&missed.source, &missed.target].map(|end| [&key.source, &key.target].contains(&end));
        let may_meet =
            |a: &Selector, b: &Selector| a == b || a.node().is_none() || b.node().is_none();
        let may_cover =
            may_meet(&key.source, &missed.source) && may_meet(&key.target, &missed.target);
        let has_port = key.service.port() == missed.service.port()
            || key.service.overlap(missed.service).is_some();
        ends == [true; 2] || (ends.contains(&true) || may_cover) && has_port
    };
    keys.filter(is_near)
        .take(8)
        .map(|(key, whom)| format!("the grant for {key} to {whom} stands"))
        .collect()
}

fn state(grant: &Grant) -> String {
    let state = match (&grant.suspended_by, listed(&grant.except)) {
        (Some(operator), _) => format!("suspended by {operator}"),
        (None, Some(parts)) => format!("active, except {parts}"),
        (None, None) => "active".into(),
    };
    let file = grant.file.as_ref().map(|file| format!(", in the file {file}")).unwrap_or_default();
    let end = grant.ends_at.map(|end| format!(", until {end:.0}")).unwrap_or_default();
    format!("{state}{}{file}{end}", direct(grant))
}

fn direct(grant: &Grant) -> &'static str {
    if grant.direct { ", direct" } else { "" }
}

fn most(grant: &Grant) -> String {
    roughly(Duration::from_secs(grant.max_seconds))
}
