//! `smm sso`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;
use smm_api::{
    Algorithm, DEFAULT_RECHECK_SECONDS, DeviceChanged, MapGroup, Mutation, SetSso, Sso,
    SsoProvider, UnmapGroup,
};
use smm_client::terminal::lifetime::{Span, roughly};
use smm_client::terminal::{Failure, Report, fields, operands, table};
use smm_client::{Answer, Client};
use smm_model::NodeId;
use uuid::Uuid;

use super::rights::RightsOptions;
use crate::file::File;
use crate::preview::{Consent, DryRun};
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// Set the OpenID Connect provider, and print the hub's code for `smm login --sso`
    Set(Set),
    /// Show the provider, the roles of its groups, and the hub's code
    Show,
    /// Give the members of one of the provider's groups a role, in place of any that it has
    Map {
        /// The group, exactly as the provider spells it
        group: String,
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        rights: RightsOptions,
    },
    /// Take a group's role away at once
    Unmap {
        /// The group
        group: String,
        #[command(flatten)]
        common: Common,
    },
    /// Let a person whom `smm operator revoke` has shut out sign in again
    Admit {
        /// Their name in `smm operator list`
        #[arg(value_parser = operands::node)]
        name: NodeId,
        #[command(flatten)]
        common: Common,
    },
    /// End every login by single sign-on, and forget the provider and the roles; asks first
    Off {
        /// Why, for the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Set {
    /// The provider's URL, exactly as in its tokens
    #[arg(long, value_name = "URL")]
    issuer: String,
    /// The id of the client that you registered for this hub
    #[arg(long, value_name = "ID")]
    client_id: String,
    /// Read the client's secret from this file, or with - from stdin [default: the stored one, or none]
    #[arg(long, value_name = "PATH")]
    client_secret_file: Option<PathBuf>,
    /// A person whom the provider removes loses access within this time, from 5s to 1d [default: 1h]
    #[arg(long, value_name = "DURATION")]
    recheck: Option<Span<1>>,
    /// The claim that lists a person's groups
    #[arg(long, value_name = "NAME", default_value = "groups")]
    groups_claim: String,
    /// The claim that holds a person's user name
    #[arg(long, value_name = "NAME", default_value = "preferred_username")]
    name_claim: String,
    /// With commas between them [default: those of openid, profile, email, groups and offline_access that the provider lists]
    #[arg(long, value_name = "SCOPES", value_delimiter = ',')]
    scopes: Vec<String>,
    /// The one algorithm that ID tokens are signed with: RS256, PS256 or ES256
    #[arg(long, value_name = "NAME", default_value = "RS256")]
    algorithm: Algorithm,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Why, for the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    preview: DryRun,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let idempotency_key = Uuid::new_v4();
        match self {
            Self::Set(set) => set.run(client).await,
            Self::Show => show(client).await,
            Self::Map { group, rights, common: Common { reason, preview } } => {
                let rights = rights.read()?.ok_or_else(|| {
                    Failure::usage("say what the group may do")
                        .hint("such as --may link --to tag:staging, or --may admin")
                })?;
                let done = format!("the members of {group} may {rights}");
                let request = MapGroup { group, rights, reason, idempotency_key };
                change(client, "/sso/roles", &request, preview, done).await
            }
            Self::Unmap { group, common: Common { reason, preview } } => {
                let done = format!("the group {group} has no role now");
                let request = UnmapGroup { group, reason, idempotency_key };
                change(client, "/sso/roles/remove", &request, preview, done).await
            }
            Self::Admit { name, common: Common { reason, preview } } => {
                let (path, request) = (
                    route(&format!("/devices/{name}/admit")),
                    Mutation { reason, idempotency_key },
                );
                if let Some(report) = preview.report(client, &path, &request).await? {
                    return Ok(report);
                }
                let Answer::<DeviceChanged> { body, json } = client.post(&path, &request).await?;
                Ok(Report::new(json, vec![format!("{name} may sign in{}", unless(body.changed))]))
            }
            Self::Off { reason, consent } => {
                let (path, request) = ("/sso/remove", Mutation { reason, idempotency_key });
                match consent
                    .review(client, "turn single sign-on off", &route(path), &request)
                    .await?
                {
                    Some(report) => Ok(report),
                    None => {
                        change(
                            client,
                            path,
                            &request,
                            consent.preview,
                            "single sign-on is off".into(),
                        )
                        .await
                    }
                }
            }
        }
    }
}

impl Set {
    async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { issuer, client_id, groups_claim, name_claim, scopes, algorithm, common, .. } =
            self;
        let recheck_seconds = self.recheck.map_or(DEFAULT_RECHECK_SECONDS, Span::seconds);
        let secret = self.client_secret_file.as_deref().map(File::read).transpose()?;
        let request = SetSso {
            provider: SsoProvider {
                issuer,
                client_id,
                algorithm,
                scopes,
                groups_claim,
                name_claim,
                recheck_seconds,
            },
            client_secret: secret.map(|file| file.text.trim().into()),
            reason: common.reason,
            idempotency_key: Uuid::new_v4(),
        };
        if let Some(report) = common.preview.report(client, &route("/sso"), &request).await? {
            return Ok(report);
        }
        let Answer::<Sso> { body: sso, json } = client.post(&route("/sso"), &request).await?;
        let mut notes = vec![
            format!(
                "people sign in at {}{}",
                request.provider.issuer,
                unless(sso.changed != Some(false))
            ),
            format!(
                "  the client there needs the redirect URIs {}",
                sso.redirect_uris.join(" and ")
            ),
            "  the code is no secret: each person runs `smm login --sso CODE`".into(),
        ];
        notes.extend(
            sso.roles
                .is_empty()
                .then(|| "  nobody gets in until `smm sso map` gives a group a role".into()),
        );
        Ok(Report { notes, ..Report::new(json, vec![sso.hub_code]) })
    }
}

async fn change(
    client: &Client,
    path: &str,
    request: &impl Serialize,
    preview: DryRun,
    done: String,
) -> Result<Report, Failure> {
    if let Some(report) = preview.report(client, &route(path), request).await? {
        return Ok(report);
    }
    let Answer::<Sso> { body, json } = client.post(&route(path), request).await?;
    Ok(Report::new(json, vec![done + unless(body.changed != Some(false))]))
}

async fn show(client: &Client) -> Result<Report, Failure> {
    let Answer::<Sso> { body: sso, json } = client.get(&route("/sso"), &()).await?;
    let redirects = sso.redirect_uris.join(" and ");
    let Some(provider) = sso.provider else {
        let next =
            format!("Register a client with the redirect URIs {redirects}, and run `smm sso set`.");
        return Ok(Report::new(json, vec!["Single sign-on is off.".into(), next]));
    };
    let secret = if sso.has_client_secret { "with a secret" } else { "with no secret" };
    let mut lines = fields([
        ("Issuer", Some(provider.issuer)),
        ("Client", Some(format!("{}, {secret}", provider.client_id))),
        ("Redirect URIs", Some(redirects)),
        ("Algorithm", Some(provider.algorithm.to_string())),
        ("Scopes", Some(provider.scopes.join(", "))),
        ("Claims", Some(format!("{} and {}", provider.name_claim, provider.groups_claim))),
        (
            "Recheck",
            Some(format!("within {}", roughly(Duration::from_secs(provider.recheck_seconds)))),
        ),
        ("Set by", sso.created_by),
        ("Hub code", Some(sso.hub_code)),
    ]);
    lines.push(String::new());
    let rows = sso
        .roles
        .iter()
        .map(|it| vec![it.group.clone(), it.rights.to_string(), it.created_by.clone()]);
    lines.extend(match sso.roles.is_empty() {
        true => vec!["No group has a role. Give one with `smm sso map GROUP --may RIGHTS`.".into()],
        false => table(&["GROUP", "MAY", "MAPPED BY"], rows),
    });
    Ok(Report::new(json, lines))
}

fn unless(changed: bool) -> &'static str {
    if changed { "" } else { "; nothing changed" }
}
