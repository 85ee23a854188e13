//! What reaches the root helper: its arguments, its stdin, and the comments in the kernel.

use serde_json::Value;
use smm_model::helper::{Apply, Change, Version};
use smm_model::{LinkKey, MAX_TTL_MINUTES};
use smm_policy_helper::helper::{Action, parse_changes};

use crate::{assert_readable, cut, text_of};

/// One argument to a line.
pub fn arguments(bytes: &[u8]) -> bool {
    let words: Vec<String> = text_of(bytes).lines().map(String::from).collect();
    let action = match Action::parse(&words) {
        Ok(action) => action,
        Err(error) => {
            assert_readable(&error);
            // A private key may have been pasted for the public one.
            if let [name, node, address, key] = &words[..]
                && name == "peer-add"
                && key.len() >= 40
                && !node.contains(key)
                && !address.contains(key)
                && key.ends_with('=')
            {
                assert!(!format!("{error:#}").contains(key), "{error:#}");
            }
            return false;
        }
    };
    let spells =
        |key: &LinkKey| assert_eq!(key.comment(), format!("smm:{}", words[1..5].join(":")));
    match &action {
        Action::Connect(key, life) => {
            spells(key);
            let minutes = life.map_or(0, |life| life.as_secs() / 60);
            assert_eq!(words[5].parse(), Ok(minutes));
            assert!(minutes <= MAX_TTL_MINUTES.into() && life.is_some() == (minutes > 0));
        }
        Action::Disconnect(key) | Action::Status(key) => spells(key),
        Action::Peer(Change::SetPeer(peer)) => {
            let key = peer.public_key.expect("a peer by hand has a key").to_string();
            assert_eq!(words[1..], [peer.node.to_string(), peer.address.to_string(), key]);
        }
        Action::Peer(Change::RemovePeer { node, .. }) => assert_eq!(words[1..], [node.as_str()]),
        _ => {}
    }
    let longer = [&words[..], &["x".into()]].concat();
    assert!(Action::parse(&longer).is_err_and(|error| error.to_string().starts_with("usage:")));
    true
}

pub fn document(bytes: &[u8]) -> bool {
    let Ok(Apply { changes, .. }) =
        parse_changes(bytes).inspect_err(|error| assert_readable(error))
    else {
        return false;
    };
    let whole = bytes.trim_ascii_end();
    for length in [cut(whole), whole.len() - 1] {
        assert!(parse_changes(&whole[..length]).is_err(), "the first {length} bytes were taken");
    }
    let given: Apply<Value> =
        serde_json::from_str(text_of(bytes).trim_start_matches('\u{feff}')).expect("it is JSON");
    assert_eq!(changes.len(), given.changes.len());
    for (change, entry) in changes.iter().zip(given.changes) {
        let Ok(change) = change.as_ref().inspect_err(|error| assert_readable(error)) else {
            continue;
        };
        assert_nothing_ignored(&entry, &serde_json::to_value(change).unwrap());
        let alone =
            Apply { version: Version, changes: vec![change], booted_at: None, rule_handles: None };
        let again = parse_changes(&serde_json::to_vec(&alone).unwrap()).unwrap().changes;
        assert!(matches!(&again[..], [Ok(same)] if same == change), "{change:?}");
    }
    true
}

/// A deadline in a field that nobody reads would leave a Link open for good.
fn assert_nothing_ignored(given: &Value, read: &Value) {
    let Some(read) = read.as_object() else { return };
    for (name, value) in given.as_object().into_iter().flatten() {
        assert!(read.contains_key(name), "the field {name:?} was ignored");
        assert_nothing_ignored(value, &read[name]);
    }
}

pub fn comment(bytes: &[u8]) -> bool {
    let text = text_of(bytes);
    let Some(key) = LinkKey::from_comment(&text) else { return false };
    assert_eq!(key.comment(), text, "a key has one spelling");
    assert!(text.len() <= 128, "nft keeps 128 bytes");
    // It goes between quotes into nft's input.
    assert!(text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b':')));
    assert!(!key.source().is_hub() && key.source() != key.target());
    let json = serde_json::to_string(&key).unwrap();
    assert_eq!(serde_json::from_str::<LinkKey>(&json).unwrap(), key);
    true
}
