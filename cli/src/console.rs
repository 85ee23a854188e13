//! `smm console`

use smm_api::ConsoleLink;
use smm_client::terminal::{Failure, Report};
use smm_client::{Answer, Client};

use crate::routes::route;

pub async fn link(client: &Client) -> Result<Report, Failure> {
    let Answer::<ConsoleLink> { body: link, json } = client.post_empty(&route("/console")).await?;
    let mut report = Report::new(json, vec![link.url]);
    report
        .notes
        .push(format!("the link signs one browser in as you, until {:.0}", link.expires_at));
    report.notes.extend(
        link.tunnel.map(|ports| format!("  from another machine, first: ssh -N -L {ports} HUB")),
    );
    Ok(report)
}
