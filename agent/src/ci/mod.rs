//! `smm-agent with --oidc`: a CI job joins, runs one command and leaves.

mod node;
mod standing;
mod token;

use std::env;
use std::io;
use std::net::Ipv4Addr;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use nix::unistd::{Pid, User, getppid};
use smm_client::Client;
use smm_client::terminal::{Failure, note};
use smm_model::NodeId;
use smm_model::code::{Code, CodeKind};
use tokio::time::{Instant, sleep};

pub use self::node::{JobNode, serve};
use self::token::Source;
use crate::access::{self, EXIT_NO_ACCESS, Group, With, warn_of_end, within};
use crate::job::{self, Signals};
use crate::local::Wish;
use crate::membership::{require_no_overlap, require_node};
use crate::settings::Settings;

const HUB_SOURCE: &str =
    "`smm trust add` prints the hub's code, which is no secret; under sudo, use --preserve-env";
const SUDO_VARIABLES: [&str; 5] =
    ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER"];
const CALLER_POLL: Duration = Duration::from_millis(250);
const CALLER_GONE: &str = "the process that started smm-agent has ended";

/// All that can be checked before the hub is asked.
struct Job<'a> {
    with: &'a With,
    trust: NodeId,
    hub: Code,
    wishes: Vec<Wish>,
    /// Who ran sudo.
    user: Option<User>,
    caller: Pid,
}

struct Access {
    hub: Client,
    addresses: Vec<(NodeId, Ipv4Addr)>,
    standing: Vec<Wish>,
    asked: Group,
}

/// Gives the status to exit with.
pub async fn with(with: With, trust: NodeId, hub: Option<String>) -> Result<u8, Failure> {
    let outcome = async {
        let signals = Signals::block().context("cannot block signals")?;
        let job = Job::new(&with, trust, hub).await?;
        let source = Source::from_environment()?;
        let mut node = JobNode::claim().await?;
        let status = job.run(&mut node, source, &signals).await;
        node.leave().await;
        status
    };
    with.exit_code(outcome.await.map_err(|failure| failure.or_exit(EXIT_NO_ACCESS))?)
}

impl<'a> Job<'a> {
    async fn new(with: &'a With, trust: NodeId, hub: Option<String>) -> Result<Self, Failure> {
        let caller = getppid();
        let wishes = with.wanted.wishes().await?.list;
        let hub = hub.or_else(|| env::var("SMM_HUB").ok()).filter(|hub| !hub.trim().is_empty());
        let hub = hub.ok_or_else(|| {
            Failure::usage("--oidc needs the hub's code, in SMM_HUB or --hub").hint(HUB_SOURCE)
        })?;
        let hub = Code::parse(&hub).map_err(|invalid| Failure::from(invalid).hint(HUB_SOURCE))?;
        let network = hub.network.filter(|_| hub.kind == CodeKind::Hub).ok_or_else(|| {
            Failure::usage("the hub's code starts with SMMHUB1-, and this one is a secret")
                .hint(HUB_SOURCE)
        })?;
        require_node("with --oidc")?;
        Settings::load()?;
        require_no_overlap(network).await?;
        Ok(Self { with, trust, hub, wishes, user: invoking_user()?, caller })
    }

    /// Gives what [`job::run`] gave, unless there was no access.
    async fn run(
        &self,
        node: &mut JobNode,
        source: Source,
        signals: &Signals,
    ) -> Result<io::Result<Option<ExitStatus>>, Failure> {
        let mut access = tokio::select! {
            biased;
            signal = signals.fatal() => {
                let signal = signal.context("cannot read signals")?;
                return Err(Failure::new(format!("{signal} came before the command had started")));
            }
            () = self.caller_ends() => return Err(Failure::new(CALLER_GONE)),
            access = self.open(node, source) => access?,
        };
        let mut process = self.with.process(&access.addresses);
        for name in token::VARIABLES.into_iter().chain(SUDO_VARIABLES) {
            process.env_remove(name);
        }
        if let Some(user) = &self.user {
            job::start_as(&mut process, user)
                .context("cannot look up the groups of sudo's user")?;
        }
        let access_ends = async {
            warn_of_end(&self.end_of(&mut access).await);
            node.leave().await;
            if !self.with.stop {
                std::future::pending().await
            }
        };
        // A runner that is not root can kill only the sudo above this process.
        let stop_time = async {
            tokio::select! {
                () = access_ends => {}
                () = self.caller_ends() => warn_of_end(CALLER_GONE),
            }
        };
        Ok(job::run(&mut process, signals, stop_time).await)
    }

    async fn open(&self, node: &mut JobNode, source: Source) -> Result<Access, Failure> {
        let limit = self.with.timeout;
        let retry_until = Instant::now() + access::patience(limit);
        let member = node.join(&self.hub, &self.trust, source, retry_until).await?;
        note(&format!(
            "joined {} as {}, {}",
            member.mesh.endpoint.host(),
            member.node_id,
            member.address
        ));
        let links = node.connect(&member).await?;
        let open =
            || links.outbound.iter().filter(|link| link.is_open() && !link.has_ended(links.now));
        let (standing, missing): (Vec<_>, Vec<_>) =
            self.wishes.iter().cloned().partition(|wish| standing::address(open(), wish).is_some());
        let mut asked =
            Group::new(missing.into_iter().map(|wish| Wish { lease: true, ..wish }), limit);
        let granted = within(limit, async {
            let first = asked.ask().await?;
            asked.until_open(first).await
        });
        let granted = access::addresses(&granted.await?);
        let address = |wish: &Wish| {
            let asked_for =
                || granted.iter().find(|(name, _)| *name == wish.target).map(|(_, at)| *at);
            Some((wish.target.clone(), standing::address(open(), wish).or_else(asked_for)?))
        };
        let addresses = self.wishes.iter().filter_map(address).collect();
        Ok(Access { hub: member.credentials_for_any_hub().client()?, addresses, standing, asked })
    }

    /// Returns when any part of the access has ended, with the cause.
    async fn end_of(&self, access: &mut Access) -> String {
        let (lifetime, mut ends) = (self.with.wanted.lifetime, access.asked.ends());
        tokio::select! {
            Some(cause) = ends.next() => cause,
            cause = standing::end(&access.hub, &access.standing) => cause,
            () = sleep(Duration::from_secs(lifetime.seconds())) => format!("its {lifetime} are up"),
        }
    }

    async fn caller_ends(&self) {
        while getppid() == self.caller {
            sleep(CALLER_POLL).await;
        }
    }
}

/// `None` unless sudo was run by another user than root.
fn invoking_user() -> Result<Option<User>, Failure> {
    let Some(id) = env::var_os("SUDO_UID").filter(|id| id != "0") else { return Ok(None) };
    let user = id.to_str().and_then(|id| User::from_uid(id.parse::<u32>().ok()?.into()).ok()?);
    user.map(Some).ok_or_else(|| {
        Failure::new(format!("SUDO_UID is {}, which is no user of this machine", id.display()))
            .hint("unset it to run the command as root")
    })
}
