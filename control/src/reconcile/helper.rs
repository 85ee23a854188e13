//! Calls `smm-policy-helper`, and judges it by exit code and stdout alone.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use smm_model::LinkKey;
use smm_model::barrier::Cut;
use smm_model::copies::Copies;
use smm_model::helper::{
    Applied, Apply, CutDone, CutNow, EXIT_FIREWALL_UNAVAILABLE, FIREWALL_UNAVAILABLE, Listing,
    Version,
};
use smm_model::text::{printable, quoted};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::counters;
use crate::settings::Settings;

const MAX_OUTPUT: u64 = 64 << 20;
const MAX_COMPLAINT_LINES: usize = 8;
const MAX_COMPLAINT_LINE: usize = 300;

/// The privileged calls that control makes.
pub trait Helper {
    fn list(&mut self) -> Result<Listing, HelperError>;
    fn apply(&mut self, changes: &Apply) -> Result<Applied, HelperError>;
    fn consume_marker(&mut self, generation: Uuid) -> Result<(), HelperError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HelperError {
    #[error("{FIREWALL_UNAVAILABLE}")]
    FirewallUnavailable,
    /// What the kernel holds is unknown.
    #[error("{0}")]
    Failed(String),
}

pub struct HelperProcess {
    escalation: Option<PathBuf>,
    helper: PathBuf,
    timeout: Duration,
    runtime: Handle,
}

impl HelperProcess {
    pub fn new(settings: &Settings, runtime: Handle) -> Self {
        let (escalation, helper) = (settings.escalation.clone(), settings.helper.clone());
        Self { escalation, helper, timeout: settings.helper_timeout, runtime }
    }

    pub fn within(self, patience: Duration) -> Self {
        Self { timeout: self.timeout.min(patience), ..self }
    }

    /// A read-only action, from any task.
    pub async fn ask<T: DeserializeOwned>(&self, action: &str) -> Result<T, HelperError> {
        parse(action, &self.stdout(&[action], &[]).await?)
    }

    /// From any task: it waits for no other call.
    pub async fn cut(&self, cut: &Cut, known: Vec<LinkKey>) -> Result<CutDone, HelperError> {
        let request = &CutNow { version: Version, cut: cut.clone(), known };
        let input = serde_json::to_vec(request).map_err(|error| failed(error.to_string()))?;
        parse("link-cut", &self.stdout(&["link-cut"], &input).await?)
    }

    /// From any task. It has the kernel enforce what root did on other hubs.
    pub async fn copy(&self, heard: &Copies) -> Result<(), HelperError> {
        let input = serde_json::to_vec(heard).map_err(|error| failed(error.to_string()))?;
        self.stdout(&["root-copy"], &input).await.map(drop)
    }

    fn json<T: DeserializeOwned>(
        &self,
        arguments: &[&str],
        input: &[u8],
    ) -> Result<T, HelperError> {
        parse(arguments[0], &self.call(arguments, input)?)
    }

    fn call(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, HelperError> {
        self.runtime.block_on(self.stdout(arguments, input))
    }

    async fn stdout(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, HelperError> {
        let ran = self.run(arguments, input).await;
        counters::helper_call(arguments[0], ran.as_ref().ok().map(|(status, ..)| *status));
        let (status, stdout, stderr) = ran?;
        if status.success() {
            return Ok(stdout);
        }
        if status.code() == Some(EXIT_FIREWALL_UNAVAILABLE.into()) {
            return Err(HelperError::FirewallUnavailable);
        }
        Err(failed(format!("{} failed ({status}): {}", arguments[0], complaint(&stderr))))
    }

    async fn run(
        &self,
        arguments: &[&str],
        input: &[u8],
    ) -> Result<(ExitStatus, Vec<u8>, Vec<u8>), HelperError> {
        let program = self.escalation.as_ref().unwrap_or(&self.helper);
        let mut command = Command::new(program);
        if self.escalation.is_some() {
            command.arg("-n").arg(&self.helper);
        }
        command.args(arguments).current_dir("/").process_group(0).env_remove("NOTIFY_SOCKET");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| failed(format!("cannot start {}: {error}", program.display())))?;
        let group = child.id().map(|id| Pid::from_raw(id.cast_signed()));
        match tokio::time::timeout(self.timeout, exchange(&mut child, input)).await {
            Ok(output) => output.map_err(|error| failed(format!("lost the helper: {error}"))),
            Err(_) => {
                // This reaches sudo and not the helper under it, which keeps a deadline of its own.
                let _ = group.map(|group| killpg(group, Signal::SIGKILL));
                Err(failed(format!(
                    "{} gave no answer in {} s",
                    arguments[0],
                    self.timeout.as_secs()
                )))
            }
        }
    }
}

impl Helper for HelperProcess {
    fn list(&mut self) -> Result<Listing, HelperError> {
        self.json(&["link-list", "--json"], &[])
    }

    fn apply(&mut self, changes: &Apply) -> Result<Applied, HelperError> {
        self.json(
            &["link-apply"],
            &serde_json::to_vec(changes).map_err(|error| failed(error.to_string()))?,
        )
    }

    fn consume_marker(&mut self, generation: Uuid) -> Result<(), HelperError> {
        let answer = self.call(&["reconcile-complete", &generation.to_string()], &[])?;
        match String::from_utf8_lossy(&answer).trim() {
            "complete" => Ok(()),
            other => Err(failed(format!("reconcile-complete answered {}", quoted(other)))),
        }
    }
}

fn parse<T: DeserializeOwned>(action: &str, answer: &[u8]) -> Result<T, HelperError> {
    serde_json::from_slice(answer)
        .map_err(|error| failed(format!("the helper's answer to {action} is unreadable: {error}")))
}

/// On one line. sudo gives the cause first and advice after it, and the helper speaks last.
fn complaint(stderr: &[u8]) -> String {
    let said = String::from_utf8_lossy(stderr);
    let lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut lines: Vec<String> =
        lines.map(|line| line.chars().take(MAX_COMPLAINT_LINE).collect()).collect();
    if lines.len() > MAX_COMPLAINT_LINES {
        let half = MAX_COMPLAINT_LINES / 2;
        lines.splice(half..lines.len() - half, ["...".to_owned()]);
    }
    if lines.is_empty() { "no message".into() } else { lines.join(" ") }
}

fn failed(cause: String) -> HelperError {
    HelperError::Failed(printable(&cause))
}

async fn exchange(
    child: &mut Child,
    input: &[u8],
) -> std::io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A helper that stops reading says why in its exit code.
            let _ = stdin.write_all(input).await;
        }
    };
    let ((), stdout, stderr) =
        tokio::join!(feed, drain(child.stdout.take()), drain(child.stderr.take()));
    Ok((child.wait().await?, stdout?, stderr?))
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_complaint_keeps_its_start_and_its_end() {
        let said =
            |count: u8| complaint(&Vec::from_iter((0..count).flat_map(|n| [b'a' + n, b'\n'])));
        assert_eq!(said(0), "no message");
        assert_eq!(said(8), "a b c d e f g h");
        assert_eq!(said(9), "a b c d ... f g h i");
    }
}
