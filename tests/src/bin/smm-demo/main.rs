//! `make demo` and `make demo-shell`.

mod shell;
mod tour;

use std::net::{Ipv4Addr, TcpListener};
use std::time::Instant;

use anyhow::{Result, bail};
use smm_lab::{Lab, Node};

type Visit = Box<dyn FnOnce(&Lab, &[Node; 3]) -> Result<()>>;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (visit, console): (Visit, _) = match arguments.as_slice() {
        [] => (Box::new(tour::run), None),
        [flag] if flag == "--shell" => {
            let door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let url = format!("http://{}", door.local_addr()?);
            (Box::new(|lab, nodes| shell::run(lab, nodes, door)), Some(url))
        }
        _ => bail!("usage: smm-demo [--shell]"),
    };

    println!("Building a hub and three nodes in throwaway namespaces.");
    let start = Instant::now();
    let mut lab = Lab::named(&[("Control__ConsoleUrl", &console.unwrap_or_default())])?;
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
