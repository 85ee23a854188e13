//! The console's sign-in and guards, from curl. `tests/browser` has its pages.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::api::{Api, Reply, keyed};
use smm_lab::probe::{expect_closed, expect_open};
use smm_lab::{CONTROL_USER, HUB_NAME, Host, Hub, Lab, PATIENCE, eventually, forward, slowed};

const LINK: &str = "/api/v1/control/console";
const OPEN: &str = "/api/v1/control/links/open";
const WHOAMI: &str = "/api/v1/whoami";

/// Sends the headers that a browser would.
#[derive(Clone)]
struct Visitor {
    api: Api,
    headers: Vec<String>,
}

impl Visitor {
    fn at(host: &Host, link: &str) -> Result<(Self, Value)> {
        let (origin, token) = link.trim().split_once("/#token=").context("no token")?;
        let (api, headers) = (Api::plain(host, origin), vec![format!("Origin: {origin}")]);
        Ok((Self { api, headers }, json!({"token": token})))
    }

    /// Gives the cookie's attributes too.
    fn sign_in(host: &Host, link: &str) -> Result<(Self, String)> {
        let (visitor, token) = Self::at(host, link)?;
        let reply = visitor.post("/sign-in", &token)?;
        let secret = reply.expect(200)?["secret"].as_str().context("no secret")?.to_owned();
        let cookie = reply.header("Set-Cookie").and_then(|cookie| cookie.split_once(';'));
        let (cookie, attributes) = cookie.context("no cookie")?;
        let visitor = visitor.with("Cookie", &format!("other=é; {cookie}"));
        Ok((visitor.with("X-Smm-Session", &secret), attributes.into()))
    }

    fn of(hub: &Hub, operator: &Api) -> Result<Self> {
        let link = operator.post_text(LINK, "")?.expect(200)?;
        Ok(Self::sign_in(&hub.host, link["url"].as_str().context("no link")?)?.0)
    }

    /// An empty value leaves the header out.
    fn with(&self, name: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.headers.retain(|header| !header.starts_with(name));
        changed.headers.push(format!("{name}: {value}").trim().into());
        changed
    }

    fn get(&self, path: &str) -> Result<Reply> {
        self.send(path, &[])
    }

    fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.send(path, &["--data-binary", &body.to_string()])
    }

    fn send(&self, path: &str, options: &[&str]) -> Result<Reply> {
        let headers = self.headers.iter().flat_map(|header| ["-H", header]);
        self.api.send(path, &headers.chain(options.iter().copied()).collect::<Vec<_>>(), "")
    }

    /// Fails unless `cause` ends the session and an event stream that it has open.
    fn expect_ended_by<T>(&self, kind: &str, cause: impl FnOnce() -> Result<T>) -> Result<()> {
        let address = self.api.url.trim_start_matches("http://");
        let mut stream = self.api.host.enter(|| TcpStream::connect(address))?;
        stream.set_read_timeout(Some(slowed(PATIENCE)))?;
        let headers = self.headers.join("\r\n");
        write!(
            stream,
            "GET /api/v1/control/events?last=0 HTTP/1.1\r\nHost: {address}\r\n{headers}\r\n\r\n"
        )?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        assert_eq!(&status, b"HTTP/1.1 200");
        cause()?;
        let mut rest = String::new();
        stream.read_to_string(&mut rest).context("the stream goes on")?;
        assert!(!rest.contains("sequence"), "{rest}");
        self.get(WHOAMI)?.problem(401, kind).map(drop)
    }
}

fn a_to_b() -> Value {
    let links = json!({"sourceNodeId": "a", "targetNodeId": "b", "protocol": "tcp", "ports": [22]});
    keyed(json!({"links": links}))
}

#[test]
fn a_link_works_once_and_only_the_consoles_own_pages_may_call() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, link) = (&lab.hub, lab.hub.smm("console")?);
    let (stranger, token) = Visitor::at(&hub.host, &link)?;
    let page = stranger.get("/")?;
    let policy = page.header("Content-Security-Policy").context("no policy")?;
    assert!(
        page.status == 200 && policy.contains("default-src 'none'") && !policy.contains("unsafe")
    );
    stranger.get("/api/v1/control/status")?.problem(401, "no-session")?;
    stranger.get("/metrics")?.problem(401, "no-session")?;
    stranger.send("/../package.json", &["--path-as-is"])?.problem(401, "no-session")?;
    stranger.post("/sign-in", &json!({"token": "x"}))?.problem(401, "invalid-link")?;

    let (root, cookie) = Visitor::sign_in(&hub.host, &link)?;
    assert!(cookie.ends_with("HttpOnly; SameSite=Strict"), "{cookie}");
    stranger.post("/sign-in", &token)?.problem(401, "invalid-link")?;
    for (name, value, status, kind) in [
        ("X-Smm-Session", "", 401, "no-session"),
        ("X-Smm-Session", "guess", 401, "no-session"),
        ("Cookie", "", 401, "no-session"),
        ("Origin", "", 403, "wrong-origin"),
        ("Origin", "null", 403, "wrong-origin"),
        ("Origin", "http://127.0.0.1:8080", 403, "wrong-origin"),
        ("Host", "rebound.example.test:7444", 403, "wrong-host"),
    ] {
        root.with(name, value).post(OPEN, &a_to_b())?.problem(status, kind).context(name)?;
    }
    expect_closed(&[a.tcp(&b, 22)])?;
    root.post(OPEN, &a_to_b())?.expect(200)?;
    expect_open(&[a.tcp(&b, 22)])?;

    let devices = "/api/v1/control/devices";
    let further = ["reenroll", "logins", "logins/rotate"].map(|it| format!("{devices}/x/{it}"));
    for route in
        [LINK, "/api/v1/renew", devices, "/api/v1/control/sso", "/api/v1/control/sso/roles"]
            .into_iter()
            .chain(further.iter().map(String::as_str))
    {
        root.post(route, &keyed(json!({"deviceId": "x"})))?.problem(403, "forbidden")?;
    }
    let search = format!("/api/v1/control/links?search={}", "x".repeat(201));
    root.get(&search)?.problem(400, "invalid-request")?;
    let records = hub.smm("audit --json")? + &hub.logs();
    let token = token["token"].as_str().context("no token")?;
    assert!(records.contains("console.sign-in") && !records.contains(token));
    root.expect_ended_by("no-session", || root.post("/sign-out", &json!({}))?.expect(200))
}

#[test]
fn a_session_has_its_operators_rights_and_ends_with_them() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (desk, hub) = (lab.add_host("desk")?, &lab.hub);
    let reader = Visitor::of(hub, &Api::invited(&desk, hub, "operator add monitor --read-only")?)?;
    reader.post(OPEN, &a_to_b())?.problem(403, "forbidden")?;
    expect_closed(&[a.tcp(&b, 22)])?;

    let operator = Api::invited(&desk, hub, "operator add alice")?;
    let alice = Visitor::of(hub, &operator)?;
    assert_eq!(
        alice.post(OPEN, &a_to_b())?.expect(200)?["links"][0]["createdBy"],
        "operator:alice"
    );
    let spare = operator.post_text(LINK, "")?.expect(200)?;
    alice.expect_ended_by("identity-revoked", || hub.smm("operator revoke alice"))?;
    let (late, token) = Visitor::at(&hub.host, spare["url"].as_str().context("no link")?)?;
    late.post("/sign-in", &token)?.problem(401, "identity-revoked")?;

    hub.host
        .sh("echo carol:x:5001:5001::/:/bin/sh >>/etc/passwd; sed -i /^smm-admin:/d /etc/group
                 echo smm-admin:x:5000:carol >>/etc/group; chmod 666 /run/smm/control.sock")?;
    let link =
        hub.host.output(Host::command("smm").arg("console").uid(5001).gid(5001))?.success()?;
    let (carol, _) = Visitor::sign_in(&hub.host, &link)?;
    carol.expect_ended_by("no-session", || hub.host.run("sed -i s/:carol$/:/ /etc/group"))?;
    let ask_as = |id| hub.host.output(Host::command("smm").arg("console").uid(id).gid(id));
    ask_as(5001)?.refusal("does not list carol in the group smm-admin")?;
    ask_as(5002)?.refusal("does not list uid=5002")?;
    let own = ask_as(hub.host.run(&format!("id -u {CONTROL_USER}"))?.trim().parse()?)?.success()?;
    let (service, _) = Visitor::sign_in(&hub.host, &own)?;
    let (_, token) = Visitor::at(&hub.host, &hub.smm("console")?)?;
    service.post("/sign-in", &json!({"token": "x"}))?.problem(401, "invalid-link")?;
    service.expect_ended_by("no-session", || service.post("/sign-in", &token)?.expect(200))?;

    reader.get(WHOAMI)?.expect(200)?;
    let life = slowed(Duration::from_secs(3)).as_secs();
    lab.hub.settings.insert("Control__ConsoleSessionSeconds", life.to_string());
    lab.hub.start_control()?;
    reader.get(WHOAMI)?.problem(401, "no-session")?;
    Visitor::of(&lab.hub, &Api::local(&lab.hub))?.expect_ended_by("no-session", || Ok(()))
}

#[test]
fn a_busy_port_stops_no_link_and_a_tunnel_may_begin_at_any_port() -> Result<()> {
    let mut lab = Lab::boot()?;
    let squatter = lab.hub.host.bind(|| TcpListener::bind("127.0.0.1:7444"))?;
    lab.hub.start()?;
    let [a, b] = lab.join_all(["a", "b"])?;
    lab.hub.allow(&[a.tcp(&b, 22)])?;
    expect_open(&[a.tcp(&b, 22)])?;
    lab.hub.host.attempt("smm console")?.refusal("cannot listen on 127.0.0.1:7444")?;
    drop(squatter);
    eventually("the console is served", || Ok(lab.hub.host.attempt("smm console")?.succeeded()))?;

    let desk = lab.add_host("desk")?;
    forward(desk.bind(|| TcpListener::bind("127.0.0.1:9000"))?, lab.hub.host.clone(), 7444);
    let link = lab.hub.smm("console")?.replace("127.0.0.1:7444", "localhost:9000");
    assert_eq!(Visitor::sign_in(&desk, &link)?.0.get(WHOAMI)?.expect(200)?["actor"], "root");

    lab.hub.settings.insert("Control__Console", "false".into());
    lab.hub.start_control()?;
    lab.hub.host.attempt("smm console")?.refusal("switched off")?;
    lab.hub.host.bind(|| TcpListener::bind("127.0.0.1:7444")).map(drop)
}

#[test]
fn with_the_users_own_certificate_it_is_served_to_the_network() -> Result<()> {
    let mut lab = Lab::named(&[
        ("Control__ConsoleAddress", "0.0.0.0"),
        ("Control__ConsoleCertificate", "/tmp/own.pem"),
        ("Control__ConsoleKey", "/tmp/own.key"),
    ])?;
    lab.hub.host.attempt("smm console")?.refusal("cannot read /tmp/own.pem")?;
    lab.hub.host.sh(&format!(
        "cd /tmp; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
            -subj /CN=own -addext subjectAltName=DNS:{HUB_NAME} -keyout own.key -out own.pem
         chown {CONTROL_USER} own.key"
    ))?;
    lab.hub.start_control()?;
    let desk = lab.add_host("desk")?;
    desk.write("/tmp/ca.pem", &lab.hub.host.read("/tmp/own.pem")?)?;
    let link = lab.hub.smm("console")?;
    assert!(link.starts_with(&format!("https://{HUB_NAME}:7444/#token=")), "{link}");
    let (root, cookie) = Visitor::sign_in(&desk, &link)?;
    assert!(cookie.ends_with("; Secure"), "{cookie}");
    root.get("/api/v1/control/pairs")?.expect(200).map(drop)
}
