//! Runs a batch of proposals, or a tick, over many beings.
//!
//! [`schedule`] says which beings are due, and [`threads`] splits the slots into [`Partition`]s. A
//! partition sends what it can through the vector path, and the rest through the scalar rules.

mod groups;
mod mixed;
pub(crate) mod schedule;
pub(crate) mod threads;
mod work;

use std::ops::Range;
use std::sync::Arc;

use crate::event::Event;
use crate::exec::schedule::{Alarms, Due};
pub(crate) use crate::exec::work::Batch;
pub use crate::exec::work::Column;
use crate::exec::work::{Steps, Work};
use crate::records::{BeingId, Record, Span, prefetch};
use crate::rules::alarm::AlarmUpdate;
use crate::rules::step::step_extended;
use crate::rules::verdict::{Reason, Verdict};
use crate::rules::{ANY, Body, COMPACT, Kind, PLAIN};
use crate::simd::{Isa, Kernel};
use crate::vessel::Machine;
use crate::vessel::catalog::StateId;

/// Records are prefetched in bursts. A prefetch that misses the TLB holds up the instructions
/// behind it, and only those issued together wait together.
pub(crate) const BURST: usize = 16;
const PREFETCH_DISTANCE: usize = 2 * BURST;
/// How many beings ahead an extension is prefetched.
const EXTENSIONS_AHEAD: usize = 6;

/// Which of `count` items to prefetch before working on the burst that begins at `first`.
#[inline(always)]
pub(crate) fn prefetch_range(count: usize, first: usize) -> Range<usize> {
    (if first == 0 { 0 } else { first + PREFETCH_DISTANCE })
        ..count.min(first + PREFETCH_DISTANCE + BURST)
}

/// How many beings a tick stepped.
#[derive(Default)]
pub(crate) struct Stepped {
    pub total: usize,
    /// How many of them took the vector path.
    pub vectorized: usize,
}

/// A contiguous range of slots, with everything that one thread needs to work on them.
pub(crate) struct Partition<'a> {
    pub kernel: Kernel,
    /// The world's number for its first slot.
    pub first: usize,
    pub span: Span<'a>,
    pub alarms: Alarms<'a>,
    pub machines: &'a [Arc<Machine>],
    pub events: &'a mut Vec<Event>,
}

/// A piece of a partition, before a worker has given it a list for its events.
pub(crate) struct Subpartition<'a> {
    pub first: usize,
    kernel: Kernel,
    span: Span<'a>,
    alarms: Alarms<'a>,
    machines: &'a [Arc<Machine>],
}

impl<'a> Subpartition<'a> {
    pub fn with_events(self, events: &'a mut Vec<Event>) -> Partition<'a> {
        let Self { first, kernel, span, alarms, machines } = self;
        Partition { kernel, first, span, alarms, machines, events }
    }
}

impl Partition<'_> {
    /// Splits it into pieces of `slots` slots, which must be whole blocks of alarms.
    pub fn chunks(&mut self, slots: usize) -> impl Iterator<Item = Subpartition<'_>> {
        let (kernel, machines, firsts) =
            (self.kernel, self.machines, (self.first..).step_by(slots));
        (self.span.chunks(slots).zip(self.alarms.chunks(slots)).zip(firsts)).map(
            move |((span, alarms), first)| Subpartition { first, kernel, span, alarms, machines },
        )
    }

    /// Resolves one proposal, and applies it if `ACT`.
    #[inline(always)]
    pub fn resolve<const ACT: bool>(
        &mut self,
        id: BeingId,
        state: StateId,
        duration: u32,
    ) -> Verdict {
        let slot = id.slot().wrapping_sub(self.first);
        let Some(record) = self.span.find(slot, id) else {
            return Verdict::unknown(Reason::UnknownBeing, None, state);
        };
        let vessel = record.0.vessel;
        let machine = &*self.machines[usize::from(vessel)];
        let Some(target) = machine.find(state.0) else {
            return Verdict::unknown(Reason::UnknownState, Some(vessel), state);
        };
        if machine.layout.is_extended {
            return match ACT && machine.is_compact() {
                true => {
                    self.resolve_extended::<ACT, COMPACT>(id, machine, (target, state), duration)
                }
                false => self.resolve_extended::<ACT, ANY>(id, machine, (target, state), duration),
            };
        }
        let (alarms, events) = (&mut self.alarms, &mut *self.events);
        resolve::<ACT, PLAIN>(
            (id, slot, record),
            machine,
            (target, state),
            duration,
            alarms,
            events,
        )
    }

    #[inline(never)]
    fn resolve_extended<const ACT: bool, const KIND: Kind>(
        &mut self,
        id: BeingId,
        machine: &Machine,
        target: (u16, StateId),
        duration: u32,
    ) -> Verdict {
        let slot = id.slot() - self.first;
        let being = (id, slot, self.span.record(slot, true));
        self.kernel.run(
            #[inline(always)]
            |_| {
                resolve::<ACT, KIND>(
                    being,
                    machine,
                    target,
                    duration,
                    &mut self.alarms,
                    self.events,
                )
            },
        )
    }

    #[inline(never)]
    fn step_extended<const KIND: Kind>(&mut self, id: BeingId, machine: &Machine) {
        let slot = id.slot() - self.first;
        let record = self.span.record(slot, true);
        let alarm = self.kernel.run(
            #[inline(always)]
            |_| step_extended::<KIND>(id, record, machine, self.alarms.now, self.events),
        );
        self.alarms.set(slot, alarm);
    }

    /// Resolves proposals in order. Returns how many took the vector path.
    pub fn resolve_all(&mut self, mut batch: Batch) -> usize {
        self.process(&mut batch)
    }

    /// Steps every being that is due.
    pub fn step_all(&mut self, due: &mut Due) -> Stepped {
        let (mut block, mut stepped) = (0, Stepped::default());
        while let Some(slots) = self.kernel.run(
            #[inline(always)]
            |kernel| self.alarms.collect(kernel, &mut block, due),
        ) {
            stepped.vectorized += self.process(&mut Steps(slots));
            stepped.total += slots.len();
        }
        stepped
    }

    /// Returns how many items took the vector path.
    fn process(&mut self, work: &mut impl Work) -> usize {
        let (done, vectorized) = match self.kernel.0 {
            Isa::Portable => (0, 0),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => self.process_groups(simd, work),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_, simd) => self.process_groups(simd, work),
        };
        if self.span.has_extensions() {
            self.process_singly(work, done..work.len());
            return vectorized;
        }
        for first in (done..work.len()).step_by(BURST) {
            self.prefetch(work, first);
            self.process_scalar(work, first..work.len().min(first + BURST));
        }
        vectorized
    }

    #[inline(always)]
    fn prefetch(&self, work: &impl Work, first: usize) {
        for ahead in prefetch_range(work.len(), first) {
            self.prefetch_being(work.slot(ahead, self.first));
        }
    }

    #[inline(always)]
    fn prefetch_being(&self, slot: usize) {
        self.span.prefetch(slot);
        prefetch(self.alarms.address().wrapping_add(slot));
    }

    /// Runs the scalar rules where beings may have extensions. Those are several cache lines each,
    /// and a burst of so many prefetches would be dropped.
    #[inline(never)]
    fn process_singly(&mut self, work: &mut impl Work, some: Range<usize>) {
        let prefetch = |partition: &Self, slot| {
            partition.prefetch_being(slot);
            partition.span.prefetch_extension(slot);
        };
        some.clone()
            .take(EXTENSIONS_AHEAD)
            .for_each(|it| prefetch(self, work.slot(it, self.first)));
        for index in some.clone() {
            if index + EXTENSIONS_AHEAD < some.end {
                prefetch(self, work.slot(index + EXTENSIONS_AHEAD, self.first));
            }
            self.process_scalar(work, index..index + 1);
        }
    }

    #[inline(never)]
    fn process_scalar(&mut self, work: &mut impl Work, some: Range<usize>) {
        self.kernel.run(
            #[inline(always)]
            |_| {
                for index in some {
                    work.run_scalar(self, index);
                }
            },
        );
    }

    /// Works out the alarm of a plain vessel's being that is up to date.
    #[inline(never)]
    fn set_alarm(&mut self, slot: usize) {
        self.kernel.run(
            #[inline(always)]
            |_| {
                let record = self.span.get(slot);
                let id = BeingId::new(self.first + slot, record.0.generation);
                let machine = &self.machines[usize::from(record.0.vessel)];
                self.alarms.set(
                    slot,
                    Body::<PLAIN>::as_stored(id, record, machine, self.alarms.now).alarm(),
                );
            },
        );
    }
}

/// Resolves a proposal for a being in a slot. The target is its vessel's number and the world's id.
#[inline(always)]
fn resolve<const ACT: bool, const KIND: Kind>(
    (id, slot, record): (BeingId, usize, Record),
    machine: &Machine,
    (target, asked): (u16, StateId),
    duration: u32,
    alarms: &mut Alarms,
    events: &mut Vec<Event>,
) -> Verdict {
    let mut body = Body::<KIND>::open(id, record, machine, alarms.now);
    if KIND != PLAIN {
        body.focus(machine.state(target).layer.into());
    }
    let decision = body.decide(target);
    let verdict = body.verdict(decision, target, asked.0);
    if ACT {
        match body.apply(decision, target, duration, events) {
            AlarmUpdate::Keep => {}
            AlarmUpdate::To(tick) => alarms.set(slot, tick),
            AlarmUpdate::Within(wait) => alarms.set_if_earlier(slot, wait),
        }
    }
    body.focus(0);
    verdict
}
