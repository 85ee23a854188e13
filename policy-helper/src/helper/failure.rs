//! How the helper tells of a failure: an exit code, and a line on stderr.

use std::io::Write;

use smm_model::helper::{
    EXIT_FAILURE, EXIT_FIREWALL_UNAVAILABLE, EXIT_NODE_NOT_ACTIVATED, Refusal,
};
use smm_model::nodes_file::NodeFault;
use smm_model::text::printable;

use crate::table::Unavailable;

pub fn refusal(error: &anyhow::Error) -> Refusal {
    let code = if error.is::<Unavailable>() {
        EXIT_FIREWALL_UNAVAILABLE
    } else if error.downcast_ref() == Some(&NodeFault::NotActivated) {
        EXIT_NODE_NOT_ACTIVATED
    } else {
        EXIT_FAILURE
    };
    Refusal { code, message: format!("{error:#}") }
}

pub fn diagnose(message: &str) {
    // With stderr closed there is nobody to tell, and the exit code still speaks.
    let _ = writeln!(std::io::stderr(), "policy helper: {}", printable(message));
}
