//! Holds the manual against the repository. None of these tests needs root.

mod events;
mod links;
mod settings;

use std::path::Path;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
