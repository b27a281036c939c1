//! Ranks memories by their words and links.
//!
//! An [`Index`] holds one NPC's memories about one player, so no query can reach another's. It is
//! built from the text when first needed and never stored, which leaves the ranking free to change.
//! A result depends on the memories alone, and not on the CPU or on what has been removed.

mod english;
mod index;
mod query;
mod rank;
mod terms;
mod words;

pub use index::{Entry, Index};
pub use rank::{recent, search};
pub use terms::{occurrences, stems};
