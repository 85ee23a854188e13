//! `smm-agent request` and `smm-agent with`

mod follower;
mod group;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::process::ExitStatus;
use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use serde_json::{Value, json};
use smm_api::AccessRequest;
use smm_client::terminal::lifetime::Lifetime;
use smm_client::terminal::{Failure, Kind, Report, note};
use smm_model::NodeId;
use tokio::process::Command;
use tokio::time::timeout;

pub use self::follower::patience;
use self::follower::{is_usable, standing};
pub use self::group::Group;
use crate::job::{self, Signals};
use crate::local::Wish;
use crate::wanted::{Wanted, Wishes};

/// As with `env` and `timeout`, so that a job can tell these from its command's own statuses.
const EXIT_STOPPED: u8 = 124;
pub const EXIT_NO_ACCESS: u8 = 125;
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

#[derive(Args)]
#[group(skip)]
pub struct With {
    #[command(flatten)]
    pub wanted: Wanted,
    /// Exit 125 if the Links are not open after this long [default: wait until a request lapses]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Lifetime>,
    /// When the access ends, end the command and what it started (TERM, then KILL after 10s),
    /// and exit 124
    #[arg(long)]
    pub stop: bool,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn request(
    wanted: Wanted,
    wait: bool,
    limit: Option<Lifetime>,
) -> Result<Report, Failure> {
    let Wishes { list, is_single } = wanted.wishes().await?;
    // Several are awaited until the hub has taken them all, so that a refusal leaves none behind.
    let awaited = wait || list.len() > 1;
    let mut group = Group::new(list.into_iter().map(|wish| Wish { awaited, ..wish }), limit);
    let asked = async {
        let requests = group.ask().await?;
        match wait || requests.iter().all(is_usable) {
            true => group.until_open(requests).await,
            false => Ok(requests),
        }
    };
    let requests = within(limit, asked).await?;
    let lines = requests.iter().map(standing).collect::<Result<_, _>>()?;
    if awaited {
        group.keep().await?;
    }
    let shown =
        |request: &AccessRequest| Report::new(json!(request), Vec::new()).changed(true).json;
    let json =
        if is_single { shown(&requests[0]) } else { Value::from_iter(requests.iter().map(shown)) };
    Ok(Report::new(json, lines))
}

/// Gives the status to exit with.
pub async fn with(with: With) -> Result<u8, Failure> {
    let wishes = with.wanted.wishes().await.map_err(|failure| failure.or_exit(EXIT_NO_ACCESS))?;
    let leases = wishes.list.into_iter().map(|wish| Wish { lease: true, ..wish });
    let mut group = Group::new(leases, with.timeout);
    let access = async {
        let first = group.ask().await?;
        group.until_open(first).await
    };
    let requests = match within(with.timeout, access).await {
        Ok(requests) => requests,
        Err(failure) => {
            group.withdraw().await;
            return Err(failure.exit(EXIT_NO_ACCESS));
        }
    };
    let mut process = with.process(&addresses(&requests));
    let stop_time = async {
        let mut ends = group.ends();
        while let Some(cause) = ends.next().await {
            warn_of_end(&cause);
            if with.stop {
                return;
            }
        }
        std::future::pending().await
    };
    let status = async { job::run(&mut process, &Signals::block()?, stop_time).await }.await;
    group.release().await;
    with.exit_code(status)
}

impl With {
    /// The command, which is told where its targets are.
    pub fn process(&self, targets: &[(NodeId, Ipv4Addr)]) -> Command {
        let mut process = Command::new(&self.command[0]);
        process.args(&self.command[1..]);
        process.envs(targets.first().map(|(_, at)| ("SMM_TARGET_ADDRESS", at.to_string())));
        for (name, address) in targets {
            let name = name.as_str().to_ascii_uppercase().replace('-', "_");
            process.env(format!("SMM_ADDRESS_{name}"), address.to_string());
        }
        process
    }

    /// Takes what [`job::run`] gave. It may end this process, so it comes after the cleaning up.
    pub fn exit_code(&self, status: io::Result<Option<ExitStatus>>) -> Result<u8, Failure> {
        let program = self.command[0].display();
        let status = status.map_err(|cause| {
            let code =
                if cause.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN };
            Failure::new(format!("cannot run {program}: {cause}")).exit(code)
        })?;
        status.map(job::end_like).ok_or_else(|| {
            let detail = format!("stopped {program}, since its access has ended");
            Failure::new(detail).exit(EXIT_STOPPED).kind(Kind::Reported)
        })
    }
}

pub fn addresses(requests: &[AccessRequest]) -> Vec<(NodeId, Ipv4Addr)> {
    requests.iter().filter_map(|it| Some((it.target_node_id.clone(), it.target_address?))).collect()
}

pub fn warn_of_end(cause: &str) {
    note(&format!("warning: the access has ended: {cause}"));
}

pub async fn within<T>(
    limit: Option<Lifetime>,
    wait: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let Some(limit) = limit else { return wait.await };
    timeout(Duration::from_secs(limit.seconds()), wait).await.unwrap_or_else(|_| {
        Err(Failure::new(format!("the Link was not open within {limit}; the request is withdrawn")))
    })
}
