//! `smm doctor`

use serde_json::json;
use smm_client::terminal::{Failure, Report, checks};
use smm_client::{Answer, Client, Error};
use smm_model::check::Check;

use crate::routes::route;

const START: &str = "sudo systemctl restart smm-control  # on the hub; if it fails, see \
                     `journalctl -u smm-control`; without systemd: `smm-control serve`";

pub async fn run(client: &Client) -> Result<Report, Failure> {
    let error = match client.get(&route("/doctor"), &()).await {
        Ok(Answer::<Vec<Check>> { body, json }) => return Ok(checks::report(json, &body)),
        Err(error) => error,
    };
    let fix = match &error {
        Error::Problem(_) => return Err(error.into()),
        Error::NoSocket(_) => format!("{START}; elsewhere, `smm login` first"),
        Error::Unreachable { .. } => format!("{START}; `smm doctor` there checks its firewall"),
        Error::NotListening(_) | Error::TimedOut | Error::Broken(_) => START.into(),
        other => other.hint().unwrap_or(START).into(),
    };
    let found = [Check::fault("control", error.to_string(), fix)];
    Ok(checks::report(json!(found), &found))
}
