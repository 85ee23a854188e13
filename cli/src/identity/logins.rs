//! `smm device`

use clap::{Args, Subcommand};
use smm_api::{
    AddLogin, DeviceChanged, DeviceStatus, Invitation, Login, LoginRotated, MAX_PAGE, PageQuery,
    RevokeLogin, RotateLogin,
};
use smm_client::terminal::lifetime::Span;
use smm_client::terminal::{Failure, Report, operands, table};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use uuid::Uuid;

use super::codes::{Expires, hand_over};
use super::profile::Session;
use crate::preview::DryRun;
use crate::routes::route;
use crate::words::{ago, names};

#[derive(Subcommand)]
pub enum Device {
    /// Print a code for `smm login` on a further device
    Add {
        /// A name for the device, such as laptop
        #[arg(value_parser = operands::node)]
        label: NodeId,
        #[command(flatten)]
        expires: Expires,
        #[command(flatten)]
        common: Common,
    },
    /// List the devices that operators and automations are logged in on
    List {
        /// Only those of this operator or automation
        #[arg(long, value_name = "NAME", value_parser = operands::node)]
        operator: Option<NodeId>,
    },
    /// Print a code for a new login; the old one works on for a time, and then ends
    Rotate {
        /// The device [default: this one, or the operator's only one]
        #[arg(value_parser = operands::node)]
        label: Option<NodeId>,
        /// How long the old login works on, up to 30d [default: 1d]
        #[arg(long, value_name = "DURATION")]
        overlap: Option<Span<30>>,
        #[command(flatten)]
        expires: Expires,
        #[command(flatten)]
        common: Common,
    },
    /// End the login on one device at once, and leave the others
    Revoke {
        /// The device
        #[arg(value_parser = operands::node)]
        label: NodeId,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
pub struct Common {
    /// The operator or automation whose device it is [default: the one that is logged in here]
    #[arg(long, value_name = "NAME", value_parser = operands::node)]
    operator: Option<NodeId>,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

impl Device {
    pub async fn run(self, client: &Client, session: Option<&Session>) -> Result<Report, Failure> {
        let idempotency_key = Uuid::new_v4();
        match self {
            Self::List { operator } => list(client, operator).await,
            Self::Add { label, expires, common } => {
                let (name, code_seconds) = (common.name(session)?, expires.seconds());
                let request =
                    AddLogin { label, code_seconds, reason: common.reason, idempotency_key };
                add(client, &name, &request, common.preview).await
            }
            Self::Rotate { label, overlap, expires, common } => {
                let name = common.name(session)?;
                let request = RotateLogin {
                    label,
                    overlap_seconds: overlap.map(Span::seconds),
                    code_seconds: expires.seconds(),
                    reason: common.reason,
                    idempotency_key,
                };
                rotate(client, &name, &request, common.preview).await
            }
            Self::Revoke { label, common } => {
                let name = common.name(session)?;
                let request = RevokeLogin { label, reason: common.reason, idempotency_key };
                revoke(client, &name, &request, common.preview).await
            }
        }
    }
}

impl Common {
    fn name(&self, session: Option<&Session>) -> Result<NodeId, Failure> {
        self.operator.as_ref().or(session.map(|it| &it.device_id)).cloned().ok_or_else(|| {
            Failure::usage("the hub's socket needs no login, so you have no device here")
                .hint("say whose device it is with --operator NAME")
        })
    }
}

async fn add(
    client: &Client,
    name: &NodeId,
    request: &AddLogin,
    preview: DryRun,
) -> Result<Report, Failure> {
    let path = route(&format!("/devices/{name}/logins"));
    if let Some(report) = preview.report(client, &path, request).await? {
        return Ok(report);
    }
    let Answer::<Invitation> { body, json } = client.post(&path, request).await?;
    let mut report = Report::new(json, Vec::new()).changed(true);
    report.notes.push(format!("{name} may log in on {}, and its other logins stay", request.label));
    hand_over(&mut report, &body, "on that device, run `smm login`");
    Ok(report)
}

async fn rotate(
    client: &Client,
    name: &NodeId,
    request: &RotateLogin,
    preview: DryRun,
) -> Result<Report, Failure> {
    let path = route(&format!("/devices/{name}/logins/rotate"));
    if let Some(report) = preview.report(client, &path, request).await? {
        return Ok(report);
    }
    let Answer::<LoginRotated> { body, json } = client.post(&path, request).await?;
    let LoginRotated { label, old_ends_at, new_ends_by, invitation } = body;
    let mut report = Report::new(json, Vec::new()).changed(true);
    report.notes.push(format!(
        "the login of {name} on {label} ends at {old_ends_at:.0}, whether or not the code is used"
    ));
    report.notes.extend(new_ends_by.map(|end| {
        format!("  its lifetime is fixed, so the new one ends at {end:.0}; an admin can give a later end")
    }));
    hand_over(&mut report, &invitation, "on that device, run `smm login`");
    Ok(report)
}

async fn revoke(
    client: &Client,
    name: &NodeId,
    request: &RevokeLogin,
    preview: DryRun,
) -> Result<Report, Failure> {
    let path = route(&format!("/devices/{name}/logins/revoke"));
    if let Some(report) = preview.report(client, &path, request).await? {
        return Ok(report);
    }
    let Answer::<DeviceChanged> { body, json } = client.post(&path, request).await?;
    let state = if body.changed { "revoked" } else { "already revoked; nothing changed" };
    let mut lines = vec![format!("the login of {name} on {} is {state}", request.label)];
    if body.changed && body.device.status == DeviceStatus::Revoked {
        lines.push(format!("it was the last, so {name} is revoked; `smm operator reenroll {name}` prints a new code"));
    }
    lines.extend(names(&body.voided_codes).map(|all| format!("unused codes for {all} are void")));
    lines.extend(
        body.paused_orders
            .iter()
            .map(|id| format!("its change order {id} is paused, until `smm change continue {id}`")),
    );
    Ok(Report::new(json, lines))
}

async fn list(client: &Client, operator: Option<NodeId>) -> Result<Report, Failure> {
    let page = PageQuery { limit: Some(MAX_PAGE), cursor: None };
    let mut rows: Vec<Answer<Login>> = client.list(&route("/logins"), &page, None).await?;
    rows.retain(|row| operator.as_ref().is_none_or(|name| row.body.operator == *name));
    let header = ["OPERATOR", "DEVICE", "STATUS", "ENDS", "LAST USED", "FROM", "ADDED BY"];
    let lines = match rows.is_empty() {
        true => vec!["No devices. `smm operator list` shows who is invited.".into()],
        false => table(&header, rows.iter().map(|row| cells(&row.body))),
    };
    Ok(Report::new(Vec::from_iter(rows.into_iter().map(|row| row.json)), lines))
}

fn cells(login: &Login) -> Vec<String> {
    let end = match login.status {
        DeviceStatus::Revoked => "-".into(),
        _ if login.rotated => format!("{:.0}, rotated", login.ends_at),
        DeviceStatus::Active if login.renews => format!("{:.0}, unless renewed", login.ends_at),
        _ => format!("{:.0}", login.ends_at),
    };
    let with = names(&login.suspended_with).filter(|_| login.status == DeviceStatus::Suspended);
    let on = login.added_from.as_ref().map(|label| format!(" on {label}")).unwrap_or_default();
    vec![
        login.operator.to_string(),
        login.label.to_string(),
        with.map_or(login.status.to_string(), |nodes| format!("suspended with {nodes}")),
        end,
        login.last_used_at.map_or("-".into(), ago),
        login.last_used_from.map_or("-".into(), |address| address.to_string()),
        login.added_by.as_ref().map_or("-".into(), |actor| format!("{actor}{on}")),
    ]
}
