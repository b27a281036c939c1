//! Sharing a batch or a tick among threads, with the same result as on one.
//!
//! A being's rules read and write only its own record and alarm, so each thread takes a run of
//! slots. Their events are then put in the order that one thread would have made them.

mod share;

use bytemuck::Zeroable;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use share::{Share, merge};

use crate::error::{Error, Result};
use crate::event::Event;
use crate::records::BeingId;
use crate::schedule::BLOCK;
use crate::shift::{Batch, Shift};
use crate::world::Column;

/// What it takes to be worth waking a thread. Proposals need more, since they must be merged.
pub(crate) const LEAST_STEPS: usize = 4096;
pub(crate) const LEAST_PROPOSALS: usize = 16_384;
/// A longer batch goes in pieces, which bounds the scratch space.
const PIECE: usize = 1 << 17;

/// Threads beside the caller's, which are started when they are first needed.
#[derive(Default)]
struct Pool {
    threads: Option<ThreadPool>,
    process: u32,
}

impl Pool {
    fn start(&mut self, count: usize) -> Result<()> {
        self.disown();
        if self.threads.as_ref().is_none_or(|it| it.current_num_threads() < count) {
            let builder =
                ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "enliven".into());
            let refused = |cause| Error::Invalid(format!("threads can't be started: {cause}"));
            (self.threads, self.process) =
                (Some(builder.build().map_err(refused)?), std::process::id());
        }
        Ok(())
    }

    /// A forked child has the pool but none of its threads, and their locks may be held.
    fn disown(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.threads.take());
        }
    }

    /// Calls `work` on each item, the first on this thread.
    fn each<T: Send>(&self, items: impl IntoIterator<Item = T>, work: impl Sync + Fn(T)) {
        let (mut items, work) = (items.into_iter(), &work);
        let Some(threads) = &self.threads else {
            return items.for_each(work);
        };
        threads.in_place_scope(|scope| {
            let own = items.next();
            items.for_each(|item| scope.spawn(move |_| work(item)));
            own.map(work);
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.disown();
    }
}

/// Two or more threads, and their scratch space.
pub(crate) struct Threads {
    pool: Pool,
    shares: Vec<Share>,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { pool: Pool::default(), shares: (0..count).map(|_| Share::default()).collect() }
    }

    /// How many slots each thread should take, if there is work for more than one.
    pub fn run_for(&mut self, most: usize, slots: usize) -> Result<Option<usize>> {
        let count = self.shares.len().min(most).max(1);
        let run = slots.div_ceil(count).next_multiple_of(BLOCK);
        if run >= slots {
            return Ok(None);
        }
        self.pool.start(count - 1)?;
        Ok(Some(run))
    }

    /// Returns how many were due.
    pub fn step_all(&mut self, mut whole: Shift, run: usize) -> usize {
        let count = whole.span.len().div_ceil(run);
        let shares = &mut self.shares[..count];
        self.pool.each(whole.runs(run).zip(&mut *shares), |(run, share)| share.step(run));
        shares.iter().for_each(|it| whole.events.extend_from_slice(&it.events));
        shares.iter().map(|it| it.stepped).sum()
    }

    pub fn answer_all(&mut self, mut whole: Shift, run: usize, batch: Batch) {
        let count = whole.span.len().div_ceil(run);
        let shares = &mut self.shares[..count];
        let pieces = batch.ids.chunks(PIECE).zip(batch.verdicts.chunks_mut(PIECE));
        for (start, (ids, verdicts)) in (0..).step_by(PIECE).zip(pieces) {
            let asked = (ids, batch.states.after(start), batch.durations.after(start));
            // The last thread also answers for the ids that are past the last slot.
            let ends = (1..count).map(|it| it * run).chain([usize::MAX]);
            let runs = whole.runs(run).zip(ends).zip(&mut *shares);
            self.pool.each(runs, |((run, end), share)| share.answer(run, end, asked));

            // Now each thread takes a part of the piece, and gathers its results from all shares.
            let (shares, length, before) =
                (&*shares, ids.len().div_ceil(count), whole.events.len());
            let made: usize = shares.iter().map(|it| it.events.len()).sum();
            whole.events.resize(before + made, Event::zeroed());
            let mut rest = &mut whole.events[before..];
            let parts =
                (0..).step_by(length).zip(verdicts.chunks_mut(length)).map(|(first, verdicts)| {
                    let part = first..first + verdicts.len();
                    let made = shares.iter().map(|it| it.events_of(&part).len()).sum();
                    let events;
                    (events, rest) = std::mem::take(&mut rest).split_at_mut(made);
                    (part, verdicts, events)
                });
            self.pool.each(parts, |(part, verdicts, events)| merge(shares, part, verdicts, events));
        }
    }
}

/// The ids, states and durations of a piece of a batch.
type Asked<'a> = (&'a [BeingId], Column<'a, i64>, Column<'a, u32>);
