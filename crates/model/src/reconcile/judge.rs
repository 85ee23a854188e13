use std::time::Duration;

use super::plan::{Goal, KernelPlan, Step, state_behind};
use crate::access::Fleet;
use crate::barrier::Barriers;
use crate::helper::{Applied, Change, Outcome};
use crate::{ActualState, DesiredState, NodeId, Time};

/// The kernel counts whole seconds, so it may end a Link this much before its deadline.
pub const LAST_MOMENT: Duration = Duration::from_millis(500);

/// How a plan went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// One for each step, in order.
    pub verdicts: Vec<Verdict>,
    /// Nodes whose peer, rules and elements were seen gone.
    pub gone: Vec<NodeId>,
    pub peer_errors: Vec<(NodeId, String)>,
    /// A failure that is no one Link's or node's.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: ActualState,
    /// The Link was wanted, and its time is up.
    pub expired: bool,
    pub changed: bool,
    pub replaced_bytes: u64,
    /// The hub has it open, and a node has yet to confirm its deadline.
    pub is_open_unconfirmed: bool,
    pub error: Option<String>,
}

/// Judges by the facts that the helper read back, never by its word that it succeeded.
///
/// `answer` is the helper's, or why there is none. `barriers` are those that stand after its call.
pub fn judge(
    plan: &KernelPlan,
    answer: Result<&Applied, &str>,
    barriers: &Barriers,
    fleet: &Fleet,
    now: Time,
) -> Judgement {
    let answer = answer.and_then(|applied| match applied.outcomes.len() == plan.changes.len() {
        true => Ok(applied),
        false => Err("the helper's answer does not match the request"),
    });
    let outcome = |index: usize| answer.map(|applied| &applied.outcomes[index]);
    let verdict = |step: &Step| verdict(step, step.change.map(outcome), barriers, fleet, now);
    let mut judgement = Judgement {
        verdicts: plan.steps.iter().map(verdict).collect(),
        error: match answer {
            Ok(applied) if applied.stray_elements == 0 => None,
            Ok(_) => Some("elements without a valid comment remain in the gate".into()),
            Err(cause) => Some(cause.into()),
        },
        ..Judgement::default()
    };
    for (index, change) in plan.changes.iter().enumerate() {
        let refusal = match outcome(index) {
            Ok(outcome) => outcome.refusal.as_ref().map(|refusal| refusal.message.as_str()),
            Err(cause) => Some(cause),
        };
        match (change, refusal) {
            (Change::RemovePeer { node, address: Some(_) }, None) => {
                judgement.gone.push(node.clone())
            }
            (
                Change::RemovePeer { node, .. } | Change::RenameNode { to: node, .. },
                Some(cause),
            ) => {
                judgement.peer_errors.push((node.clone(), cause.into()));
            }
            (Change::SetPeer(peer), Some(cause)) => {
                judgement.peer_errors.push((peer.node.clone(), cause.into()));
            }
            (
                Change::ForgetCut { .. }
                | Change::RefuseUnknown { .. }
                | Change::NoteClosedBefore { .. },
                Some(cause),
            ) => judgement.error = Some(cause.into()),
            _ => {}
        }
    }
    judgement
}

fn verdict(
    step: &Step,
    outcome: Option<Result<&Outcome, &str>>,
    barriers: &Barriers,
    fleet: &Fleet,
    now: Time,
) -> Verdict {
    let answered = outcome.and_then(Result::ok);
    let fact = answered.and_then(|outcome| outcome.fact.as_ref()).filter(|f| f.key == step.key);
    // A barrier that went up during the call has kept the Link out of the gate. That is no failure.
    if step.goal.opens()
        && fact.is_some_and(|fact| fact.elements.is_empty() && fact.ranges.is_empty())
        && let Some(state) = state_behind(barriers, &step.key, fleet)
    {
        return Verdict {
            state,
            expired: false,
            changed: false,
            replaced_bytes: 0,
            is_open_unconfirmed: false,
            error: None,
        };
    }
    let goal = match step.goal.clone() {
        Goal::Wide { path, pieces, state }
            if fact.is_some_and(|it| !it.has_pieces(path, &pieces, now)) =>
        {
            let holes = barriers.holes(&step.key, fleet);
            let pieces = pieces.into_iter().flat_map(|it| it.without(holes.clone())).collect();
            Goal::Wide { path, pieces, state }
        }
        Goal::Open { deadline: Some(end), .. }
            if end <= now + LAST_MOMENT && fact.is_some_and(|fact| fact.is_absent()) =>
        {
            Goal::Closed(ActualState::Disabled)
        }
        goal => goal,
    };
    let error = match (outcome, answered.and_then(|outcome| outcome.refusal.as_ref())) {
        (Some(Err(cause)), _) => Some(cause),
        (_, Some(refusal)) => Some(refusal.message.as_str()),
        (Some(_), _) if !fact.is_some_and(|fact| goal.is_met_by(fact, now)) => {
            Some("the helper reported success, but the kernel does not show the change")
        }
        _ => None,
    };
    let state = match (&goal, error) {
        (Goal::Open { .. }, None) => ActualState::Active,
        (Goal::Open { .. } | Goal::Wide { .. }, Some(_)) => ActualState::Failed,
        (Goal::Closed(state) | Goal::Wide { state, .. }, None) => *state,
        (Goal::Drain { .. }, None) => ActualState::Draining,
        (Goal::Closed(_) | Goal::Drain { .. }, Some(_)) => ActualState::Partial,
    };
    let was_wanted = step.record.as_ref().is_some_and(|p| p.desired == DesiredState::Active);
    Verdict {
        state,
        expired: was_wanted && goal == Goal::Closed(ActualState::Disabled),
        changed: answered.is_some_and(|outcome| outcome.changed),
        replaced_bytes: answered.map_or(0, |outcome| outcome.replaced_bytes),
        is_open_unconfirmed: false,
        error: error.map(str::to_owned),
    }
}
