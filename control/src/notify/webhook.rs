//! One signed POST, as Standard Webhooks describes it. No error here repeats a URL, which is a secret.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, Url, redirect};
use ring::hmac;
use smm_api::MAX_WEBHOOK_URL;
use smm_model::Time;
use smm_model::text::printable;

use super::message::Message;
use super::retry::Failure;
use crate::error::Error;
use crate::identity::issuers::checked_url;
use crate::store::TargetRow;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CAUSE: usize = 200;

/// The way to one target. It connects at its first message.
#[derive(Default)]
pub struct Webhook(Option<Client>);

impl Webhook {
    /// Only the answer's head is read, so a receiver cannot fill the hub's memory or its records.
    pub async fn post(&mut self, target: &TargetRow, message: &Message) -> Result<(), Failure> {
        let (body, sent_at) = (message.body(target.format), Time::now().millis() / 1000);
        let sent = async {
            let client = match &self.0 {
                Some(client) => client,
                None => self.0.insert(client(&target.url)?),
            };
            client
                .post(&target.url)
                .header(CONTENT_TYPE, "application/json")
                .header("webhook-id", &message.id)
                .header("webhook-timestamp", sent_at)
                .header("webhook-signature", signature(&target.secret, &message.id, sent_at, &body))
                .body(body)
                .send()
                .await
        };
        judge(&sent.await.map_err(|error| unanswered(error, &target.url))?)
    }
}

pub fn require_url(text: &str) -> Result<String, Error> {
    let refuse = |fault: &str| {
        Error::invalid(format!("the webhook's URL {fault}"))
            .hint("copy it whole from the receiver; only one on the hub's loopback may use http://")
    };
    if text.len() > MAX_WEBHOOK_URL {
        return Err(refuse(&format!("has at most {MAX_WEBHOOK_URL} bytes, not {}", text.len())));
    }
    // The parser would run two lines together.
    if text.trim().contains(char::is_whitespace) {
        return Err(refuse("has a space or a line break in it"));
    }
    let url = checked_url(text.trim());
    url.map(String::from).map_err(|_| refuse("is no URL that begins with https://"))
}

/// All of a URL that may be shown. Some services put the secret in the first part of the host.
pub fn site(url: &str) -> String {
    let Ok(url) = Url::parse(url) else { return String::new() };
    match Vec::from_iter(url.domain().unwrap_or_default().trim_end_matches('.').split('.'))[..] {
        [_, .., name, ending] => format!("*.{name}.{ending}"),
        _ => url.host_str().unwrap_or_default().into(),
    }
}

/// As receivers' libraries take it.
pub fn spell_secret(secret: &[u8]) -> String {
    format!("whsec_{}", STANDARD.encode(secret))
}

fn signature(secret: &[u8], id: &str, sent_at: i64, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    format!("v1,{}", STANDARD.encode(hmac::sign(&key, format!("{id}.{sent_at}.{body}").as_bytes())))
}

fn client(url: &str) -> reqwest::Result<Client> {
    // It fails only if there is one already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .timeout(PATIENCE)
        .pool_idle_timeout(PATIENCE)
        .redirect(redirect::Policy::none())
        .user_agent("smm");
    match url.starts_with("http:") {
        true => builder.no_proxy().tls_certs_only([]).build(),
        false => builder.build(),
    }
}

fn judge(answer: &Response) -> Result<(), Failure> {
    let status = answer.status();
    if status.is_success() {
        return Ok(());
    }
    let more = if status.is_redirection() { ", and smm follows no redirect" } else { "" };
    let seconds = answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    Err(Failure {
        cause: format!("the receiver answered {status}{more}"),
        is_about_message: matches!(status.as_u16(), 400 | 413 | 422),
        asked_pause: seconds.map(Duration::from_secs),
    })
}

fn unanswered(error: reqwest::Error, url: &str) -> Failure {
    if error.is_timeout() {
        return Failure::new(format!("the receiver did not answer in {} s", PATIENCE.as_secs()));
    }
    let root = anyhow::Error::from(error.without_url()).root_cause().to_string();
    // A certificate's error names the host.
    let host = Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
    let root = host.iter().fold(root, |root, host| root.replace(host, &site(url)));
    Failure::new(format!("cannot reach the receiver: {:.MAX_CAUSE$}", printable(&root)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_the_published_test_vector() {
        let secret = STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(
            signature(
                &secret,
                "msg_p5jXN8AQM9LWM0D4loKWxJek",
                1614265330,
                r#"{"test": 2432232314}"#
            ),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }

    #[test]
    fn a_site_leaves_out_every_part_that_may_be_secret() {
        assert_eq!(site("https://me:hush@hush.hooks.example.com:8443/hush?hush"), "*.example.com");
        assert_eq!(site("https://example.com/hush"), "example.com");
        assert_eq!(site("http://127.0.0.1:9/hush"), "127.0.0.1");
    }

    #[test]
    fn a_url_is_taken_up_to_its_limit() {
        let url = |length| format!("{:x<length$}", "https://example.com/");
        assert!(require_url(&url(MAX_WEBHOOK_URL)).is_ok());
        assert!(require_url(&url(MAX_WEBHOOK_URL + 1)).is_err());
    }

    #[test]
    fn a_refusal_does_not_repeat_the_url() {
        for url in ["http://example.com/hush", "hush", "file:///hush", "https://a/\nhttps://b/hush"]
        {
            assert!(!format!("{:?}", require_url(url).unwrap_err()).contains("hush"));
        }
    }
}
