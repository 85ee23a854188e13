//! `smm login --sso`. The hub talks to the provider; this only carries the browser's response to it.

use std::io::{BufRead, BufReader, IsTerminal, Read, Write, stdin};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use smm_api::{FinishSso, SSO_LISTEN, SsoBegun, SsoFinished};
use smm_client::terminal::{Failure, Report, note, pasted};
use smm_client::{Client, Credentials, TlsKey};
use smm_model::code::{Code, CodeKind};
use tokio::sync::mpsc::{self, UnboundedSender};
use uuid::Uuid;

use super::profile::{Profile, Session};

const SOURCE: &str = "`smm sso show` on the hub prints its code, which is no secret";
/// As long as the hub takes the response.
const PATIENCE: Duration = Duration::from_mins(10);
const MAX_REQUEST: u64 = 64 * 1024;

/// `typed` is the hub's code, if it was given as an argument.
pub async fn run(typed: &str, file: Option<&Path>) -> Result<Report, Failure> {
    let profile = Profile::find()?;
    let before = profile.session().ok().flatten();
    let client = match (hub_code(typed, file, before.is_some())?, &before) {
        (Some(code), _) => Client::for_code(&code)?,
        (None, Some(Session { credentials, .. })) => credentials.client()?,
        (None, None) => {
            return Err(Failure::usage("say which hub: smm login --sso CODE").hint(SOURCE));
        }
    };
    let begun: SsoBegun = client.post_empty("/api/v1/sso/begin").await?;
    let (response, key) = (await_response(&begun).await?, TlsKey::generate()?);
    let request = FinishSso {
        attempt: begun.attempt,
        response,
        certificate_signing_request_pem: key.signing_request()?,
    };
    let SsoFinished { device_id, rights, ends_at, certificate } =
        client.post("/api/v1/sso/finish", &request).await?;

    let url = client.url();
    let json = json!({
        "deviceId": device_id, "url": url, "rights": rights, "expiresAt": ends_at.unwrap_or(certificate.expires_at), "changed": true,
    });
    let mut report = Report::new(json, vec![format!("logged in as {device_id} at {url}")]);
    let credentials = Credentials::new(&client, key, certificate);
    profile.save(&Session {
        device_id,
        code_digest: Uuid::new_v4().simple().to_string(),
        credentials,
    })?;
    report.notes.push(format!("  you may {rights}"));
    report.notes.extend(
        ends_at.map(|end| {
            format!("  the provider gave no refresh token, so the login ends at {end:.0}")
        }),
    );
    report.notes.extend(before.map(|Session { device_id, credentials, .. }| {
        format!("  it replaces the login as {device_id} at {}", credentials.url)
    }));
    Ok(report)
}

/// It carries the hub's CA, so the very first call is verified.
fn hub_code(typed: &str, file: Option<&Path>, has_login: bool) -> Result<Option<Code>, Failure> {
    let parse =
        |text: &str| Code::parse(text).map_err(|invalid| Failure::new(invalid.0).hint(SOURCE));
    let code = match std::env::var("SMM_HUB") {
        _ if !typed.is_empty() => Some(parse(typed)?),
        _ if file.is_some() => pasted::read(file, SOURCE)?,
        Ok(text) => Some(parse(&text)?),
        Err(_) if !has_login && stdin().is_terminal() => pasted::read(None, SOURCE)?,
        Err(_) => None,
    };
    match code {
        Some(code) if code.kind != CodeKind::Hub => {
            Err(Failure::new("this code is a secret, and is not the hub's public code")
                .hint(SOURCE))
        }
        code => Ok(code),
    }
}

/// From a browser on this machine, or pasted from one elsewhere, whichever comes first.
async fn await_response(begun: &SsoBegun) -> Result<String, Failure> {
    let (sender, mut responses) = mpsc::unbounded_channel();
    // Pasting works even if the port is taken, and whoever has it lacks the attempt's secret.
    if let Ok(listener) = TcpListener::bind(SSO_LISTEN) {
        let (sender, state) = (sender.clone(), begun.state.clone());
        std::thread::spawn(move || listen(&listener, &state, &sender));
    }
    note("Open this link in a browser, on any machine, and sign in:");
    note(&begun.url);
    note("If the browser ends at a page that does not load, paste that page's address here.");
    let state = begun.state.clone();
    std::thread::spawn(move || {
        for line in stdin().lines().map_while(Result::ok).filter(|it| !it.trim().is_empty()) {
            match response_in(&line, &state) {
                Some(response) => return drop(sender.send(response)),
                None => note("That is not where this sign-in ended; paste the whole address."),
            }
        }
    });
    let response = tokio::time::timeout(PATIENCE, responses.recv()).await.ok().flatten();
    response.ok_or_else(|| {
        Failure::new("the sign-in was not finished").hint("run `smm login --sso` again")
    })
}

/// A browser may open a connection and send nothing, so each has a thread.
fn listen(listener: &TcpListener, state: &str, sender: &UnboundedSender<String>) {
    std::thread::scope(|scope| {
        for stream in listener.incoming().map_while(Result::ok) {
            scope.spawn(move || answer(&stream, state).map(|response| sender.send(response)));
        }
    });
}

fn answer(mut stream: &TcpStream, state: &str) -> Option<String> {
    stream.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
    let lines = BufReader::new(stream.take(MAX_REQUEST)).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let response = response_in(head.first()?.split(' ').nth(1)?, state);
    let (status, text) = match response {
        Some(_) => ("200 OK", "Go back to the terminal. You can close this page."),
        None => ("404 Not Found", "This is not the sign-in that smm is waiting for."),
    };
    let headers =
        format!("content-type: text/plain\r\ncontent-length: {}\r\nconnection: close", text.len());
    // The response is good even if the browser has gone.
    let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}");
    response
}

/// The query of an address that ends this sign-in. The link to the provider has the state too.
fn response_in(address: &str, state: &str) -> Option<String> {
    let query = address.split_once('?')?.1.split(['#', '"', '\'', '\x1b']).next()?.trim();
    let values = |name| query.split('&').filter_map(move |pair| pair.strip_prefix(name));
    let is_response = values("code=").chain(values("error=")).next().is_some();
    (is_response && values("state=").any(|given| given == state)).then(|| query.into())
}
