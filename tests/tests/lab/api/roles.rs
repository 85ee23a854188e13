//! Every route, with every role, with each right, and with none.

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
    /// An operator with this one right. `admin` is let in wherever any other is.
    May(&'static str),
    AnyOperator,
    ExpiredOperator,
    Automation,
}

const ANYONE: &[Who] = &[Nobody, Agent, ExpiredAgent, AnyOperator, ExpiredOperator, Automation];
const OPERATORS: &[Who] = &[AnyOperator];
const READ: &[Who] = &[May("read")];
const LINK: &[Who] = &[May("link")];
const CUT: &[Who] = &[May("cut")];
const APPLY: &[Who] = &[May("apply")];
const ENROL: &[Who] = &[May("enrol")];
const ADMIN: &[Who] = &[May("admin")];
const READ_OR_APPLY: &[Who] = &[May("read"), May("apply")];
const RIGHTS: [&str; 7] = ["read", "link", "approve", "cut", "apply", "enrol", "admin"];

/// Who is let in. A new route needs a line here.
const DECISIONS: &[(&str, &[Who])] = &[
    ("GET /healthz", ANYONE),
    ("GET /api/v1/openapi.json", ANYONE),
    ("POST /api/v1/device-enroll", ANYONE),
    ("POST /api/v1/agent-enroll", ANYONE),
    ("POST /api/v1/job-enroll", ANYONE),
    ("GET /api/v1/trusts/{id}", ANYONE),
    ("GET /api/v1/whoami", &[Agent, AnyOperator, Automation]),
    ("POST /api/v1/renew", &[Agent, ExpiredAgent, AnyOperator, Automation]),
    ("GET /api/v1/automation/links", &[Automation]),
    ("GET /metrics", READ),
    ("GET /api/v1/control/status", OPERATORS),
    ("GET /api/v1/control/doctor", READ),
    ("GET /api/v1/control/events", OPERATORS),
    ("GET /api/v1/control/audit", READ),
    ("POST /api/v1/control/reconcile", ADMIN),
    ("GET /api/v1/control/links", OPERATORS),
    ("GET /api/v1/control/links/{id}", OPERATORS),
    ("POST /api/v1/control/links", LINK),
    ("POST /api/v1/control/links/{id}/disable", CUT),
    ("POST /api/v1/control/links/open", LINK),
    ("POST /api/v1/control/links/extend", LINK),
    ("POST /api/v1/control/links/disable", CUT),
    ("POST /api/v1/control/links/release", LINK),
    ("POST /api/v1/control/links/undo", LINK),
    ("POST /api/v1/control/policy/plan", READ_OR_APPLY),
    ("POST /api/v1/control/policy/apply", APPLY),
    ("GET /api/v1/control/policy/revisions", READ_OR_APPLY),
    ("GET /api/v1/control/policy/revisions/{id}", READ_OR_APPLY),
    ("GET /api/v1/control/changes", READ_OR_APPLY),
    ("GET /api/v1/control/changes/{id}", READ_OR_APPLY),
    ("GET /api/v1/control/changes/{id}/log", READ_OR_APPLY),
    ("POST /api/v1/control/changes/restart", APPLY),
    ("POST /api/v1/control/changes/{id}/steer", APPLY),
    ("GET /api/v1/control/agents", OPERATORS),
    ("GET /api/v1/control/agents/{id}", OPERATORS),
    ("GET /api/v1/control/agents/{id}/metrics", OPERATORS),
    ("POST /api/v1/control/agents", ENROL),
    ("POST /api/v1/control/agents/{id}/remove", ENROL),
    ("POST /api/v1/control/agents/{id}/replace", ENROL),
    ("POST /api/v1/control/agents/{id}/quarantine", CUT),
    ("POST /api/v1/control/agents/{id}/release", ADMIN),
    ("POST /api/v1/control/agents/{id}/rename", ENROL),
    ("POST /api/v1/control/agents/{id}/tag", ENROL),
    ("POST /api/v1/control/agents/{id}/untag", ENROL),
    ("GET /api/v1/control/keys", &[May("read"), May("enrol"), May("cut")]),
    ("POST /api/v1/control/keys", ENROL),
    ("POST /api/v1/control/keys/{id}/revoke", &[May("enrol"), May("cut")]),
    ("POST /api/v1/control/keys/{id}/resume", ENROL),
    ("GET /api/v1/control/trusts", &[May("read"), May("enrol"), May("cut")]),
    ("POST /api/v1/control/trusts", ENROL),
    ("POST /api/v1/control/trusts/{id}/revoke", &[May("enrol"), May("cut")]),
    ("POST /api/v1/control/trusts/{id}/resume", ENROL),
    ("GET /api/v1/control/devices", READ),
    ("POST /api/v1/control/devices", ADMIN),
    ("POST /api/v1/control/devices/{id}/revoke", ADMIN),
    ("POST /api/v1/control/devices/{id}/cascade", ADMIN),
    ("POST /api/v1/control/devices/{id}/reenroll", ADMIN),
    ("POST /api/v1/control/console", OPERATORS),
    ("GET /api/v1/control/pairs", OPERATORS),
    ("GET /api/v1/control/why", OPERATORS),
    ("GET /api/v1/control/denied", READ),
    ("GET /api/v1/control/denied/gaps", READ),
    ("GET /api/v1/control/requests", OPERATORS),
    ("POST /api/v1/control/requests/{id}/approve", &[May("approve")]),
    ("POST /api/v1/control/requests/{id}/deny", &[May("approve"), May("cut")]),
    ("GET /api/v1/control/permits", OPERATORS),
    ("POST /api/v1/control/permits/{id}/end", &[May("link"), May("approve"), May("cut")]),
    ("GET /api/v1/control/blocks", OPERATORS),
    ("GET /api/v1/control/grants", OPERATORS),
    ("POST /api/v1/control/grants", LINK),
    ("POST /api/v1/control/grants/{id}/resume", LINK),
    ("POST /api/v1/control/grants/{id}/remove", &[May("link"), May("cut")]),
    ("GET /api/v1/control/requests/{id}", OPERATORS),
    ("GET /api/v1/control/notifications", READ),
    ("POST /api/v1/control/notifications", ADMIN),
    ("POST /api/v1/control/notifications/{id}/test", ADMIN),
    ("POST /api/v1/control/notifications/{id}/remove", ADMIN),
    ("GET /api/v1/active-hub", ANYONE),
    ("GET /api/v1/control/hubs", READ),
    ("POST /api/v1/control/hubs", ADMIN),
    ("POST /api/v1/control/hubs/{id}/promote", ADMIN),
    ("POST /api/v1/control/hubs/{id}/remove", ADMIN),
    ("GET /api/v1/control/ca", READ),
    ("POST /api/v1/control/ca/rotate", ADMIN),
    ("POST /api/v1/control/ca/finish", ADMIN),
    ("GET /api/v1/control/access", READ),
    ("GET /api/v1/control/flows", READ),
    ("GET /api/v1/control/logins", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins/preview", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins/rotate", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins/rotate/preview", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins/revoke", OPERATORS),
    ("POST /api/v1/control/devices/{id}/logins/revoke/preview", OPERATORS),
    ("POST /api/v1/sso/begin", ANYONE),
    ("POST /api/v1/sso/finish", ANYONE),
    ("GET /api/v1/control/sso", READ),
    ("POST /api/v1/control/sso", ADMIN),
    ("POST /api/v1/control/sso/remove", ADMIN),
    ("POST /api/v1/control/sso/roles", ADMIN),
    ("POST /api/v1/control/sso/roles/remove", ADMIN),
    ("POST /api/v1/control/devices/{id}/admit", ADMIN),
    ("POST /api/v1/agent/findings", &[Agent]),
    ("GET /api/v1/agent/direct-call", &[Agent]),
    ("POST /api/v1/agent/direct-reports", &[Agent]),
    ("POST /api/v1/agent/lease", &[Agent]),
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

/// They store nothing.
const WITHOUT_PREVIEW: &[&str] = &["/reconcile", "/plan"];

impl Who {
    fn is_among(self, admitted: &[Self]) -> bool {
        admitted.iter().any(|it| {
            *it == self || matches!((self, it), (May(_), AnyOperator) | (May("admin"), May(_)))
        })
    }
}

#[test]
fn every_route_admits_just_the_roles_and_rights_decided_for_it() -> Result<()> {
    let mut lab = Lab::named(&[("Control__CertificateSeconds", "5")])?;
    let desk = lab.add_host("desk")?;
    let mut callers = vec![
        (ExpiredAgent, Api::invited(&desk, &lab.hub, "node add old")?),
        (ExpiredOperator, Api::invited(&desk, &lab.hub, "operator add former")?),
    ];
    lab.hub.settings.clear();
    lab.hub.start_control()?;
    let invited = |arguments: &str| Api::invited(&desk, &lab.hub, arguments);
    let nobody = Api::stranger(&desk, &lab.hub.smm("operator add unused")?)?;
    callers.extend([
        (Nobody, nobody.clone()),
        (Agent, invited("node add a")?),
        (Automation, invited("automation add robot a")?),
    ]);
    for right in RIGHTS {
        callers.push((May(right), invited(&format!("operator add may-{right} --may {right}"))?));
    }

    let document = nobody.get("/api/v1/openapi.json")?.expect(200)?;
    let mut served = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().context("no paths")? {
        let methods = methods.as_object().context("no methods")?.keys();
        served.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    // A change's preview is for those who may make the change.
    let changes = DECISIONS.iter().filter(|(route, who)| {
        let is_change = route.starts_with("POST") && who.iter().any(|it| matches!(it, May(_)));
        is_change && !WITHOUT_PREVIEW.iter().any(|end| route.ends_with(end))
    });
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
            knock(api, *who, route, who.is_among(admitted))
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
