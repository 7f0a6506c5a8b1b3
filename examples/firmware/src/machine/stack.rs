//! Measures the stack: paints it at the start, and later finds the deepest word that has changed.

use core::hint::black_box;
use core::ptr;

/// How much is painted. Every machine's stack has at least this.
const LEN: usize = 256 << 10;
const PAINT: usize = usize::from_ne_bytes([0xa5; WORD]);
const WORD: usize = size_of::<usize>();

/// Left alone below a local of [`paint`], for the rest of its frame and what it calls unoptimised.
const MARGIN: usize = 1024;

fn top() -> usize {
    // SAFETY: the linker script defines it, and only its address is used.
    unsafe extern "C" {
        #[cfg_attr(target_arch = "aarch64", link_name = "boot_stack_end")]
        static _stack_start: u8;
    }
    (&raw const _stack_start).addr()
}

#[inline(never)]
pub(super) fn paint() {
    let local = 0_u8;
    let end = ptr::from_ref(black_box(&local)).addr() - MARGIN;
    for address in (top() - LEN..end).step_by(WORD) {
        // SAFETY: the word is aligned and in the stack, below every frame, and no handler runs.
        unsafe { ptr::with_exposed_provenance_mut::<usize>(address).write_volatile(PAINT) };
    }
}

/// The bytes from the top to the deepest that has been written.
pub(super) fn peak() -> usize {
    let top = top();
    let is_painted = |depth: usize| {
        // SAFETY: the word is aligned and in the stack. The search ends at the first that a frame
        // has had, so it meets no live one, and `paint` has initialised the others.
        unsafe { ptr::with_exposed_provenance::<usize>(top - depth).read_volatile() == PAINT }
    };
    let mut depth = LEN;
    while depth > 0 && is_painted(depth) {
        depth -= WORD;
    }
    depth
}
