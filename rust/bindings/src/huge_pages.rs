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

// SAFETY: every request goes to `System` unchanged, and its answer comes back unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
