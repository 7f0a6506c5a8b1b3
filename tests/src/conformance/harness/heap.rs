//! Counting allocations. This is the allocator of every program that links the suite.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: `System` does the work, and the counter needs no heap.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `work`, and asserts that it took nothing from the heap.
#[track_caller]
pub(crate) fn without_allocating<T>(work: impl FnOnce() -> T) -> T {
    let before = COUNT.get();
    drop(std::hint::black_box(Box::new(0)));
    let product = work();
    assert_eq!(COUNT.get() - before, 1, "allocations, with the one that proves the counter");
    product
}

/// Runs `work`, whose allocations are a device's and not its driver's.
pub(crate) fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let (before, product) = (COUNT.get(), work());
    COUNT.set(before);
    product
}
