//! `smm ca`

use clap::{Args, Subcommand};
use smm_api::{CaChanged, CaStatus, CertificateHolder, FinishRotation, Mutation, Role};
use smm_client::terminal::{Failure, Report, fields, table};
use smm_client::{Answer, Client};
use uuid::Uuid;

use crate::preview::Consent;
use crate::routes::route;
use crate::words::{listed, names};

#[derive(Subcommand)]
pub enum Command {
    /// Show the CA and, during a rotation, who has yet to move
    Status {
        /// Print only the CA's certificate
        #[arg(long)]
        pem: bool,
    },
    /// Make a new CA, to which nodes and logins move by themselves; asks first
    Rotate(Step),
    /// End a rotation, and refuse the old CA's certificates from now on; asks first
    Finish {
        /// Lock out those who have yet to move
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        step: Step,
    },
}

#[derive(Args)]
pub struct Step {
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Status { pem } => status(client, pem).await,
            Self::Rotate(step) => rotate(client, step).await,
            Self::Finish { force, step } => finish(client, force, step).await,
        }
    }
}

async fn status(client: &Client, pem: bool) -> Result<Report, Failure> {
    let Answer::<CaStatus> { body: ca, json } = client.get(&route("/ca"), &()).await?;
    if pem {
        return Ok(Report::new(json, ca.certificate_pem.lines().map(String::from).collect()));
    }
    let progress = ca.rotation.as_ref().map(|it| match it.waiting.len() {
        0 => "all have moved; next: smm ca finish".into(),
        waiting => format!("{} of {} have moved", it.moved, it.moved + waiting),
    });
    let mut lines = fields([
        ("CA", Some(ca.fingerprint)),
        ("Since", ca.rotated_at.map(|at| format!("{at:.0}"))),
        (
            "Old CA",
            ca.rotation.as_ref().map(|it| format!("{}, still accepted", it.old_fingerprint)),
        ),
        ("Rotation", progress.or(Some("none is under way".into()))),
        ("Older keys", names(&ca.old_keys)),
    ]);
    if let Some(rotation) = ca.rotation.filter(|it| !it.waiting.is_empty()) {
        lines.push(String::new());
        lines.extend(table(&["YET TO MOVE", "ENDS", "MOVES"], rotation.waiting.iter().map(row)));
    }
    Ok(Report::new(json, lines))
}

async fn rotate(client: &Client, Step { reason, consent }: Step) -> Result<Report, Failure> {
    let (path, request) =
        (route("/ca/rotate"), Mutation { reason, idempotency_key: Uuid::new_v4() });
    if let Some(report) = consent.review(client, "rotate the CA", &path, &request).await? {
        return Ok(report);
    }
    let Answer::<CaChanged> { body, json } = client.post(&path, &request).await?;
    let line = match body.changed {
        true => format!("the new CA is {}", body.ca.fingerprint),
        false => "a rotation is already under way; nothing changed".into(),
    };
    let notes = vec![
        "  on the hub, make a backup now: sudo smm-control backup".into(),
        "  `smm ca status` shows who has yet to move, and `smm ca finish` ends the old CA".into(),
    ];
    Ok(Report { notes, ..Report::new(json, vec![line]) })
}

async fn finish(
    client: &Client,
    force: bool,
    Step { reason, consent }: Step,
) -> Result<Report, Failure> {
    let path = route("/ca/finish");
    let request = FinishRotation { force, reason, idempotency_key: Uuid::new_v4() };
    if let Some(report) = consent.review(client, "end the old CA", &path, &request).await? {
        return Ok(report);
    }
    let Answer::<CaChanged> { body, json } = client.post(&path, &request).await?;
    if !body.changed {
        return Ok(Report::new(json, vec!["no rotation is under way; nothing changed".into()]));
    }
    let mut report = Report::new(json, vec!["the old CA's certificates are refused".into()]);
    report.lines.extend(listed(&body.locked_out).map(|all| format!("locked out: {all}")));
    report.notes.push("  on the hub, make a backup now: sudo smm-control backup".into());
    report.notes.extend(names(&body.ca.old_keys).map(|keys| {
        format!("  these older keys still work; replace them if the old CA was stolen: {keys}")
    }));
    Ok(report)
}

fn row(holder: &CertificateHolder) -> Vec<String> {
    let how = match holder.role {
        Role::Agent => "at its next report",
        _ => "at its next smm command, or call to /api/v1/renew",
    };
    let end = holder.expires_at.map_or("-".into(), |end| format!("{end:.0}"));
    vec![holder.to_string(), end, how.into()]
}
