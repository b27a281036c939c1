//! Many short lists in one block of memory.
//!
//! A list's length is beside its address, so a search can prefetch just the lines that it will read.

use std::ops::{Index, IndexMut};

use enliven_core::prefetch_early;

const LENGTH_BITS: u32 = 26;
/// A long list is read in order, which the processor follows by itself.
const MOST_PREFETCHED: usize = 12;

#[derive(Clone, Copy, Default)]
struct List {
    start: u32,
    /// Its size class, over its length.
    word: u32,
}

impl List {
    #[inline(always)]
    fn len(self) -> usize {
        (self.word & ((1 << LENGTH_BITS) - 1)) as usize
    }

    fn class(self) -> usize {
        (self.word >> LENGTH_BITS) as usize
    }
}

/// 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
fn capacity(class: usize) -> usize {
    if class < 2 { class } else { (2 + class % 2) << (class / 2 - 1) }
}

pub struct Cells<T> {
    lists: Vec<List>,
    items: Vec<T>,
    /// For each size class, where its unused blocks start.
    unused: Vec<Vec<u32>>,
}

impl<T: Copy> Cells<T> {
    pub fn new(count: usize) -> Self {
        Self { lists: vec![List::default(); count], items: Vec::new(), unused: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.lists.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.count()).flat_map(|cell| &self[cell])
    }

    /// Returns its place in the cell.
    pub fn push(&mut self, cell: usize, item: T) -> usize {
        let (place, class) = (self.lists[cell].len(), self.lists[cell].class());
        if place == capacity(class) {
            self.resize(cell, class + 1, item);
        }
        self.lists[cell].word += 1;
        self[cell][place] = item;
        place
    }

    pub fn swap_remove(&mut self, cell: usize, place: usize) -> T {
        let (item, last, class) =
            (self[cell][place], self[cell].len() - 1, self.lists[cell].class());
        self[cell][place] = self[cell][last];
        self.lists[cell].word -= 1;
        if 2 * last < capacity(class) {
            self.resize(cell, if last == 0 { 0 } else { class - 1 }, item);
        }
        item
    }

    fn resize(&mut self, cell: usize, class: usize, filler: T) {
        let (old, items) = (self.lists[cell], &mut self.items);
        self.unused.resize_with(self.unused.len().max(class + 1), Vec::new);
        let start = self.unused[class].pop().unwrap_or_else(|| {
            items.resize(items.len() + capacity(class), filler);
            (items.len() - capacity(class)) as u32
        });
        items.copy_within(old.start as usize..old.start as usize + old.len(), start as usize);
        if old.class() > 0 {
            self.unused[old.class()].push(old.start);
        }
        self.lists[cell] = List { start, word: (class as u32) << LENGTH_BITS | old.len() as u32 };
    }

    /// Starts loading where a cell's items are, which the other two need.
    #[inline(always)]
    pub fn prefetch_list(&self, cell: usize) {
        prefetch_early(self.lists.as_ptr().wrapping_add(cell));
    }

    #[inline(always)]
    pub fn prefetch_item(&self, cell: usize, place: usize) {
        prefetch_early(self.items.as_ptr().wrapping_add(self.lists[cell].start as usize + place));
    }

    #[inline(always)]
    pub fn prefetch_items(&self, cell: usize) {
        let list = self.lists[cell];
        let first = self.items.as_ptr().wrapping_add(list.start as usize).cast::<u8>();
        let bytes = list.len() * size_of::<T>();
        let lines = usize::from(bytes > 0) * (first.addr() % 64 + bytes).div_ceil(64);
        crate::table::prefetch_lines(first, lines.min(MOST_PREFETCHED));
    }
}

impl<T> Index<usize> for Cells<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, cell: usize) -> &[T] {
        let list = self.lists[cell];
        &self.items[list.start as usize..list.start as usize + list.len()]
    }
}

impl<T> IndexMut<usize> for Cells<T> {
    #[inline(always)]
    fn index_mut(&mut self, cell: usize) -> &mut [T] {
        let list = self.lists[cell];
        &mut self.items[list.start as usize..list.start as usize + list.len()]
    }
}
