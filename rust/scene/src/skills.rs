//! Skills, from the call to the end.
//!
//! - `calls` accepts or refuses a call, and `running` takes its run from step to step, to its end.
//! - `stepping` carries out the current step: it proposes to the body, and moves the being.
//! - `recipes` and `movement` work out a recipe's next steps.
//! - `actions` is what a recipe or a function can look up and do.

mod actions;
pub mod calls;
mod movement;
mod recipes;
mod running;
mod stepping;
