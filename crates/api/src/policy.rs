//! The policy file on the hub: plans, revisions, and Links that an operator holds closed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{LinkChanges, Rollout};
use smm_model::{LinkKey, Time, UrlPath};

/// `POST /api/v1/control/policy/plan`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Proposal {
    /// The file's text.
    pub file: String,
    /// Take over the hand-made Links that the file names.
    #[serde(default)]
    pub adopt: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The revision that it starts from; 0 before the first.
    pub revision: u64,
    /// Of the layers and the steps.
    pub digest: String,
    /// In the order of opening.
    pub layers: Vec<PlannedLayer>,
    /// Openings in that order, then closings in the reverse of the order before.
    pub steps: Vec<PlanStep>,
    pub left: Vec<LeftLink>,
    pub unchanged: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedLayer {
    pub name: String,
    /// The layer that pulled it in; `null` if the file asks for it.
    pub needed_by: Option<String>,
    /// The name by which it was wanted, if not its own.
    pub provides: Option<String>,
    pub needs: Vec<String>,
    pub after: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanStep {
    pub action: PlanAction,
    /// Who had disabled it by hand, before the file named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled_by: Option<String>,
    pub layer: String,
    pub link: LinkKey,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<LinkCheck>,
}

/// What a Link's source must be able to do once it is open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum LinkCheck {
    Port,
    Url(UrlPath),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum PlanAction {
    Open,
    /// It is open already, and becomes the file's, with no end.
    Adopt,
    /// An order opened it, and ended before its check had passed.
    Check,
    Close,
}

/// A Link that an apply leaves as it is, whatever the file says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeftLink {
    pub link: LinkKey,
    pub why: Left,
    /// Who disabled it or made it.
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Left {
    Held,
    Quarantined,
    HandMade,
}

/// `POST /api/v1/control/policy/apply`. It is refused unless the plan is still the same.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyPlan {
    pub proposal: Proposal,
    pub revision: u64,
    pub digest: String,
    /// Makes it a change order, as a check on a Link does.
    pub rollout: Option<Rollout>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanApplied {
    /// The newest, which is the plan's own if both the file and the Links were as before.
    pub revision: u64,
    pub changed: usize,
    /// The change order that has yet to make those changes.
    pub order: Option<u64>,
}

/// A row of `GET /api/v1/control/policy/revisions`, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u64,
    pub applied_by: String,
    pub applied_at: Time,
    pub opened: usize,
    pub adopted: usize,
    pub closed: usize,
    pub reason: String,
    /// The file's text, where one revision is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// The answer of `POST /api/v1/control/links/release`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LinksReleased {
    pub released: Vec<LinkKey>,
    /// Those of them that the file wants, which are open again.
    #[serde(flatten)]
    pub opened: LinkChanges,
}

impl Plan {
    pub fn digest_of(layers: &[PlannedLayer], steps: &[PlanStep]) -> String {
        let mut hash = Sha256::new();
        layers.iter().for_each(|layer| hash.update(format!("{}\n", layer.name)));
        for PlanStep { action, layer, link, disabled_by, check } in steps {
            hash.update(format!("{action} {layer} {link}\n"));
            check.iter().for_each(|check| hash.update(format!("{check}\n")));
            disabled_by.iter().for_each(|who| hash.update(format!("by {who}\n")));
        }
        format!("{:x}", hash.finalize())
    }

    pub fn needs_order(&self, rollout: Option<&Rollout>) -> bool {
        let mut changes = self.steps.iter().filter(|step| step.action != PlanAction::Adopt);
        changes.any(|step| step.check.is_some() || rollout.is_some())
    }

    pub fn count(&self, action: PlanAction) -> usize {
        self.steps.iter().filter(|step| step.action == action).count()
    }
}

impl std::fmt::Display for LinkCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Port => f.write_str("port"),
            Self::Url(path) => path.fmt(f),
        }
    }
}
