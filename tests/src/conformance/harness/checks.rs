//! Test data, and assertions that report the line of the case that called them.

use std::cell::Cell;
use std::fmt::Debug;

use bareverbs::raw::PostError;
use bareverbs::{Error, Exposed, Refused, Status};

/// What memory holds before anything is written to it. No pattern has this byte.
pub(crate) const BLANK: u8 = 0xff;

pub(crate) fn blank(len: usize) -> Vec<u8> {
    vec![BLANK; len]
}

/// Bytes that differ from call to call, and do not repeat from packet to packet.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    thread_local!(static STATE: Cell<u32> = const { Cell::new(1) });
    let mut state = STATE.get();
    let bytes = (0..len).map(|_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state.to_be_bytes()[0] % BLANK
    });
    let bytes = bytes.collect();
    STATE.set(state);
    bytes
}

/// A copy of the active bytes.
#[track_caller]
pub(crate) fn contents(memory: &Exposed) -> Vec<u8> {
    let mut bytes = vec![0; memory.len()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub(crate) fn assert_bytes(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    if actual != expected
        && let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at])
    {
        panic!("byte {at} of {} is {:#04x}, not {:#04x}", actual.len(), actual[at], expected[at]);
    }
}

/// Asserts that a verb failed with `status`. Gives what came back: its input, or a list's index.
#[track_caller]
pub(crate) fn refused<T: Debug, E: Refusal>(result: Result<T, E>, status: Status) -> E::Rest {
    let (error, rest) = match result {
        Ok(product) => panic!("expected {status:?}, but the verb gave {product:?}"),
        Err(refusal) => refusal.split(),
    };
    assert_eq!(error.status(), status, "{error}");
    rest
}

/// Any error of a verb.
pub(crate) trait Refusal {
    type Rest;

    fn split(self) -> (Error, Self::Rest);
}

impl Refusal for Error {
    type Rest = ();

    fn split(self) -> (Error, ()) {
        (self, ())
    }
}

impl Refusal for PostError {
    type Rest = usize;

    fn split(self) -> (Error, usize) {
        (self.error(), self.index())
    }
}

impl<T> Refusal for Refused<T> {
    type Rest = T;

    fn split(self) -> (Error, T) {
        (self.error(), self.into_inner())
    }
}
