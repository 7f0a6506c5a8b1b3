//! What client and server share: a QP on which 16-byte messages go back and forth.

use bareverbs::{
    Buffer, Cq, Device, Endpoint, EndpointState, Error, Exposed, Inline, Opcode, Pd, Port,
    Provider, Qp, QpAttr, QpConfig, QpSizes, Refused, RemoteAddr, Request, Result, Rkey, Source,
    Status,
};
use zerocopy::network_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// From the client, a place in its memory. From the server, whatever it holds means "go ahead".
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Message {
    address: U64,
    rkey: U32,
    size: U32,
}

impl Message {
    pub(super) fn advertising(memory: &Exposed) -> Self {
        let (at, size) = (memory.remote(), u32::try_from(memory.len()).unwrap_or(u32::MAX));
        Self { address: at.address().into(), rkey: at.rkey().get().into(), size: size.into() }
    }

    pub(super) fn place(&self) -> RemoteAddr {
        RemoteAddr::new(self.address.get(), Rkey::new(self.rkey.get()))
    }

    pub(super) fn size(&self) -> usize {
        self.size.get() as usize
    }
}

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) pd: Pd,
    cq: Cq,
    pub(super) qp: Qp,
    pub(super) endpoint: Option<Endpoint>,
    /// The one request of the send queue is outstanding.
    is_busy: bool,
    /// The peer's message, until it is acted on.
    pub(super) message: Option<Message>,
    /// The buffer that the last read or write gave back.
    pub(super) returned: Option<Buffer>,
}

impl Channel {
    pub(super) fn new<P: Provider + ?Sized>(device: &mut Device<P>, port: Port) -> Result<Self> {
        let (pd, cq) = (device.create_pd()?, device.create_cq(2)?);
        let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1).with_max_inline(16)))?;
        // The peer may send as soon as it is connected, so the receive comes first.
        device.modify_qp(qp, &QpAttr::init(port))?;
        let room = device.allocate(pd, size_of::<Message>())?;
        device.post_recv(qp, room, 0).map_err(Refused::discard)?;
        Ok(Self { pd, cq, qp, endpoint: None, is_busy: false, message: None, returned: None })
    }

    pub(super) fn post<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        request: Request<impl Source>,
    ) -> Result<()> {
        self.is_busy = true;
        device.post_send(self.qp, request).map_err(Refused::discard)
    }

    pub(super) fn send<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        message: Message,
    ) -> Result<()> {
        self.post(device, Request::send(Inline(message.as_bytes())))
    }

    /// Takes in completions, and says whether the send queue is free for the next request.
    pub(super) fn is_ready<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
    ) -> Result<bool> {
        while let Some(mut done) = device.poll_cq(self.cq)? {
            match (done.status(), done.opcode(), done.take_buffer()) {
                // The connection has ended, and the endpoint says how.
                (Status::Flushed, ..) => {}
                (Status::Success, Opcode::Recv, Some(room)) => {
                    let message = Message::read_from_bytes(&room[..done.byte_len()]);
                    self.message = Some(message.map_err(|_| {
                        Error::new(Status::BadResponse, "an rping message has 16 bytes")
                    })?);
                    device.post_recv(self.qp, room, 0).map_err(Refused::discard)?;
                }
                (_, _, buffer) => {
                    done.result()?;
                    (self.is_busy, self.returned) = (false, buffer.or(self.returned.take()));
                }
            }
        }
        Ok(!self.is_busy)
    }

    /// The connection's state, with a failure as an error.
    pub(super) fn state<P: Provider + ?Sized>(
        &self,
        device: &Device<P>,
    ) -> Result<Option<EndpointState>> {
        match self
            .endpoint
            .map(|endpoint| device.endpoint(endpoint))
            .transpose()?
            .map(|info| info.state())
        {
            Some(EndpointState::Failed(error)) => Err(error),
            state => Ok(state),
        }
    }

    /// Destroys everything. The caller has dropped its own tokens, so their regions go with the PD.
    pub(super) fn close<P: Provider + ?Sized>(mut self, device: &mut Device<P>) -> Result<()> {
        if let Some(endpoint) = self.endpoint {
            device.destroy_endpoint(endpoint)?;
        }
        device.destroy_qp(self.qp)?;
        while device.poll_cq(self.cq)?.is_some() {}
        self.returned = None;
        device.destroy_cq(self.cq)?;
        device.destroy_pd(self.pd)
    }
}

/// The error for a peer that goes away too soon.
pub(super) const CUT_SHORT: Error =
    Error::new(Status::ConnectionAborted, "the peer disconnected in the middle of a ping");
