//! The policy file on the hub: plans, revisions, and the Links that they leave alone.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Grant, LinkChanges, Rollout};
use smm_model::access::{Pattern, Permit};
use smm_model::{CheckedUrl, LinkKey, NodeId, Time};

/// `POST /api/v1/control/policy/plan`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Proposal {
    /// The file's text.
    pub file: String,
    /// End the operators' permits on the Links that the file names.
    #[serde(default)]
    pub adopt: bool,
    /// End the permits on the Links that it does not name, and remove the grants that are in no file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The file's `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeId>,
    /// That file's newest revision; 0 before its first.
    pub revision: u64,
    /// Of the layers, the steps and what is pruned.
    pub digest: String,
    /// In the order of opening.
    pub layers: Vec<PlannedLayer>,
    /// Openings in that order, then closings in the reverse of the order before.
    pub steps: Vec<PlanStep>,
    /// The entries with a tag or `*` that it adds or drops. They also decide for nodes that come later.
    #[serde(default)]
    pub selectors: Vec<SelectorStep>,
    /// The grants, `never` rules, ends of entries and direct paths that it adds, changes or drops.
    #[serde(default)]
    pub entries: Vec<EntryStep>,
    pub left: Vec<LeftLink>,
    pub unchanged: usize,
    /// How many of those get another reason.
    #[serde(default)]
    pub new_reasons: usize,
    /// The operators' and jobs' permits on Links that the file does not name.
    #[serde(default)]
    pub unnamed_permits: Vec<Permit>,
    /// The grants that are in no file.
    #[serde(default)]
    pub unnamed_grants: Vec<Grant>,
    /// Whether the apply ends those permits and removes those grants.
    #[serde(default)]
    pub prune: bool,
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
    pub layer: String,
    pub link: LinkKey,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<LinkCheck>,
    /// For a closing: the permit that keeps the Link open after the file's has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_by: Option<Box<Permit>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SelectorStep {
    /// `open` or `close`.
    pub action: PlanAction,
    pub link: Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EntryStep {
    /// `open` adds or changes it, and `close` drops it.
    pub action: PlanAction,
    pub kind: EntryKind,
    pub link: Pattern,
    /// In words, such as `until 2030-01-31T12:00:00Z`.
    pub terms: String,
    /// What it means for the hub as it is now.
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryKind {
    Grant,
    Never,
    End,
    /// `open` makes its Links direct, and `close` puts them back on the hub.
    Direct,
}

/// What a Link's source must be able to do once it is open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum LinkCheck {
    Port,
    Url(CheckedUrl),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum PlanAction {
    Open,
    /// It is open already, and becomes the file's, with no end.
    Adopt,
    /// It is open, and has not passed its check.
    Check,
    Close,
}

/// A Link that the file names, and that an apply neither opens nor closes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeftLink {
    pub link: LinkKey,
    pub why: Left,
    /// Who disabled it or made it.
    pub by: Option<String>,
    /// For a held Link: the permit that keeps it open all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_by: Option<Box<Permit>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Left {
    Held,
    Quarantined,
    HandMade,
    /// A `never` rule forbids it.
    Never,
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
    /// Of its file.
    #[serde(default)]
    pub name: String,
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
    pub released: Vec<Pattern>,
    /// Those of them that the file wants, which are open again.
    #[serde(flatten)]
    pub opened: LinkChanges,
}

impl Plan {
    /// What `digest` must be for this plan.
    pub fn computed_digest(&self) -> String {
        let mut hash = Sha256::new();
        self.layers.iter().for_each(|layer| hash.update(format!("{}\n", layer.name)));
        for PlanStep { action, layer, link, check, .. } in &self.steps {
            hash.update(format!("{action} {layer} {link}\n"));
            check.iter().for_each(|check| hash.update(format!("{check}\n")));
        }
        for SelectorStep { action, link } in &self.selectors {
            hash.update(format!("{action} {link}\n"));
        }
        for EntryStep { action, kind, link, terms, .. } in &self.entries {
            hash.update(format!("{action} {kind} {link} {terms}\n"));
        }
        if self.prune {
            // Not the permits' ids, so that jobs which come and go on one Link leave a plan good.
            let links = BTreeSet::from_iter(self.unnamed_permits.iter().map(|it| &it.paths));
            links.iter().for_each(|link| hash.update(format!("prune {link}\n")));
            self.unnamed_grants.iter().for_each(|it| hash.update(format!("prune {}\n", it.id)));
        }
        hex::encode(hash.finalize())
    }

    /// Whether an apply would change a Link or a grant.
    pub fn has_changes(&self) -> bool {
        let prunes = !(self.unnamed_permits.is_empty() && self.unnamed_grants.is_empty());
        !self.steps.is_empty()
            || !self.selectors.is_empty()
            || !self.entries.is_empty()
            || self.new_reasons > 0
            || (self.prune && prunes)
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
