//! Lists the connections that pass this hub, and enters those that passed the last active one.

use std::io::{Read, Write};
use std::net::SocketAddrV4;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_daemon::conntrack::{self, CUT, Entry, PICKED_UP, Tuple};
use smm_daemon::service::FailureLog;
use smm_model::Protocol;
use smm_model::handover::{ConnectionsOrder, LiveConnection, MAX_HANDED, fair_share};
use smm_model::mesh::{Network, files};

use super::socket::{self, RETRY};
use crate::folder;

/// For control to say its piece, and to take the answer.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_ORDER: u64 = 2 << 20;

/// It listens by the time that this returns, if it can.
pub fn start() -> Result<()> {
    let mut failures = FailureLog::default();
    let mut bind =
        move || failures.note("hand connections over", socket::bind(files::CONNECTIONS_SOCKET));
    let mut listener = bind();
    let serve = move || loop {
        socket::wait(listener.as_ref().map(AsFd::as_fd), listener.is_none().then_some(RETRY));
        match listener.as_ref().map(UnixListener::accept) {
            // Control tells of the failures.
            Some(Ok((stream, _))) => drop(answer(stream)),
            Some(Err(_)) => std::thread::sleep(RETRY),
            None => listener = bind(),
        }
    };
    let thread = std::thread::Builder::new().name("handover".into());
    thread.spawn(serve).map(drop).context("cannot hand connections over")
}

fn answer(mut stream: UnixStream) -> Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut asked = Vec::new();
    (&stream).take(MAX_ORDER).read_to_end(&mut asked)?;
    let done = serde_json::from_slice(&asked).context("that is no order").and_then(carry_out);
    Ok(stream.write_all(&serde_json::to_vec(&done.map_err(|error| format!("{error:#}")))?)?)
}

fn carry_out(order: ConnectionsOrder) -> Result<Vec<LiveConnection>> {
    let (network, mut live) = (folder::mesh()?.network, Vec::new());
    match order {
        ConnectionsOrder::List => conntrack::list(0, |entry| {
            live.extend(uncut(entry, network).filter(|_| entry.can_carry_data()));
        })?,
        ConnectionsOrder::Replace(handed) => {
            ensure!(
                handed.len() <= MAX_HANDED && handed.iter().all(|it| needs_a_link(it, network)),
                "give at most {MAX_HANDED} connections, each from a node to a node or the hub"
            );
            conntrack::forget(|entry| uncut(entry, network).is_some())?;
            conntrack::enter(&handed)?;
        }
    }
    Ok(fair_share(live))
}

/// As the gate sees it: the client's address and the port that it dialled, and who answers.
fn uncut(entry: Entry<'_>, network: Network) -> Option<LiveConnection> {
    let (Tuple { from, to: (_, port), protocol }, answer) = (entry.request()?, entry.answer()?);
    let (client, server) =
        (SocketAddrV4::new(from.0, from.1), SocketAddrV4::new(answer.from.0, port));
    let is_picked_up = entry.mark() & PICKED_UP != 0;
    let (client, server) = match is_picked_up && from.0 == network.hub() {
        true => (server, client),
        false => (client, server),
    };
    let is_uncut = protocol == Protocol::Tcp.number() && entry.mark() & CUT == 0;
    Some(LiveConnection { client, server, is_picked_up })
        .filter(|it| is_uncut && needs_a_link(it, network))
}

fn needs_a_link(LiveConnection { client, server, .. }: &LiveConnection, network: Network) -> bool {
    network.fits_node(*client.ip())
        && (network.fits_node(*server.ip()) || *server.ip() == network.hub())
}
