//! `smm status` and `smm reconcile`

use smm_api::{Firewall, PassReport, Status};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{Failure, Report, count, fields};
use smm_client::{Answer, Client};
use smm_model::Time;

use crate::routes::route;
use crate::{hubs, links, progress};

const MOST_IDS: usize = 20;

pub async fn show(client: &Client) -> Result<Report, Failure> {
    let Answer::<Status> { body: status, json } = client.get(&route("/status"), &()).await?;
    let firewall = match status.firewall {
        Firewall::Available => "available",
        Firewall::Unavailable => "unavailable, so the mesh is closed; see `smm-firewall status`",
        Firewall::Disabled => "disabled, so the mesh is closed; `smm-firewall enable` undoes that",
        Firewall::Unknown => "unknown; `smm reconcile` looks now",
    };
    let nodes = status.nodes.iter().map(|(status, n)| (*n, status.to_string()));
    let links = status.links.iter().map(|(state, n)| (*n, links::state_name(*state)));
    let last_pass = status.last_pass.as_ref().map_or("none yet".into(), |pass| {
        format!("{} ago: {}", roughly(Time::now().since(pass.started_at)), counts(pass))
    });
    let standing = status.standing_blocks.iter().map(|(kind, n)| (*n, kind.to_string()));
    let standing = (!status.standing_blocks.is_empty())
        .then(|| format!("{}; `smm block list` shows them", tally(standing, "none")));
    let network = status.mesh.network;
    let blocks = status.blocks.iter().map(|block| ("Blocked", Some(block.to_string())));
    let faults = status.faults.iter().map(|fault| ("Fault", Some(fault.clone())));
    let facts = [
        ("Control", Some(status.version)),
        ("Endpoint", Some(status.mesh.endpoint.to_string())),
        ("Forwarded", status.forwarding),
        ("Speaking to", Some(client.whereabouts())),
        ("Hubs", hubs::summary(&status.hubs)),
        ("Network", Some(format!("{network}, hub at {}", network.hub()))),
        ("Hub key", Some(status.mesh.hub_public_key.to_string())),
        ("Firewall", Some(firewall.into())),
        ("Nodes", Some(tally(nodes, "none; add one with `smm node add`"))),
        ("Links", Some(tally(links, "none open"))),
        ("Blocks", standing),
        ("Last pass", Some(last_pass)),
        ("Pass error", status.last_pass.and_then(|pass| pass.error)),
        ("Drift", status.reconcile_requested.then(|| "reported, and not yet mended".into())),
    ];
    Ok(Report::new(json, fields(facts.into_iter().chain(blocks).chain(faults))))
}

pub async fn reconcile(client: &Client) -> Result<Report, Failure> {
    let path = route("/reconcile");
    let Answer::<PassReport> { body: pass, json } =
        progress::during("comparing the kernel".into(), client.post_empty(&path)).await?;
    let mut lines = vec![format!("{} ({} ms)", counts(&pass), pass.duration_ms)];
    for (label, ids) in [("deferred", &pass.deferred_ids), ("failed", &pass.failed_ids)] {
        lines.extend(ids.iter().take(MOST_IDS).map(|id| format!("  {label}: {id}")));
        if ids.len() > MOST_IDS {
            lines.push(format!("  and {} more, which --json lists", ids.len() - MOST_IDS));
        }
    }
    let failure = (!pass.is_clean()).then(|| match &pass.error {
        Some(cause) => Failure::new(format!("the pass failed: {cause}"))
            .hint("see `smm status`, and `smm-firewall status` on the hub"),
        None => Failure::new(format!("the pass could not mend {}", count(pass.failed, "Link")))
            .hint("`smm link list` and `smm events --last 20` show the causes"),
    });
    Ok(Report { failure, ..Report::new(json, lines) })
}

fn counts(pass: &PassReport) -> String {
    let PassReport { examined, converged, deferred, failed, changed, .. } = pass;
    format!(
        "{examined} examined, {converged} converged, {deferred} deferred, {failed} failed, \
         {changed} changed"
    )
}

fn tally(counts: impl Iterator<Item = (usize, String)>, none: &str) -> String {
    let parts = counts.filter(|(n, _)| *n > 0).map(|(n, name)| format!("{n} {name}"));
    parts.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| none.into())
}
