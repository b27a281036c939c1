//! What one thread has made, and merging that with the others'.

use std::ops::Range;

use bytemuck::Zeroable;

use super::Asked;
use crate::event::Event;
use crate::records::BeingId;
use crate::schedule::Due;
use crate::shift::{Batch, Run};
use crate::verdict::Verdict;
use crate::world::Column;

/// It is aligned so that two threads never write to one pair of cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Share {
    pub events: Vec<Event>,
    pub stepped: usize,
    due: Due,
    /// The indexes of its proposals in the piece. The rest are in the same order.
    indexes: Vec<u32>,
    ids: Vec<BeingId>,
    states: Vec<i64>,
    durations: Vec<u32>,
    verdicts: Vec<Verdict>,
    /// Where the events of each begin, and where those of the last end.
    starts: Vec<u32>,
}

fn pick<'a, T: Copy>(all: Column<'a, T>, indexes: &[u32], into: &'a mut Vec<T>) -> Column<'a, T> {
    if all.0.len() == 1 {
        return all;
    }
    into.clear();
    into.extend(indexes.iter().map(|&index| all.0[index as usize]));
    Column(into)
}

impl Share {
    pub fn step(&mut self, run: Run) {
        self.events.clear();
        self.stepped = run.shift(&mut self.events).step_all(&mut self.due);
    }

    /// Answers the proposals for the slots from the run's first up to `end`.
    pub fn answer(&mut self, run: Run, end: usize, (ids, states, durations): Asked) {
        let (first, mut count) = (run.first, 0);
        self.indexes.resize(ids.len(), 0);
        for (index, id) in ids.iter().enumerate() {
            self.indexes[count] = index as u32;
            count += usize::from(id.slot().wrapping_sub(first) < end - first);
        }
        self.indexes.truncate(count);
        self.ids.clear();
        self.ids.extend(self.indexes.iter().map(|&index| ids[index as usize]));
        self.verdicts.resize(count, Verdict::zeroed());
        self.starts.resize(count + 1, 0);
        self.events.clear();
        run.shift(&mut self.events).answer_all(Batch {
            ids: &self.ids,
            states: pick(states, &self.indexes, &mut self.states),
            durations: pick(durations, &self.indexes, &mut self.durations),
            verdicts: &mut self.verdicts,
            ends: &mut self.starts[1..],
        });
    }

    /// Which of its proposals are in a part of the piece.
    fn among(&self, part: &Range<usize>) -> Range<usize> {
        let place = |index| self.indexes.partition_point(|&it| (it as usize) < index);
        place(part.start)..place(part.end)
    }

    pub fn events_of(&self, part: &Range<usize>) -> &[Event] {
        let own = self.among(part);
        &self.events[self.starts[own.start] as usize..self.starts[own.end] as usize]
    }
}

/// Fills in the results of a part of the piece, in the order of its proposals.
pub(super) fn merge(
    shares: &[Share],
    part: Range<usize>,
    verdicts: &mut [Verdict],
    events: &mut [Event],
) {
    // For each proposal: its share, how many events it made, and where they begin there.
    let mut sources = vec![(0_u16, 0_u16, 0_u32); part.len()];
    for (number, share) in shares.iter().enumerate() {
        let own = share.among(&part);
        let starts = share.starts[own.start..=own.end].windows(2);
        for ((&index, &verdict), span) in
            share.indexes[own.clone()].iter().zip(&share.verdicts[own]).zip(starts)
        {
            let at = index as usize - part.start;
            (verdicts[at], sources[at]) =
                (verdict, (number as u16, (span[1] - span[0]) as u16, span[0]));
        }
    }
    let mut filled = 0;
    for (share, count, start) in sources {
        let (count, made) =
            (usize::from(count), &shares[usize::from(share)].events[start as usize..]);
        // Copying one too many costs less than a branch on whether there is one.
        match (events.get_mut(filled), made.first()) {
            (Some(place), Some(&event)) if count <= 1 => *place = event,
            _ => events[filled..filled + count].copy_from_slice(&made[..count]),
        }
        filled += count;
    }
}
