//! Skills, from the call to the end.
//!
//! - `calls` accepts or refuses a call, and `running` takes its run from step to step, to its end.
//! - `stepping` carries out the current step: it proposes to the body, and moves the being.
//!   `routes` does that on a map.
//! - `recipes` and `movement` work out a recipe's next steps.
//! - `actions` is what a recipe or a function can look up and do, and `trade` is property.

mod actions;
pub mod calls;
mod holding;
mod movement;
mod recipes;
pub mod routes;
mod running;
mod stepping;
mod trade;
