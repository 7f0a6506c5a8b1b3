//! smoltcp 0.14 in both directions: its drivers as [`Link`]s, and a [`StackLink`] as its device.
//!
//! ```
//! use bareverbs_hal::{Link, SharedMac};
//! use smoltcp::iface::{Interface, SocketSet};
//! use smoltcp::time::Instant;
//!
//! /// Runs after each of the adapter's polls.
//! fn poll_stack<L: Link>(
//!     shared: &mut SharedMac<L>,
//!     stack: &mut Interface,
//!     sockets: &mut SocketSet<'_>,
//!     now: Instant,
//! ) {
//!     stack.poll(now, &mut shared.stack(), sockets);
//! }
//! ```

use core::fmt;

use bareverbs::{Error, Result, Status};
use smoltcp::phy::{self, Device, DeviceCapabilities, Medium};
use smoltcp::time::Instant;

use crate::shared::{Queue, Sender};
use crate::wire::Ethernet;
use crate::{Link, LinkBusy, MacAddr, StackLink};

/// A [`Link`] over a smoltcp [`Device`].
///
/// That trait has no address, carrier, clock or multicast filter. So the program supplies the first
/// three, and the MAC must accept every multicast frame if IPv6 or groups are used.
#[derive(Debug)]
pub struct DeviceLink<D> {
    device: D,
    mac: MacAddr,
    frame_len: usize,
    carrier: bool,
    now: Instant,
    too_long: u64,
}

impl<D: Device> DeviceLink<D> {
    /// A link over `device`, whose address is `mac`. It has a carrier, and its time is zero.
    ///
    /// # Errors
    ///
    /// `NotSupported` if the device is not Ethernet.
    pub fn new(device: D, mac: MacAddr) -> Result<Self> {
        let DeviceCapabilities { medium, max_transmission_unit: frame_len, .. } =
            device.capabilities();
        if medium != Medium::Ethernet {
            return Err(Error::new(Status::NotSupported, "a device that is not Ethernet"));
        }
        Ok(Self { device, mac, frame_len, carrier: true, now: Instant::ZERO, too_long: 0 })
    }

    /// Says whether the link is up.
    pub const fn set_carrier(&mut self, carrier: bool) {
        self.carrier = carrier;
    }

    /// Sets the time that the device is given. Few drivers use it, but smoltcp's wrappers do.
    pub const fn set_time(&mut self, now: Instant) {
        self.now = now;
    }

    /// How many frames were dropped for being longer than the device can send.
    pub const fn too_long(&self) -> u64 {
        self.too_long
    }

    /// The device.
    pub const fn inner(&self) -> &D {
        &self.device
    }

    /// The device.
    pub const fn inner_mut(&mut self) -> &mut D {
        &mut self.device
    }
}

impl<D: Device> Link for DeviceLink<D> {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.frame_len.saturating_sub(size_of::<Ethernet>())
    }

    fn carrier(&mut self) -> bool {
        self.carrier
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let (frame, _) = self.device.receive(self.now)?;
        Some(phy::RxToken::consume(frame, read))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        // Drivers panic at such a frame, and there will never be room for it.
        if len > self.frame_len {
            self.too_long = self.too_long.wrapping_add(1);
            return Ok(());
        }
        phy::TxToken::consume(self.device.transmit(self.now).ok_or(LinkBusy)?, len, fill);
        Ok(())
    }
}

impl<L: Link> Device for StackLink<'_, L> {
    type RxToken<'a>
        = RxToken<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = TxToken<'a, L>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(RxToken<'_>, TxToken<'_, L>)> {
        let is_ready = self.sender.catch_up() && !self.queue.is_empty();
        is_ready.then_some((RxToken(self.queue), TxToken(self.sender)))
    }

    fn transmit(&mut self, _: Instant) -> Option<TxToken<'_, L>> {
        self.sender.catch_up().then_some(TxToken(self.sender))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = self.sender.frame_len();
        // smoltcp then keeps a TCP window to what the queue holds.
        capabilities.max_burst_size = Some(self.queue.capacity(self.sender.frame_len()));
        capabilities
    }
}

/// A frame that waits in a [`StackLink`].
pub struct RxToken<'a>(&'a mut Queue);

impl phy::RxToken for RxToken<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0.pop().unwrap_or_default())
    }
}

impl fmt::Debug for RxToken<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("RxToken").finish_non_exhaustive()
    }
}

/// Room for one frame in a [`StackLink`].
pub struct TxToken<'a, L>(&'a mut Sender<L>);

impl<L: Link> phy::TxToken for TxToken<'_, L> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        self.0.send_or_hold(len, fill)
    }
}

impl<L> fmt::Debug for TxToken<'_, L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("TxToken").finish_non_exhaustive()
    }
}
