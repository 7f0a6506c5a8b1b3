//! Copies to and from memory that another core or a device may be using at the same time.
//!
//! `memcpy` on such memory would be a data race. These copies are made of atomic accesses, or of
//! instructions that behave like them, so the worst outcome is a mix of old and new bytes.

#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicUsize, fence};

const WORD: usize = size_of::<usize>();

/// Fills `to` from the shared memory at `from`.
///
/// # Safety
///
/// `from` is valid for reading `to.len()` initialised bytes, which do not overlap `to` and to which no
/// mutable reference is in use.
#[inline]
pub unsafe fn read_shared(from: NonNull<u8>, to: &mut [u8]) {
    // SAFETY: the caller vouches for `from`, and `to` is a slice of that length.
    if !unsafe { opaque_copy(from.as_ptr(), to.as_mut_ptr(), to.len()) } {
        // SAFETY: the caller vouches for the bytes. Relaxed loads of at most a word are allowed on
        // read-only memory.
        let (head, words, tail) = unsafe { atomics(from, to.len()) };
        let Some((to_head, rest)) = to.split_at_mut_checked(head.len()) else { return };
        let (to_words, to_tail) = rest.as_chunks_mut::<WORD>();
        to_head.iter_mut().zip(head).for_each(|(to, from)| *to = from.load(Relaxed));
        to_words
            .iter_mut()
            .zip(words)
            .for_each(|(to, from)| *to = from.load(Relaxed).to_ne_bytes());
        to_tail.iter_mut().zip(tail).for_each(|(to, from)| *to = from.load(Relaxed));
    }
    fence(Acquire);
}

/// Copies `from` to the shared memory at `to`. The last byte becomes visible last, because
/// programs poll it to learn that a write has arrived.
///
/// # Safety
///
/// `to` is valid for writing `from.len()` bytes, which do not overlap `from` and to which no
/// reference other than to atomics exists.
#[inline]
pub unsafe fn write_shared(from: &[u8], to: NonNull<u8>) {
    // An aligned word is written whole, so that nobody polling it sees half of it.
    let ends_aligned = to.addr().get().wrapping_add(from.len()).is_multiple_of(WORD);
    if let Some((body, last)) = from.split_last_chunk::<WORD>().filter(|_| ends_aligned) {
        // SAFETY: both parts are within the caller's bytes, and the word is aligned.
        unsafe {
            write_in_any_order(body, to);
            to.add(body.len())
                .cast::<AtomicUsize>()
                .as_ref()
                .store(usize::from_ne_bytes(*last), Release);
        }
    } else if let Some((last, body)) = from.split_last() {
        // SAFETY: both parts are within the caller's bytes.
        unsafe {
            write_in_any_order(body, to);
            to.add(body.len()).cast::<AtomicU8>().as_ref().store(*last, Release);
        }
    }
}

/// # Safety
///
/// As for [`write_shared`].
#[inline]
unsafe fn write_in_any_order(from: &[u8], to: NonNull<u8>) {
    // SAFETY: the caller vouches for `to`, and `from` is a slice of that length.
    if unsafe { opaque_copy(from.as_ptr(), to.as_ptr(), from.len()) } {
        return;
    }
    // SAFETY: the caller vouches for the bytes.
    let (head, words, tail) = unsafe { atomics(to, from.len()) };
    let Some((from_head, rest)) = from.split_at_checked(head.len()) else { return };
    let (from_words, from_tail) = rest.as_chunks::<WORD>();
    head.iter().zip(from_head).for_each(|(to, from)| to.store(*from, Relaxed));
    words
        .iter()
        .zip(from_words)
        .for_each(|(to, from)| to.store(usize::from_ne_bytes(*from), Relaxed));
    tail.iter().zip(from_tail).for_each(|(to, from)| to.store(*from, Relaxed));
}

/// The bytes before the first whole word, the words, and the bytes after them.
///
/// # Safety
///
/// `start` is valid for `len` bytes during `'a`.
#[inline]
unsafe fn atomics<'a>(
    start: NonNull<u8>,
    len: usize,
) -> (&'a [AtomicU8], &'a [AtomicUsize], &'a [AtomicU8]) {
    let head = len.min(start.addr().get().wrapping_neg() % WORD);
    let rest = len.wrapping_sub(head);
    // SAFETY: the three parts add up to `len`, the words are aligned, and atomics have the layout
    // of their integers.
    unsafe {
        let middle = start.add(head);
        let words = if rest < WORD { NonNull::dangling() } else { middle.cast() };
        (
            slice::from_raw_parts(start.cast().as_ptr(), head),
            slice::from_raw_parts(words.as_ptr(), rest / WORD),
            slice::from_raw_parts(middle.add(rest & !(WORD - 1)).cast().as_ptr(), rest % WORD),
        )
    }
}

/// Copies in assembly where that beats a loop, and says whether it did. The compiler cannot see into
/// that, and at the level of the CPU each byte is read and written atomically.
///
/// # Safety
///
/// The pointers are valid for `len` bytes, which do not overlap.
#[inline]
unsafe fn opaque_copy(from: *const u8, to: *mut u8, len: usize) -> bool {
    // The C library knows which instructions are fastest on this CPU.
    #[cfg(all(target_arch = "x86_64", target_os = "linux", not(miri)))]
    {
        unsafe extern "C" {
            fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
        }
        use core::ffi::c_void;
        // SAFETY: this is a call by the C convention, which touches only the caller's bytes. Later
        // stores are ordered after it.
        unsafe {
            core::arch::asm!("call {}", in(reg) memcpy, in("rdi") to, in("rsi") from, in("rdx") len, clobber_abi("C"));
        }
        true
    }
    #[cfg(not(all(target_arch = "x86_64", target_os = "linux", not(miri))))]
    {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        if len >= 128 {
            // SAFETY: this touches only the caller's bytes. Later stores are ordered after it.
            unsafe {
                core::arch::asm!(
                    "rep movsb",
                    inout("rcx") len => _,
                    inout("rsi") from => _,
                    inout("rdi") to => _,
                    options(nostack, preserves_flags),
                );
            }
            return true;
        }
        let _ = (from, to, len);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_alignment_copies_exactly() {
        let pattern: [u8; 160] = core::array::from_fn(|index| u8::try_from(index + 1).unwrap());
        for (offset, len) in (0..9).flat_map(|offset| (0..=160).map(move |len| (offset, len))) {
            let (mut shared, mut back) = ([0; 176], [0; 160]);
            let start = NonNull::from(&mut shared[offset..]).cast();
            // SAFETY: `shared` holds `len` bytes from `offset`.
            unsafe {
                write_shared(&pattern[..len], start);
                read_shared(start, &mut back[..len]);
            }
            assert_eq!(shared[offset..][..len], pattern[..len]);
            assert_eq!(shared.iter().filter(|&&byte| byte != 0).count(), len);
            assert_eq!(back[..len], pattern[..len]);
        }
    }
}
