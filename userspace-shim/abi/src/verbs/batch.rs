//! The requests that an extended QP gathers before it posts them.

use std::ops::Range;

use bareverbs::raw::{Operation, Payload, SendFlags, SendRequest, Sge};

use crate::convert::work::MAX_INLINE;
use crate::entry::array;
use crate::failure::{Failure, Result, valid};
use crate::ffi::ibv_data_buf;

#[derive(Default)]
pub(super) struct Batch {
    drafts: Vec<Draft>,
    segments: Vec<Sge>,
    bytes: Vec<u8>,
    /// The first mistake. Only `ibv_wr_complete` can report it.
    pub(super) failure: Option<Failure>,
}

pub(super) struct Draft {
    wr_id: u64,
    flags: SendFlags,
    pub(super) operation: Operation,
    immediate: Option<u32>,
    data: Data,
}

/// A part of one of the batch's lists.
enum Data {
    Segments(Range<usize>),
    Inline(Range<usize>),
}

impl Batch {
    /// Adds a request, which has no data until a setter gives it some.
    pub(super) fn push(
        &mut self,
        wr_id: u64,
        flags: SendFlags,
        operation: Operation,
        immediate: Option<u32>,
    ) {
        self.drafts.push(Draft { wr_id, flags, operation, immediate, data: Data::Segments(0..0) });
    }

    pub(super) fn last(&mut self) -> Result<&mut Draft> {
        self.drafts.last_mut().ok_or_else(|| Failure::invalid("a setter came before any request"))
    }

    pub(super) fn set_segments(&mut self, list: &[Sge]) -> Result<()> {
        let start = self.segments.len();
        self.segments.extend_from_slice(list);
        self.last()?.data = Data::Segments(start..start + list.len());
        Ok(())
    }

    /// # Safety
    ///
    /// The buffers can be read.
    pub(super) unsafe fn set_inline(&mut self, list: &[ibv_data_buf]) -> Result<()> {
        let start = self.bytes.len();
        for buffer in list {
            let room = MAX_INLINE - (self.bytes.len() - start);
            valid(buffer.length <= room, "the data is longer than max_inline_data")?;
            // SAFETY: the caller vouches for it.
            self.bytes
                .extend_from_slice(unsafe { array(buffer.addr.cast(), buffer.length, "addr") }?);
        }
        self.last()?.data = Data::Inline(start..self.bytes.len());
        Ok(())
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = SendRequest<'_>> {
        self.drafts.iter().map(|draft| {
            let payload = match &draft.data {
                Data::Segments(part) => Payload::Segments(&self.segments[part.clone()]),
                Data::Inline(part) => Payload::Inline(&self.bytes[part.clone()]),
            };
            let request = SendRequest::new(draft.wr_id, draft.operation, payload);
            request.with_flags(draft.flags).with_immediate(draft.immediate)
        })
    }

    pub(super) fn clear(&mut self) {
        self.drafts.clear();
        self.segments.clear();
        self.bytes.clear();
        self.failure = None;
    }
}
