//! The side table for beings of extended vessels.
//!
//! Only the blocks of slots that have held such a being have rows in it, so one player among a
//! million simpler beings costs one block. An id still gives an address without reading its record.

use bytemuck::Zeroable;

use crate::error::{Error, Result};
use crate::records::{LINE_WORDS, Line, prefetch, widened};

/// The slots in a block. Threads are given whole blocks.
pub(crate) const BLOCK: usize = 1024;
const ABSENT: u32 = u32::MAX;
/// The most cache lines of an extension that are prefetched.
const PREFETCHED_LINES: usize = 4;

#[derive(Default)]
pub(super) struct Extensions {
    /// The blocks that are present, in slot order.
    lines: Vec<Line>,
    /// Cache lines per extension.
    stride: usize,
    /// For each block of slots, its place among those present, or [`ABSENT`].
    places: Vec<u32>,
}

/// The extensions of a range of blocks. Slots count from the range's start.
pub(super) struct ExtensionSpan<'a> {
    lines: &'a mut [Line],
    stride: usize,
    places: &'a [u32],
    /// The place of the first block in `lines`.
    first: usize,
}

fn present(places: &[u32]) -> usize {
    places.iter().filter(|&&it| it != ABSENT).count()
}

/// The row of a slot that has one.
#[inline(always)]
fn row(places: &[u32], slot: usize) -> Option<usize> {
    let place = *places.get(slot / BLOCK).filter(|&&it| it != ABSENT)?;
    Some(place as usize * BLOCK + slot % BLOCK)
}

const RESERVED: &str = "an extension is reserved before its being is stored";

impl Extensions {
    pub fn widen(&mut self, words: usize) -> Result<()> {
        let stride = words.div_ceil(LINE_WORDS).max(1);
        if stride > self.stride {
            let rows = present(&self.places) * BLOCK;
            self.lines = widened(&self.lines, rows, self.stride * LINE_WORDS, stride * LINE_WORDS)?;
            self.stride = stride;
        }
        Ok(())
    }

    /// Adds the blocks that `slots` lack. New rows may hold anything.
    pub fn reserve(&mut self, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut missing = Vec::new();
        for slot in slots {
            if missing.last() != Some(&(slot / BLOCK)) && row(&self.places, slot).is_none() {
                missing.push(slot / BLOCK);
            }
        }
        let Some(&last) = missing.last() else { return Ok(()) };
        let each = BLOCK * self.stride;
        let mut count = self.lines.len() / each + missing.len();
        (self.lines.try_reserve(missing.len() * each))
            .map_err(|_| Error::OutOfMemory(count * BLOCK))?;
        self.lines.resize(count * each, Line::zeroed());
        self.places.resize(self.places.len().max(last + 1), ABSENT);
        for (block, place) in self.places.iter_mut().enumerate().skip(missing[0]).rev() {
            if *place != ABSENT {
                count -= 1;
                let old = *place as usize * each;
                self.lines.copy_within(old..old + each, count * each);
                *place = count as u32;
            } else if missing.pop_if(|it| *it == block).is_some() {
                count -= 1;
                *place = count as u32;
            }
        }
        Ok(())
    }

    pub fn get(&self, slot: usize) -> &[u32] {
        let row = row(&self.places, slot).expect(RESERVED);
        bytemuck::cast_slice(&self.lines[row * self.stride..][..self.stride])
    }

    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        if let Some(row) = row(&self.places, slot) {
            for line in 0..self.stride.min(PREFETCHED_LINES) {
                super::prefetch_early(self.lines.as_ptr().wrapping_add(row * self.stride + line));
            }
        }
    }

    #[inline(always)]
    pub fn span(&mut self) -> ExtensionSpan<'_> {
        let (stride, places) = (self.stride, &self.places);
        ExtensionSpan { lines: &mut self.lines, stride, places, first: 0 }
    }
}

impl ExtensionSpan<'_> {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Splits it into chunks of `slots` slots, which must be whole blocks. There is no last chunk.
    pub fn chunks(&mut self, slots: usize) -> impl Iterator<Item = ExtensionSpan<'_>> {
        let (mut lines, mut places) = (&mut *self.lines, self.places);
        let (stride, mut next) = (self.stride, self.first);
        std::iter::repeat_with(move || {
            let (own_places, own_lines, first);
            (own_places, places) = places.split_at(places.len().min(slots / BLOCK));
            let blocks = present(own_places);
            (own_lines, lines) = std::mem::take(&mut lines).split_at_mut(blocks * BLOCK * stride);
            (first, next) = (next, next + blocks);
            ExtensionSpan { lines: own_lines, stride, places: own_places, first }
        })
    }

    #[inline(always)]
    fn start(&self, slot: usize) -> Option<usize> {
        row(self.places, slot).map(|it| (it - self.first * BLOCK) * self.stride)
    }

    #[inline(always)]
    pub fn get(&mut self, slot: usize) -> &mut [u32] {
        let start = self.start(slot).expect(RESERVED);
        bytemuck::cast_slice_mut(&mut self.lines[start..][..self.stride])
    }

    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        if let Some(start) = self.start(slot) {
            for line in 0..self.stride.min(PREFETCHED_LINES) {
                prefetch(self.lines.as_ptr().wrapping_add(start + line));
            }
        }
    }
}
