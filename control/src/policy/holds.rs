//! An operator's disable wins over the file, until they release the Link.

use smm_api::Selection;
use smm_model::LinkKey;
use smm_model::text::count;

use crate::error::Result;
use crate::links::{self, Author, Touched};
use crate::nodes;
use crate::store::{Db, FileLink};

/// Holds those that are closed for now too, such as one that waits out a quarantine.
pub fn hold(
    db: &Db<'_>,
    by: Author<'_>,
    selection: &Selection,
    touched: &mut Touched,
) -> Result<()> {
    let mut rows = select(db, selection)?;
    rows.retain(|(_, row)| row.held_by.is_none());
    rows.iter().try_for_each(|(key, _)| db.set_hold(key, Some(by.actor)))?;
    let (links, operands) = match (rows.as_slice(), selection) {
        ([], _) => return Ok(()),
        ([(key, _)], _) => (key.to_string(), key.operands()),
        (_, Selection::Node(node)) => (count(rows.len(), "Link"), format!("--node {node}")),
        (_, Selection::Links(set)) => (count(rows.len(), "Link"), set.operands()),
        _ => (count(rows.len(), "Link"), "--all".into()),
    };
    touched.held_links = rows.len();
    touched
        .warnings
        .push(format!("the policy file cannot open {links} until `smm link release {operands}`"));
    by.did(db, "link.hold", &operands, serde_json::json!({"links": rows.len()}))
}

/// Opens those that the file still wants.
pub fn release(
    db: &Db<'_>,
    by: Author<'_>,
    selection: &Selection,
) -> Result<(Vec<LinkKey>, Touched)> {
    let (mut released, mut touched) = (Vec::new(), Touched::default());
    let rows = select(db, selection)?;
    if let (Selection::Links(set), true) = (selection, rows.is_empty()) {
        nodes::require_ends(db, &set.keys()?[0])?;
    }
    for (key, row) in rows.into_iter().filter(|(_, row)| row.held_by.is_some()) {
        db.set_hold(&key, None)?;
        by.did(db, "link.release", key.comment(), links::describe(&key))?;
        if row.wanted && !super::open(db, by, &key, &mut touched)? {
            touched.warnings.push(format!("{key} stays closed: one of its nodes is gone"));
        }
        released.push(key);
    }
    links::require_room(db, &touched).map(|()| (released, touched))
}

fn select(db: &Db<'_>, selection: &Selection) -> Result<Vec<(LinkKey, FileLink)>> {
    let keys = match selection {
        Selection::All => return Ok(db.file_links(None)?.into_iter().collect()),
        Selection::Node(node) => {
            nodes::require_known(db, node)?;
            return Ok(db.file_links(Some(node))?.into_iter().collect());
        }
        Selection::Links(set) => set.keys()?,
        Selection::Id(id) => vec![db.link(*id)?.key()?],
    };
    let rows = keys.into_iter().map(|key| Ok(db.file_link(&key)?.map(|row| (key, row))));
    rows.filter_map(Result::transpose).collect()
}
