//! The real `smm`, against no server or one that gives set answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

#[test]
fn usage_errors_exit_2_and_name_the_way_out() {
    for (arguments, hint) in [
        ("link add a b 22 --for 30", "30m"),
        ("link add a b 1-2000", "at most 1024"),
        ("link add a A 22", "must differ"),
        ("link add hub a 22", "cannot be a source"),
        ("link add a_b c 22", "a-z, 0-9"),
        ("link extend a b 22", "--for"),
        ("link disable", "--all"),
        ("link disable home", "--node NAME"),
        ("link disable a b", "<PORTS>"),
        ("link disable a b 22 --all", "cannot be used with"),
        ("link disable --node a --udp", "cannot be used with"),
        ("link disable --all", "--yes"),
        ("node remove home", "--yes"),
        ("node add home --public-key secret", "wg pubkey"),
        ("node add \x1b[2J\u{9b}", "a-z, 0-9"),
    ] {
        let (code, stdout, stderr) = Hub::absent().smm(arguments);
        assert_eq!((code, stdout.as_str()), (2, ""), "{arguments}: {stderr}");
        assert!(stderr.contains(hint), "{arguments}: {stderr}");
        assert!(!stderr.contains(['\x1b', '\u{9b}']) && !stderr.contains("secret"), "{stderr}");
    }
}

#[test]
fn a_missing_socket_and_a_dead_one_are_told_apart() {
    let hub = Hub::absent();
    let (code, _, stderr) = hub.smm("status");
    assert!(code == 1 && stderr.starts_with("error: there is no control socket"), "{stderr}");
    std::fs::write(hub.0.path().join("sock"), "").unwrap();
    let (code, _, stderr) = hub.smm("status");
    assert!(code == 1 && !stderr.contains("no control socket"), "{stderr}");
}

#[test]
fn a_list_follows_its_pages_and_keeps_unknown_fields() {
    let hub = Hub::answering([
        ("200 OK\r\nLink: </next>; rel=\"next\"", json!([link(1)])),
        ("200 OK", json!([link(2)])),
    ]);
    let (code, stdout, _) = hub.smm("link list --json");
    assert_eq!((code, parsed(&stdout)), (0, json!([link(1), link(2)])));
}

#[test]
fn one_port_prints_an_object_and_a_range_an_array() {
    let answer = || ("200 OK", json!({"links": [link(22)], "changedIds": []}));
    let hub = Hub::answering([answer(), answer()]);
    assert_eq!(parsed(&hub.smm("link add a b 22 --json").1), link(22));
    assert_eq!(parsed(&hub.smm("link add a b 22-22 --json").1), json!([link(22)]));
}

#[test]
fn adding_an_open_link_tells_the_end_that_it_really_has() {
    let hub = Hub::answering([("200 OK", json!({"links": [link(22)], "changedIds": []}))]);
    let (code, stdout, stderr) = hub.smm("link add A b 22 --for 5m");
    assert_eq!(code, 0);
    assert_eq!(stdout, "a -> b tcp/22 is already open, with no end; nothing changed\n");
    assert!(stderr.contains("smm link extend a b 22 --for 5m"), "{stderr}");
}

#[test]
fn a_disable_names_the_ports_that_had_no_link() {
    let hub = Hub::answering([("200 OK", json!({"links": [link(22)], "changedIds": []}))]);
    let (_, _, stderr) = hub.smm("link disable a b 22-24");
    assert!(stderr.contains("no Link on tcp/23-24"), "{stderr}");
}

#[test]
fn an_unconfirmed_disable_fails_and_says_so() {
    let mut policy = link(22);
    policy["desiredState"] = "Disabled".into();
    policy["actualState"] = "Partial".into();
    policy["lastError"] = "nft\x1b[2J".into();
    let problem = json!({
        "type": "urn:smm:x", "title": "", "status": 503, "detail": "stored", "policy": policy,
    });
    let hub = Hub::answering([("503 Service Unavailable", problem.clone())]);
    let (code, stdout, stderr) = hub.smm("link disable a b 22 --json");
    assert_eq!((code, parsed(&stdout)), (1, problem));
    assert!(stderr.contains("may still pass: nft\\u{1b}[2J"), "{stderr}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let hub = Hub::answering([("200 OK", json!([link(22)]))]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = hub.command("link list").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

struct Hub(TempDir);

impl Hub {
    fn absent() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Each answer is a status, with any headers, and a body.
    fn answering<const N: usize>(answers: [(&'static str, Value); N]) -> Self {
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

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smm"));
        command.args(arguments.split(' ')).stdin(Stdio::null());
        command.env("SMM_SOCKET", self.0.path().join("sock"));
        command
    }

    fn smm(&self, arguments: &str) -> (i32, String, String) {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }
}

fn link(port: u16) -> Value {
    json!({
        "id": "6f1f6c1e-6d0b-4f0e-9a51-0c8f3b1f7a10", "sourceNodeId": "a", "targetNodeId": "b",
        "protocol": "tcp", "port": port, "ttlMinutes": 0, "reason": "", "desiredState": "Active",
        "actualState": "Active", "version": 1, "effective": true, "createdBy": "root",
        "createdAt": "2030-01-01T00:00:00Z", "updatedAt": "2030-01-01T00:00:00Z",
        "fromALaterRelease": true,
    })
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
