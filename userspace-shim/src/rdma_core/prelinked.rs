//! Lists of sends that go to the driver at once, each translated in one short pass.

use std::collections::TryReserveError;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use bareverbs::RemoteAddr;
use bareverbs::provider::Gate;
use bareverbs::raw::{Operation, Payload, SendRequest, Sge};

use super::chain::link;
use super::ffi::*;
use super::unrolled::each_pair;
use super::work::{inline_segment, send_wr};

/// A longer list is copied into the chain.
const LONGEST_LIST: usize = 256;

/// Room for a list that points to its caller's segments. It stays linked and a list takes its end, so
/// posting sets no links.
#[derive(Default)]
pub(super) struct Prelinked {
    sends: Vec<ibv_send_wr>,
    /// For each send, the segment that it has if it is inline.
    inline: Vec<Sge>,
}

impl Prelinked {
    pub(super) fn reserve(&mut self, depth: usize) -> Result<(), TryReserveError> {
        let len = depth.min(LONGEST_LIST);
        if let more @ 1.. = len.saturating_sub(self.sends.len()) {
            self.inline.try_reserve_exact(more)?;
            self.sends.try_reserve_exact(more)?;
            self.inline.resize(len, inline_segment(&[]));
            self.sends.resize(len, ibv_send_wr::default());
            link(&mut self.sends);
        }
        Ok(())
    }

    /// The last `len` sends, if that is some and there are as many.
    #[inline(always)]
    fn end(sends: &mut [ibv_send_wr], len: usize) -> Option<&mut [ibv_send_wr]> {
        let start = sends.len().checked_sub(len)?;
        (len > 0).then(|| &mut sends[start..])
    }

    /// Translates `requests`, if they fit and each `is_direct`.
    #[inline]
    pub(super) fn fill(
        &mut self,
        requests: &[SendRequest<'_>],
        is_direct: impl Fn(&SendRequest<'_>) -> bool,
    ) -> Option<NonNull<ibv_send_wr>> {
        let list = Self::end(&mut self.sends, requests.len())?;
        for ((wr, inline), request) in list.iter_mut().zip(&mut self.inline).zip(requests) {
            let segments = match request.payload() {
                _ if !is_direct(request) => return None,
                Payload::Segments(segments) => segments,
                Payload::Inline(bytes) => {
                    *inline = inline_segment(bytes);
                    slice::from_ref(inline)
                }
            };
            *wr = ibv_send_wr { next: wr.next, ..send_wr(request, segments) };
        }
        Some(NonNull::from(list).cast())
    }

    /// Translates `requests`, if they fit and all pass `gate`.
    #[inline(always)]
    pub(super) fn fill_plain(
        &mut self,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<NonNull<ibv_send_wr>> {
        match requests {
            [request] => {
                let wr = self.sends.last_mut()?;
                translate(wr, request, gate).map(|()| NonNull::from(wr))
            }
            _ => self.fill_many(requests, gate),
        }
    }

    #[inline(never)]
    fn fill_many(
        &mut self,
        requests: &[SendRequest<'_>],
        gate: Gate<'_>,
    ) -> Option<NonNull<ibv_send_wr>> {
        let list = Self::end(&mut self.sends, requests.len())?;
        each_pair(
            list,
            requests,
            #[inline(always)]
            |wr, request| translate(wr, request, gate),
        )?;
        Some(NonNull::from(list).cast())
    }
}

/// Sets all that a driver reads of a plain request, but for its link.
#[inline(always)]
fn translate(wr: &mut ibv_send_wr, request: &SendRequest<'_>, gate: Gate<'_>) -> Option<()> {
    let (wr_id, flags) = (request.wr_id(), request.flags());
    gate.pass(
        request,
        #[inline(always)]
        |operation, segment| {
            let opcode = match operation {
                Operation::Write(_) => IBV_WR_RDMA_WRITE,
                Operation::Read(_) => IBV_WR_RDMA_READ,
                _ => IBV_WR_SEND,
            };
            (wr.wr_id, wr.sg_list) = (wr_id, ptr::from_ref(segment).cast_mut().cast());
            (wr.num_sge, wr.opcode, wr.send_flags) = (1, opcode, flags.bits().into());
            if let Operation::Write(at) | Operation::Read(at) = operation {
                const { assert!(size_of::<RemoteAddr>() == 16 && size_of::<ibv_wr_rdma>() == 16) };
                // SAFETY: the two have one layout, of 16 bytes with its padding. This is one move.
                unsafe {
                    let bytes = ptr::from_ref(at).cast::<MaybeUninit<u128>>().read_unaligned();
                    (&raw mut wr.wr.rdma).cast::<MaybeUninit<u128>>().write_unaligned(bytes);
                }
            }
        },
    )
}
