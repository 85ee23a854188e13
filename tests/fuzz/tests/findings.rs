//! Inputs that once broke a target, each with the right answer.

use smm_host_firewall::{HostFirewalls, Table};
use smm_model::mesh::{Endpoint, Network};
use smm_model::nodes_file::NodesFile;
use smm_policy_helper::helper::parse_changes;

fn refusal(entry: &str) -> String {
    let document = format!(r#"{{"version":1,"changes":[{entry}]}}"#);
    format!("{:#}", parse_changes(document.as_bytes()).unwrap().changes.remove(0).unwrap_err())
}

fn address(text: &str, node: &str) -> Result<String, String> {
    let file = NodesFile::parse(text, Network::default());
    file.address(&node.parse().unwrap()).map(|a| a.to_string()).map_err(|e| e.to_string())
}

#[test]
fn an_unknown_name_in_a_document_is_spelled_out_and_cut_short() {
    let said = refusal(r#"{"dis\u001bconnect":{}}"#);
    assert!(said.starts_with(r"invalid change: unknown variant `dis\u{1b}connect`"), "{said}");
    let huge = format!(r#"{{"{}":1}}"#, "x".repeat(100_000));
    let said = format!("{:#}", parse_changes(huge.as_bytes()).unwrap_err());
    assert!(said.starts_with("invalid document: unknown field `xxx") && said.len() < 300);
}

#[test]
fn a_deadline_inside_the_key_is_refused_rather_than_lost() {
    let said = refusal(
        r#"{"connect":{"key":{"source":"a","target":"b","protocol":"tcp","port":22,
            "deadline":"2030-01-31T12:00:00Z"}}}"#,
    );
    assert!(said.starts_with("invalid change: unknown field `deadline`"), "{said}");
}

#[test]
fn a_name_with_a_space_does_not_activate_its_first_word() {
    let read = address("home server\t10.77.0.2\t-\tactive\n", "home");
    assert_eq!(read.unwrap_err(), "invalid mesh node record: home");
}

#[test]
fn a_byte_order_mark_hides_no_node_on_any_line() {
    let joined = "\u{feff}\u{feff}a\t10.77.0.2\t-\tactive\n\u{feff}b\t10.77.0.3\t-\tactive\n";
    assert_eq!(address(joined, "a").unwrap(), "10.77.0.2");
    assert_eq!(address(joined, "b").unwrap(), "10.77.0.3");
}

#[test]
fn a_host_that_a_url_takes_for_an_address_is_no_dns_name() {
    for typed in ["192.o.2.1", "hub.example.com.51820", "0x7f", "10.0X1:500"] {
        let error = typed.parse::<Endpoint>().unwrap_err();
        assert!(error.0.starts_with("invalid endpoint"), "{error}");
    }
    for name in ["1.example", "hub1", "hub.0xg", "cafe"] {
        assert_eq!(name.parse::<Endpoint>().unwrap().host(), name);
    }
}

#[test]
fn every_name_in_a_suggested_command_is_quoted() {
    let listing = r#"{"nftables":[{"table":{"family":"in;et","name":"f;w"}},
        {"flowtable":{"name":"f;t","dev":"smm0"}}]}"#;
    let host_firewall =
        HostFirewalls { tables: vec![Table::from_nft(listing).unwrap()], unread: Vec::new() };
    let fix = host_firewall.flowtable_faults().remove(0).fix.unwrap();
    assert!(fix.starts_with("sudo nft delete flowtable 'in;et' 'f;w' 'f;t' "), "{fix}");
}
