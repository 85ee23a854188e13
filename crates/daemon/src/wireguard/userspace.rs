//! Reads a `wireguard-go`. `wireguard-uapi` cannot: it panics on one that has peers and no port, as
//! after a bind that failed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Result, bail};
use hex::FromHex;
use smm_model::PublicKey;

use super::PrivateKey;
use super::snapshot::{Device, Peer, handshake_time};

/// The answer is `name=value` lines: the device's, then each peer's from its key on, then `errno`.
pub fn read(mut socket: UnixStream) -> Result<Device> {
    socket.write_all(b"get=1\n\n")?;
    let (mut public_key, mut listen_port) = (None, 0);
    let mut peers: Vec<(PublicKey, Peer)> = Vec::new();
    for line in BufReader::new(socket).lines() {
        let line = line?;
        let Some((name, value)) = line.split_once('=') else { break };
        match (name, peers.last_mut()) {
            ("errno", _) if value == "0" => {
                let peers = BTreeMap::from_iter(peers);
                return Ok(Device { public_key, listen_port, in_kernel: false, peers });
            }
            ("private_key", _) => {
                public_key = Some(PrivateKey::from_bytes(FromHex::from_hex(value)?).public());
            }
            ("listen_port", _) => listen_port = value.parse()?,
            ("public_key", _) => {
                peers.push((PublicKey::from_bytes(FromHex::from_hex(value)?), Peer::default()));
            }
            (_, Some((_, peer))) => note(peer, name, value)?,
            _ => {}
        }
    }
    bail!("wireguard-go did not finish its answer")
}

fn note(peer: &mut Peer, name: &str, value: &str) -> Result<()> {
    match name {
        "endpoint" => peer.endpoint = value.parse().ok(),
        "allowed_ip" => peer.allowed.push(value.parse()?),
        "persistent_keepalive_interval" => peer.keepalive = value.parse()?,
        "rx_bytes" => peer.received_bytes = value.parse()?,
        "tx_bytes" => peer.sent_bytes = value.parse()?,
        "last_handshake_time_sec" => {
            peer.last_handshake = handshake_time(Duration::from_secs(value.parse()?));
        }
        "last_handshake_time_nsec" => {
            let fraction = Duration::from_nanos(value.parse()?);
            peer.last_handshake = peer.last_handshake.map(|at| at + fraction);
        }
        _ => {}
    }
    Ok(())
}
