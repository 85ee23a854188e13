//! Change orders, with no I/O: time is an argument, and every change of state is returned as a value.

pub mod compose;
pub mod log;
pub mod template;

mod board;
mod progress;
mod ready;
mod undo;

pub use board::Board;
pub use ready::TaskId;
