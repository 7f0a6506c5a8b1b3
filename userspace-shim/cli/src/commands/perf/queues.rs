//! The objects that either side of a test needs.

use bareverbs::{
    Buffer, Completion, Cq, Endpoint, EndpointState, Pd, Port, Qp, QpAttr, QpConfig, QpSizes,
    Refused, Result, Status,
};
use bareverbs_shim::AnyDevice;

use super::protocol::Signal;

const MAX_INLINE: u32 = 8;

pub(super) struct Queues {
    pub(super) pd: Pd,
    cq: Cq,
    pub(super) qp: Qp,
}

impl Queues {
    /// A QP that is ready to connect, with room for `sends`, and `receives` posted. Those hold
    /// `receive_len` bytes, or a signal.
    pub(super) fn new(
        device: &mut AnyDevice,
        port: Port,
        (sends, receives): (u32, u32),
        receive_len: usize,
    ) -> Result<Self> {
        let (pd, cq) = (device.create_pd()?, device.create_cq(sends + receives)?);
        let sizes = QpSizes::new(sends, receives).with_max_inline(MAX_INLINE);
        let queues = Self { pd, cq, qp: device.create_qp(&QpConfig::rc(pd, cq, sizes))? };
        match queues.post_receives(device, port, receives, receive_len.max(Signal::LEN)) {
            Ok(()) => Ok(queues),
            Err(error) => queues.close(device).and(Err(error)),
        }
    }

    fn post_receives(
        &self,
        device: &mut AnyDevice,
        port: Port,
        count: u32,
        len: usize,
    ) -> Result<()> {
        device.modify_qp(self.qp, &QpAttr::init(port))?;
        let buffers = self.buffers(device, count, len)?;
        buffers.into_iter().try_for_each(|buffer| self.post_recv(device, buffer))
    }

    /// `count` buffers of `len` bytes, in one region.
    pub(super) fn buffers(
        &self,
        device: &mut AnyDevice,
        count: u32,
        len: usize,
    ) -> Result<Vec<Buffer>> {
        let mut first = device.allocate(self.pd, count as usize * len)?;
        let rest = (1..count as usize).rev().map(|index| first.split_off(index * len));
        let mut buffers = rest.collect::<Result<Vec<_>>>()?;
        buffers.push(first);
        Ok(buffers)
    }

    pub(super) fn post_recv(&self, device: &mut AnyDevice, buffer: Buffer) -> Result<()> {
        device.post_recv(self.qp, buffer, 0).map_err(Refused::discard)
    }

    /// The next successful completion. Flushed ones are skipped, since the endpoint says more.
    pub(super) fn next(&self, device: &mut AnyDevice) -> Result<Option<Completion>> {
        while let Some(completion) = device.poll_cq(self.cq)? {
            if completion.status() != Status::Flushed {
                return completion.result().map(|()| Some(completion));
            }
        }
        Ok(None)
    }

    /// Destroys them. The caller has destroyed its endpoint and dropped its tokens.
    pub(super) fn close(self, device: &mut AnyDevice) -> Result<()> {
        device.destroy_qp(self.qp)?;
        while device.poll_cq(self.cq)?.is_some() {}
        device.destroy_cq(self.cq)?;
        device.destroy_pd(self.pd)
    }
}

/// Whether a connection is over, with a failure as an error.
pub(super) fn has_ended(device: &AnyDevice, endpoint: Endpoint) -> Result<bool> {
    match device.endpoint(endpoint)?.state() {
        EndpointState::Failed(error) => Err(error),
        state => Ok(state.has_ended()),
    }
}

pub(super) const CUT_SHORT: bareverbs::Error = bareverbs::Error::new(
    Status::ConnectionAborted,
    "the peer disconnected in the middle of a test",
);
pub(super) const DAMAGED: bareverbs::Error =
    bareverbs::Error::new(Status::BadResponse, "a message arrived damaged");
