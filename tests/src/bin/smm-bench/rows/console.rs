//! How long the console takes to show its first page.

use anyhow::{Context, Result};
use serde_json::json;
use smm_lab::tab::Tab;

use crate::Bench;
use crate::meshes::Mesh;
use crate::report::{Line, Target, grouped, rounds};

pub fn first_view(bench: &Bench) -> Result<Vec<Line>> {
    let [small, _, large] = bench.size.links;
    let (large, small) = (bench.meshes.with(large)?, bench.meshes.with(small)?);
    let mut tabs = [Tab::signed_in(&large.lab.hub)?, Tab::signed_in(&small.lab.hub)?];
    let [of_large, of_small] = rounds(bench.size.many, "ms", || {
        let [first, second] = tabs.each_mut().map(|tab| {
            let millis = tab.ask(json!(["timeReload"]))?.as_f64().context("the page was not timed");
            // A page that is left open reads again, which would slow the other.
            tab.evaluate("import('./lib/live.js').then((live) => live.stop())").and(millis)
        });
        Ok([first?, second?])
    })?;
    tabs.into_iter().try_for_each(Tab::close)?;
    let size = |mesh: &Mesh| {
        format!("{} nodes and {} Links", grouped(mesh.fleet.agents.len()), grouped(mesh.links))
    };
    let line = Line::new(format!("Loading the Overview, {}", size(&large)), of_large);
    Ok(vec![line.beside(size(&small), of_small).target(Target::RatioAtMost(2.0))])
}
