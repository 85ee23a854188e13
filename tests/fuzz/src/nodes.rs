//! `nodes.tsv`, which decides whose addresses a rule gets.

use std::collections::BTreeSet;

use smm_model::mesh::Network;
use smm_model::nodes_file::{NodesFile, Peer, PeerStatus};

use crate::text_of;

pub fn file(bytes: &[u8]) -> bool {
    let (text, network) = (text_of(bytes), Network::default());
    let read = |text: &str| NodesFile::parse(text, network);
    let file = read(&text);
    let mut taken = BTreeSet::new();
    for peer in file.peers() {
        assert!(!peer.node.is_hub() && network.fits_node(peer.address), "{peer:?}");
        assert!(taken.insert(peer.address), "two nodes have {}", peer.address);
        assert!(text.lines().any(|line| states(line, peer)), "no line states {peer:?}");
    }
    assert_eq!(meaning(&read(&file.to_string())), meaning(&file), "saving changed it");
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(meaning(&read(&from_windows)), meaning(&file));

    // No line harms a node whose name and address it does not claim.
    let (node, address) = ("bystander", "10.77.15.254");
    if !text.to_ascii_lowercase().contains(node) && !text.contains(address) {
        let line = format!("{node}\t{address}\t-\tactive");
        for joined in [format!("{line}\n{text}"), format!("{text}\n{line}")] {
            let mut joined = read(&joined);
            assert_eq!(joined.address(&node.parse().unwrap()), Ok(address.parse().unwrap()));
            joined.remove(&node.parse().unwrap());
            assert_eq!(meaning(&joined), meaning(&file));
        }
    }
    file.is_well_formed()
}

fn states(line: &str, peer: &Peer) -> bool {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    let fields: Vec<&str> = line.split('\t').map(|field| field.trim_matches(is_padding)).collect();
    matches!(fields[..], [name, address, _, status, ..]
        if name.eq_ignore_ascii_case(peer.node.as_str())
            && address == peer.address.to_string()
            && (status == "active") == (peer.status == PeerStatus::Active))
}

fn meaning(file: &NodesFile) -> Vec<String> {
    let of = |node| format!("{node} {:?} {:?}", file.address(node), file.get(node));
    file.names().map(of).collect()
}
