//! The reconciler's decisions: what to change, how it went, and when to look again.

mod handles;
mod judge;
mod plan;
mod schedule;

pub use handles::RuleHandles;
pub use judge::{Judgement, LAST_MOMENT, Verdict, judge};
pub use plan::{Goal, KernelPlan, LinkRecord, MeshNode, Scope, Step, plan, state_behind};
pub use schedule::{PassEnd, Retry, Schedule};
