use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use smm_api::{Algorithm, DEFAULT_JOB_SECONDS, Key, KeyChanged, KeyKind, Trust};
use smm_client::terminal::lifetime::{IdentityLife, Span, roughly};
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::access::Tag;
use smm_model::{Invalid, NodeId, Time};
use uuid::Uuid;

use super::naming::{collection, name};
use crate::filters::one_of;
use crate::words::listed;

const ALGORITHMS: [Algorithm; 3] = [Algorithm::RS256, Algorithm::PS256, Algorithm::ES256];

#[derive(Args)]
pub struct AddKey {
    #[command(flatten)]
    new: New,
    /// Remove each of its nodes when it leaves or falls silent
    #[arg(long)]
    ephemeral: bool,
    /// How many machines may join with it [default: no limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    uses: Option<u64>,
    /// How long machines may join with it, up to 10y [default: 90d]
    #[arg(long, value_name = "DURATION")]
    expires: Option<IdentityLife>,
}

#[derive(Args)]
pub struct AddTrust {
    #[command(flatten)]
    new: New,
    /// As in the token's iss, such as https://token.actions.githubusercontent.com
    #[arg(long, value_name = "URL")]
    issuer: String,
    /// As in the token's aud
    #[arg(long, value_name = "TEXT")]
    audience: String,
    /// A claim that the token must have; a value may end in *, and a name that is repeated may have any of its values
    #[arg(long = "claim", value_name = "NAME=VALUE", required = true, value_parser = claim)]
    claims: Vec<(String, String)>,
    /// How the token must be signed
    #[arg(long, ignore_case = true, default_value = "RS256", value_parser = one_of(&ALGORITHMS))]
    algorithm: Algorithm,
    /// Remove a job's node after this long, whatever it does [default: 6h]
    #[arg(long, value_name = "DURATION")]
    max: Option<Span<30>>,
}

#[derive(Args)]
struct New {
    /// 1 to 56 of a-z, 0-9 and -
    #[arg(value_parser = name)]
    name: NodeId,
    /// The tags that its nodes get; may be repeated
    #[arg(long = "tag", value_name = "TAGS", value_delimiter = ',')]
    tags: Vec<Tag>,
    /// Why, for the list and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl AddKey {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let request = smm_api::AddKey {
            name: self.new.name,
            tags: self.new.tags.into_iter().collect(),
            ephemeral: self.ephemeral,
            max_uses: self.uses,
            lifetime_seconds: self.expires.map(IdentityLife::seconds),
            reason: self.new.reason,
            idempotency_key: Uuid::new_v4(),
        };
        let Answer::<KeyChanged> { body: KeyChanged { key, code, .. }, json } =
            client.post(&collection(KeyKind::Key), &request).await?;
        let noun = if key.ephemeral { "ephemeral node" } else { "node" };
        let most = key
            .max_uses
            .map_or(format!("any number of {noun}s"), |uses| count(uses as usize, noun));
        let end = key.expires_at.map(|end| format!(", within {}", roughly(end.since(Time::now()))));
        let notes = vec![
            format!("key {} enrols {most}{}{}", key.name, tagged(&key), end.unwrap_or_default()),
            "  it is a secret, and is shown only now".into(),
            "  on each machine, run `sudo smm-agent join --code-file PATH` with the key in that file".into(),
        ];
        Ok(Report { notes, ..Report::new(json, Vec::from_iter(code)) })
    }
}

impl AddTrust {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let Self { new: New { name, tags, reason }, issuer, audience, algorithm, .. } = self;
        let mut claims = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, value) in self.claims {
            claims.entry(name).or_default().insert(value);
        }
        let max_seconds = self.max.map_or(DEFAULT_JOB_SECONDS, Span::seconds);
        let request = smm_api::AddTrust {
            name,
            trust: Trust { issuer, audience, claims, algorithm, max_seconds },
            tags: tags.into_iter().collect(),
            reason,
            idempotency_key: Uuid::new_v4(),
        };
        let Answer::<KeyChanged> { body: KeyChanged { key, code, changed, .. }, json } =
            client.post(&collection(KeyKind::Trust), &request).await?;
        let (name, same) = (&key.name, if changed { "" } else { "; nothing changed" });
        let from = key.tags.first().map_or("tag:NAME".into(), |tag| format!("tag:{tag}"));
        let notes = vec![
            format!("trust {name} enrols jobs of {}{}{same}", request.trust.issuer, tagged(&key)),
            "  the code is no secret: set it as SMM_HUB in the job".into(),
            format!(
                "  the job runs `smm-agent with --oidc {name} TARGET:PORT --for 10m -- COMMAND`"
            ),
            format!(
                "  `smm grant add {from} TARGET PORT --max 1h` approves that without asking a person"
            ),
        ];
        let untagged = "its jobs get no tag, so only a grant from '*' can approve them; give it one with --tag";
        let warnings = Vec::from_iter(key.tags.is_empty().then(|| untagged.into()));
        Ok(Report { notes, warnings, ..Report::new(json, Vec::from_iter(code)) })
    }
}

fn tagged(key: &Key) -> String {
    listed(&key.tags).map(|tags| format!(", tagged {tags}")).unwrap_or_default()
}

fn claim(text: &str) -> Result<(String, String), Invalid> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.into(), value.into()))
        }
        _ => Err(Invalid::new("claim", text, "write NAME=VALUE, like repository_id=123")),
    }
}
