//! Control's memory under the costliest policy files that fit in a request.

use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use smm_lab::Lab;
use smm_lab::api::Api;

use crate::Bench;
use crate::report::{Line, Samples, Target};
use crate::usage::resident;

pub fn memory(bench: &Bench) -> Result<Vec<Line>> {
    let (mut lab, _) = Lab::with_nodes(["a", "b"])?;
    // All in a full run, and a sliver in a brief one.
    let share = |count: usize| count * bench.size.links[2] / 10_000;
    let each =
        |count, item: &dyn Fn(usize) -> String| String::from_iter((1..=share(count)).map(item));
    let lists = format!("[{}]", "[1],".repeat(share(1_000_000)));
    let entry = |port| format!("- {{from: a, to: b, ports: [{port}]}}\n");
    let ranges = each(200, &|n| format!("{}-{},", n % 60 * 1000 + 1, n % 60 * 1000 + 1000));
    let reason = "\u{1f512}".repeat(500);
    let members = each(1000, &|n| format!("n{n:055},"));
    let tests = each(490, &|_| "- {from: g, to: a, port: 1, expect: deny}\n".into());
    let files = [
        ("a million lists of one item", lists.clone(), 1),
        ("the same, four at once", lists, 4),
        ("a million pairs in brackets", format!("[{}]", "a: ,".repeat(share(1_000_000))), 1),
        ("50,000 entries", format!("links:\n{}", each(50_000, &entry)), 1),
        ("the same, four at once", format!("links:\n{}", each(50_000, &entry)), 4),
        (
            "290,000 groups",
            format!("links: []\ngroups:\n{}", each(290_000, &|n| format!(" g{n}: a\n"))),
            1,
        ),
        (
            "ranges under a long reason",
            format!("links: {{from: a, to: b, reason: {reason}, ports: [{ranges}]}}"),
            1,
        ),
        (
            "a group in 490 tests",
            format!("links: []\ngroups: {{g: [{members}]}}\ntests:\n{tests}"),
            1,
        ),
    ];
    let mut lines = Vec::new();
    for (name, file, at_once) in files {
        lab.hub.start_control()?;
        let (api, body) = (Api::local(&lab.hub), json!({"file": file}));
        let plan = || -> Result<()> {
            let status = api.post("/api/v1/control/policy/plan", &body)?.status;
            ensure!([200, 422].contains(&status), "the plan of {name} answered {status}");
            Ok(())
        };
        thread::scope(|scope| {
            let plans = Vec::from_iter((0..at_once).map(|_| scope.spawn(plan)));
            plans
                .into_iter()
                .try_for_each(|plan| plan.join().map_err(|_| anyhow!("it panicked"))?)
        })?;
        let peak = Samples::new("MB", [resident(lab.hub.control_id()?)?.1]);
        let line = Line::new(format!("`smm-control` at its peak, planning {name}"), peak);
        lines.push(line.target(Target::AllUnder(200.0)));
    }
    lab.close();
    Ok(lines)
}
