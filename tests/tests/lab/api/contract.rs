//! The design's routes, from plain curl.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::Lab;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{expect_closed, expect_open};
use smm_model::Time;

const LINKS: &str = "/api/v1/control/links";

#[test]
fn links_are_made_replayed_paged_and_disabled() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let api = Api::invited(&lab.add_host("desk")?, &lab.hub, "operator add alice")?;
    let link = |port: u32| {
        keyed(json!({"sourceNodeId": "a", "targetNodeId": "b", "protocol": "tcp", "port": port,
                     "ttlMinutes": 5, "reason": "deploy"}))
    };
    let request = link(22);
    let policy = api.post(LINKS, &request)?.expect(201)?;
    assert!(
        policy["actualState"] == "Active" && policy["createdBy"] == "operator:alice",
        "{policy}"
    );
    expect_open(&[a.tcp(&b, 22)])?;
    assert_eq!(api.post(LINKS, &request)?.expect(201)?, policy);
    assert_eq!(api.post(LINKS, &link(22))?.expect(409)?["policy"]["id"], policy["id"]);
    let mut other_body = request.clone();
    other_body["port"] = 23.into();
    api.post(LINKS, &other_body)?.expect(409)?;

    let disable = format!("{LINKS}/{}/disable", policy["id"].as_str().context("no id")?);
    assert_eq!(api.post(&disable, &keyed(json!({})))?.expect(200)?["actualState"], "Disabled");
    assert_eq!(api.post(LINKS, &request)?.expect(201)?["actualState"], "Disabled");
    expect_closed(&[a.tcp(&b, 22), a.tcp(&b, 23)])?;

    lab.hub.smm("link add a b 80-83")?;
    let (mut rows, mut pages) = (Vec::new(), 0);
    let mut next = Some(format!("{LINKS}?limit=2"));
    while let Some(path) = next.filter(|_| pages < 9) {
        let page = api.get(&path)?;
        rows.extend(serde_json::from_value::<Vec<Value>>(page.expect(200)?)?);
        next = page.header("Link").and_then(|link| link.split(['<', '>']).nth(1)).map(Into::into);
        pages += 1;
    }
    assert!(pages == 3 && rows[4]["id"] == policy["id"], "{rows:?}");
    assert_eq!(Value::from(rows), api.get(LINKS)?.expect(200)?);

    let events = |query: &str| api.get(&format!("/api/v1/control/events?follow=false{query}"));
    let all = events("")?;
    assert_eq!(all.header("Content-Type"), Some("application/x-ndjson"));
    let (first, rest) = all.body.split_once('\n').context("no events")?;
    assert!(rest.contains("link.disabled"));
    assert_eq!(events(&format!("&after={}", first.parse::<Value>()?["sequence"]))?.body, rest);
    events("&after=1000000")?.problem(410, "events-gone")?;

    api.get("/api/v1/nothing")?.problem(404, "unknown-route")?;
    api.send(LINKS, &["-X", "DELETE"], "")?.problem(405, "wrong-method")?;
    api.get("/api/v1/control/agents/c")?.problem(404, "unknown-node")?;
    for bad in [
        api.post_text(LINKS, "{")?,
        api.post(LINKS, &link(65536))?,
        api.get(&format!("{LINKS}?limit=0"))?,
    ] {
        bad.problem(400, "invalid-request")?;
    }
    Ok(())
}

#[test]
fn agents_of_other_releases_are_served_and_each_sees_only_its_own() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let agent = Api::invited(&desk, &lab.hub, "node add a")?;
    lab.join_all(["b", "c"])?;
    let robot = Api::invited(&desk, &lab.hub, "automation add robot a")?;

    let now = Time::now();
    let least = json!({"agentVersion": "0.0.1", "sentAt": now});
    agent.post("/api/v1/agent/heartbeat", &least)?.expect(200)?;
    let later = json!({"agentVersion": "9.0.0", "sentAt": now, "nodeId": "b", "mood": {"calm": true},
                       "samples": [{"takenAt": now, "uptimeSeconds": 7, "fans": [1200]}]});
    for _ in ["sent", "sent again"] {
        agent.post("/api/v1/agent/heartbeat", &later)?.expect(200)?;
    }
    let uptimes: Vec<_> = lab.hub.metrics("a")?.iter().map(|point| point.uptime_seconds).collect();
    assert_eq!(uptimes, [Some(7)]);
    assert_eq!(lab.hub.json("node show a")?["agentVersion"], "9.0.0");
    assert!(lab.hub.metrics("b")?.is_empty());

    for link in ["a b 22", "a b 23", "b c 24", "b a 25"] {
        lab.hub.smm(&format!("link add {link} --reason confidential"))?;
    }
    lab.hub.smm("link disable a b 23")?;
    let ports = |rows: &Value| -> Value {
        rows.as_array().into_iter().flatten().map(|row| row["port"].clone()).collect()
    };
    let seen = robot.get("/api/v1/automation/links")?.expect(200)?;
    let view = agent.get("/api/v1/agent/view")?.expect(200)?;
    assert_eq!(
        [&seen, &view["outbound"], &view["inbound"]].map(ports),
        [json!([22]), json!([22]), json!([25])]
    );
    assert!(!format!("{seen}{view}").contains("confidential"));
    Ok(())
}
