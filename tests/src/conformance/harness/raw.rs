//! Short forms of the raw verbs.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering};

use bareverbs::raw::*;
use bareverbs::{Access, Mr, QpConfig, RemoteAddr, Result, Status, WorkCompletion};

use super::{End, SIZES, connect, until};

pub(crate) const PAGE: usize = 4096;

/// Registered memory that is never freed and only accessed atomically, so any request may use it.
pub(crate) struct Region {
    pub(crate) bytes: &'static [AtomicU8],
    pub(crate) mr: Mr,
    pub(crate) keys: Keys,
}

impl Region {
    pub(crate) fn new(end: &mut End, bytes: &[u8], access: Access) -> Result<Self> {
        let bytes = lasting(bytes);
        let memory = pointer(bytes);
        // SAFETY: the memory lasts for ever, and only atomics refer to it.
        let (mr, keys) = unsafe { end.device.raw().register(end.pd, memory, access) }?;
        Ok(Self { bytes, mr, keys })
    }

    pub(crate) fn part(&self, offset: u64, len: u32) -> [Sge; 1] {
        [Sge::new(self.bytes.as_ptr() as u64 + offset, len, self.keys.lkey())]
    }

    pub(crate) fn remote(&self) -> RemoteAddr {
        RemoteAddr::new(self.bytes.as_ptr() as u64, self.keys.rkey())
    }

    pub(crate) fn contents(&self) -> Vec<u8> {
        loaded(self.bytes)
    }
}

/// Gives `end` a raw CQ and QP.
pub(crate) fn make_raw(end: &mut End, cq_depth: u32, adjust: impl FnOnce(QpConfig) -> QpConfig) {
    end.cq = end.device.raw().create_cq(cq_depth).unwrap();
    end.replace_qp(adjust(end.config(SIZES)));
}

/// Connects a raw `a` to a safe `b`.
pub(crate) fn connect_raw(a: &mut End, b: &mut End) {
    make_raw(a, 128, |config| config);
    connect(a, b);
}

pub(crate) fn post(end: &mut End, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
    // SAFETY: every key in the suite is of memory like a `Region`'s, or opens nothing.
    unsafe { end.device.raw().post_send(end.qp, requests) }
}

pub(crate) fn post_recv(end: &mut End, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
    // SAFETY: as in `post`.
    unsafe { end.device.raw().post_recv(end.qp, requests) }
}

pub(crate) const fn send(wr_id: u64, list: &[Sge]) -> SendRequest<'_> {
    SendRequest::new(wr_id, Operation::Send, Payload::Segments(list))
}

pub(crate) const fn unsignalled(request: SendRequest<'_>) -> SendRequest<'_> {
    request.with_flags(SendFlags::empty())
}

pub(crate) fn take(end: &mut End) -> Option<WorkCompletion> {
    let mut one = [WorkCompletion::ZERO];
    (end.device.raw().poll_cq(end.cq, &mut one).unwrap() == 1).then_some(one[0])
}

/// Waits for the next completion, which must be of `wr_id` and have `status`.
#[track_caller]
pub(crate) fn expect(end: &mut End, peer: &mut End, wr_id: u64, status: Status) -> WorkCompletion {
    let done = next(end, peer, wr_id);
    assert_eq!(done.status(), status);
    done
}

/// Waits for the next completion, which must be of `wr_id`.
#[track_caller]
pub(crate) fn next(end: &mut End, peer: &mut End, wr_id: u64) -> WorkCompletion {
    let done = until(end, peer, "a raw completion", |end, _| take(end));
    assert_eq!((done.wr_id(), Ok(done.qpn())), (wr_id, end.device.qpn(end.qp)));
    done
}

/// A copy of `bytes` that is never freed, at the start of a page.
pub(crate) fn lasting(bytes: &[u8]) -> &'static [AtomicU8] {
    let room = Vec::leak((0..bytes.len() + PAGE).map(|_| AtomicU8::new(0)).collect());
    let copy = &room[room.as_ptr().addr().wrapping_neg() % PAGE..][..bytes.len()];
    copy.iter().zip(bytes).for_each(|(to, &from)| to.store(from, Ordering::Relaxed));
    copy
}

pub(crate) fn pointer(bytes: &[AtomicU8]) -> NonNull<[u8]> {
    NonNull::slice_from_raw_parts(NonNull::from(bytes).cast(), bytes.len())
}

pub(crate) fn loaded(bytes: &[AtomicU8]) -> Vec<u8> {
    bytes.iter().map(|byte| byte.load(Ordering::Acquire)).collect()
}
