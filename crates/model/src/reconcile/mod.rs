//! The reconciler's decisions: what to change, how it went, and when to look again.

mod judge;
mod plan;
mod schedule;

pub use judge::{Judgement, Verdict, judge};
pub use plan::{Goal, MeshNode, Plan, Policy, Scope, Step, is_barred, plan, state_behind};
pub use schedule::{PassEnd, Retry, Schedule};
