//! One-time codes, for nodes and logins alike.

use clap::Args;
use smm_api::Invitation;
use smm_client::terminal::Report;
use smm_client::terminal::lifetime::{CodeLife, roughly};
use smm_model::Time;

#[derive(Args)]
pub struct Expires {
    /// How long the code lasts, up to 30d [default: 10m]
    #[arg(long, value_name = "DURATION")]
    expires: Option<CodeLife>,
}

impl Expires {
    pub fn seconds(&self) -> Option<u64> {
        self.expires.map(CodeLife::seconds)
    }
}

/// The code goes alone to stdout, so that it can be piped, and `next` to stderr.
pub fn hand_over(report: &mut Report, invitation: &Invitation, next: &str) {
    let left = roughly(invitation.expires_at.since(Time::now()));
    report.lines = vec![invitation.code.clone()];
    report.notes.push(format!("  {next} and paste the code; it works once, within {left}"));
}
