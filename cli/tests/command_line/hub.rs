//! A socket that gives set answers, and bodies for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Its folder, and the first line and the body of each request that it has answered.
pub struct Hub(pub TempDir, Arc<Mutex<Vec<(String, Value)>>>);

impl Hub {
    pub fn absent() -> Self {
        Self(TempDir::new().unwrap(), Arc::default())
    }

    /// Each answer is a status, with any headers, and a body.
    pub fn answering<const N: usize>(answers: [(&'static str, Value); N]) -> Self {
        let hub = Self::absent();
        let listener = UnixListener::bind(hub.0.path().join("sock")).unwrap();
        let requests = hub.1.clone();
        std::thread::spawn(move || {
            for (head, body) in answers {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                let mut first = String::new();
                stream.read_line(&mut first).unwrap();
                let headers =
                    (&mut stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty());
                let length = |line: String| line.strip_prefix("content-length: ")?.parse().ok();
                let mut request = vec![0; headers.filter_map(length).fold(0, usize::max)];
                stream.read_exact(&mut request).unwrap();
                let sent = serde_json::from_slice(&request).unwrap_or_default();
                requests.lock().unwrap().push((first, sent));
                let answer = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}");
                stream.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        });
        hub
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_smm"));
        command.args(arguments.split(' '));
        command
    }

    /// What a terminal shows, where `keys` are typed.
    pub fn on_terminal(&self, arguments: &str, keys: &str) -> String {
        let (keyboard, mut typist) = std::io::pipe().unwrap();
        typist.write_all(keys.as_bytes()).unwrap();
        let line = format!("'{}' {arguments}", env!("CARGO_BIN_EXE_smm"));
        outcome(self.program("script").args(["/dev/null", "-qec", &line]).stdin(keyboard)).1
    }

    /// Such as `POST /links/disable`.
    pub fn asked(&self) -> Vec<String> {
        let short = |line: &str| line.replace("/api/v1/control", "").replace(" HTTP/1.1\r\n", "");
        self.1.lock().unwrap().iter().map(|(line, _)| short(line)).collect()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.1.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.stdin(Stdio::null());
        command.env("SMM_SOCKET", self.0.path().join("sock"));
        command.env("SMM_CONFIG_DIR", self.0.path().join("config"));
        command
    }

    pub fn smm(&self, arguments: &str) -> (i32, String, String) {
        outcome(&mut self.command(arguments))
    }
}

/// The exit code, stdout and stderr.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn status(firewall: &str) -> (&'static str, Value) {
    let body = json!({
        "version": "1", "mesh": mesh(), "firewall": firewall, "nodes": {}, "links": {},
        "reconcileRequested": false,
    });
    ("200 OK", body)
}

pub fn mesh() -> Value {
    json!({
        "network": "10.77.0.0/20", "endpoint": "hub.example.com:51820",
        "hubPublicKey": "CQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQk=",
    })
}

pub fn link(port: u16) -> Value {
    json!({
        "id": "6f1f6c1e-6d0b-4f0e-9a51-0c8f3b1f7a10", "sourceNodeId": "a", "targetNodeId": "b",
        "protocol": "tcp", "port": port, "ttlMinutes": 0, "reason": "", "desiredState": "Active",
        "actualState": "Active", "version": 1, "effective": true, "createdBy": "root",
        "createdAt": "2030-01-01T00:00:00Z", "updatedAt": "2030-01-01T00:00:00Z",
        "fromALaterRelease": true,
    })
}

pub fn node(name: &str, status: &str) -> Value {
    json!({
        "nodeId": name, "address": "10.77.0.3", "status": status, "exceptFrom": [],
        "createdAt": "2030-01-01T00:00:00Z",
    })
}

pub fn problem(kind: &str, status: u16) -> Value {
    json!({"type": format!("urn:smm:{kind}"), "title": "", "status": status, "detail": kind})
}

pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

pub fn ok(body: Value) -> (&'static str, Value) {
    ("200 OK", body)
}

/// `body`, with these fields in place of its own.
pub fn with(mut body: Value, fields: Value) -> Value {
    let Value::Object(fields) = fields else { panic!("{fields} is no object") };
    body.as_object_mut().unwrap().extend(fields);
    body
}

pub fn tagged(name: &str, tag: &str) -> Value {
    with(node(name, "online"), json!({"tags": [tag]}))
}

/// An operator's, with no end.
pub fn permit(source: &str, target: &str, protocol: &str, port: impl Into<Value>) -> Value {
    json!({
        "id": "x", "kind": "operator", "source": source, "target": target, "protocol": protocol,
        "port": port.into(), "owner": "bob", "reason": "", "createdAt": "2030-01-01T00:00:00Z",
        "stopped": false,
    })
}

pub fn key(name: &str) -> Value {
    json!({
        "name": name, "status": "active", "tags": ["web"], "ephemeral": true, "uses": 2, "nodes": 2,
        "suspendedWith": [], "reason": "", "createdBy": "bob", "createdAt": "2030-01-01T00:00:00Z",
    })
}

/// `a -> b all`, less one port.
pub fn link_with_hole(port: u16) -> Value {
    let hole = json!({"protocol": "tcp", "port": port});
    with(link(1), json!({"protocol": "all", "port": null, "except": [hole]}))
}
