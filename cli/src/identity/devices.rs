//! `smm operator` and `smm automation`

use clap::{Args, Subcommand};
use smm_api::{
    AddDevice, Device, DeviceChanged, DeviceStatus, Invitation, MAX_PAGE, Mutation, NamePage,
    Reach, Reenroll, Role,
};
use smm_client::terminal::lifetime::{IdentityLife, roughly};
use smm_client::terminal::{Failure, Report, operands, table};
use smm_client::{Answer, Client};
use smm_model::access::ScopedRights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::cascade::CascadeOptions;
use super::codes::{Expires, hand_over};
use super::rights::RightsOptions;
use crate::filters::{NO_MATCH, is_any_or, one_of, past_time};
use crate::links;
use crate::preview::DryRun;
use crate::routes::route;
use crate::words::{ago, names, service};

const NEXT_STEP: &str = "where it will be used, run `smm login`";
const STATUSES: [DeviceStatus; 5] = {
    use DeviceStatus::{Active, Expired, Invited, Revoked, Suspended};
    [Invited, Active, Suspended, Expired, Revoked]
};

#[derive(Subcommand)]
pub enum Operator {
    /// Add an operator, and print the code for `smm login`
    Add {
        #[command(flatten)]
        new: New,
        /// It may see everything, and change nothing
        #[arg(long, conflicts_with = "may")]
        read_only: bool,
        #[command(flatten)]
        rights: RightsOptions,
    },
    /// List the operators
    List(Filters),
    /// End an operator's certificates, codes and streams at once, and pause its change orders
    Revoke {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        options: CascadeOptions,
    },
    /// Revoke an operator, and print a new code for the same rights
    Reenroll {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        expires: Expires,
    },
}

#[derive(Subcommand)]
pub enum Automation {
    /// Add an automation, and print the code for `smm login`
    Add {
        #[command(flatten)]
        new: New,
        /// The node whose Links it may read [default: NAME]
        #[arg(value_parser = operands::node)]
        source: Option<NodeId>,
        /// The same as SOURCE
        #[arg(long = "source", visible_alias = "node", value_name = "NODE")]
        #[arg(value_parser = operands::node, conflicts_with = "source")]
        node: Option<NodeId>,
    },
    /// List the automations
    List(Filters),
    /// End an automation's certificates and codes at once
    Revoke(Named),
    /// Logged in as an automation, list what its node may reach
    Links,
}

#[derive(Args)]
pub struct New {
    /// 1 to 56 of a-z, 0-9 and -
    #[arg(value_parser = operands::node)]
    name: NodeId,
    /// One certificate that lasts this long, up to 10y [default: it renews itself with use]
    #[arg(long, value_name = "DURATION")]
    lifetime: Option<IdentityLife>,
    #[command(flatten)]
    expires: Expires,
}

#[derive(Args)]
pub struct Named {
    /// Its name
    #[arg(value_parser = operands::node)]
    name: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

#[derive(Args)]
pub struct Filters {
    /// Only those with this status
    #[arg(long, ignore_case = true, value_parser = one_of(&STATUSES))]
    status: Option<DeviceStatus>,
    /// Only those that were used since this time: 2h for two hours ago, or 2030-01-31T12:00 in UTC
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    used_since: Option<Time>,
}

impl Operator {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add { new, read_only, rights } => {
                new.add(client, None, read_only, rights.read()?).await
            }
            Self::List(filters) => list(client, Role::Operator, filters).await,
            Self::Revoke { named: Named { name, reason, preview }, options } if options.cascade => {
                options.run(client, name, reason, preview).await
            }
            Self::Revoke { named, .. } => named.revoke(client).await,
            Self::Reenroll { named, expires } => named.reenroll(client, &expires).await,
        }
    }
}

impl Automation {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add { new, source, node } => {
                let source = source.or(node).unwrap_or_else(|| new.name.clone());
                new.add(client, Some(source), false, None).await
            }
            Self::List(filters) => list(client, Role::Automation, filters).await,
            Self::Revoke(named) => named.revoke(client).await,
            Self::Links => own_links(client).await,
        }
    }
}

impl New {
    async fn add(
        self,
        client: &Client,
        source_node_id: Option<NodeId>,
        read_only: bool,
        rights: Option<ScopedRights>,
    ) -> Result<Report, Failure> {
        let request = AddDevice {
            device_id: self.name,
            source_node_id,
            read_only,
            rights,
            lifetime_seconds: self.lifetime.map(IdentityLife::seconds),
            code_seconds: self.expires.seconds(),
            idempotency_key: Uuid::new_v4(),
        };
        let Answer::<DeviceChanged> { body, json } =
            client.post(&route("/devices"), &request).await?;
        let (who, mut report) = (title(&body.device), Report::new(json, Vec::new()));
        match &body.invitation {
            Some(invitation) => {
                report.notes.push(format!("{who} is invited, to {}", may(&body.device)));
                hand_over(&mut report, invitation, NEXT_STEP);
            }
            None => report.notes.extend([
                format!("{who} is already {}; nothing changed", body.device.status),
                format!(
                    "  for a further device, run `smm device add LABEL --operator {}`",
                    body.device.device_id
                ),
            ]),
        }
        Ok(report)
    }
}

impl Named {
    async fn revoke(self, client: &Client) -> Result<Report, Failure> {
        let request = Mutation { reason: self.reason, idempotency_key: Uuid::new_v4() };
        let path = route(&format!("/devices/{}/revoke", self.name));
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<DeviceChanged> { body, json } = client.post(&path, &request).await?;
        let state = if body.changed { "revoked" } else { "already revoked; nothing changed" };
        let mut lines = vec![format!("{} is {state}", title(&body.device))];
        lines.extend(
            names(&body.voided_codes)
                .map(|all| format!("the codes that it issued for {all} are void")),
        );
        lines.extend(body.paused_orders.iter().map(|id| {
            format!("its change order {id} is paused, until `smm change continue {id}`")
        }));
        Ok(Report::new(json, lines))
    }

    async fn reenroll(self, client: &Client, expires: &Expires) -> Result<Report, Failure> {
        let Self { name, reason, preview } = self;
        let request =
            Reenroll { reason, code_seconds: expires.seconds(), idempotency_key: Uuid::new_v4() };
        let path = route(&format!("/devices/{name}/reenroll"));
        if let Some(report) = preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<Invitation> { body, json } = client.post(&path, &request).await?;
        let mut report = Report::new(json, Vec::new()).changed(true);
        report.notes.push(format!("the earlier certificates and codes of {name} are revoked"));
        report.notes.push(
            "  the unused codes that it issued are void, and its change orders are paused".into(),
        );
        hand_over(&mut report, &body, NEXT_STEP);
        Ok(report)
    }
}

async fn list(client: &Client, role: Role, filters: Filters) -> Result<Report, Failure> {
    let page = NamePage { limit: Some(MAX_PAGE), ..NamePage::default() };
    let mut rows: Vec<Answer<Device>> = client.list(&route("/devices"), &page, None).await?;
    rows.retain(|row| row.body.role == role);
    let has_any = !rows.is_empty();
    rows.retain(|Answer { body: device, .. }| {
        is_any_or(filters.status, device.status) && device.last_used_at >= filters.used_since
    });
    let row = |Answer { body: device, .. }: &Answer<Device>| {
        let end = match (device.status, device.expires_at, device.lifetime_seconds) {
            (DeviceStatus::Revoked, ..) | (_, None, _) => "-".into(),
            (DeviceStatus::Active, Some(end), None) => format!("{end:.0}, unless renewed"),
            (_, Some(end), _) => format!("{end:.0}"),
        };
        let with =
            names(&device.suspended_with).filter(|_| device.status == DeviceStatus::Suspended);
        let status =
            with.map_or(device.status.to_string(), |nodes| format!("suspended with {nodes}"));
        let used = device.last_used_at.map_or("-".into(), ago);
        let from = device.last_used_from.map_or("-".into(), |address| address.to_string());
        vec![device.device_id.to_string(), status, may(device), end, used, from]
    };
    let noun = role.to_string().to_lowercase();
    let lines = match rows.is_empty() {
        true if has_any => vec![NO_MATCH.into()],
        true => vec![format!("No {noun}s. Add one with `smm {noun} add NAME`.")],
        false => {
            table(&["NAME", "STATUS", "MAY", "ENDS", "LAST USED", "FROM"], rows.iter().map(row))
        }
    };
    Ok(Report::new(Vec::from_iter(rows.into_iter().map(|row| row.json)), lines))
}

async fn own_links(client: &Client) -> Result<Report, Failure> {
    let rows: Vec<Answer<Reach>> = client.list("/api/v1/automation/links", &(), None).await?;
    let now = Time::now();
    let row = |Answer { body: link, .. }: &Answer<Reach>| {
        vec![
            link.source_node_id.to_string(),
            link.target_node_id.to_string(),
            link.target_address.to_string(),
            service(link.protocol, [link.port]),
            link.actual_state.parse().map_or_else(|_| link.actual_state.clone(), links::state_name),
            link.expires_at.map_or("never".into(), |end| format!("in {}", roughly(end.since(now)))),
        ]
    };
    let header = ["SOURCE", "TARGET", "ADDRESS", "PORT", "STATE", "ENDS"];
    let lines = match rows.is_empty() {
        true => vec!["No open Links. An operator opens one with `smm link add`.".into()],
        false => table(&header, rows.iter().map(row)),
    };
    Ok(Report::new(Vec::from_iter(rows.into_iter().map(|row| row.json)), lines))
}

/// The roles share one set of names, so the hub's answer says which this is.
fn title(device: &Device) -> String {
    format!("{} {}", device.role.to_string().to_lowercase(), device.device_id)
}

fn may(device: &Device) -> String {
    match &device.source_node_id {
        Some(source) => format!("read the Links from {source}"),
        None if device.sso.is_some() => format!("{}, by single sign-on", device.rights),
        None => device.rights.to_string(),
    }
}
