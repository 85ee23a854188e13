//! How a plan is put into words.

use smm_api::{Left, LeftLink, Plan, PlanAction, PlanStep, PlannedLayer};
use smm_client::terminal::table;
use smm_model::{LinkKey, ports};
use smm_policy::TOP_LAYER;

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

pub fn plan(plan: &Plan) -> Vec<String> {
    let step = |PlanStep { action, layer, link, disabled_by, check }: &PlanStep| {
        let sign = match action {
            PlanAction::Open => '+',
            PlanAction::Adopt => '~',
            PlanAction::Check => '?',
            PlanAction::Close => '-',
        };
        let mut notes = Vec::from_iter((layer != TOP_LAYER).then(|| layer.clone()));
        notes.extend(check.iter().map(|check| format!("check {check}")));
        notes.extend(disabled_by.iter().map(|who| format!("though {who} had disabled it")));
        (format!("{sign} {action}"), link.clone(), notes.join(", "))
    };
    let left = |LeftLink { link, why, by }: &LeftLink| {
        let by = by.as_deref().unwrap_or_default();
        let (sign, note) = match why {
            Left::Held => ("! held", format!("disabled by {by}, until `smm link release`")),
            Left::Quarantined => ("! waits", "a node is in quarantine".into()),
            Left::HandMade => ("= kept", format!("made by {by}; --adopt takes it over")),
        };
        (sign.to_owned(), link.clone(), note)
    };
    let rows: Vec<(String, LinkKey, String)> =
        plan.steps.iter().map(step).chain(plan.left.iter().map(left)).collect();
    let path = |key: &LinkKey| format!("{} -> {} {}", key.source(), key.target(), key.protocol());
    let rows =
        rows.chunk_by(|a, b| (&a.0, path(&a.1), &a.2) == (&b.0, path(&b.1), &b.2)).map(|run| {
            let ((sign, key, note), ports) =
                (&run[0], ports::spell(run.iter().map(|row| row.1.port())));
            vec![sign.clone(), format!("{}/{ports}", path(key)), note.clone()]
        });
    let [open, adopt, close] =
        [PlanAction::Open, PlanAction::Adopt, PlanAction::Close].map(|it| plan.count(it));
    let (revision, unchanged) = (plan.revision, plan.unchanged);
    let sum = format!(
        "From revision {revision}: {open} to open, {adopt} to adopt, {close} to close, {unchanged} unchanged."
    );
    [layers(&plan.layers), table(&[], rows), vec![sum]].concat()
}
