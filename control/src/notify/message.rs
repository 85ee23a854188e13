//! What a target is sent: the event for a program, and a sentence for a chat.

use std::time::Duration;

use serde_json::{Value, json};
use smm_api::{Event, MessageFormat};
use smm_model::Time;
use smm_model::text::{count, printable};
use uuid::Uuid;

use crate::store::TargetRow;

/// The fields of an event that its first line has said.
const SAID: [&str; 4] = ["sourceNodeId", "targetNodeId", "protocol", "port"];
/// In characters. A reason fits.
const MAX_VALUE: usize = 600;

pub struct Message {
    /// The same at each attempt.
    pub id: String,
    kind: String,
    at: Time,
    data: Value,
    text: String,
}

/// How messages name the hub, and where its console is.
pub struct Sender {
    pub hub: String,
    pub console: Option<String>,
}

impl Sender {
    pub fn event(&self, target: &TargetRow, event: &Event) -> Message {
        let Event { sequence, kind, subject, recorded_at, payload } = event;
        let console = self.console.as_ref().filter(|_| kind.starts_with("request."));
        let page = console.map(|console| format!("{console}/#/requests/{subject}"));
        let mut data = json!({"sequence": sequence, "subject": subject, "payload": payload});
        page.iter().for_each(|page| data["url"] = page.as_str().into());
        let text = match kind.as_str() {
            "request.pending" => plea(event, page.as_deref()),
            _ => summary(event),
        };
        self.message(format!("{}_{sequence}", target.id.simple()), kind, *recorded_at, data, &text)
    }

    /// Tells of the events that were lost since the receiver was last told.
    pub fn loss(&self, target: &TargetRow) -> Message {
        let progress = &target.progress;
        let (lost, at) = (progress.lost - progress.lost_told, progress.last_lost_at);
        let text = format!(
            "{} could not be delivered here. `smm events` and `smm audit` show what has happened.",
            count(lost as usize, "event")
        );
        let id = format!("{}_lost_{}", target.id.simple(), progress.lost);
        self.message(
            id,
            "notify.lost",
            at.unwrap_or(target.created_at),
            json!({"lost": lost}),
            &text,
        )
    }

    pub fn test(&self, target: &TargetRow, actor: &str, request: Uuid) -> Message {
        let text =
            format!("{} tests the target {}.", literal(actor), literal(target.name.as_str()));
        let data = json!({"subject": target.name, "payload": {"actor": actor}});
        self.message(request.simple().to_string(), "notify.test", Time::now(), data, &text)
    }

    fn message(&self, id: String, kind: &str, at: Time, mut data: Value, text: &str) -> Message {
        data["hub"] = self.hub.as_str().into();
        let text = format!("smm on {}: {text}", literal(&self.hub));
        Message { id: format!("msg_{id}"), kind: kind.into(), at, data, text }
    }
}

impl Message {
    pub fn body(&self, format: MessageFormat) -> String {
        let Self { kind, at, data, text, .. } = self;
        let body = match format {
            MessageFormat::Standard => {
                json!({"type": kind, "timestamp": at, "data": data, "text": text})
            }
            MessageFormat::Slack => json!({"text": text}),
        };
        body.to_string()
    }
}

fn plea(Event { subject, payload, .. }: &Event, page: Option<&str>) -> String {
    let time = Duration::from_secs(payload["ttlSeconds"].as_u64().unwrap_or_default());
    let reason = match plain(&payload["reason"]) {
        reason if reason.is_empty() => "No reason was given.".into(),
        reason => format!("Reason: {}", literal(&reason)),
    };
    let button = page.map(|page| format!("<{page}|Approve or deny it in the console>, or run"));
    format!(
        "{} asks for {} for {}.\n{reason}\n{} `smm request approve {subject}`.",
        literal(&plain(&payload["requestedBy"])),
        literal(&path(payload).unwrap_or_default()),
        smm_model::spell(time),
        button.as_deref().unwrap_or("To allow it, run"),
    )
}

/// It knows no type of event, and so serves a new one too.
fn summary(Event { kind, subject, payload, .. }: &Event) -> String {
    let path = path(payload);
    let mut text = format!("{kind} {}", literal(path.as_ref().unwrap_or(subject)));
    for (name, value) in payload.as_object().into_iter().flatten() {
        let value = plain(value);
        if !(value.is_empty() || path.is_some() && SAID.contains(&name.as_str())) {
            text.push_str(&format!("\n{name}: {}", literal(&value)));
        }
    }
    text
}

fn path(payload: &Value) -> Option<String> {
    let [source, target, protocol, port] = SAID.map(|name| plain(&payload[name]));
    let slash = if port.is_empty() { "" } else { "/" };
    (!protocol.is_empty()).then(|| format!("{source} → {target} {protocol}{slash}{port}"))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(all) => Vec::from_iter(all.iter().map(plain)).join(", "),
        other => other.to_string(),
    }
}

/// One line of code style, which the text cannot end, and in which it can neither mention nor link.
fn literal(text: &str) -> String {
    let kept: String = text.chars().take(MAX_VALUE).collect();
    let cut = if kept.len() < text.len() { "…" } else { "" };
    let safe = printable(&kept).replace('`', "'").replace('&', "&amp;");
    format!("`{}{cut}`", safe.replace('<', "&lt;").replace('>', "&gt;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn somebodys_words_cannot_leave_their_quotes() {
        assert_eq!(
            literal("`<!channel>\n<https://x.example|a & b>"),
            r"`'&lt;!channel&gt;\n&lt;https://x.example|a &amp; b&gt;`"
        );
    }

    #[test]
    fn the_longest_reason_is_shown_whole() {
        let reason = "é".repeat(smm_api::MAX_REASON);
        assert_eq!(literal(&reason), format!("`{reason}`"));
    }
}
