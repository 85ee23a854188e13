use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use serde::{Deserialize, Serialize};
use smm_api::{ApplyPlan, EntryKind, Plan, PlanAction, PlanApplied, Proposal, Rollout};
use smm_client::terminal::{Failure, Report, count, print_lines};
use smm_client::{Answer, Client};
use smm_model::access::Fleet;
use smm_orders::template::Purpose;
use uuid::Uuid;

use super::{revisions, words};
use crate::file::File;
use crate::orders::rollout::Options;
use crate::preview::{self, Consent};
use crate::routes::route;
use crate::{fleet, progress};

const DIFFERS: u8 = 2;
const FORMAT: u32 = 1;

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["file", "revision"])))]
pub struct MakePlan {
    /// The policy file, or - for standard input
    file: Option<PathBuf>,
    /// The file of an earlier revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    /// Save the plan, for `smm apply`
    #[arg(long, value_name = "PLAN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    others: Others,
    /// Exit 2 if an apply would change anything
    #[arg(long)]
    detailed_exitcode: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["file", "revision"])))]
pub struct Apply {
    /// A policy file, a saved plan, or - for standard input
    #[arg(value_name = "FILE|PLAN")]
    file: Option<PathBuf>,
    /// The file of an earlier revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    others: Others,
    #[command(flatten)]
    consent: Consent,
    /// Why, for the history and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    options: Options,
}

/// What becomes of the permits that are not the file's.
#[derive(Args, Clone, Copy)]
struct Others {
    /// End the operators' permits on the Links that the file names
    #[arg(long)]
    adopt: bool,
    /// End the permits on the Links that the file does not name, and remove the grants that are in no file
    #[arg(long)]
    prune: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    smm_plan: u32,
    proposal: Proposal,
    plan: Plan,
}

impl MakePlan {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let (proposal, Answer { body: plan, json }) =
            propose(client, read(client, self.file.as_deref(), self.revision).await?, self.others)
                .await?;
        let mut report = Report {
            warnings: plan.warnings.clone(),
            ..Report::new(json, describe(client, &plan).await)
        };
        report.status = if self.detailed_exitcode && plan.has_changes() { DIFFERS } else { 0 };
        if let Some(out) = self.out {
            save(&out, &Saved { smm_plan: FORMAT, proposal, plan })?;
            report.notes.push(format!("`smm apply {}` carries out exactly this.", out.display()));
        }
        Ok(report)
    }
}

impl Apply {
    pub async fn run(self, client: &Client, json: bool) -> Result<Report, Failure> {
        let file = read(client, self.file.as_deref(), self.revision).await?;
        let rollout =
            Some(self.options.read(Purpose::Apply)?).filter(|it| *it != Rollout::default());
        // Whoever saved a plan has seen it.
        let (proposal, plan, yes) = match saved(&file)? {
            Some(Saved { proposal, plan, .. }) => {
                self.others.require_in(&proposal)?;
                let today = client.post(&route("/policy/plan"), &proposal).await?;
                (proposal, with_remarks_of(today, plan), true)
            }
            None => propose(client, file, self.others)
                .await
                .map(|(it, plan)| (it, plan.body, self.consent.yes))?,
        };
        if !json && !self.consent.preview.dry_run {
            print_lines(&describe(client, &plan).await)?;
        }
        let deeds = losses(&plan);
        if !yes && !deeds.is_empty() && !self.consent.preview.dry_run {
            preview::confirm(client, &deeds.join(" and "))?;
        }
        // Of what was shown, so that a plan that was edited is refused.
        let digest = plan.computed_digest();
        let request = ApplyPlan {
            proposal,
            revision: plan.revision,
            digest,
            rollout,
            reason: self.reason,
            idempotency_key: Uuid::new_v4(),
        };
        let path = route("/policy/apply");
        if let Some(report) = self.consent.preview.report(client, &path, &request).await? {
            return Ok(Report { warnings: plan.warnings, ..report });
        }
        let (opens, closes) = (plan.count(PlanAction::Open), plan.count(PlanAction::Close));
        let doing = format!("applying: {} to open, {closes} to close", count(opens, "Link"));
        let Answer::<PlanApplied> { body, json: applied } =
            progress::during(doing, client.post(&path, &request)).await?;
        if let Some(order) = body.order {
            let mut report = self.options.attend(client, order, applied, json).await?;
            report.warnings.extend(plan.warnings);
            return Ok(report.changed(body.changed));
        }
        let line = format!("revision={} changed={}", body.revision, body.changed);
        Ok(Report { warnings: plan.warnings, ..Report::new(applied, vec![line]) })
    }
}

impl Others {
    fn require_in(self, saved: &Proposal) -> Result<(), Failure> {
        let lacking =
            [("--adopt", self.adopt && !saved.adopt), ("--prune", self.prune && !saved.prune)];
        match lacking.into_iter().find(|(_, lacks)| *lacks) {
            Some((option, _)) => {
                Err(Failure::usage(format!("this plan was made without {option}"))
                    .hint("make it again with that"))
            }
            None => Ok(()),
        }
    }
}

async fn read(
    client: &Client,
    path: Option<&Path>,
    revision: Option<u64>,
) -> Result<File, Failure> {
    match (path, revision.unwrap_or_default()) {
        (Some(path), _) => File::read(path),
        (None, number) => {
            let text = revisions::fetch(client, number).await?.body.file.unwrap_or_default();
            Ok(File { name: format!("revision {number}"), text })
        }
    }
}

/// A saved plan's deeds stay as they were reviewed. What it only remarks on may have changed since.
fn with_remarks_of(today: Plan, saved: Plan) -> Plan {
    let Plan { left, warnings, unnamed_permits, unnamed_grants, .. } = today;
    match saved.prune {
        true => Plan { left, warnings, ..saved },
        false => Plan { left, warnings, unnamed_permits, unnamed_grants, ..saved },
    }
}

/// The nodes' tags serve only to shorten it.
async fn describe(client: &Client, plan: &Plan) -> Vec<String> {
    let fleet = match plan.selectors.is_empty() {
        true => Fleet::default(),
        false => fleet::fetch(client).await.unwrap_or_default(),
    };
    words::plan(plan, &fleet)
}

/// What the user is asked about.
fn losses(plan: &Plan) -> Vec<String> {
    let pruned = |number| if plan.prune { number } else { 0 };
    let entries = |kind, action| {
        plan.entries.iter().filter(|it| (it.kind, it.action) == (kind, action)).count()
    };
    let all = [
        ("close", plan.count(PlanAction::Close), "Link"),
        ("end", pruned(plan.unnamed_permits.len()), "permit"),
        (
            "remove",
            pruned(plan.unnamed_grants.len()) + entries(EntryKind::Grant, PlanAction::Close),
            "grant",
        ),
        ("add", entries(EntryKind::Never, PlanAction::Open), "never rule"),
        ("lift", entries(EntryKind::Never, PlanAction::Close), "never rule"),
    ];
    let some = all.into_iter().filter(|(_, number, _)| *number > 0);
    let dropped = plan.selectors.iter().filter(|it| it.action == PlanAction::Close).count();
    let dropped = (dropped > 0).then(|| format!("drop {} with a tag or *", count(dropped, "path")));
    some.map(|(verb, number, noun)| format!("{verb} {}", count(number, noun)))
        .chain(dropped)
        .collect()
}

async fn propose(
    client: &Client,
    file: File,
    Others { adopt, prune }: Others,
) -> Result<(Proposal, Answer<Plan>), Failure> {
    if saved(&file)?.is_some() {
        return Err(Failure::new(format!("{} is a saved plan, not a policy file", file.name)));
    }
    file.policy()?;
    let proposal = Proposal { file: file.text, adopt, prune };
    let path = route("/policy/plan");
    let plan = progress::during("planning".into(), client.post(&path, &proposal)).await?;
    Ok((proposal, plan))
}

fn saved(file: &File) -> Result<Option<Saved>, Failure> {
    let start: String = file.text.chars().filter(|c| !c.is_whitespace()).take(10).collect();
    if start != "{\"smmPlan\"" {
        return Ok(None);
    }
    let refuse =
        |cause: String| Failure::new(format!("{} {cause}", file.name)).hint("make the plan again");
    match serde_json::from_str::<Saved>(&file.text) {
        Ok(saved) if saved.smm_plan == FORMAT => Ok(Some(saved)),
        Ok(_) => Err(refuse("is a plan from a newer smm".into())),
        Err(cause) => Err(refuse(format!("is a damaged plan: {cause}"))),
    }
}

/// `--out policy.yaml` is an easy slip, and must not cost the file.
fn save(path: &Path, plan: &Saved) -> Result<(), Failure> {
    let existing = path.is_file().then(|| File::read(path)).transpose()?;
    if existing.is_some_and(|file| !file.text.is_empty() && matches!(saved(&file), Ok(None))) {
        return Err(Failure::new(format!(
            "{} exists and is no plan, so it was not replaced",
            path.display()
        )));
    }
    let text = serde_json::to_string_pretty(plan).map_err(std::io::Error::from);
    let written = text.and_then(|text| std::fs::write(path, text + "\n"));
    written.map_err(|cause| Failure::new(format!("cannot write {}: {cause}", path.display())))
}
