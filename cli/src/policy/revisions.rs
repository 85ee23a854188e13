//! The files that have been applied.

use smm_api::Revision;
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};

use crate::filters::{ByTime, NO_MATCH, is_by, keep, require_actor};
use crate::routes::route;

pub async fn fetch(client: &Client, revision: u64) -> Result<Answer<Revision>, Failure> {
    Ok(client.get(&route(&format!("/policy/revisions/{revision}")), &()).await?)
}

pub async fn history(client: &Client, by: Option<String>, time: ByTime) -> Result<Report, Failure> {
    require_actor(client, by.as_deref()).await?;
    let rows: Vec<Answer<Revision>> = client.list(&route("/policy/revisions"), &(), None).await?;
    let has_any = !rows.is_empty();
    let (body, json) =
        keep(rows, |it| is_by(by.as_deref(), &it.applied_by) && time.admits(it.applied_at));
    if body.is_empty() && has_any {
        return Ok(Report::new(json, vec![NO_MATCH.into()]));
    }
    if body.is_empty() {
        return Ok(Report::new(
            json,
            vec!["No revisions. `smm apply FILE` makes the first.".into()],
        ));
    }
    let row = |it: Revision| {
        let [opened, adopted, closed] = [it.opened, it.adopted, it.closed].map(|n| n.to_string());
        vec![
            it.number.to_string(),
            it.name,
            format!("{:.0}", it.applied_at),
            it.applied_by,
            opened,
            adopted,
            closed,
            it.reason,
        ]
    };
    let header = ["REVISION", "FILE", "APPLIED", "BY", "OPENED", "ADOPTED", "CLOSED", "REASON"];
    Ok(Report::new(json, table(&header, body.into_iter().map(row))))
}
