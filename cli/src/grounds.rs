//! How permits and blocks are shown.

use smm_api::{Grounds, ListedBlock, ListedPermit};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::table;
use smm_model::Time;
use smm_model::access::{Permit, PermitKind, Stops};

/// The sections that follow what a command says of one Link.
pub fn sections(grounds: Option<&Grounds>) -> Vec<String> {
    let Some(Grounds { permits, blocks }) = grounds else { return Vec::new() };
    let section =
        |title: &str, rows: Vec<String>| [vec![String::new(), title.into()], rows].concat();
    let permits = (!permits.is_empty()).then(|| section("Permits:", permit_table(permits)));
    let blocks = (!blocks.is_empty()).then(|| section("Blocks:", block_table(blocks)));
    permits.into_iter().chain(blocks).flatten().collect()
}

pub fn permit_table(permits: &[ListedPermit]) -> Vec<String> {
    let now = Time::now();
    let row = |ListedPermit { permit, stopped, except }: &ListedPermit| {
        let direct = if permit.direct { ", direct" } else { "" };
        vec![
            permit.paths.to_string(),
            owner(permit),
            format!("{:.0}", permit.created_at),
            permit.ends_at.map_or("never".into(), |end| format!("in {}", roughly(end.since(now)))),
            match &except[..] {
                _ if *stopped => format!("blocked{direct}"),
                [] => format!("in force{direct}"),
                [one] => format!("in force{direct}, except {one}"),
                several => format!("in force{direct}, but for {} disables", several.len()),
            },
            permit.id.clone(),
            permit.reason.clone(),
        ]
    };
    table(&["LINK", "OWNER", "SINCE", "ENDS", "STATE", "ID", "REASON"], permits.iter().map(row))
}

pub fn block_table(blocks: &[ListedBlock]) -> Vec<String> {
    let row = |ListedBlock { block, undo }: &ListedBlock| {
        let stops = match block.stops {
            Stops::All => "every permit",
            Stops::File => "the file's permit, and older wider ones",
            Stops::Grant => "a grant",
        };
        vec![
            block.paths.to_string(),
            block.kind.to_string(),
            stops.into(),
            block.owner.clone(),
            format!("{:.0}", block.created_at),
            undo.clone(),
            block.reason.clone(),
        ]
    };
    let header = ["LINKS", "KIND", "STOPS", "OWNER", "SINCE", "ENDS WITH", "REASON"];
    table(&header, blocks.iter().map(row))
}

fn owner(Permit { kind, owner, approved_by, revision, .. }: &Permit) -> String {
    match (kind, approved_by, revision) {
        (PermitKind::File, _, Some(number)) => format!("the file (revision {number}, by {owner})"),
        (PermitKind::File, ..) => format!("the file (by {owner})"),
        (PermitKind::Request, Some(approver), _) => format!("{owner} (approved by {approver})"),
        _ => owner.clone(),
    }
}
