use clap::Args;
use smm_api::{ChangeTags, NodeChanged};
use smm_client::terminal::{Failure, Report, count};
use smm_client::{Answer, Client};
use smm_model::access::Tag;
use uuid::Uuid;

use super::selected::Selected;
use crate::preview::DryRun;
use crate::words::listed;

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    selected: Selected,
    /// Such as web,prod: each 1 to 56 of a-z, 0-9 and -
    // One word, so that the file names of an unquoted `*` cannot become tags.
    #[arg(required = true, num_args = 1, action = clap::ArgAction::Set, value_delimiter = ',')]
    tags: Vec<Tag>,
    #[command(flatten)]
    preview: DryRun,
}

impl Change {
    pub async fn tag(self, client: &Client) -> Result<Report, Failure> {
        self.run(client, "tag", ["is tagged", "is already tagged"], "opened").await
    }

    pub async fn untag(self, client: &Client) -> Result<Report, Failure> {
        self.run(client, "untag", ["is no longer tagged", "is not tagged"], "closed").await
    }

    async fn run(
        self,
        client: &Client,
        verb: &str,
        [changed, same]: [&str; 2],
        effect: &str,
    ) -> Result<Report, Failure> {
        let (path, reason) = (self.selected.route(verb), self.selected.reason.clone());
        let request = ChangeTags {
            tags: self.tags.into_iter().collect(),
            reason,
            idempotency_key: Uuid::new_v4(),
        };
        if let Some(report) = self.preview.report(client, &path, &request).await? {
            return Ok(report);
        }
        let Answer::<NodeChanged> { body, json } = client.post(&path, &request).await?;
        let tags = listed(&request.tags).unwrap_or_default();
        let said = match body.changed {
            true => format!("{changed} {tags}; {}", effects(&body, effect)),
            false => format!("{same} {tags}; nothing changed"),
        };
        let lines = self.selected.sentences(&body, &said);
        Ok(Report { warnings: body.warnings, ..Report::new(json, lines) })
    }
}

/// A tag that a block names works the other way round.
fn effects(done: &NodeChanged, usual: &str) -> String {
    let rest = done.links.saturating_sub(done.opened_links + done.closed_links);
    let all = [(done.opened_links, "opened"), (done.closed_links, "closed"), (rest, "changed")];
    let some =
        all.into_iter().filter(|(number, verb)| *number > 0 || (done.links == 0 && *verb == usual));
    Vec::from_iter(some.map(|(number, verb)| format!("{} {verb}", count(number, "Link"))))
        .join(", ")
}
