use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use anyhow::{Context, Result};
use rusqlite::Connection;
use smm_api::{Order, OrderState, TaskState};
use smm_lab::{Agent, Host, Lab, Node, Outcome, eventually};
use smm_orders::log::{Entry, replay};

/// It notes each call, waits while `/tmp/hold` exists, and fails while `/tmp/broken` does.
const SYSTEMCTL: &str = "#!/bin/sh
echo \"$2 $4\" >>/tmp/calls
while [ -e /tmp/hold ]; do sleep 0.05; done
[ ! -e /tmp/broken ] || { echo 'Job for app.service failed.' >&2; exit 1; }
";

/// Nodes with agents, and one plain peer.
pub struct Scene<const N: usize> {
    pub lab: Lab,
    pub agents: Vec<Agent>,
    pub nodes: [Node; N],
    pub peer: Node,
}

impl<const N: usize> Scene<N> {
    pub fn new(names: [&str; N]) -> Result<Self> {
        let mut lab = Lab::named(&[("Control__TaskLeaseSeconds", "3")])?;
        let (peer, mut agents, mut nodes) = (lab.join("peer")?, Vec::new(), Vec::new());
        for name in names {
            let (agent, node) = lab.add_agent(name)?;
            serve_units(&node.host)?;
            lab.hub.expect_status(name, "online")?;
            agents.push(agent);
            nodes.push(node);
        }
        Ok(Self { lab, agents, nodes: nodes.try_into().ok().context("too few nodes")?, peer })
    }

    pub fn attempt(&self, arguments: &str) -> Result<Outcome> {
        self.lab.hub.host.attempt(&format!("smm {arguments}"))
    }

    pub fn apply(&self, file: &str, options: &str) -> Result<Outcome> {
        self.lab.hub.host.write("/tmp/policy.yaml", file)?;
        self.attempt(&format!("apply /tmp/policy.yaml --yes {options}"))
    }

    pub fn order(&self, id: u64) -> Result<Order> {
        Ok(serde_json::from_value(self.lab.hub.json(&format!("change show {id}"))?)?)
    }

    #[track_caller]
    pub fn await_task(&self, id: u64, stage: &str, node: &str, state: TaskState) -> Result<()> {
        let reached = || {
            let Order { stages, tasks, .. } = self.order(id)?;
            Ok(tasks.iter().any(|it| {
                stages[it.stage].name == stage
                    && it.node.as_str() == node
                    && it.progress.state == state
            }))
        };
        eventually(&format!("{stage} on {node} is {state}"), reached).map(drop)
    }

    /// Also holds the stored order against what its stored log adds up to.
    #[track_caller]
    pub fn await_state(&self, id: u64, state: OrderState) -> Result<Order> {
        eventually("the order rests", || {
            self.order(id).map(|it| it.head.state == state || it.head.state.is_over())
        })?;
        let order = self.order(id)?;
        assert_eq!(order.head.state, state, "{}", self.lab.hub.smm(&format!("change log {id}"))?);
        let sql = format!("SELECT entry FROM order_log WHERE order_id = {id} ORDER BY sequence");
        let read = || {
            let database = Connection::open("/var/lib/smm/control/control.db")?;
            let mut rows = database.prepare(&sql)?;
            rows.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        };
        let entries = match &self.lab.postgres {
            Some(postgres) => postgres.sql(&sql)?.lines().map(String::from).collect(),
            None => self.lab.hub.host.enter(|| read().map_err(std::io::Error::other))?,
        };
        let log = entries
            .iter()
            .map(|entry| serde_json::from_str(entry))
            .collect::<Result<Vec<Entry>, _>>()?;
        assert_eq!(replay(&log).as_ref(), Some(&order));
        Ok(order)
    }

    pub fn close(self) -> Result<()> {
        self.agents.into_iter().for_each(Agent::close);
        self.lab.close();
        Ok(())
    }
}

/// What systemd was asked on this node.
pub fn calls(node: &Node) -> String {
    node.host.read("/tmp/calls").unwrap_or_default()
}

/// Answers every request with the status given last, or at 0 hangs up.
pub fn serve_http(node: &Node, port: u16, status: u16) -> Result<Arc<AtomicU16>> {
    let listener = node.host.bind(|| TcpListener::bind((node.address, port)))?;
    let status = Arc::new(AtomicU16::new(status));
    let current = status.clone();
    thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let status = current.load(Ordering::Relaxed);
            if caller.read(&mut [0; 1024]).is_ok() && status != 0 {
                let _ = write!(caller, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n");
            }
        }
    });
    Ok(status)
}

/// Does the work of `smm-units.socket`.
pub fn serve_units(host: &Host) -> Result<()> {
    host.write("/run/lab/bin/systemctl", SYSTEMCTL)?;
    host.sh("chmod +x /run/lab/bin/systemctl; mkdir -p /etc/smm; echo Agent__Units=app >/etc/smm/agent.env")?;
    let (listener, host) =
        (host.enter(|| UnixListener::bind("/run/smm-units.sock"))?, host.clone());
    thread::spawn(move || -> Result<()> {
        for caller in listener.incoming() {
            let (caller, mut serve) = (OwnedFd::from(caller?), Host::command("smm-agent"));
            let mut child =
                host.spawn(serve.arg("serve-unit").stdin(caller.try_clone()?).stdout(caller))?;
            thread::spawn(move || child.wait());
        }
        Ok(())
    });
    Ok(())
}
