//! A prompt on the lab's hub.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;
use std::{env, thread};

use anyhow::Result;
use smm_lab::{Host, Lab, Node, forward};

const PORTS: [u16; 3] = [22, 80, 5432];
const CONSOLE_PORT: u16 = 7444;

/// `door` is on this machine's loopback, and leads to the console.
pub fn run(lab: &Lab, nodes: &[Node; 3], door: TcpListener) -> Result<()> {
    let hub = &lab.hub.host;
    forward(door, hub.clone(), CONSOLE_PORT);
    hub.run("mkdir /run/lab/nodes")?;
    let mut namespaces = Vec::new();
    for node in nodes {
        let (options, shared) = node.host.share()?;
        namespaces.push(shared);
        hub.write(&format!("/run/lab/nodes/{}", node.name()), &options)?;
        PORTS.into_iter().try_for_each(|port| greet_callers(node, port))?;
    }
    hub.write("/run/lab/bashrc", include_str!("shell.bash"))?;

    let mut bash = Host::command("bash");
    bash.args(["--rcfile", "/run/lab/bashrc", "-i"]).env("HOME", "/tmp").stdin(Stdio::inherit());
    bash.envs(env::var_os("TERM").map(|terminal| ("TERM", terminal)));
    hub.spawn(&mut bash)?.wait()?;
    Ok(())
}

fn greet_callers(node: &Node, port: u16) -> Result<()> {
    let listener = node.host.bind(|| TcpListener::bind((node.address, port)))?;
    let greeting = format!("hello from {}:{port}\n", node.name());
    thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            // A caller that hangs up early is its own affair.
            let _ = caller.write_all(greeting.as_bytes());
        }
    });
    Ok(())
}
