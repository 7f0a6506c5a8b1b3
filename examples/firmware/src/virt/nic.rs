//! [`Link`] over virtio-net.
//!
//! A buffer that the device holds is parked under the token that the driver gave for it, and is
//! not touched until the device hands that token back.

use core::ops::RangeInclusive;
use core::sync::atomic::{Ordering, fence};

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use heapless::Vec;
use static_cell::ConstStaticCell;
use virtio_drivers::device::net::{VirtIONetRaw, VirtioNetHdr};
use virtio_drivers::transport::mmio::MmioTransport;

use super::dma::StaticDma;
use crate::machine::virtio::VirtioSlot;
use crate::{Error, machine};

/// Buffers in each direction: enough for two 64 KiB messages at an RDMA MTU of 1024.
const QUEUE_LEN: usize = Nic::RECEIVE_FRAMES as usize;

/// With a VLAN tag.
const ETHERNET_HEADER_LEN: usize = 18;
const BUFFER_LEN: usize = size_of::<VirtioNetHdr>() + ETHERNET_HEADER_LEN + *Nic::MTUS.end();

const RECEIVE_QUEUE: u32 = 0;
const TRANSMIT_QUEUE: u32 = 1;

const CONFIG_STATUS: usize = 6;
const STATUS_LINK_UP: u16 = 1;

type Buffer = [u8; BUFFER_LEN];

static BUFFERS: ConstStaticCell<[[Buffer; QUEUE_LEN]; 2]> =
    ConstStaticCell::new([[[0; BUFFER_LEN]; QUEUE_LEN]; 2]);

/// The board's Ethernet link.
pub struct Nic {
    driver: VirtIONetRaw<StaticDma, MmioTransport<'static>, QUEUE_LEN>,
    slot: VirtioSlot,
    mtu: usize,
    receiving: Parked<&'static mut Buffer>,
    /// With the length that the device was given.
    sending: Parked<(&'static mut Buffer, usize)>,
    spare: Vec<&'static mut Buffer, QUEUE_LEN>,
}

impl Nic {
    /// The MTUs that the link supports: from IPv4's least to one that carries 4096 bytes of RDMA
    /// payload.
    pub const MTUS: RangeInclusive<usize> = 68..=4200;

    /// How many full frames can wait to be read.
    pub const RECEIVE_FRAMES: u32 = 128;

    pub(crate) fn new(
        slot: VirtioSlot,
        transport: MmioTransport<'static>,
        mtu: usize,
    ) -> Result<Self, Error> {
        if !Self::MTUS.contains(&mtu) {
            return Err(Error::Mtu(mtu));
        }
        let [receive_buffers, transmit_buffers] = BUFFERS.try_take().ok_or(Error::Taken)?;
        slot.wake_on_interrupt();
        let mut nic = Self {
            driver: VirtIONetRaw::new(transport)?,
            slot,
            mtu,
            receiving: Parked::new(),
            sending: Parked::new(),
            spare: transmit_buffers.iter_mut().collect(),
        };
        for buffer in receive_buffers {
            nic.post_receive(buffer)?;
        }
        Ok(nic)
    }

    fn post_receive(&mut self, buffer: &'static mut Buffer) -> virtio_drivers::Result {
        // SAFETY: the buffer is static, and stays parked until its token comes back.
        let token = unsafe { self.driver.receive_begin(buffer) }?;
        self.receiving.park(token, buffer);
        Ok(())
    }

    /// Takes back the buffers of frames that have left.
    fn reclaim_sent(&mut self) {
        while let Some(token) = next_token(|| self.driver.poll_transmit()) {
            let Some((buffer, len)) = self.sending.take(token) else { return };
            // SAFETY: these are the bytes that `transmit_begin` gave this token for.
            if unsafe { self.driver.transmit_complete(token, &buffer[..len]) }.is_ok() {
                self.keep_spare(buffer);
            }
        }
    }

    fn keep_spare(&mut self, buffer: &'static mut Buffer) {
        // There is room for every transmit buffer.
        let _ = self.spare.push(buffer);
    }

    /// Fills `buffer` and queues it. Gives its token and its length with the virtio header.
    fn send(
        &mut self,
        buffer: &mut Buffer,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<(u16, usize)> {
        let start = self.driver.fill_buffer_header(buffer).ok()?;
        fill(buffer.get_mut(start..)?.get_mut(..len)?);
        // SAFETY: the buffer is static, and `transmit` parks it until its token comes back.
        let token = unsafe { self.driver.transmit_begin(&buffer[..start + len]) }.ok()?;
        Some((token, start + len))
    }
}

impl Link for Nic {
    fn mac(&self) -> MacAddr {
        MacAddr::new(self.driver.mac_address())
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn carrier(&mut self) -> bool {
        // The driver owns the transport and has no accessor for this field.
        self.slot.config_u16::<CONFIG_STATUS>() & STATUS_LINK_UP != 0
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let token = self.driver.poll_receive()?;
        let buffer = self.receiving.take(token)?;
        // SAFETY: this is the buffer that `receive_begin` gave this token for.
        let filled = unsafe { self.driver.receive_complete(token, buffer) };
        let frame = filled.ok().and_then(|(start, len)| buffer.get(start..)?.get(..len));
        let result = frame.map(read);
        // This cannot fail: the buffer's own descriptor has just become free.
        let _ = self.post_receive(buffer);
        // The device interrupts only for a frame that arrives at an empty queue.
        machine::stay_awake(next_token(|| self.driver.poll_receive()).is_some());
        result
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        // Reclaiming late spares an interrupt for each frame. It also arms the one that ends a
        // sleep after `LinkBusy`.
        if self.spare.is_empty() {
            self.reclaim_sent();
        }
        let buffer = self.spare.pop().ok_or(LinkBusy)?;
        let Some((token, len)) = self.send(buffer, len, fill) else {
            self.keep_spare(buffer);
            return Err(LinkBusy);
        };
        self.sending.park(token, (buffer, len));
        Ok(())
    }

    /// The driver notifies the device of a buffer unless the device has said that it is still looking. But
    /// it reads that with no fence after publishing the buffer, so a device that is just stopping can miss
    /// the last of a burst. One notification too many is harmless.
    fn flush(&mut self) {
        if core::mem::take(&mut self.receiving.has_grown) {
            self.slot.notify(RECEIVE_QUEUE);
        }
        if core::mem::take(&mut self.sending.has_grown) {
            self.slot.notify(TRANSMIT_QUEUE);
        }
    }
}

/// Looks at a used ring after completing one of its buffers.
///
/// Completing tells the device where to interrupt next. Without the fence, it could miss that
/// while we miss its new entry, and neither side would wake the other.
fn next_token(poll: impl FnOnce() -> Option<u16>) -> Option<u16> {
    fence(Ordering::SeqCst);
    poll()
}

/// What the device holds, by token. The driver's tokens are descriptor numbers.
struct Parked<T> {
    items: [Option<T>; QUEUE_LEN],
    /// Since the last flush.
    has_grown: bool,
}

impl<T> Parked<T> {
    fn new() -> Self {
        Self { items: [const { None }; QUEUE_LEN], has_grown: false }
    }

    fn park(&mut self, token: u16, item: T) {
        if let Some(place) = self.items.get_mut(usize::from(token)) {
            (*place, self.has_grown) = (Some(item), true);
        }
    }

    fn take(&mut self, token: u16) -> Option<T> {
        self.items.get_mut(usize::from(token))?.take()
    }
}
