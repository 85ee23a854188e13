//! Starting, stopping and restarting the units that root has listed.
//!
//! The agent has no right to do so. It asks over a socket, for which systemd starts
//! `smm-agent serve-unit` as root, and that reads the list for itself.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use smm_api::{TaskOutcome, UnitVerb};
use smm_model::UnitName;
use tokio::net::UnixStream;

use crate::local::{Line, MAX_QUESTION};
use crate::settings::{self, Settings};

const SOCKET: &str = "/run/smm-units.sock";
/// A file for each unit, with its last job and how that went.
const RECORDS: &str = "/run/smm-units";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub run: String,
    pub verb: UnitVerb,
    pub unit: UnitName,
}

type Answer = (TaskOutcome, String);

pub async fn ask(job: &Job) -> Answer {
    let Ok(stream) = UnixStream::connect(SOCKET).await else {
        return (TaskOutcome::Failed, "smm-units.socket is not listening on this node".into());
    };
    let mut line = Line::new(stream);
    let answer = async {
        line.send(job).await?;
        line.receive(MAX_QUESTION).await
    };
    answer
        .await
        .unwrap_or_else(|_| (TaskOutcome::Unknown, "smm-units@.service gave no answer".into()))
}

/// One job, from stdin to stdout. It goes on if the agent dies.
pub fn serve() -> Result<()> {
    let mut question = String::new();
    io::stdin().lock().take(MAX_QUESTION).read_line(&mut question)?;
    let answer = serde_json::from_str(&question).map_err(Into::into).and_then(|job| once(&job));
    let answer = answer.unwrap_or_else(|error| (TaskOutcome::Failed, format!("{error:#}")));
    // An agent that has gone will ask again.
    let _ = writeln!(io::stdout(), "{}", serde_json::to_string(&answer)?);
    Ok(())
}

/// A job that is asked for again waits for the first, and gets its answer.
fn once(job: &Job) -> Result<Answer> {
    let Job { verb, unit, .. } = job;
    ensure!(
        Settings::load()?.units.contains(unit),
        "{unit} is not in Agent__Units, in {}",
        settings::FILE
    );
    fs::create_dir_all(RECORDS)?;
    let path = Path::new(RECORDS).join(unit.to_string());
    let record = File::options().write(true).create(true).truncate(false).open(&path)?;
    record.lock()?;
    if let Ok((last, answer)) = serde_json::from_slice::<(Job, Answer)>(&fs::read(&path)?)
        && last == *job
    {
        return Ok(answer);
    }
    let keep = |answer: Answer| -> Result<Answer> {
        let text = serde_json::to_vec(&(job, &answer))?;
        record.write_all_at(&text, 0).and_then(|()| record.set_len(text.len() as u64))?;
        Ok(answer)
    };
    keep((
        TaskOutcome::Unknown,
        format!("the {verb} of {unit} was cut off, and may have happened"),
    ))?;
    let mut systemctl = Command::new("systemctl");
    systemctl
        .args(["--no-ask-password", &verb.to_string(), "--", &unit.to_string()])
        .stdin(Stdio::null());
    let done = systemctl.output().context("cannot run systemctl")?;
    let said = String::from_utf8_lossy(&done.stderr);
    keep(match done.status.success() {
        true => (TaskOutcome::Done, format!("systemctl {verb} {unit}")),
        false => (TaskOutcome::Failed, said.lines().next().unwrap_or("systemctl failed").into()),
    })
}
