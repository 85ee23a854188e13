//! What ends or waits with an operator's login.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use super::steps::{Login, attempt, await_order, text};
use crate::orders::scene::serve_http;

#[test]
fn revoking_an_operator_voids_the_codes_that_it_issued() -> Result<()> {
    let (lab, [a]) = Lab::with_nodes(["a"])?;
    let alice = Login::new(&lab.hub, &a.host, "alice")?;
    let hers = alice.attempt("operator add bob")?.success()?;
    let roots = lab.hub.smm("operator add carol")?;
    let said = lab.hub.smm("operator revoke alice")?;
    alice.enrol(&hers)?.refusal("code")?;
    alice.enrol(&roots)?.success()?;
    assert!(said.contains("bob") && !said.contains("carol"), "{said}");
    Ok(())
}

#[test]
fn revoking_an_operator_pauses_its_orders_until_another_continues_them() -> Result<()> {
    let (mut lab, [a, c]) = Lab::with_nodes(["a", "c"])?;
    let (_agent, b) = lab.add_agent("b")?;
    let (hub, alice) = (&lab.hub, Login::new(&lab.hub, &a.host, "alice")?);
    // Nothing listens yet, so the check keeps the order running.
    a.host.write("/tmp/policy.yaml", "links: [{from: b, to: c, ports: [80], check: port}]")?;
    alice.attempt("apply /tmp/policy.yaml --yes --detach")?.success()?;
    await_order(hub, 1, "running")?;
    let said = hub.smm("operator revoke alice")?;
    assert_eq!(hub.json("change show 1")?["state"], "paused");
    assert!(said.contains("smm change continue 1"), "{said}");

    serve_http(&c, 80, 200)?;
    hub.smm("change continue 1")?;
    await_order(hub, 1, "succeeded")?;
    assert!(b.tcp(&c, 80).delivers()?);
    Ok(())
}

#[test]
fn the_list_and_the_audit_show_where_and_when_a_login_was_used() -> Result<()> {
    let (lab, [a, _b]) = Lab::with_nodes(["a", "b"])?;
    let alice = Login::new(&lab.hub, &a.host, "alice")?;
    alice.attempt("link add a b 22")?.success()?;
    let listed = lab.hub.list("operator list")?.remove(0);
    let from = text(&listed, "lastUsedFrom")?;
    assert!(a.host.run("ip -brief address")?.contains(&format!(" {from}/")), "{listed}");
    assert!(listed["lastUsedAt"].is_string(), "{listed}");
    for command in ["operator list", "audit --actor alice"] {
        assert!(lab.hub.smm(command)?.contains(from), "{command}");
    }
    Ok(())
}

#[test]
fn a_login_on_a_quarantined_node_cannot_release_it() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (_agent, a) = lab.add_agent("a")?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    let (alice, bob) = (Login::new(hub, &a.host, "alice")?, Login::new(hub, &b.host, "bob")?);
    hub.allow(&path)?;
    expect_open(&path)?;
    let said = attempt(hub, "node quarantine a")?.success()?;
    alice.attempt("node release a")?.refusal("suspended")?;
    expect_closed(&path)?;
    assert!(said.contains("alice") && !said.contains("bob"), "{said}");
    assert!(hub.smm("operator list")?.contains("suspended with a"));

    bob.attempt("node release a")?.success()?;
    alice.attempt("status")?.success()?;
    expect_open(&path)
}

#[test]
fn a_quarantined_node_gets_no_new_login() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (_agent, a) = lab.add_agent("a")?;
    let (hub, alice) = (&lab.hub, Login::new(&lab.hub, &a.host, "alice")?);
    let (hers, roots) =
        (alice.attempt("operator add spare")?.success()?, hub.smm("operator add bob")?);
    hub.smm("node quarantine a")?;
    Login::unenrolled(&b.host)?.enrol(&hers)?.refusal("withdrawn")?;
    alice.enrol(&roots)?.refusal("quarantine")?;
    Login::unenrolled(&b.host)?.enrol(&roots)?.success().map(drop)
}
