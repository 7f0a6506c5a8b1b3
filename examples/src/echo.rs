//! An echo server and its client as futures, which run on any executor and any provider.

use core::net::SocketAddr;

use bareverbs::{
    Buffer, Completion, ConnectParams, Cq, Device, Endpoint, Error, Listener, Pd, Provider, Qp,
    QpConfig, QpSizes, Refused, Request, Result, SharedDevice, Status,
};

/// The longest message.
pub const MAX_LEN: usize = 256;

/// Takes one connection, and sends each of its messages back until the client disconnects. Gives how
/// many there were.
///
/// # Errors
///
/// Those of the verbs.
pub async fn serve(device: &impl SharedDevice, listener: Listener) -> Result<u32> {
    let endpoint = device.request(listener).await?;
    let Queues { pd, cq, qp } = device.with(Queues::new)?;
    let mut buffer = device.with(|device| {
        device.accept(endpoint, qp, &ConnectParams::new())?;
        device.allocate(pd, MAX_LEN)
    })?;
    let mut count = 0;
    loop {
        // With one buffer a message may find no receive. Its sender then tries again.
        buffer.reset_range();
        device.with(|device| device.post_recv(qp, buffer, 0)).map_err(Refused::discard)?;
        let received = device.completion(cq).await?;
        if received.status() == Status::Flushed {
            break;
        }
        count += 1;
        let message = message_of(received)?;
        device
            .with(|device| device.post_send(qp, Request::send(message)))
            .map_err(Refused::discard)?;
        // The client may disconnect before it has acknowledged its last echo.
        let mut sent = device.completion(cq).await?;
        buffer = sent.take_buffer().ok_or(WITHHELD)?;
    }
    device.disconnected(endpoint).await?;
    device.with(|device| Queues { pd, cq, qp }.close(device, endpoint)).map(|()| count)
}

/// Connects to `server`, sends each of `messages`, and shows `heard` what comes back.
///
/// # Errors
///
/// Those of the verbs, and `InvalidParameter` for a message of more than [`MAX_LEN`] bytes.
pub async fn ask(
    device: &impl SharedDevice,
    server: SocketAddr,
    messages: &[&[u8]],
    mut heard: impl FnMut(&[u8]),
) -> Result<()> {
    let Queues { pd, cq, qp } = device.with(Queues::new)?;
    let endpoint = device.with(|device| device.connect(qp, server, &ConnectParams::new()))?;
    device.connected(endpoint).await?;
    let mut buffer = device.with(|device| device.allocate(pd, MAX_LEN))?;
    for message in messages {
        buffer.set_range(..message.len())?;
        buffer.copy_from_slice(message);
        device
            .with(|device| device.post_send(qp, Request::send(buffer)))
            .map_err(Refused::discard)?;
        let sent = message_of(device.completion(cq).await?)?;
        device.with(|device| device.post_recv(qp, sent, 0)).map_err(Refused::discard)?;
        buffer = message_of(device.completion(cq).await?)?;
        heard(&buffer);
    }
    drop(buffer);
    device.with(|device| device.disconnect(endpoint))?;
    device.disconnected(endpoint).await?;
    device.with(|device| Queues { pd, cq, qp }.close(device, endpoint))
}

const WITHHELD: Error = Error::new(Status::InternalError, "the device kept the buffer");

/// The buffer of a request that succeeded, with the bytes that it moved as the active ones.
fn message_of(mut completion: Completion) -> Result<Buffer> {
    completion.result()?;
    let mut buffer = completion.take_buffer().ok_or(WITHHELD)?;
    buffer.set_range(..completion.byte_len()).map(|()| buffer)
}

struct Queues {
    pd: Pd,
    cq: Cq,
    qp: Qp,
}

impl Queues {
    fn new<P: Provider + ?Sized>(device: &mut Device<P>) -> Result<Self> {
        let (pd, cq) = (device.create_pd()?, device.create_cq(1)?);
        Ok(Self { pd, cq, qp: device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(1, 1)))? })
    }

    fn close<P: Provider + ?Sized>(self, device: &mut Device<P>, endpoint: Endpoint) -> Result<()> {
        device.destroy_endpoint(endpoint)?;
        device.destroy_qp(self.qp)?;
        device.destroy_cq(self.cq)?;
        device.destroy_pd(self.pd)
    }
}
