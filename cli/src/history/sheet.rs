//! CSV whose cells a spreadsheet takes for text, and never for a formula.

use smm_api::{Gap, PastNode, PastPermit};
use smm_client::terminal::Failure;
use smm_model::text::printable;

use super::words::job;

/// The first columns of every sheet. A gap is a row of its own, so that no export can lose it.
const FIRST: [&str; 3] = ["record", "since", "until"];
const NODE: [&str; 5] = ["", "_address", "_tags", "_job", "_name_now"];
const PERMIT: [&str; 5] = ["permit", "permit_kind", "owner", "approved_by", "reason"];

pub fn refuse_both(csv: bool, json: bool) -> Result<(), Failure> {
    if csv && json { Err(Failure::usage("give either --csv or --json")) } else { Ok(()) }
}

/// `own` are the columns between those of the two ends and those of the permit.
pub fn header(own: &[&str]) -> Vec<String> {
    let ends = ["source", "target"].into_iter().flat_map(|end| NODE.map(|it| format!("{end}{it}")));
    let rest = own.iter().chain(&PERMIT).chain(&["gap"]).map(|it| it.to_string());
    FIRST.map(String::from).into_iter().chain(ends).chain(rest).collect()
}

/// `first` is the kind of record, and its two times. `own` must need no guard.
pub fn row(
    first: [String; 3],
    ends: [&PastNode; 2],
    own: Vec<String>,
    permits: &[PastPermit],
) -> Vec<String> {
    let each = |field: fn(&PastPermit) -> String| {
        text(&Vec::from_iter(permits.iter().map(field)).join(" | "))
    };
    let permits = [
        each(|it| it.id.clone()),
        each(|it| it.kind.to_string()),
        each(|it| it.owner.clone()),
        each(|it| it.approved_by.clone().unwrap_or_default()),
        each(|it| it.reason.clone()),
    ];
    let ends = ends.into_iter().flat_map(node);
    first.into_iter().chain(ends).chain(own).chain(permits).chain([String::new()]).collect()
}

pub fn gap(gap: &Gap, columns: usize) -> Vec<String> {
    let mut cells = vec![
        "gap".into(),
        gap.since.to_string(),
        gap.until.to_string(),
        text(&or_empty(&gap.source)),
    ];
    cells.resize(FIRST.len() + NODE.len(), String::new());
    cells.push(text(&or_empty(&gap.target)));
    cells.resize(columns - 1, String::new());
    cells.push(text(&format!("{}: {}", gap.cause, gap.detail)));
    cells
}

pub fn lines(rows: impl IntoIterator<Item = Vec<String>>) -> Result<Vec<String>, Failure> {
    let failed = |cause: &dyn std::fmt::Display| Failure::new(format!("cannot write CSV: {cause}"));
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row)).map_err(|it| failed(&it))?;
    let bytes = writer.into_inner().map_err(|it| failed(&it))?;
    Ok(String::from_utf8_lossy(&bytes).lines().map(String::from).collect())
}

pub fn or_empty(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn node(node: &PastNode) -> [String; 5] {
    [
        text(&or_empty(&node.name)),
        or_empty(&node.address),
        text(&Vec::from_iter(node.tags.iter().map(|it| it.as_str())).join(" ")),
        text(&node.job.as_ref().map(job).unwrap_or_default()),
        text(&or_empty(&node.name_now)),
    ]
}

/// What does not begin with a letter could be taken for a formula, a number or a date, so it gets an
/// apostrophe. So does a formula after a `;`, at which some spreadsheets begin a new cell.
fn text(words: &str) -> String {
    let guard = |(at, part): (usize, &str)| {
        let is_risky = match at {
            0 => part.starts_with(|c: char| !c.is_alphabetic()),
            _ => part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']),
        };
        format!("{}{part}", if is_risky { "'" } else { "" })
    };
    Vec::from_iter(printable(words).split(';').enumerate().map(guard)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_that_could_be_a_formula_or_a_number_stays_text() {
        for (words, cell) in [
            ("deploy", "deploy"),
            ("", ""),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2+3", "'-2+3"),
            ("\t=1", "'\\t=1"),
            ("1e5", "'1e5"),
            ("a;=1+1; b", "a;'=1+1; b"),
        ] {
            assert_eq!(text(words), cell);
        }
    }

    #[test]
    fn a_cell_cannot_forge_a_row_or_a_column() {
        let lines = lines([vec![text("a,\"b\"\r\ngap"), text("c")]]).unwrap();
        assert_eq!(lines, [r#""a,""b""\r\ngap",c"#]);
    }
}
