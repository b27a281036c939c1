//! The system allocator, asking Linux to back large blocks with huge pages.
//!
//! Beings are visited in no order, so with small pages nearly each one costs a TLB miss. This
//! affects only this extension's own memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// Advises on the huge pages that lie wholly inside a block, and returns the block.
fn advise(block: *mut u8, size: usize) -> *mut u8 {
    let skip = block.addr().wrapping_neg() % HUGE_PAGE;
    let length = size.saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 && !block.is_null() {
        // SAFETY: the range is inside the block, and this advice doesn't change its contents.
        // Where the kernel declines, the block just keeps its small pages.
        unsafe { libc::madvise(block.add(skip).cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every block comes from `System`, and goes back to it, with the caller's layout.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if size < HUGE_PAGE || layout.align() <= align_of::<libc::max_align_t>() {
            // SAFETY: as above.
            return advise(unsafe { System.realloc(block, layout, size) }, size);
        }
        // `System` would copy such a block too, but into small pages, before any advice.
        // SAFETY: the caller vouches for the new layout and for the old block, and a new block
        // overlaps no other.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                System.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
