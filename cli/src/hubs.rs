//! `smm hub`

use clap::{Args, Subcommand};
use smm_api::{AddHub, HubChanged, HubInfo, HubInvited, HubState, Mutation};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};
use smm_model::mesh::Endpoint;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use crate::identity::Expires;
use crate::preview::{Consent, DryRun};
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// Print the code with which another machine becomes a standby
    Add {
        #[command(flatten)]
        named: Named,
        /// Where nodes reach that machine; the port is WireGuard's, 51820 by default
        #[arg(long, value_name = "HOST[:PORT]")]
        endpoint: Endpoint,
        #[command(flatten)]
        expires: Expires,
        #[command(flatten)]
        preview: DryRun,
    },
    /// List the hubs, and say whether each standby could take over now
    List,
    /// Make a standby the active hub
    Promote {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        preview: DryRun,
    },
    /// Remove a standby, or withdraw its code; asks first
    Remove {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Named {
    /// The hub's name; the first is hub-1
    #[arg(value_parser = NodeId::from_name)]
    name: NodeId,
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        match self {
            Self::Add { named: Named { name, reason }, endpoint, expires, preview } => {
                let (code_seconds, idempotency_key) = (expires.seconds(), Uuid::new_v4());
                let request = AddHub { name, endpoint, code_seconds, reason, idempotency_key };
                add(client, &request, preview).await
            }
            Self::List => list(client).await,
            Self::Promote { named, preview } => promote(client, named, preview).await,
            Self::Remove { named, consent } => remove(client, named, consent).await,
        }
    }
}

/// For `smm status`. There is nothing to say of a hub that is alone.
pub fn summary(hubs: &[HubInfo]) -> Option<String> {
    let each = hubs.iter().map(|hub| format!("{} {}", hub.address.name, state_name(hub.state)));
    let verdict = match hubs.iter().any(|hub| hub.state == HubState::Ready) {
        true => "a standby could take over now",
        false => "no standby could take over now",
    };
    (hubs.len() > 1).then(|| format!("{}; {verdict}", Vec::from_iter(each).join(", ")))
}

async fn add(client: &Client, request: &AddHub, preview: DryRun) -> Result<Report, Failure> {
    let path = route("/hubs");
    if let Some(report) = preview.report(client, &path, request).await? {
        return Ok(report);
    }
    let Answer::<HubInvited> { body, json } = client.post(&path, request).await?;
    let left = roughly(body.expires_at.since(Time::now()));
    let notes = vec![
        format!(
            "  on {}, run `sudo smm-control join` and paste the code, within {left}",
            request.endpoint.host()
        ),
        "  whoever has the code gets all of this hub's keys".into(),
    ];
    Ok(Report { notes, ..Report::new(json, vec![body.code]) })
}

async fn list(client: &Client) -> Result<Report, Failure> {
    let Answer::<Vec<HubInfo>> { body: hubs, json } = client.get(&route("/hubs"), &()).await?;
    let row = |hub: &HubInfo| {
        vec![
            hub.address.name.to_string(),
            state_name(hub.state),
            hub.address.endpoint.to_string(),
            hub.version.clone().unwrap_or("-".into()),
            hub.cause.clone().unwrap_or_default(),
        ]
    };
    let lines = table(&["NAME", "STATE", "ENDPOINT", "VERSION", "CAUSE"], hubs.iter().map(row));
    Ok(Report::new(json, lines))
}

async fn promote(client: &Client, named: Named, preview: DryRun) -> Result<Report, Failure> {
    let (path, request) = named.request("promote");
    if let Some(report) = preview.report(client, &path, &request).await? {
        return Ok(report);
    }
    let Answer::<HubChanged> { body, json } = client.post(&path, &request).await?;
    let line = match body.changed {
        true => format!("{} is now the active hub", body.name),
        false => format!("{} is the active hub already; nothing changed", body.name),
    };
    Ok(Report::new(json, vec![line]))
}

async fn remove(client: &Client, named: Named, consent: Consent) -> Result<Report, Failure> {
    let (action, (path, request)) =
        (format!("remove the hub {}", named.name), named.request("remove"));
    if let Some(report) = consent.review(client, &action, &path, &request).await? {
        return Ok(report);
    }
    let Answer::<HubChanged> { body, json } = client.post(&path, &request).await?;
    let notes = vec!["  if it had joined, its disk still holds the mesh's keys: wipe it".into()];
    Ok(Report { notes, ..Report::new(json, vec![format!("{} is removed", body.name)]) })
}

impl Named {
    fn request(self, verb: &str) -> (String, Mutation) {
        let path = route(&format!("/hubs/{}/{verb}", self.name));
        (path, Mutation { reason: self.reason, idempotency_key: Uuid::new_v4() })
    }
}

fn state_name(state: HubState) -> String {
    state.to_string().replace('-', " ")
}
