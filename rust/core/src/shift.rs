//! One thread's share of a batch of proposals or of a tick.

mod grouped;
mod tray;
mod work;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use work::Batch;
use work::{Steps, Work};

use crate::alarm::Reset;
use crate::body::Body;
use crate::catalog::StateId;
use crate::event::Event;
use crate::kernel::{Isa, Kernel};
use crate::machine::Machine;
use crate::records::{BeingId, Span, prefetch};
use crate::schedule::{Alarms, Due};
use crate::verdict::{Reason, Verdict};

/// Records are prefetched in bursts. A prefetch that misses the TLB holds up the instructions
/// behind it, and only those issued together wait together.
pub(crate) const BURST: usize = 16;
const AHEAD: usize = 2 * BURST;

/// Which of `count` items to prefetch before working on the burst that begins at `first`.
#[inline(always)]
pub(crate) fn upcoming(count: usize, first: usize) -> Range<usize> {
    (if first == 0 { 0 } else { first + AHEAD })..count.min(first + AHEAD + BURST)
}

/// A run of slots, with all that is needed to work on them.
pub(crate) struct Shift<'a> {
    pub kernel: Kernel,
    /// The world's number for its first slot.
    pub first: usize,
    pub span: Span<'a>,
    pub alarms: Alarms<'a>,
    pub machines: &'a [Arc<Machine>],
    pub events: &'a mut Vec<Event>,
}

/// A part of a shift, which has yet to get a list for its events.
pub(crate) struct Run<'a> {
    pub first: usize,
    kernel: Kernel,
    span: Span<'a>,
    alarms: Alarms<'a>,
    machines: &'a [Arc<Machine>],
}

impl<'a> Run<'a> {
    pub fn shift(self, events: &'a mut Vec<Event>) -> Shift<'a> {
        let Self { first, kernel, span, alarms, machines } = self;
        Shift { kernel, first, span, alarms, machines, events }
    }
}

impl Shift<'_> {
    /// Cuts it into runs of so many slots, which are whole blocks of alarms.
    pub fn runs(&mut self, slots: usize) -> impl Iterator<Item = Run<'_>> {
        let (kernel, machines, firsts) =
            (self.kernel, self.machines, (self.first..).step_by(slots));
        (self.span.runs(slots).zip(self.alarms.runs(slots)).zip(firsts))
            .map(move |((span, alarms), first)| Run { first, kernel, span, alarms, machines })
    }

    /// Answers one proposal, and carries it out if `ACT`.
    #[inline(always)]
    pub fn answer<const ACT: bool>(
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
        let mut body = Body::open(id, record, machine, self.alarms.now);
        let decision = body.decide(target);
        let verdict = body.verdict(decision, target, state.0);
        if ACT {
            match body.apply(decision, target, duration, self.events) {
                Reset::Keep => {}
                Reset::To(tick) => self.alarms.set(slot, tick),
                Reset::Within(wait) => self.alarms.hasten(slot, wait),
            }
        }
        verdict
    }

    /// Resolves proposals in order.
    pub fn answer_all(&mut self, mut batch: Batch) {
        self.all(&mut batch);
    }

    /// Steps all who are due. Returns how many were.
    pub fn step_all(&mut self, due: &mut Due) -> usize {
        let (mut block, mut count) = (0, 0);
        while let Some(slots) = self.kernel.run(
            #[inline(always)]
            |kernel| self.alarms.collect(kernel, &mut block, due),
        ) {
            self.all(&mut Steps(slots));
            count += slots.len();
        }
        count
    }

    fn all(&mut self, work: &mut impl Work) {
        let done = match self.kernel.0 {
            Isa::Portable => 0,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(simd) => self.in_groups(simd, work),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_, simd) => self.in_groups(simd, work),
        };
        for first in (done..work.len()).step_by(BURST) {
            self.prefetch(work, first);
            self.one_by_one(work, first..work.len().min(first + BURST));
        }
    }

    #[inline(always)]
    fn prefetch(&self, work: &impl Work, first: usize) {
        for ahead in upcoming(work.len(), first) {
            self.span.prefetch(work.slot(ahead, self.first));
            prefetch(self.alarms.address().wrapping_add(work.slot(ahead, self.first)));
        }
    }

    #[inline(never)]
    fn one_by_one(&mut self, work: &mut impl Work, some: Range<usize>) {
        self.kernel.run(
            #[inline(always)]
            |_| {
                for index in some {
                    work.alone(self, index);
                }
            },
        );
    }

    /// Works out the alarm of a being that is up to date.
    #[inline(never)]
    fn set_alarm(&mut self, slot: usize) {
        self.kernel.run(
            #[inline(always)]
            |_| {
                let record = self.span.get(slot);
                let id = BeingId::new(self.first + slot, record.0.generation);
                let machine = &self.machines[usize::from(record.0.vessel)];
                self.alarms.set(slot, Body::open(id, record, machine, self.alarms.now).alarm());
            },
        );
    }
}
