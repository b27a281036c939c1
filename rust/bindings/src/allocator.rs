//! Mimalloc for small blocks, and for the rest the system's allocator, with huge pages.
//!
//! Beings are visited in no order, so with small pages nearly each one costs a TLB miss. This
//! affects only this extension's own memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const HUGE_PAGE: usize = 2 << 20;
const LARGEST_SMALL: usize = 1024;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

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

// SAFETY: a block's size says which allocator it has come from, and it goes back to that one.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is theirs.
        unsafe {
            match layout.size() {
                ..=LARGEST_SMALL => MiMalloc.alloc(layout),
                size => advise(System.alloc(layout), size),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // `System` would copy a block with a wide alignment into small pages, before any advice.
        let is_plain = size < HUGE_PAGE || layout.align() <= align_of::<libc::max_align_t>();
        if is_plain && size.min(layout.size()) > LARGEST_SMALL {
            // SAFETY: as above.
            return advise(unsafe { System.realloc(block, layout, size) }, size);
        }
        // SAFETY: the caller vouches for the new layout and for the old block, and a new block
        // overlaps no other.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match layout.size() {
                ..=LARGEST_SMALL => MiMalloc.dealloc(block, layout),
                _ => System.dealloc(block, layout),
            }
        }
    }
}
