//! The control API as plain curl and openssl see it, with none of smm's own client.

mod connection;
mod reply;

pub use connection::Connection;
pub use reply::Reply;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_model::code::Code;
use uuid::Uuid;

use crate::{Host, Hub};

/// A caller on a lab host. Its folder holds `ca.pem`, `key.pem`, `csr.pem` and, once it has
/// enrolled, `certificate.pem`.
#[derive(Clone)]
pub struct Api {
    pub host: Host,
    pub folder: String,
    pub url: String,
    options: Vec<String>,
}

/// The body, with a fresh idempotency key.
pub fn keyed(mut body: Value) -> Value {
    body["idempotencyKey"] = Uuid::new_v4().to_string().into();
    body
}

impl Api {
    /// Root on the hub's socket.
    pub fn local(hub: &Hub) -> Self {
        let options = vec!["--unix-socket".into(), "/run/smm/control.sock".into()];
        Self {
            host: hub.host.clone(),
            folder: "/tmp".into(),
            url: "http://localhost".into(),
            options,
        }
    }

    /// Has no identity, and trusts the certificate in `/tmp/ca.pem`.
    pub fn plain(host: &Host, url: &str) -> Self {
        let options = vec!["--cacert".into(), "/tmp/ca.pem".into()];
        Self { host: host.clone(), folder: "/tmp".into(), url: url.into(), options }
    }

    /// Trusts the hub that made the code, and has a key but no identity.
    pub fn stranger(host: &Host, code: &str) -> Result<Self> {
        let Code { url, authority, .. } = Code::parse(code)?;
        let folder = host.run("mktemp -d")?.trim().to_owned();
        host.enter(|| fs::write(format!("{folder}/ca.der"), authority))?;
        let options = vec!["--cacert".into(), format!("{folder}/ca.pem")];
        let api = Self { host: host.clone(), folder, url, options };
        api.sh("openssl x509 -inform DER -in ca.der -out ca.pem
                openssl ecparam -name prime256v1 -genkey -noout -out key.pem
                openssl req -new -key key.pem -subj /CN=anyone -out csr.pem
                wg genkey | wg pubkey >wireguard.pub")?;
        Ok(api)
    }

    /// Enrols with the code that `smm ARGUMENTS` prints, whatever its role.
    pub fn invited(host: &Host, hub: &Hub, arguments: &str) -> Result<Self> {
        let code = hub.smm(arguments)?;
        let stranger = Self::stranger(host, &code)?;
        let (route, body) = stranger.application(&code)?;
        stranger.certified(&stranger.post(route, &body)?.expect(200)?)
    }

    /// The route and the body that spend a code on this caller's keys.
    pub fn application(&self, code: &str) -> Result<(&'static str, Value)> {
        let code = Code::parse(code)?;
        let mut body = keyed(
            json!({"token": code.token, "certificateSigningRequestPem": self.file("csr.pem")?}),
        );
        if code.network.is_none() {
            body["deviceId"] = code.name.as_str().into();
            return Ok(("/api/v1/device-enroll", body));
        }
        body["nodeId"] = code.name.as_str().into();
        body["wireguardPublicKey"] = self.file("wireguard.pub")?.trim().into();
        Ok(("/api/v1/agent-enroll", body))
    }

    /// This caller, showing the certificate in an answer.
    pub fn certified(&self, answer: &Value) -> Result<Self> {
        let pem = answer["certificatePem"].as_str().context("no certificate in the answer")?;
        let folder = &self.folder;
        self.host.write(&format!("{folder}/certificate.pem"), pem)?;
        let options = format!(
            "--cacert {folder}/ca.pem --cert {folder}/certificate.pem --key {folder}/key.pem"
        );
        Ok(Self { options: options.split(' ').map(Into::into).collect(), ..self.clone() })
    }

    pub fn renew(&self) -> Result<Reply> {
        self.post("/api/v1/renew", &json!({"certificateSigningRequestPem": self.file("csr.pem")?}))
    }

    pub fn get(&self, path: &str) -> Result<Reply> {
        self.send(path, &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.post_text(path, &body.to_string())
    }

    pub fn post_text(&self, path: &str, body: &str) -> Result<Reply> {
        self.send(path, &["-H", "Content-Type: application/json", "--data-binary", "@-"], body)
    }

    pub fn send(&self, path: &str, options: &[&str], input: &str) -> Result<Reply> {
        let outcome = self.host.feed(self.curl(path).arg("--include").args(options), input)?;
        Reply::parse(path, &outcome.success()?)
    }

    pub fn curl(&self, path: &str) -> Command {
        let mut curl = Host::command("curl");
        curl.args(["-q", "--silent", "--show-error", "--max-time", "40", "-H", "Expect:"]);
        curl.args(&self.options).arg(format!("{}{path}", self.url));
        curl
    }

    /// Runs a script in the caller's folder.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.host.sh(&format!("cd {}\n{script}", self.folder))
    }

    pub fn file(&self, name: &str) -> Result<String> {
        self.host.read(&format!("{}/{name}", self.folder))
    }
}
