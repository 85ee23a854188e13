use std::time::Duration;

use clap::Args;
use smm_api::{Key, KeyKind, KeyStatus, Trust};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};

use super::naming::collection;
use crate::filters::{NO_MATCH, is_any_or, keep, one_of};
use crate::words::{listed, names};

const STATUSES: [KeyStatus; 5] = {
    use KeyStatus::{Active, Expired, Revoked, Spent, Suspended};
    [Active, Suspended, Spent, Expired, Revoked]
};

#[derive(Args)]
pub struct List {
    /// Only those with this status
    #[arg(long, ignore_case = true, value_parser = one_of(&STATUSES))]
    status: Option<KeyStatus>,
}

impl List {
    pub async fn run(self, client: &Client, kind: KeyKind) -> Result<Report, Failure> {
        let rows: Vec<Answer<Key>> = client.list(&collection(kind), &(), None).await?;
        let has_any = !rows.is_empty();
        let (keys, json) = keep(rows, |key| is_any_or(self.status, key.status));
        let (terms, operands): (&[&str], _) = match kind {
            KeyKind::Key => (&["EPHEMERAL", "ENDS"], ""),
            KeyKind::Trust => (
                &["ISSUER", "AUDIENCE", "ALGORITHM", "MAX", "CLAIMS"],
                " --issuer URL --audience smm --claim NAME=VALUE",
            ),
        };
        let header = [&["NAME", "STATUS", "TAGS", "USES", "NODES"], terms, &["REASON"]].concat();
        let lines = match keys.is_empty() {
            true if has_any => vec![NO_MATCH.into()],
            true => {
                vec![format!("No {kind}s. Add one with `smm {kind} add NAME{operands} --tag TAG`.")]
            }
            false => table(&header, keys.iter().map(row)),
        };
        Ok(Report::new(json, lines))
    }
}

fn row(key: &Key) -> Vec<String> {
    let with = names(&key.suspended_with).filter(|_| key.status == KeyStatus::Suspended);
    let facts = [
        key.name.to_string(),
        with.map_or(key.status.to_string(), |nodes| format!("suspended with {nodes}")),
        listed(&key.tags).map_or("-".into(), |tags| tags.replace(' ', "")),
        key.max_uses.map_or(key.uses.to_string(), |most| format!("{} of {most}", key.uses)),
        key.nodes.to_string(),
    ];
    let terms = key.trust.as_ref().map(trust_terms).unwrap_or_else(|| {
        let end = key.expires_at.filter(|_| key.status != KeyStatus::Revoked);
        vec![
            if key.ephemeral { "yes" } else { "no" }.into(),
            end.map_or("-".into(), |end| format!("{end:.0}")),
        ]
    });
    facts.into_iter().chain(terms).chain([key.reason.clone()]).collect()
}

fn trust_terms(Trust { issuer, audience, claims, algorithm, max_seconds }: &Trust) -> Vec<String> {
    let claims = claims
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| format!("{name}={value}")));
    vec![
        issuer.clone(),
        audience.clone(),
        algorithm.to_string(),
        roughly(Duration::from_secs(*max_seconds)),
        Vec::from_iter(claims).join(" "),
    ]
}
