//! A program's buffers, and the check that each request gives its own back once.

use std::collections::{BTreeMap, BTreeSet};

use bareverbs::{
    Buffer, Completion, Cq, Device, Opcode, Pd, Provider, Qp, Request, Result, Srq, Status,
};

use crate::guarded::{Guarded, SECRET, is_all};

/// The most bytes in a request.
pub(crate) const ROOM: usize = 800;
/// What a request's own bytes are when it is posted.
pub(crate) const PUBLIC: u8 = 0x50;

const BUFFERS: usize = 10;

pub(crate) struct Pool {
    free: Vec<Buffer>,
    /// The length of each request, by its context.
    outstanding: BTreeMap<u64, usize>,
    /// The contexts of those among them that are no receives.
    sends: BTreeSet<u64>,
    last_context: u64,
}

impl Pool {
    /// # Safety
    ///
    /// `memory` outlives the pool and the device.
    pub(crate) unsafe fn new(
        device: &mut Device<impl Provider>,
        pd: Pd,
        memory: &mut Guarded,
    ) -> Result<Self> {
        // SAFETY: the caller's duty is the same.
        let free = (0..BUFFERS).map(|_| device.register(pd, unsafe { memory.lend(ROOM) }));
        let free = free.collect::<Result<_, _>>().map_err(|refused| refused.error())?;
        Ok(Self { free, outstanding: BTreeMap::new(), sends: BTreeSet::new(), last_context: 0 })
    }

    /// Has `post` try a request of `len` bytes under a new context. It gives back what is refused.
    fn post(&mut self, len: usize, post: impl FnOnce(Buffer, u64) -> Option<Buffer>) {
        let Some(mut buffer) = self.free.pop() else { return };
        buffer.fill(SECRET);
        buffer.set_range(..len).unwrap();
        buffer.fill(PUBLIC);
        self.last_context += 1;
        match post(buffer, self.last_context) {
            Some(refused) => self.put_back(refused),
            None => _ = self.outstanding.insert(self.last_context, len),
        }
    }

    fn put_back(&mut self, mut buffer: Buffer) {
        let len = buffer.len();
        buffer.reset_range();
        assert!(is_all(&buffer[len..], SECRET), "a request of {len} bytes has run over");
        self.free.push(buffer);
    }

    pub(crate) fn send(
        &mut self,
        device: &mut Device<impl Provider>,
        qp: Qp,
        len: usize,
        request: impl FnOnce(Buffer) -> Request<Buffer>,
    ) {
        let context = self.last_context + 1;
        self.post(len, |buffer, context| {
            Some(device.post_send(qp, request(buffer).with_context(context)).err()?.into_inner())
        });
        self.sends.extend(self.outstanding.keys().next_back().filter(|&&newest| newest == context));
    }

    /// Posts a receive to `srq` if there is one, and otherwise to `qp`.
    pub(crate) fn receive(
        &mut self,
        device: &mut Device<impl Provider>,
        (qp, srq): (Qp, Option<Srq>),
        len: usize,
    ) {
        self.post(len, |buffer, context| {
            let posted = match srq {
                Some(srq) => device.post_srq(srq, buffer, context),
                None => device.post_recv(qp, buffer, context),
            };
            Some(posted.err()?.into_inner())
        });
    }

    /// Checks a completion. One whose context is 0 is of a request that had no buffer of the pool's.
    pub(crate) fn finish(&mut self, mut done: Completion) -> (Opcode, Status) {
        if done.context() != 0 {
            let len = self.outstanding.remove(&done.context()).expect("a request completes once");
            self.sends.remove(&done.context());
            assert!(done.byte_len() <= len || done.opcode() == Opcode::RecvWrite, "{done:?}");
            match done.take_buffer() {
                Some(buffer) => self.put_back(buffer),
                None => assert!(done.is_withheld(), "{done:?} has lost its buffer"),
            }
        }
        (done.opcode(), done.status())
    }

    /// Takes and checks the completions that there are.
    pub(crate) fn reap(
        &mut self,
        device: &mut Device<impl Provider>,
        cq: Cq,
    ) -> Vec<(Opcode, Status)> {
        std::iter::from_fn(|| device.poll_cq(cq).ok()?).map(|done| self.finish(done)).collect()
    }

    #[track_caller]
    pub(crate) fn assert_sends_finished(&self) {
        assert_eq!(self.sends, BTreeSet::new(), "these sends are stuck");
    }

    #[track_caller]
    pub(crate) fn assert_all_finished(&self) {
        assert_eq!(self.outstanding, BTreeMap::new(), "these requests never completed");
    }
}
