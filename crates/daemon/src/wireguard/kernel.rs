//! Reads a kernel WireGuard device. `wireguard-uapi` cannot: when the peers change meanwhile, it
//! panics or gives a short list.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use ipnet::IpNet;
use netlink_packet_core::{NLM_F_ACK, ParseableParametrized};
use netlink_packet_generic::ctrl::nlas::GenlCtrlAttrs;
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use netlink_packet_wireguard::{
    WireguardAllowedIp, WireguardAllowedIpAttr, WireguardAttribute, WireguardCmd, WireguardMessage,
    WireguardPeer, WireguardPeerAttribute,
};
use netlink_sys::protocols::NETLINK_GENERIC;
use smm_model::PublicKey;

use super::snapshot::{Device, Peer, handshake_time};
use crate::netlink::{self, Request, bytes_of};

pub fn read(name: &str) -> Result<Device> {
    let family = family()?;
    let attributes = vec![WireguardAttribute::IfName(name.into())];
    let question = WireguardMessage { cmd: WireguardCmd::GetDevice, attributes };
    let question = bytes_of(&GenlMessage::from_payload(question));
    // Parsed afterwards: the sooner a dump ends, the less often a change interrupts it.
    let parts = netlink::dump(NETLINK_GENERIC, family, question, |part| Ok(Some(part.to_vec())))?;
    let parse =
        |part: Vec<u8>| GenlMessage::<WireguardMessage>::parse_with_param(&part[..], family);
    let parts = parts.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let mut device =
        Device { public_key: None, listen_port: 0, in_kernel: true, peers: BTreeMap::new() };
    for attribute in parts.into_iter().flat_map(|part| part.payload.attributes) {
        match attribute {
            WireguardAttribute::PublicKey(key) => {
                device.public_key = Some(PublicKey::from_bytes(key));
            }
            WireguardAttribute::ListenPort(port) => device.listen_port = port,
            WireguardAttribute::Peers(peers) => {
                peers.into_iter().try_for_each(|peer| merge(&mut device.peers, peer))?;
            }
            _ => {}
        }
    }
    Ok(device)
}

fn family() -> Result<u16> {
    let nlas = vec![GenlCtrlAttrs::FamilyName(WireguardMessage::family_name().into())];
    let question = GenlCtrl { cmd: GenlCtrlCmd::GetFamily, nlas };
    let (kind, payload) = (question.family_id(), bytes_of(&GenlMessage::from_payload(question)));
    let answer = netlink::ask(NETLINK_GENERIC, &[Request { kind, flags: NLM_F_ACK, payload }])?;
    let answer = GenlMessage::<GenlCtrl>::parse_with_param(&answer.concat()[..], kind)?;
    let id = answer.payload.nlas.into_iter().find_map(|attribute| match attribute {
        GenlCtrlAttrs::FamilyId(id) => Some(id),
        _ => None,
    });
    id.context("the kernel has no WireGuard")
}

/// A peer that does not fit into one message goes on in the next, under the same key.
fn merge(peers: &mut BTreeMap<PublicKey, Peer>, WireguardPeer(part): WireguardPeer) -> Result<()> {
    use WireguardPeerAttribute as Attribute;
    let key = part.iter().find_map(|attribute| match attribute {
        Attribute::PublicKey(key) => Some(PublicKey::from_bytes(*key)),
        _ => None,
    });
    let peer = peers.entry(key.context("a peer has no key")?).or_default();
    for attribute in part {
        match attribute {
            Attribute::Endpoint(endpoint) => peer.endpoint = Some(endpoint),
            Attribute::PersistentKeepalive(seconds) => peer.keepalive = seconds,
            Attribute::LastHandshake(at) => {
                let since_1970 = Duration::new(at.seconds.try_into()?, at.nano_seconds.try_into()?);
                peer.last_handshake = handshake_time(since_1970);
            }
            Attribute::RxBytes(bytes) => peer.received_bytes = bytes,
            Attribute::TxBytes(bytes) => peer.sent_bytes = bytes,
            Attribute::AllowedIps(all) => peer.allowed.extend(all.into_iter().filter_map(network)),
            _ => {}
        }
    }
    Ok(())
}

fn network(WireguardAllowedIp(attributes): WireguardAllowedIp) -> Option<IpNet> {
    let (mut address, mut length) = (None, None);
    for attribute in attributes {
        match attribute {
            WireguardAllowedIpAttr::IpAddr(found) => address = Some(found),
            WireguardAllowedIpAttr::Cidr(found) => length = Some(found),
            _ => {}
        }
    }
    IpNet::new(address?, length?).ok()
}
