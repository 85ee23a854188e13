//! Keys that are valid under the wrong parent, where the slip would turn more Links on.

use crate::yaml::{Fields, Node, Result};

pub fn check(root: &Node, file: &Fields<'_>) -> Result<()> {
    sunken_enable(file).and_then(|()| raised_links(root))
}

/// Taken for the name of a group, a layer or a profile, it would let `profile` decide.
fn sunken_enable(file: &Fields<'_>) -> Result<()> {
    if file.get("enable").is_some() || file.get("profile").is_none() {
        return Ok(());
    }
    for parent in ["groups", "layers", "profiles"] {
        if let Some((_, key, _)) = file.entries(parent)?.iter().find(|(name, ..)| name == "enable")
        {
            return Err(key.fault(format!(
                "`enable` is indented under `{parent}`; move it left, or choose another name"
            )));
        }
    }
    Ok(())
}

/// The last layer's `links`, moved to the margin, would be on always. Its entries give it away.
fn raised_links(root: &Node) -> Result<()> {
    for pair in root.entries()?.windows(2) {
        let [(first, _, layers), (second, key, links)] = pair else { continue };
        if first == "layers"
            && second == "links"
            && let Some((name, layer_key, layer)) = layers.entries()?.pop()
            && layer.place.line > layer_key.place.line
            && layer.entries()?.iter().all(|(key, ..)| key != "links")
            && links.place.line > key.place.line
            && links.place.column >= layer.place.column
        {
            return Err(key.fault(format!(
                "these `links` are always on, but their entries are indented as if in the layer \
                 {name}; indent the key, or move the entries left"
            )));
        }
    }
    Ok(())
}
