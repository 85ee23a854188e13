//! `smm login`, `smm logout` and `smm whoami`

use std::path::PathBuf;

use clap::Args;
use ring::digest::{SHA256, digest};
use serde_json::json;
use smm_api::{DeviceEnrolled, Effect, EffectKind, EnrollDevice, Preview, WhoAmI};
use smm_client::terminal::{Failure, Report, fields, pasted};
use smm_client::{Answer, Client, Credentials};
use smm_model::code::{Code, CodeKind};
use uuid::Uuid;

use super::profile::{Profile, Session};
use super::sso_login;
use crate::preview;

#[derive(Args)]
pub struct Login {
    /// Read the code from this file [default: a hidden prompt, or stdin]
    #[arg(long, value_name = "PATH")]
    code_file: Option<PathBuf>,
    /// Sign in with the hub's OpenID Connect provider, in a browser on any machine
    #[arg(long)]
    sso: bool,
    /// Only with --sso: the hub's public code [default: SMM_HUB, or the hub of the stored login]
    // Any other is taken only to be refused here, since clap's refusal would repeat it.
    #[arg(value_name = "HUB_CODE")]
    code: Vec<String>,
}

impl Login {
    pub async fn run(self) -> Result<Report, Failure> {
        if self.sso {
            return sso_login::run(&self.code.concat(), self.code_file.as_deref()).await;
        }
        let code = self.read_code()?;
        let (profile, code_digest) = (Profile::find()?, digest_of(&code));
        // A damaged login is no obstacle to a new one.
        let before = profile.session().ok().flatten();
        if let Some(session) = before.as_ref().filter(|stored| stored.code_digest == code_digest) {
            return Ok(logged_in(session, false));
        }
        let key = profile.key_for(&code_digest)?;
        let request = EnrollDevice {
            device_id: code.name.clone(),
            token: code.token.clone(),
            certificate_signing_request_pem: key.signing_request()?,
            idempotency_key: Uuid::new_v4(),
        };
        let client = Client::for_code(&code)?;
        let answer = client.post("/api/v1/device-enroll", &request).await;
        let DeviceEnrolled { device_id, certificate, .. } = answer.inspect_err(|error| {
            if error.problem().is_some_and(|problem| problem.status == 401) {
                profile.forget_key_for(&code_digest);
            }
        })?;
        let credentials = Credentials::new(&client, key, certificate);
        let session = Session { device_id, code_digest, credentials };
        profile.save(&session)?;
        profile.forget_key_for(&session.code_digest);

        let mut report = logged_in(&session, true);
        report.notes.push(format!("  the key is in {}", profile.file().display()));
        report.notes.extend(before.map(|Session { device_id, credentials, .. }| {
            format!("  it replaces the login as {device_id} at {}", credentials.url)
        }));
        Ok(report)
    }

    fn read_code(&self) -> Result<Code, Failure> {
        if !self.code.is_empty() {
            return Err(Failure::usage("a code is not taken as an argument, which others can see")
                .hint("run `smm login` and paste it, pipe it in, or use --code-file PATH"));
        }
        let source = "`smm operator add NAME` on the hub prints a code";
        let code = pasted::read(self.code_file.as_deref(), source)?;
        let code = code.ok_or_else(|| Failure::new("no code was given").hint(source))?;
        let name = &code.name;
        let refusal = match code.kind {
            CodeKind::Device => return Ok(code),
            CodeKind::Node => Failure::new(format!("this is the join code of the node {name}"))
                .hint(format!("it is still good: run `sudo smm-agent join` on {name}")),
            CodeKind::Key => Failure::new(format!("this is the key {name}, which enrols machines"))
                .hint("it is still good: run `sudo smm-agent join` on each of them"),
            CodeKind::Standby => Failure::new(format!("this is the code of the standby hub {name}"))
                .hint("on that machine: sudo smm-control join"),
            CodeKind::Hub => Failure::new("this is the hub's public code, which lets nobody in")
                .hint("it is for `smm login --sso`, and a CI job takes it as SMM_HUB, for `smm-agent with --oidc`"),
        };
        Err(refusal.hint("`smm operator add NAME` on the hub prints a code to log in with"))
    }
}

pub fn logout(dry_run: bool) -> Result<Report, Failure> {
    let profile = Profile::find()?;
    profile.require_if_named()?;
    let before = profile.session().ok().flatten();
    if dry_run {
        let file = profile.file();
        let text = format!("delete the login in {}", file.display());
        let effects =
            Vec::from_iter(file.exists().then_some(Effect { kind: EffectKind::Login, text }));
        return Ok(preview::report(Preview { changed: !effects.is_empty(), effects }));
    }
    let changed = profile.clear()?;
    let line = if changed { "logged out" } else { "not logged in; nothing changed" };
    let mut report = Report::new(json!({"changed": changed}), vec![line.into()]);
    report.notes.extend(before.map(|Session { device_id, .. }| {
        format!("  a copy of the key would work until {device_id} is revoked on the hub")
    }));
    Ok(report)
}

pub async fn whoami(client: &Client, session: Option<&Session>) -> Result<Report, Failure> {
    let Answer::<WhoAmI> { body: me, mut json } = client.get("/api/v1/whoami", &()).await?;
    let credentials = session.map(|session| &session.credentials);
    let certificate = credentials.map(|Credentials { certificate, .. }| {
        let then = certificate.renew_after.map_or("is not renewed", |_| "renews itself with use");
        format!("ends at {:.0}, and {then}", certificate.expires_at)
    });
    let url = credentials.map(|_| client.url());
    let lines = fields([
        ("Name", Some(me.actor)),
        ("Role", Some(format!("{}{}", me.role, if me.read_only { ", read-only" } else { "" }))),
        ("May", (!me.read_only && !me.rights.0.is_empty()).then(|| me.rights.to_string())),
        ("Hub", Some(url.clone().unwrap_or("this machine, by its socket".into()))),
        ("Endpoint", Some(me.hub).filter(|endpoint| !endpoint.is_empty())),
        ("Certificate", certificate),
    ]);
    json["url"] = url.into();
    Ok(Report::new(json, lines))
}

fn logged_in(Session { device_id, credentials, .. }: &Session, changed: bool) -> Report {
    let Credentials { url, certificate, .. } = credentials;
    let line = match changed {
        true => format!("logged in as {device_id} at {url}"),
        false => format!("already logged in as {device_id} at {url}; nothing changed"),
    };
    let json = json!({
        "deviceId": device_id, "url": url, "expiresAt": certificate.expires_at, "changed": changed,
    });
    Report::new(json, vec![line])
}

fn digest_of(code: &Code) -> String {
    let digest = digest(&SHA256, code.encode().as_bytes());
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
