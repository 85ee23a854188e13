//! How a plan is put into words.

use smm_api::{
    EntryKind, EntryStep, Left, LeftLink, Plan, PlanAction, PlanStep, PlannedLayer, SelectorStep,
};
use smm_client::terminal::{count, table};
use smm_model::access::{Fleet, Pattern};
use smm_policy::TOP_LAYER;

use crate::words::service;

/// Of the permits, and of the grants, that a file does not name.
const MOST_UNNAMED: usize = 20;

/// An entry with a tag or `*` that has more Links than this stands for them.
const MOST_SELECTED: usize = 20;

/// A sign, Links and a note.
type Row = (String, Pattern, String);

pub fn layers(layers: &[PlannedLayer]) -> Vec<String> {
    if layers.iter().all(|layer| layer.name == TOP_LAYER) {
        return Vec::new();
    }
    let row = |(number, layer): (usize, &PlannedLayer)| {
        let name = layer.provides.as_ref().unwrap_or(&layer.name);
        let why = match (&layer.needed_by, &layer.provides) {
            (Some(by), _) => format!("pulled in: {by} needs {name}"),
            (None, Some(_)) => format!("enabled, as {name}"),
            (None, None) => if name == TOP_LAYER { "always on" } else { "enabled" }.into(),
        };
        vec![format!("  {number}."), layer.name.clone(), why]
    };
    [vec!["Layers, in order:".into()], table(&[], (1..).zip(layers).map(row))].concat()
}

pub fn plan(plan: &Plan, fleet: &Fleet) -> Vec<String> {
    let mut steps = Vec::from_iter(&plan.steps);
    let selectors = Vec::from_iter(plan.selectors.iter().map(|it| selector(it, &mut steps, fleet)));
    let named = selectors
        .into_iter()
        .chain(steps.into_iter().map(step))
        .chain(plan.entries.iter().map(entry))
        .chain(plan.left.iter().map(left));
    let [open, adopt, close] =
        [PlanAction::Open, PlanAction::Adopt, PlanAction::Close].map(|it| plan.count(it));
    let (revision, unchanged) = (plan.revision, plan.unchanged);
    let reasons = match plan.new_reasons {
        0 => String::new(),
        number => format!(" ({number} with a new reason)"),
    };
    let selected = match plan.selectors.len() {
        0 => String::new(),
        number => format!("; {} with a tag or * to change", count(number, "path")),
    };
    let rerouted = plan.entries.iter().filter(|it| it.kind == EntryKind::Direct).count();
    let direct = match rerouted {
        0 => String::new(),
        number => format!("; {} of direct paths", count(number, "change")),
    };
    let others = match plan.entries.len() - rerouted {
        0 => String::new(),
        number => format!("; {} of grants, never rules or ends", count(number, "change")),
    };
    let of = plan.name.as_ref().map(|name| format!(" of the file {name}")).unwrap_or_default();
    let sum = format!(
        "From revision {revision}{of}: {open} to open, {adopt} to adopt, {close} to close, {unchanged} unchanged{reasons}{selected}{others}{direct}."
    );
    [layers(&plan.layers), table(&[], joined(named)), unnamed(plan), vec![sum]].concat()
}

/// It takes its Links out of `steps`, if they are too many to read.
fn selector(
    SelectorStep { action, link }: &SelectorStep,
    steps: &mut Vec<&PlanStep>,
    fleet: &Fleet,
) -> Row {
    let is_own = |it: &PlanStep| {
        it.action == *action
            && it.kept_by.is_none()
            && link.service == it.link.service()
            && fleet.holds(link, &(&it.link).into())
    };
    let mut note = String::from("also for nodes that come later");
    let number = steps.iter().filter(|it| is_own(it)).count();
    if number > MOST_SELECTED {
        steps.retain(|it| !is_own(it));
        note = format!("{number} Links now, which `smm plan --json` lists; {note}");
    }
    (sign(*action), link.clone(), note)
}

fn sign(action: PlanAction) -> String {
    let sign = match action {
        PlanAction::Open => '+',
        PlanAction::Adopt => '~',
        PlanAction::Check => '?',
        PlanAction::Close => '-',
    };
    format!("{sign} {action}")
}

fn step(PlanStep { action, layer, link, check, kept_by }: &PlanStep) -> Row {
    let mut notes = Vec::from_iter((layer != TOP_LAYER).then(|| layer.clone()));
    notes.extend(check.iter().map(|check| format!("check {check}")));
    notes.extend(kept_by.iter().map(|permit| format!("stays open by {permit}")));
    (sign(*action), link.into(), notes.join(", "))
}

fn entry(EntryStep { action, kind, link, terms, note }: &EntryStep) -> Row {
    let sign = match (kind, action) {
        (EntryKind::End, _) => '~',
        (_, PlanAction::Close) => '-',
        _ => '+',
    };
    (format!("{sign} {kind}"), link.clone(), format!("{terms}{note}"))
}

fn left(LeftLink { link, why, by, kept_by }: &LeftLink) -> Row {
    let by = by.as_deref().unwrap_or_default();
    let (sign, note) = match why {
        Left::Held => ("! held", format!("disabled by {by}, until `smm link release`")),
        Left::Quarantined => {
            ("! waits", "a node is in quarantine, until `smm node release`".into())
        }
        Left::Never => ("! never", "a `never` rule forbids it".into()),
        Left::HandMade => ("= kept", format!("made by {by}; --adopt takes it over")),
    };
    let open = kept_by.as_ref().map(|permit| format!("; open by {permit}")).unwrap_or_default();
    (sign.into(), link.into(), note + &open)
}

fn unnamed(
    Plan { unnamed_permits: permits, unnamed_grants: grants, prune, .. }: &Plan,
) -> Vec<String> {
    let sign = if *prune { "- prune" } else { "= stays" };
    let of_permits =
        permits.iter().filter_map(|it| Some((sign.into(), it.paths.pattern()?, it.to_string())));
    let of_grants = grants.iter().filter_map(|it| {
        Some((sign.into(), it.pattern().ok()?, format!("the grant to {}", it.whom())))
    });
    let (mut rows, mut hidden) = (Vec::new(), 0);
    for all in [joined(of_permits), joined(of_grants)] {
        hidden += all.len().saturating_sub(MOST_UNNAMED);
        rows.extend(all.into_iter().take(MOST_UNNAMED));
    }
    if rows.is_empty() {
        return Vec::new();
    }
    let fate = if *prune { "The apply ends them" } else { "--prune would end them" };
    let (permits, grants) = (count(permits.len(), "permit"), count(grants.len(), "grant"));
    let mut lines = vec![format!("Not in the file: {permits} and {grants}. {fate}.")];
    lines.extend(table(&[], rows));
    lines.extend(
        (hidden > 0).then(|| format!("  and {hidden} more, which `smm plan --json` lists")),
    );
    lines
}

/// Puts neighbours together that differ in the port alone.
fn joined(rows: impl Iterator<Item = Row>) -> Vec<Vec<String>> {
    let path = |it: &Pattern| (format!("{} -> {}", it.source, it.target), it.service.protocol());
    let cells = |run: &[Row]| {
        let (sign, first, note) = &run[0];
        let (ends, protocol) = path(first);
        let ports = service(protocol, run.iter().map(|row| row.1.service.port()));
        vec![sign.clone(), format!("{ends} {ports}"), note.clone()]
    };
    let is_alike = |a: &Row, b: &Row| (&a.0, path(&a.1), &a.2) == (&b.0, path(&b.1), &b.2);
    Vec::from_iter(rows).chunk_by(is_alike).map(cells).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_list_of_unnamed_permits_is_cut_short_and_counted() {
        let permit = |number: usize| {
            json!({
                "id": "x", "kind": "operator", "source": format!("n{number}"), "target": "db",
                "protocol": "tcp", "port": 22, "owner": "bob", "reason": "",
                "createdAt": "2030-01-31T12:00:00Z", "endsAt": null,
            })
        };
        let unnamed_permits = serde_json::from_value((0..500).map(permit).collect()).unwrap();
        let lines = unnamed(&Plan { unnamed_permits, ..Plan::default() });
        assert_eq!(lines.len(), MOST_UNNAMED + 2);
        assert!(lines[0].contains("500 permits") && lines[MOST_UNNAMED + 1].contains("480 more"));
    }
}
