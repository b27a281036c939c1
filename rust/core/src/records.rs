//! Where beings are stored: one flat array of records, indexed by slot.
//!
//! A record is a [`Head`] and then the being's counters. All are as wide as the world's widest
//! vessel needs, so an id gives an address with no lookup and can be prefetched.
//!
//! A being of an [extended](crate::vessel::Layout) vessel keeps all but its head in a side table,
//! so that it makes no other being's record wider.

pub(crate) mod extensions;

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};
use crate::records::extensions::{ExtensionSpan, Extensions};
use crate::units::{FOREVER, NONE};

/// A being's handle: its slot in the low 32 bits, and above them the slot's generation, which goes
/// up each time the slot is vacated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct BeingId(pub u64);

impl BeingId {
    #[inline(always)]
    pub(crate) fn new(slot: usize, generation: u16) -> Self {
        Self(u64::from(generation) << 32 | slot as u64)
    }

    #[inline(always)]
    pub fn slot(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub(crate) fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The fields of [`Track::packed`].
pub(crate) mod packed {
    pub const STATE: u32 = 0x3FF;
    pub const CAUSE_SHIFT: u32 = 10;
    /// The `Cause` that set the goal.
    pub const CAUSE: u32 = 0xF << CAUSE_SHIFT;
    /// The goal waits for a lock, not for a bridge to end.
    pub const QUEUED: u32 = 1 << 14;
    /// The state was entered with the cause `reflex`.
    pub const BY_REFLEX: u32 = 1 << 15;
    pub const WOKEN: u32 = 1 << 16;
    /// The goal has the top bits, which are all set if there is none.
    pub const GOAL_SHIFT: u32 = 21;
    pub const GOAL: u32 = u32::MAX << GOAL_SHIFT;
}

/// The state and goal of one state machine: the base, or a layer.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Track {
    /// The low and high halves of the tick at which it entered its state. This wraps for a being
    /// imported from an older world.
    pub entered: [u32; 2],
    /// Ticks until the state ends, or `FOREVER`.
    pub left: u32,
    /// The goal's duration in ticks, or `FOREVER`.
    pub goal_length: u32,
    pub packed: u32,
}

impl Track {
    /// In `state` since tick 0, with no goal and no end.
    pub fn new(state: u16) -> Self {
        let packed = u32::from(state) | packed::GOAL;
        Self { entered: [0; 2], left: FOREVER, goal_length: FOREVER, packed }
    }

    /// Ticks in its state.
    #[inline(always)]
    pub fn age(&self, now: u64) -> u64 {
        now.wrapping_sub(u64::from(self.entered[0]) | u64::from(self.entered[1]) << 32)
    }

    #[inline(always)]
    pub fn set_age(&mut self, age: u64, now: u64) {
        let entered = now.wrapping_sub(age);
        self.entered = [entered as u32, (entered >> 32) as u32];
    }

    #[inline(always)]
    pub fn state(&self) -> u16 {
        (self.packed & packed::STATE) as u16
    }

    #[inline(always)]
    pub fn set_state(&mut self, state: u16) {
        self.packed = self.packed & !packed::STATE | u32::from(state);
    }

    /// [`NONE`] if it has none.
    #[inline(always)]
    pub fn goal(&self) -> u16 {
        (self.packed as i32 >> packed::GOAL_SHIFT) as u16
    }

    #[inline(always)]
    pub fn goal_cause(&self) -> u8 {
        ((self.packed & packed::CAUSE) >> packed::CAUSE_SHIFT) as u8
    }

    #[inline(always)]
    pub fn set_goal(&mut self, goal: u16, length: u32, cause: u8, queued: bool) {
        self.goal_length = length;
        self.packed &= !(packed::GOAL | packed::CAUSE);
        self.packed |= u32::from(goal) << packed::GOAL_SHIFT;
        self.packed |= u32::from(cause) << packed::CAUSE_SHIFT;
        self.set(packed::QUEUED, queued);
    }

    #[inline(always)]
    pub fn clear_goal(&mut self) {
        self.set_goal(NONE, FOREVER, 0, false);
    }

    /// Reads one of the single bits of [`packed`].
    #[inline(always)]
    pub fn is(&self, bit: u32) -> bool {
        self.packed & bit != 0
    }

    #[inline(always)]
    pub fn set(&mut self, bit: u32, value: bool) {
        self.packed = self.packed & !bit | (bit * u32::from(value));
    }
}

/// The part of a record that every being has.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Head {
    pub track: Track,
    /// The low half of the tick at which all its countdowns and needs had their stored values. The
    /// world sees to it that this is never 2³² ticks ago.
    pub synced: u32,
    /// The game's values, before any `holds`.
    pub flags: u32,
    /// The counter behind the being's random draws.
    pub rng_counter: u32,
    /// The seed from which the being's reflex thresholds are derived.
    pub threshold_seed: u32,
    pub generation: u16,
    /// [`NONE`] in a vacant slot.
    pub vessel: u16,
}

impl Head {
    pub fn vacant(generation: u16) -> Self {
        Self { generation, vessel: NONE, ..Self::zeroed() }
    }

    /// Ticks since it was synced.
    #[inline(always)]
    pub fn lag(&self, now: u64) -> u32 {
        (now as u32).wrapping_sub(self.synced)
    }
}

/// A head, and its counters or its extension.
pub(crate) type Record<'a> = (&'a mut Head, &'a mut [u32]);

/// Room for a copy of a record, which can be used again and again.
#[derive(Default)]
pub(crate) struct RecordCopy {
    head: Option<Head>,
    /// In pairs, since an extension is aligned for 64-bit needs.
    words: smallvec::SmallVec<[u64; 8]>,
}

impl RecordCopy {
    pub fn of(&mut self, head: &Head, words: &[u32]) -> Record<'_> {
        self.words.resize(words.len() / 2, 0);
        let copy = bytemuck::cast_slice_mut(&mut self.words);
        copy.copy_from_slice(words);
        (self.head.insert(*head), copy)
    }
}

pub(crate) const HEAD_WORDS: usize = size_of::<Head>() / 4;
/// The words in a cache line.
pub(crate) const LINE_WORDS: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; LINE_WORDS]);

/// The records of all slots, aligned to cache lines.
pub(crate) struct Records {
    lines: Vec<Line>,
    /// Words per record.
    stride: usize,
    len: usize,
    extensions: Extensions,
}

/// A contiguous range of records that one thread can work on.
pub(crate) struct Span<'a> {
    words: &'a mut [u32],
    stride: usize,
    extensions: ExtensionSpan<'a>,
}

impl Records {
    /// An empty array of records that are one cache line each, which has room for six counters.
    pub fn new() -> Self {
        Self { lines: Vec::new(), stride: LINE_WORDS, len: 0, extensions: Extensions::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Makes sure that pushing up to `len` records won't allocate.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        let lines = len.saturating_mul(self.stride).div_ceil(LINE_WORDS);
        (self.lines.try_reserve(lines.saturating_sub(self.lines.len())))
            .map_err(|_| Error::OutOfMemory(len))
    }

    /// Makes sure that each of `slots`, in ascending order, has an extension.
    pub fn reserve_extensions(&mut self, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        self.extensions.reserve(slots)
    }

    /// Adds a vacant record and returns its slot.
    #[inline]
    pub fn push(&mut self) -> usize {
        let slot = self.len;
        self.len += 1;
        let lines = (self.len * self.stride).div_ceil(LINE_WORDS);
        self.lines.resize(lines, Line::zeroed());
        *self.span().get(slot).0 = Head::vacant(0);
        slot
    }

    /// Moves to wider records or extensions, if these have no room for so many words.
    pub fn widen(&mut self, words: usize, is_extended: bool) -> Result<()> {
        if is_extended {
            return self.extensions.widen(words);
        }
        let stride = (HEAD_WORDS + words).next_multiple_of(4);
        if stride > self.stride {
            self.lines = widened(&self.lines, self.len, self.stride, stride)?;
            self.stride = stride;
        }
        Ok(())
    }

    /// A slot's head and counters.
    #[inline(always)]
    pub fn get(&self, slot: usize) -> (&Head, &[u32]) {
        let words: &[u32] = bytemuck::cast_slice(&self.lines);
        let (head, counters) = words[slot * self.stride..][..self.stride].split_at(HEAD_WORDS);
        (&bytemuck::cast_slice(head)[0], counters)
    }

    /// Starts loading a record. The slot need not exist.
    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        let first = self.lines.as_ptr().cast::<u32>().wrapping_add(slot.wrapping_mul(self.stride));
        prefetch_early(first);
        prefetch_early(first.wrapping_add(self.stride).wrapping_sub(1));
        self.extensions.prefetch(slot);
    }

    pub fn extension(&self, slot: usize) -> &[u32] {
        self.extensions.get(slot)
    }

    /// The head and counters of a living being.
    #[inline(always)]
    pub fn find(&self, id: BeingId) -> Option<(&Head, &[u32])> {
        let record = (id.slot() < self.len).then(|| self.get(id.slot()))?;
        is_alive(record.0, id).then_some(record)
    }

    #[inline(always)]
    pub fn span(&mut self) -> Span<'_> {
        Span {
            words: &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len * self.stride],
            stride: self.stride,
            extensions: self.extensions.span(),
        }
    }
}

/// A copy of `count` rows of `old` words each, in which each has `new` words.
fn widened(lines: &[Line], count: usize, old: usize, new: usize) -> Result<Vec<Line>> {
    let (mut wider, len) = (Vec::new(), (count * new).div_ceil(LINE_WORDS));
    wider.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(count))?;
    wider.resize(len, Line::zeroed());
    let from: &[u32] = bytemuck::cast_slice(lines);
    let to: &mut [u32] = bytemuck::cast_slice_mut(&mut wider);
    for row in 0..count {
        to[row * new..][..old].copy_from_slice(&from[row * old..][..old]);
    }
    Ok(wider)
}

#[inline(always)]
fn is_alive(head: &Head, id: BeingId) -> bool {
    u32::from(head.generation) == id.generation() && head.vessel != NONE
}

#[inline(always)]
fn split(record: &mut [u32]) -> Record<'_> {
    let (head, counters) = record.split_at_mut(HEAD_WORDS);
    (&mut bytemuck::cast_slice_mut(head)[0], counters)
}

impl Span<'_> {
    pub fn len(&self) -> usize {
        self.words.len() / self.stride
    }

    /// The words in each record.
    pub fn words_each(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub fn as_words(&mut self) -> &mut [u32] {
        self.words
    }

    /// Splits it into chunks of `slots` records, which must be whole blocks of alarms.
    pub fn chunks(&mut self, slots: usize) -> impl Iterator<Item = Span<'_>> {
        let stride = self.stride;
        (self.words.chunks_mut(slots * stride).zip(self.extensions.chunks(slots)))
            .map(move |(words, extensions)| Span { words, stride, extensions })
    }

    /// A slot's head and counters.
    #[inline(always)]
    pub fn get(&mut self, slot: usize) -> Record<'_> {
        split(&mut self.words[slot * self.stride..][..self.stride])
    }

    /// A slot's head, and its extension if it `is_extended` or else its counters.
    #[inline(always)]
    pub fn record(&mut self, slot: usize, is_extended: bool) -> Record<'_> {
        let (head, counters) = split(&mut self.words[slot * self.stride..][..self.stride]);
        (head, if is_extended { self.extensions.get(slot) } else { counters })
    }

    /// The head and counters in a slot, if they are those of the living being `id`.
    #[inline(always)]
    pub fn find(&mut self, slot: usize, id: BeingId) -> Option<Record<'_>> {
        let start = slot.saturating_mul(self.stride);
        let record = split(self.words.get_mut(start..start.saturating_add(self.stride))?);
        is_alive(record.0, id).then_some(record)
    }

    /// Starts loading a record that will be needed soon. The slot need not exist.
    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        let first = self.words.as_ptr().wrapping_add(slot.wrapping_mul(self.stride));
        prefetch(first);
        if self.stride > LINE_WORDS {
            prefetch(first.wrapping_add(self.stride - 1));
        }
    }

    pub fn has_extensions(&self) -> bool {
        !self.extensions.is_empty()
    }

    /// Starts loading a slot's extension, if it has one.
    #[inline(always)]
    pub fn prefetch_extension(&self, slot: usize) {
        self.extensions.prefetch(slot);
    }
}

/// As [`prefetch`], but only as far as the second cache, which lets more loads be under way at once.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch_early<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and can't fault, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Hints that the cache line at `address` will be used soon.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and can't fault, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, preserves_flags));
    }
}
