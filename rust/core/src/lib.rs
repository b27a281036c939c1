//! The authoritative state machine behind enliven.
//!
//! A [`World`] holds beings. Callers propose states for them, the resolver answers with a
//! [`Verdict`], and [`World::advance`] moves the clock and yields [`Event`]s.
//!
//! The crate is pure: no I/O, wall clock or global state. Time is whole ticks, needs are integers
//! and each being has its own random stream, so the same calls give the same result on every CPU.

// Groups need AVX2.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod alarm;
mod body;
mod catalog;
mod condition;
mod draws;
mod error;
mod event;
mod group;
mod kernel;
mod lanes;
mod machine;
pub mod plane;
mod records;
mod resolve;
mod routes;
mod schedule;
mod shift;
mod spec;
mod step;
mod threads;
mod units;
mod urgency;
mod verdict;
mod world;

pub use catalog::{Catalog, StateId};
pub use error::{Error, Result};
pub use event::{Cause, Event, EventKind};
pub use kernel::Kernel;
pub use records::BeingId;
pub use spec::VesselSpec;
pub use units::TickRate;
pub use verdict::{Outcome, Reason, Verdict};
pub use world::{Column, Snapshot, Status, StatusRow, World};
