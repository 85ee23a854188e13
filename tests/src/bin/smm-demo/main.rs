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
    let (lab, nodes) = Lab::with_nodes(["ai-agent", "home", "db"])?;
    println!(
        "Up in {:.1} s: real WireGuard and nftables, with smm-control unprivileged behind sudo.",
        start.elapsed().as_secs_f64()
    );
    visit(&lab, &nodes)?;
    lab.close();
    println!("\nThe lab is gone. This machine's network, users and /etc were not touched.");
    Ok(())
}
