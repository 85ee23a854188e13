//! The reconciler's decisions: what to change, how it went, and when to look again.

mod judge;
mod plan;
mod schedule;

pub use judge::{Judgement, LAST_MOMENT, Verdict, judge};
pub use plan::{Goal, KernelPlan, LinkRecord, MeshNode, Scope, Step, plan, state_behind};
pub use schedule::{PassEnd, Retry, Schedule};
