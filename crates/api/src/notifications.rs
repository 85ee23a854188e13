//! Targets: the webhooks that are told of chosen events.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use smm_model::{NodeId, Time};

pub const MAX_NOTIFICATION_TARGETS: usize = 20;
/// In bytes.
pub const MAX_WEBHOOK_URL: usize = 2048;

/// A row of `GET /api/v1/control/notifications`. It has neither the URL nor the signing secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotificationTarget {
    pub name: NodeId,
    /// The end of the URL's host, such as `*.slack.com`.
    pub site: String,
    pub on: BTreeSet<String>,
    pub format: MessageFormat,
    pub status: DeliveryStatus,
    /// The events that it has yet to get.
    pub waiting: u64,
    pub last_delivered_at: Option<Time>,
    /// Stands until a message gets through.
    pub failure: Option<DeliveryFailure>,
    /// The events that it will never get.
    pub lost: u64,
    pub last_lost_at: Option<Time>,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MessageFormat {
    /// `type`, `timestamp` and `data`, and a `text` that Slack shows.
    #[default]
    Standard,
    /// `text` alone, for a chat service that refuses other fields.
    Slack,
}

/// How the last message fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryStatus {
    Untried,
    Delivered,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryFailure {
    /// Of the last attempt.
    pub cause: String,
    pub since: Time,
    pub attempts: u32,
    /// Nothing but a test is sent before this.
    pub retry_at: Time,
}

/// `POST /api/v1/control/notifications`
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddNotificationTarget {
    pub name: NodeId,
    /// HTTPS, or HTTP on the hub's loopback.
    pub url: String,
    /// Each is a type of event, a family such as `request.*`, or `*`.
    pub on: Vec<String>,
    #[serde(default)]
    pub format: MessageFormat,
    #[serde(default)]
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotificationTargetAdded {
    pub target: NotificationTarget,
    /// `whsec_` and the key that signs its messages. No other call shows it.
    pub secret: String,
    pub changed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotificationTargetRemoved {
    pub name: NodeId,
    /// The events that were still waiting for it.
    pub unsent: u64,
    pub changed: bool,
}
