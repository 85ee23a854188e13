//! `smm access` agrees with the packets of the moment that it is asked about.

use anyhow::Result;
use smm_api::AccessPage;
use smm_lab::api::Api;
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{Lab, eventually};
use smm_model::access::PermitKind;

use super::asking::{NOBODY, access, could, moment};
use crate::model::steps::{A_TO_B, Job, Login, NO_LINKS, apply, attempt, briefly, outwait};
use crate::orders::scene::Scene;

const OPEN: [&str; 1] = ["a b tcp/22"];

/// Both commands run on the hub, and control is dead for the first if `is_unwatched`.
fn is_closed_between(close: &str, reopen: &str, is_unwatched: bool) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (path, before) = ([a.tcp(&b, 22)], moment());
    lab.hub.allow(&path)?;
    expect_open(&path)?;
    let open = moment();
    if is_unwatched {
        lab.hub.kill_control();
    }
    lab.hub.host.run(close)?;
    let closed = moment();
    expect_closed(&path)?;
    if is_unwatched {
        lab.hub.start_control()?;
    }
    eventually("control has heard", || Ok(could(&lab.hub, moment(), "")?.is_empty()))?;
    lab.hub.host.run(reopen)?;
    lab.reconnect_nodes()?;
    eventually("it passes again", || path[0].is_open())?;
    let again = moment();
    for (at, expected) in [(before, &NOBODY[..]), (open, &OPEN), (closed, &NOBODY), (again, &OPEN)]
    {
        assert_eq!(could(&lab.hub, at, "--to b")?, expected, "at {at}");
    }
    let spans = access(&lab.hub, &format!("--since {before}"))?.access;
    assert!(
        spans.len() == 2 && spans[0].until < Some(closed) && closed < spans[1].since,
        "{spans:?}"
    );
    Ok(())
}

#[test]
fn a_disable_ends_access() -> Result<()> {
    is_closed_between("smm link disable a b 22", "smm link add a b 22", false)
}

#[test]
fn a_quarantine_interrupts_access() -> Result<()> {
    is_closed_between("smm node quarantine a", "smm node release a", false)
}

#[test]
fn roots_block_counts_from_its_own_moment_with_control_dead() -> Result<()> {
    is_closed_between("smm-firewall block a b 22", "smm-firewall unblock a b 22", true)
}

#[test]
fn a_disabled_mesh_counts_from_its_own_moment_with_control_dead() -> Result<()> {
    is_closed_between("smm-firewall disable", "smm-firewall enable", true)
}

#[test]
fn an_expiry_counts_from_its_own_moment_with_control_dead() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm(&format!("link add a b 22 {}", briefly()))?;
    let open = moment();
    lab.hub.kill_control();
    expect_open(&[a.tcp(&b, 22)])?;
    outwait();
    let closed = moment();
    expect_closed(&[a.tcp(&b, 22)])?;
    lab.hub.start_control()?;
    assert_eq!(could(&lab.hub, open, "")?, OPEN);
    assert_eq!(could(&lab.hub, closed, "")?, NOBODY);
    Ok(())
}

#[test]
fn an_extension_lengthens_the_span() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm(&format!("link add a b 22 {}", briefly()))?;
    let first = access(&lab.hub, "")?.access.remove(0);
    lab.hub.smm("link extend a b 22 --for 1h")?;
    outwait();
    expect_open(&[a.tcp(&b, 22)])?;
    let now = access(&lab.hub, "")?.access;
    assert!(now.len() == 1 && now[0].since == first.since && now[0].until > first.until, "{now:?}");
    Ok(())
}

#[test]
fn each_permit_on_a_link_has_its_own_span() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let ((agent, a), b) = (lab.add_agent("a")?, lab.join("b")?);
    apply(&lab.hub, A_TO_B, "--reason standing")?.success()?;
    Login::new(&lab.hub, &b.host, "bob")?
        .attempt("link add a b 22 --for 1h --reason fix")?
        .success()?;
    let job = Job::start(&lab.hub, &agent, &a.tcp(&b, 22))?;
    let all = moment();
    job.finish()?;
    apply(&lab.hub, NO_LINKS, "")?.success()?;
    let permits = |at| -> Result<Vec<_>> {
        let spans = access(&lab.hub, &format!("--at {at}"))?.access.into_iter().map(|it| it.permit);
        Ok(spans.map(|it| (it.kind, it.owner, it.approved_by, it.reason)).collect())
    };
    let bobs = (PermitKind::Operator, "operator:bob".into(), None, "fix".into());
    let found = permits(all)?;
    assert_eq!((found.len(), found[0].0, &*found[0].3), (3, PermitKind::File, "standing"));
    assert_eq!(found[1], bobs);
    assert_eq!((&*found[2].1, found[2].2.as_deref()), ("root@a", Some("smm:grant")));
    assert_eq!(permits(moment())?, [bobs]);
    Ok(())
}

#[test]
fn a_part_that_is_cut_out_of_a_wide_link_is_left_out() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b all")?;
    let whole = moment();
    lab.hub.smm("link disable a b 22")?;
    lab.hub.host.run("smm-firewall block a b 80")?;
    let cut = moment();
    expect_open(&[a.tcp(&b, 23)])?;
    expect_closed(&[a.tcp(&b, 22), a.tcp(&b, 80)])?;
    let rest = ["a b all -tcp/22 -tcp/80"];
    eventually("control has heard", || Ok(could(&lab.hub, cut, "--port 23")? == rest))?;
    assert_eq!(could(&lab.hub, whole, "--port 22/tcp")?, ["a b all"]);
    assert_eq!(could(&lab.hub, cut, "--port tcp/22,80")?, NOBODY);
    Ok(())
}

#[test]
fn a_drain_shows_until_its_grace_ends() -> Result<()> {
    let scene = Scene::new(["a"])?;
    let (hub, path) = (&scene.lab.hub, [scene.peer.tcp(&scene.nodes[0], 80)]);
    hub.allow(&path)?;
    let open = moment();
    scene
        .attempt("rollout restart other --nodes a --grace 1s --yes --port 80")?
        .refusal("Agent__Units")?;
    expect_closed(&path)?;
    let spans = access(hub, &format!("--since {open} --port 80"))?.access;
    assert_eq!(Vec::from_iter(spans.iter().map(|it| it.is_draining)), [false, true]);
    assert_eq!(spans[0].until, Some(spans[1].since));
    assert_eq!(could(hub, moment(), "--port 80")?, NOBODY);
    scene.close()
}

#[test]
fn a_link_that_waits_for_its_node_gives_no_access() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a"])?;
    lab.hub.smm("node add b")?;
    lab.hub.smm("link add a b 22")?;
    lab.hub.smm("link add a hub 22")?;
    assert_eq!(could(&lab.hub, moment(), "--from a")?, ["a hub tcp/22"]);
    Ok(())
}

#[test]
fn pages_hold_each_span_once() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 1-4")?;
    let page = |query: &str| -> Result<AccessPage> {
        let reply = Api::local(&lab.hub).get(&format!("/api/v1/control/access?{query}"))?;
        Ok(serde_json::from_value(reply.expect(200)?)?)
    };
    let first = page("limit=2")?;
    let second = page(&format!("limit=2&cursor={}", first.next.unwrap_or_default()))?;
    assert_eq!(
        ([first.access, second.access].concat(), second.next),
        (page("limit=10000")?.access, None)
    );
    for bad in ["limit=10001", "limit=0", "cursor=x", "port=0"] {
        Api::local(&lab.hub)
            .get(&format!("/api/v1/control/access?{bad}"))?
            .problem(400, "invalid-request")?;
    }
    Ok(())
}

#[test]
fn a_question_that_would_be_misread_is_refused() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["db-1"])?;
    for (options, cause) in [
        ("--to db-2", "did you mean \"db-1\""),
        ("--to tag:prod", "no node has the tag prod"),
        ("--at 2999-01-01T14:00Z", "has not come yet"),
        ("--since 1h --until 2h", "put the earlier time first"),
        ("--at 1h --since 2h", "cannot be used with"),
        ("--csv --json", "either --csv or --json"),
    ] {
        attempt(&lab.hub, &format!("access {options}"))?.refusal(cause)?;
    }
    Ok(())
}

#[test]
fn a_reason_stays_text_in_a_spreadsheet() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --reason =SUM(1,2)")?;
    let sheet = lab.hub.smm("access --csv")?;
    let lines = Vec::from_iter(sheet.lines());
    assert!(lines.len() == 2 && lines[0].ends_with(",reason,gap"), "{sheet}");
    assert!(lines[1].starts_with("access,") && lines[1].ends_with(",\"'=SUM(1,2)\","), "{sheet}");
    Ok(())
}

#[test]
fn a_node_whose_certificate_has_lapsed_has_no_access() -> Result<()> {
    let mut lab = Lab::named(&[
        ("Control__CertificateSeconds", "6"),
        ("Control__CertificateGraceDays", "0"),
        ("Control__NodeOfflineSeconds", "2"),
    ])?;
    let (b, (mut agent, a)) = (lab.join("b")?, lab.add_agent("a")?);
    let path = a.tcp(&b, 22);
    lab.hub.smm("link add a b 22")?;
    assert!(path.is_open()?);
    let open = moment();
    agent.kill();
    eventually("it is closed", || Ok(!path.is_open()?))?;
    eventually("control has noted it", || Ok(could(&lab.hub, moment(), "")?.is_empty()))?;
    assert_eq!(could(&lab.hub, open, "")?, OPEN);
    Ok(())
}
