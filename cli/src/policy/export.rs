//! `smm policy export`. A file has no way to write a hole, so it gets what the holes leave.

use std::collections::BTreeMap;

use serde_json::json;
use smm_api::{Grant, Link, LinkFilter, ListedBlock, ListedPermit, MAX_PAGE, NodeFilter};
use smm_client::Client;
use smm_client::terminal::{Failure, Report, count};
use smm_model::access::{
    Block, BlockKind, DEFAULT_FILE, Fleet, Pattern, Permit, Rules, Selector, Stops, evaluate,
};
use smm_model::{DesiredState, LinkKey, NodeId, Service, Time};

use smm_policy::export::{self, EntryTerms};

use crate::fleet;
use crate::routes::route;

const MOST_WARNINGS: usize = 20;

/// What is open for good.
struct Open {
    /// Each Link with no end, and its holes.
    links: BTreeMap<LinkKey, Vec<Service>>,
    disables: Vec<Block>,
    /// The same disables, to find those of one Link.
    rules: Rules,
}

pub async fn run(client: &Client) -> Result<Report, Failure> {
    let page = NodeFilter { limit: Some(MAX_PAGE), ..NodeFilter::default() };
    let mut permits: Vec<ListedPermit> = client.list(&route("/permits"), &page, None).await?;
    let blocks: Vec<ListedBlock> = client.list(&route("/blocks"), &page, None).await?;
    let fleet = fleet::fetch(client).await?;
    let filter = LinkFilter {
        history: Some(false),
        desired_state: Some(DesiredState::Active),
        limit: Some(MAX_PAGE),
        ..LinkFilter::default()
    };
    let links: Vec<Link> = client.list(&route("/links"), &filter, None).await?;
    let mut grants: Vec<Grant> = client.list(&route("/grants"), &(), None).await?;
    // A named file has an owner, whose next apply could not close what this file had taken over.
    let is_own =
        |file: &Option<NodeId>| file.as_ref().is_none_or(|name| name.as_str() == DEFAULT_FILE);
    permits.retain(|it| is_own(&it.permit.file));
    grants.retain(|it| is_own(&it.file));
    let never = blocks
        .iter()
        .map(|it| &it.block)
        .filter(|it| it.kind == BlockKind::Never && is_own(&it.file));
    let never =
        Vec::from_iter(never.filter_map(|it| Some((it.paths.pattern()?, it.reason.clone()))));
    let open = Open::new(links, blocks, fleet);

    let mut permits =
        Vec::from_iter(permits.into_iter().map(|it| it.permit).filter(|it| it.ends_at.is_none()));
    permits.sort_by_key(|it| (it.kind, it.created_at));
    let (mut entries, mut warnings) = (BTreeMap::new(), Vec::new());
    for permit in permits {
        let Some(written) = permit.paths.pattern() else { continue };
        let left = open.left_of(&permit, &written);
        if !left.is_empty() && left != std::slice::from_ref(&written) {
            warnings.push(match left.iter().all(|it| it.has_selector() == written.has_selector()) {
                true => format!("{written} is partly closed, so the file has the ports that are left"),
                false => format!(
                    "{written} is closed for some nodes, so the file names the Links that are left, \
                     and will not follow nodes that come later"
                ),
            });
        }
        for pattern in left {
            let first = || EntryTerms { reason: permit.reason.clone(), is_direct: false };
            entries.entry(pattern).or_insert_with(first).is_direct |= permit.direct;
        }
    }
    let hidden = warnings.split_off(warnings.len().min(MOST_WARNINGS)).len();
    warnings
        .extend((hidden > 0).then(|| format!("so are {hidden} more; `smm block list` shows why")));
    let (grants, stopped): (Vec<_>, Vec<_>) =
        grants.into_iter().partition(|it| it.suspended_by.is_none() && it.except.is_empty());
    warnings.extend((!stopped.is_empty()).then(|| {
        format!("{} left out, as wholly or partly suspended", count(stopped.len(), "grant"))
    }));
    let lines =
        [export::lines(&Vec::from_iter(entries)), export::grants(&grants), export::never(&never)]
            .concat();
    Ok(Report { warnings, ..Report::new(json!({"file": lines.join("\n") + "\n"}), lines) })
}

impl Open {
    fn new(links: Vec<Link>, blocks: Vec<ListedBlock>, fleet: Fleet) -> Self {
        let permanent = links.into_iter().filter(|link| link.expires_at.is_none());
        let links = permanent.filter_map(|link| Some((link.key().ok()?, link.except))).collect();
        let disables = Vec::from_iter(
            blocks.into_iter().map(|it| it.block).filter(|it| it.stops == Stops::File),
        );
        Self { links, rules: Rules::new(fleet, Vec::new(), disables.clone()), disables }
    }

    /// With the ends as they were written, if every pair of nodes has the same ports left.
    fn left_of(&self, permit: &Permit, written: &Pattern) -> Vec<Pattern> {
        let each = Vec::from_iter(self.rules.fleet.expand(written).map(|key| {
            let left = self.left_of_link(permit, &key);
            (Pattern::from(&key), left)
        }));
        if written.has_selector() {
            let includes = |outer: &Selector, inner| self.rules.fleet.includes(outer, inner);
            let on_all = self.disables.iter().filter(|it| {
                it.stops(permit)
                    && includes(&it.paths.source, &written.source)
                    && includes(&it.paths.target, &written.target)
            });
            let shared = without(written.service, on_all.flat_map(|it| it.paths.services()));
            let has_all = |left: &[Service]| {
                shared.iter().all(|it| it.without(left.iter().copied()).is_empty())
            };
            if each.iter().all(|(_, left)| has_all(left)) {
                return carrying(written, &shared).collect();
            }
        }
        each.iter().flat_map(|(link, left)| carrying(link, left)).collect()
    }

    /// A timed permit may be filling a hole for now, so the disables count as well as the Link's own holes.
    fn left_of_link(&self, permit: &Permit, key: &LinkKey) -> Vec<Service> {
        let Some(holes) = self.links.get(key) else { return Vec::new() };
        let decision = evaluate(&self.rules, key, Time::now());
        let disables =
            decision.blocks.iter().chain(&decision.partial_blocks).filter(|it| it.stops(permit));
        without(
            key.service(),
            disables.flat_map(|it| it.paths.services()).chain(holes.iter().copied()),
        )
    }
}

/// `all` stays one word if it has no hole.
fn without(whole: Service, holes: impl Iterator<Item = Service>) -> Vec<Service> {
    let holes = Vec::from_iter(holes.filter(|hole| hole.overlap(whole).is_some()));
    if holes.is_empty() { vec![whole] } else { whole.without(holes) }
}

fn carrying(ends: &Pattern, services: &[Service]) -> impl Iterator<Item = Pattern> {
    services.iter().flat_map(|it| Pattern::new(ends.source.clone(), ends.target.clone(), *it))
}
