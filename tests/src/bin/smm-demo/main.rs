//! `make demo` and `make demo-shell`.

mod shell;
mod tour;

use std::time::Instant;

use anyhow::{Result, bail};
use smm_lab::Lab;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let visit = match arguments.as_slice() {
        [] => tour::run,
        [flag] if flag == "--shell" => shell::run,
        _ => bail!("usage: smm-demo [--shell]"),
    };

    println!("Building a hub and three nodes in throwaway namespaces.");
    let start = Instant::now();
    let mut lab = Lab::named(&[])?;
    let joined =
        [lab.add_agent("ai-agent")?, lab.add_agent_behind_nat("home")?, lab.add_agent("db")?];
    let nodes = joined.each_ref().map(|(_, node)| node.clone());
    nodes.iter().try_for_each(|node| lab.hub.expect_status(node.name(), "online"))?;
    println!("Each node joined with `smm node add NAME | smm-agent join`; home is behind NAT.");
    println!(
        "Up in {:.1} s: real WireGuard and nftables, with smm-control unprivileged behind sudo.",
        start.elapsed().as_secs_f64()
    );
    visit(&lab, &nodes)?;
    joined.into_iter().for_each(|(agent, _)| agent.close());
    lab.close();
    println!("\nThe lab is gone. This machine's network, users and /etc were not touched.");
    Ok(())
}
