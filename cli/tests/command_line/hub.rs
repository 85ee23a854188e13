//! A socket that gives set answers, and bodies for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Hub(pub TempDir);

impl Hub {
    pub fn absent() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Each answer is a status, with any headers, and a body.
    pub fn answering<const N: usize>(answers: [(&'static str, Value); N]) -> Self {
        let hub = Self::absent();
        let listener = UnixListener::bind(hub.0.path().join("sock")).unwrap();
        std::thread::spawn(move || {
            for (head, body) in answers {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                let headers =
                    (&mut stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty());
                let length = |line: String| line.strip_prefix("content-length: ")?.parse().ok();
                let mut request = vec![0; headers.filter_map(length).fold(0, usize::max)];
                stream.read_exact(&mut request).unwrap();
                let answer = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}");
                stream.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        });
        hub
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smm"));
        command.args(arguments.split(' ')).stdin(Stdio::null());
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

pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
