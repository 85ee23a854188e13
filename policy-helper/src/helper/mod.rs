//! `smm-policy-helper`: the one door from control to the kernel. It trusts nothing it is handed.

mod action;
mod apply;
mod batch;
mod copying;
mod document;
mod failure;
mod host;
mod opening;
mod peers;
mod refusing;
mod rename;
mod test_mode;

pub use action::Action;
pub use document::parse_changes;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Uid;
use smm_daemon::barriers;
use smm_daemon::clock::Reading;
use smm_model::LinkKey;
use smm_model::helper::{
    Activity, Apply, Change, Connections, Counters, CutDone, CutNow, DEADLINE, EXIT_FAILURE,
    EXIT_NODE_NOT_ACTIVATED, Refusal, Version,
};
use smm_model::nodes_file::NodeFault;

use self::failure::{diagnose, refusal};
use self::host::{Host, Kernel};
use self::test_mode::TestMode;
use crate::table::{Held, Origin, Session, Slot, denied, nft};
use crate::{cut, folder};

pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| give_up(&panic.to_string())));
    std::thread::spawn(|| {
        std::thread::sleep(DEADLINE);
        give_up(&format!("gave up after {} s", DEADLINE.as_secs()));
    });
    let printed = run().and_then(|text| Ok(std::io::stdout().write_all(text.as_bytes())?));
    let Err(error) = printed else { return ExitCode::SUCCESS };
    let Refusal { code, message } = refusal(&error);
    match code {
        EXIT_FAILURE => diagnose(&message),
        _ => eprintln!("{message}"),
    }
    ExitCode::from(code)
}

/// Gives what to print, so that a failure leaves no half of an answer on stdout.
fn run() -> Result<String> {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into()).collect();
    let action = Action::parse(&arguments)?;
    let testing = std::env::var_os("SMM_POLICY_TESTING").is_some_and(|value| value == "1");
    let is_root = Uid::effective().is_root();
    if testing {
        let for_another = std::env::var_os("SUDO_UID").is_some_and(|uid| uid != "0");
        let lent_root = is_root && (for_another || !Uid::current().is_root());
        ensure!(!lent_root, "test mode is refused under sudo");
    } else {
        if action.needs_nftables() {
            nft::require()?;
        }
        ensure!(is_root, "must run as root");
    }
    // Read before locking, or a caller that never finishes would hold the lock.
    let Apply { changes, rule_handles, booted_at, .. } = match action {
        Action::Apply => parse_changes(&document::read()?)?,
        _ => Apply { version: Version, changes: Vec::new(), rule_handles: None, booted_at: None },
    };
    let booted_at = booted_at.unwrap_or_else(|| Reading::now().booted_at());
    // Looking can be slow, and must not keep a change waiting for the lock. A cut waits for nobody.
    let locks = !matches!(
        action,
        Action::HubCheck
            | Action::RivalList
            | Action::LinkUsage
            | Action::DeniedList
            | Action::Cut
            | Action::RootCopy
    );
    if testing {
        ensure!(locks, "this action reads the kernel, so it has no test mode");
        return perform(&mut TestMode::from_environment(booted_at), action, changes, None);
    }
    let _lock = if locks { folder::lock()? } else { None };
    perform(&mut Kernel::new(booted_at), action, changes, rule_handles.as_deref())
}

fn perform(
    host: &mut impl Host,
    action: Action,
    changes: Vec<Result<Change>>,
    rule_handles: Option<&[u64]>,
) -> Result<String> {
    let line = |text: &str| format!("{text}\n");
    Ok(match action {
        Action::List { json } => {
            let table = host.table()?;
            for comment in &table.forged {
                diagnose(&format!("forged managed comment ignored: {comment}"));
            }
            let rules =
                table.links.iter().flat_map(|(key, held)| held.rules.iter().map(move |_| key));
            if json {
                line(&serde_json::to_string(&table.listing(host.booted_at(), &host.refusing()?))?)
            } else {
                rules.map(row).collect()
            }
        }
        Action::Status(key) => {
            line(if host.table()?.passes(&key).is_some() { "active" } else { "disabled" })
        }
        Action::Connect(key, ttl) => {
            let deadline = ttl.map(|ttl| host.now() + ttl);
            by_hand(host, Change::Connect { key, deadline, connections: Connections::KeepIfOpen })?;
            String::new()
        }
        Action::Disconnect(key) => match by_hand(host, Change::Disconnect { key: key.clone() })? {
            true => String::new(),
            false => host.remark(&format!("no rule has the comment \"{}\"", key.comment())),
        },
        Action::Apply => line(&serde_json::to_string(&apply::apply(
            host,
            changes,
            Origin::Control,
            rule_handles,
        )?)?),
        Action::Cut => {
            line(&serde_json::to_string(&cut_now(document::parse(&document::read()?)?)?)?)
        }
        Action::RootCopy => {
            copying::take(&document::parse(&document::read()?)?)?;
            String::new()
        }
        Action::Peer(change) => {
            peers::apply(host, &[&change], Origin::Hand)
                .into_iter()
                .try_for_each(|r| r.map(drop))?;
            String::new()
        }
        Action::HubCheck => line(&serde_json::to_string(&crate::firewall::inspect::checks()?)?),
        Action::RivalList => {
            line(&serde_json::to_string(&smm_host_firewall::HostFirewalls::read())?)
        }
        Action::LinkUsage => line(&serde_json::to_string(&activity(host)?)?),
        Action::DeniedList => line(&serde_json::to_string(&denied::read(&mut Session::open()?)?)?),
        Action::ReconcileStatus => match folder::read_marker(&host.marker_path())? {
            Some(generation) => format!("requested:{generation}\n"),
            None => line("complete"),
        },
        Action::ReconcileComplete(generation) => {
            if folder::read_marker(&host.marker_path())? == Some(generation) {
                smm_daemon::file::remove(&host.marker_path())?;
                // If this fails, the filling ends by its timeout.
                let _ = host.end_filling();
            }
            line("complete")
        }
    })
}

fn cut_now(CutNow { cut, known, .. }: CutNow) -> Result<CutDone> {
    let keep = || {
        let edited = barriers::edit_cuts(folder::root(), |cuts| {
            cuts.retain(|other| *other != cut);
            cuts.push(cut.clone());
            Ok(())
        });
        edited.map(drop)
    };
    let cut::Outcome { closed, kept } = cut::cut(&cut.scope, &known, Origin::Control, keep);
    let was_open = closed?;
    kept.context("the Links are cut, but would open again if control restarted")?;
    Ok(CutDone { version: Version, was_open })
}

fn activity(host: &mut impl Host) -> Result<Activity> {
    let (table, admissions) = (host.table()?, Session::open()?.admissions()?);
    let admitted = |key: &LinkKey, held: &Held| {
        let flow = held.rules.iter().find_map(|rule| rule.flow(key));
        flow.and_then(|flow| admissions.get(&Slot::Flow(flow)).copied()).unwrap_or(0)
    };
    let counters = |(key, held): (&LinkKey, &Held)| Counters {
        key: key.clone(),
        passes: table.passes(key),
        connections: held.connections + admitted(key, held),
        bytes: held.bytes,
    };
    let peers = host.device()?.into_iter().flat_map(|device| device.peers);
    Ok(Activity {
        version: Version,
        links: table.links.iter().map(counters).collect(),
        handshakes: peers.filter_map(|(key, peer)| Some((key, peer.last_handshake?))).collect(),
    })
}

/// Whether it changed anything.
fn by_hand(host: &mut impl Host, change: Change) -> Result<bool> {
    let applied = apply::apply(host, vec![Ok(change)], Origin::Hand, None)?;
    let changed = applied.outcomes.iter().any(|outcome| outcome.changed);
    match applied.outcomes.into_iter().find_map(|outcome| outcome.refusal) {
        None => Ok(changed),
        Some(refusal) if refusal.code == EXIT_NODE_NOT_ACTIVATED => bail!(NodeFault::NotActivated),
        Some(refusal) => bail!(refusal.message),
    }
}

fn row(key: &LinkKey) -> String {
    format!("{}\t{}\t{}\t{}\n", key.source(), key.target(), key.protocol(), key.port())
}

/// Exiting kills a running nft too, and frees the lock.
fn give_up(cause: &str) -> ! {
    diagnose(cause);
    std::process::exit(EXIT_FAILURE.into())
}
