//! Every route, with every role and with none.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use smm_lab::api::Api;
use smm_lab::{Lab, eventually};

use Who::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Nobody,
    Agent,
    ExpiredAgent,
    Operator,
    ExpiredOperator,
    Reader,
    Automation,
}

const ANYONE: &[Who] =
    &[Nobody, Agent, ExpiredAgent, Operator, ExpiredOperator, Reader, Automation];
const READERS: &[Who] = &[Operator, Reader];

/// Who is let in. A new route needs a line here.
const DECISIONS: &[(&str, &[Who])] = &[
    ("GET /healthz", ANYONE),
    ("GET /api/v1/openapi.json", ANYONE),
    ("POST /api/v1/device-enroll", ANYONE),
    ("POST /api/v1/agent-enroll", ANYONE),
    ("POST /api/v1/job-enroll", ANYONE),
    ("GET /api/v1/trusts/{id}", ANYONE),
    ("GET /api/v1/whoami", &[Agent, Operator, Reader, Automation]),
    ("POST /api/v1/renew", &[Agent, ExpiredAgent, Operator, Reader, Automation]),
    ("GET /api/v1/automation/links", &[Automation]),
    ("GET /metrics", READERS),
    ("GET /api/v1/control/status", READERS),
    ("GET /api/v1/control/doctor", READERS),
    ("GET /api/v1/control/events", READERS),
    ("GET /api/v1/control/audit", READERS),
    ("POST /api/v1/control/reconcile", &[Operator]),
    ("GET /api/v1/control/links", READERS),
    ("GET /api/v1/control/links/{id}", READERS),
    ("POST /api/v1/control/links", &[Operator]),
    ("POST /api/v1/control/links/{id}/disable", &[Operator]),
    ("POST /api/v1/control/links/open", &[Operator]),
    ("POST /api/v1/control/links/extend", &[Operator]),
    ("POST /api/v1/control/links/disable", &[Operator]),
    ("POST /api/v1/control/links/release", &[Operator]),
    ("POST /api/v1/control/links/undo", &[Operator]),
    ("POST /api/v1/control/policy/plan", READERS),
    ("POST /api/v1/control/policy/apply", &[Operator]),
    ("GET /api/v1/control/policy/revisions", READERS),
    ("GET /api/v1/control/policy/revisions/{id}", READERS),
    ("GET /api/v1/control/changes", READERS),
    ("GET /api/v1/control/changes/{id}", READERS),
    ("GET /api/v1/control/changes/{id}/log", READERS),
    ("POST /api/v1/control/changes/restart", &[Operator]),
    ("POST /api/v1/control/changes/{id}/steer", &[Operator]),
    ("GET /api/v1/control/agents", READERS),
    ("GET /api/v1/control/agents/{id}", READERS),
    ("GET /api/v1/control/agents/{id}/metrics", READERS),
    ("POST /api/v1/control/agents", &[Operator]),
    ("POST /api/v1/control/agents/{id}/remove", &[Operator]),
    ("POST /api/v1/control/agents/{id}/replace", &[Operator]),
    ("POST /api/v1/control/agents/{id}/quarantine", &[Operator]),
    ("POST /api/v1/control/agents/{id}/release", &[Operator]),
    ("POST /api/v1/control/agents/{id}/rename", &[Operator]),
    ("POST /api/v1/control/agents/{id}/tag", &[Operator]),
    ("POST /api/v1/control/agents/{id}/untag", &[Operator]),
    ("GET /api/v1/control/keys", READERS),
    ("POST /api/v1/control/keys", &[Operator]),
    ("POST /api/v1/control/keys/{id}/revoke", &[Operator]),
    ("POST /api/v1/control/keys/{id}/resume", &[Operator]),
    ("GET /api/v1/control/trusts", READERS),
    ("POST /api/v1/control/trusts", &[Operator]),
    ("POST /api/v1/control/trusts/{id}/revoke", &[Operator]),
    ("POST /api/v1/control/trusts/{id}/resume", &[Operator]),
    ("GET /api/v1/control/devices", READERS),
    ("POST /api/v1/control/devices", &[Operator]),
    ("POST /api/v1/control/devices/{id}/revoke", &[Operator]),
    ("POST /api/v1/control/devices/{id}/reenroll", &[Operator]),
    ("GET /api/v1/control/logins", READERS),
    ("POST /api/v1/control/devices/{id}/logins", READERS),
    ("POST /api/v1/control/devices/{id}/logins/preview", READERS),
    ("POST /api/v1/control/devices/{id}/logins/rotate", READERS),
    ("POST /api/v1/control/devices/{id}/logins/rotate/preview", READERS),
    ("POST /api/v1/control/devices/{id}/logins/revoke", READERS),
    ("POST /api/v1/control/devices/{id}/logins/revoke/preview", READERS),
    ("POST /api/v1/sso/begin", ANYONE),
    ("POST /api/v1/sso/finish", ANYONE),
    ("GET /api/v1/control/sso", READERS),
    ("POST /api/v1/control/sso", &[Operator]),
    ("POST /api/v1/control/sso/remove", &[Operator]),
    ("POST /api/v1/control/sso/roles", &[Operator]),
    ("POST /api/v1/control/sso/roles/remove", &[Operator]),
    ("POST /api/v1/control/devices/{id}/admit", &[Operator]),
    ("POST /api/v1/control/console", READERS),
    ("GET /api/v1/control/pairs", READERS),
    ("GET /api/v1/control/why", READERS),
    ("GET /api/v1/control/denied", READERS),
    ("GET /api/v1/control/denied/gaps", READERS),
    ("GET /api/v1/control/requests", READERS),
    ("POST /api/v1/control/requests/{id}/approve", &[Operator]),
    ("POST /api/v1/control/requests/{id}/deny", &[Operator]),
    ("GET /api/v1/control/permits", READERS),
    ("POST /api/v1/control/permits/{id}/end", &[Operator]),
    ("GET /api/v1/control/blocks", READERS),
    ("GET /api/v1/control/grants", READERS),
    ("POST /api/v1/control/grants", &[Operator]),
    ("POST /api/v1/control/grants/{id}/resume", &[Operator]),
    ("POST /api/v1/control/grants/{id}/remove", &[Operator]),
    ("POST /api/v1/agent/findings", &[Agent]),
    ("POST /api/v1/agent/requests", &[Agent]),
    ("POST /api/v1/agent/requests/renew", &[Agent]),
    ("POST /api/v1/agent/requests/{id}/release", &[Agent]),
    ("POST /api/v1/agent/tasks/claim", &[Agent]),
    ("POST /api/v1/agent/tasks/renew", &[Agent]),
    ("POST /api/v1/agent/tasks/report", &[Agent]),
    ("GET /api/v1/agent/view", &[Agent]),
    ("POST /api/v1/agent/heartbeat", &[Agent]),
    // Last, since it ends the agent's identity.
    ("POST /api/v1/agent/leave", &[Agent]),
];

#[test]
fn every_route_admits_just_the_roles_decided_for_it() -> Result<()> {
    let mut lab = Lab::named(&[("Control__CertificateSeconds", "5")])?;
    let desk = lab.add_host("desk")?;
    let mut callers = vec![
        (ExpiredAgent, Api::invited(&desk, &lab.hub, "node add old")?),
        (ExpiredOperator, Api::invited(&desk, &lab.hub, "operator add former")?),
    ];
    lab.hub.settings.clear();
    lab.hub.start_control()?;
    let invited = |arguments| Api::invited(&desk, &lab.hub, arguments);
    let nobody = Api::stranger(&desk, &lab.hub.smm("operator add unused")?)?;
    callers.extend([
        (Nobody, nobody.clone()),
        (Agent, invited("node add a")?),
        (Operator, invited("operator add alice")?),
        (Reader, invited("operator add monitor --read-only")?),
        (Automation, invited("automation add robot a")?),
    ]);

    let document = nobody.get("/api/v1/openapi.json")?.expect(200)?;
    let mut served = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().context("no paths")? {
        let methods = methods.as_object().context("no methods")?.keys();
        served.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    // A change's preview is for those who may make the change.
    let changes = DECISIONS
        .iter()
        .filter(|(route, who)| *who == [Operator] && !route.ends_with("/reconcile"));
    let previews = changes.map(|(route, who)| (format!("{route}/preview"), *who));
    let decisions = Vec::from_iter(
        previews.chain(DECISIONS.iter().map(|(route, who)| (route.to_string(), *who))),
    );
    let decided: BTreeSet<String> = decisions.iter().map(|(route, _)| route.clone()).collect();
    let unmatched: Vec<_> = served.symmetric_difference(&decided).collect();
    assert!(unmatched.is_empty(), "served without a decision, or the reverse: {unmatched:?}");

    eventually("the short certificates have expired", || {
        Ok(callers[1].1.get("/api/v1/whoami")?.status == 401)
    })?;
    for (route, admitted) in &decisions {
        for (who, api) in &callers {
            knock(api, *who, route, admitted.contains(who))
                .with_context(|| format!("{who:?} on {route}"))?;
        }
    }

    let old = &callers[0].1;
    let renewed = old.certified(&old.renew()?.expect(200)?)?;
    assert_eq!(renewed.get("/api/v1/agent/view")?.expect(200)?["nodeId"], "old");
    Ok(())
}

fn knock(api: &Api, who: Who, route: &str, admitted: bool) -> Result<()> {
    let (method, path) = route.split_once(' ').context("no method")?;
    let path = path.replace("{id}", "nothing").replace("/events", "/events?follow=false");
    let reply = match (method, admitted) {
        ("GET", _) => api.get(&path)?,
        (_, true) => api.send(&path, &["-X", method, "-d", "{}"], "")?,
        // The promised body never comes, so a hub that read it first would answer 408.
        (_, false) => api.send(&path, &["-X", method, "-H", "Content-Length: 100"], "")?,
    };
    match who {
        _ if admitted => {
            let handled =
                matches!(reply.status, 200 | 400 | 404) && !reply.body.contains("unknown-route");
            assert!(handled, "{who:?} on {route}: {reply:?}");
            Ok(())
        }
        Nobody => reply.problem(401, "no-identity").map(drop),
        ExpiredAgent | ExpiredOperator => reply.problem(401, "certificate-expired").map(drop),
        _ => reply.problem(403, "forbidden").map(drop),
    }
}
