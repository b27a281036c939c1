//! Snapshots and digests. `docs/architecture.md` lays out the format.
//!
//! Both are made from one canonical encoding, which says what each being is now. It doesn't show
//! when a record was last touched, or how records and alarms are stored.

mod read;

pub use read::Snapshot;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::World;
use crate::body::{lag, left_after};
use crate::machine::NONE;

const MAGIC: &[u8; 8] = b"ENLIVENW";
const VERSION: u32 = 1;
/// The magic, the version and the length of the whole snapshot.
const HEADER_BYTES: usize = 8 + 4 + 8;
const CHECKSUM_BYTES: usize = 8;
const SLOT_BYTES: usize = 4;
const BEING_BYTES: usize = 36;
const EVENT_BYTES: usize = 24;

/// Appends numbers in little-endian order.
macro_rules! put {
    ($out:expr, $($number:expr),+) => {{ $($out.extend_from_slice(&$number.to_le_bytes());)+ }};
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put!(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

fn put_texts<'a>(out: &mut Vec<u8>, texts: impl ExactSizeIterator<Item = &'a String>) {
    put!(out, texts.len() as u64);
    texts.for_each(|text| put_text(out, text));
}

impl World {
    /// Everything needed to carry on from here, vessels and undelivered events included.
    pub fn snapshot(&self) -> Vec<u8> {
        let lanes = self.catalog.machines.iter().map(|it| it.lanes).max();
        let being = SLOT_BYTES + BEING_BYTES + 4 * lanes.unwrap_or(0);
        let most = self.records.len() * being + self.events.len() * EVENT_BYTES;
        let mut out = Vec::with_capacity(most + (1 << 16));
        out.extend_from_slice(MAGIC);
        put!(out, VERSION, 0_u64);
        self.encode(&mut out, |_| {});
        put!(out, self.events.len() as u64);
        for it in &self.events {
            put!(out, it.tick, it.being, it.state, it.previous, it.cue, it.kind, it.cause);
        }
        let length = (out.len() + CHECKSUM_BYTES) as u64;
        out[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        let checksum = xxh3_64(&out);
        put!(out, checksum);
        out
    }

    /// A hash that is equal for worlds that will behave alike. Undelivered events don't count.
    pub fn digest(&self) -> u128 {
        let (mut hasher, mut buffer) = (Xxh3::new(), Vec::new());
        self.encode(&mut buffer, |buffer| {
            hasher.update(buffer);
            buffer.clear();
        });
        hasher.update(&buffer);
        hasher.digest128()
    }

    /// Appends the canonical encoding, offering `out` to `drain` now and then.
    fn encode(&self, out: &mut Vec<u8>, mut drain: impl FnMut(&mut Vec<u8>)) {
        let catalog = &self.catalog;
        put!(out, catalog.rate.get(), self.seed, self.tick);
        put_texts(out, catalog.state_names().iter());
        put_texts(out, catalog.cue_names().iter());
        put_texts(out, catalog.sources());
        put!(out, self.records.len() as u64);
        for slot in 0..self.records.len() {
            self.encode_slot(slot, out);
            if slot % 512 == 511 {
                drain(out);
            }
        }
        put!(out, self.names.len() as u64);
        for (id, name) in &self.names {
            put!(out, id.0);
            put_text(out, name);
        }
    }

    #[inline(always)]
    fn encode_slot(&self, slot: usize, out: &mut Vec<u8>) {
        let (head, values) = self.records.get(slot);
        put!(out, head.generation, head.vessel);
        if head.vessel == NONE {
            return;
        }
        let state = self.catalog.machines[usize::from(head.vessel)].state(head.state);
        let lag = lag(head, self.tick);
        out.reserve(BEING_BYTES);
        put!(out, head.age(self.tick), left_after(head, lag), head.goal_length);
        put!(out, head.flags, head.draws, head.temper, head.state, head.goal);
        put!(out, head.goal_cause, head.goal_queued, head.by_reflex, head.woken);
        for (&value, lane) in values.iter().zip(&state.lanes) {
            put!(out, lane.after(value, lag));
        }
    }
}
