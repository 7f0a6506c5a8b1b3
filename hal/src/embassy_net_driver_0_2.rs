//! The drivers of embassy-net-driver 0.2 as [`Link`]s.

use core::task::{Context, Waker};

use bareverbs::{Error, Result, Status};
use embassy_net_driver::{Driver, HardwareAddress, LinkState, RxToken, TxToken};

use crate::wire::Ethernet;
use crate::{Link, LinkBusy, MacAddr};

/// A [`Link`] over an embassy-net [`Driver`].
///
/// That trait has no multicast filter, so the MAC must accept every multicast frame if IPv6 or
/// groups are used.
#[derive(Debug)]
pub struct DriverLink<D> {
    driver: D,
    mac: MacAddr,
    frame_len: usize,
    waker: Waker,
    too_long: u64,
}

impl<D: Driver> DriverLink<D> {
    /// A link over `driver`. It wakes nobody until [`set_waker`](Self::set_waker) is called.
    ///
    /// # Errors
    ///
    /// `NotSupported` if the driver is not Ethernet.
    pub fn new(driver: D) -> Result<Self> {
        let HardwareAddress::Ethernet(mac) = driver.hardware_address() else {
            return Err(Error::new(Status::NotSupported, "a driver that is not Ethernet"));
        };
        let frame_len = driver.capabilities().max_transmission_unit;
        Ok(Self {
            driver,
            mac: MacAddr::new(mac),
            frame_len,
            waker: Waker::noop().clone(),
            too_long: 0,
        })
    }

    /// Names the task that polls the adapter. After the next poll, the driver wakes it when a
    /// frame arrives, the carrier changes, or a full link has room again.
    pub fn set_waker(&mut self, waker: &Waker) {
        self.waker.clone_from(waker);
    }

    /// How many frames were dropped for being longer than the driver can send.
    pub const fn too_long(&self) -> u64 {
        self.too_long
    }

    /// The driver.
    pub const fn inner(&self) -> &D {
        &self.driver
    }

    /// The driver.
    pub const fn inner_mut(&mut self) -> &mut D {
        &mut self.driver
    }
}

impl<D: Driver> Link for DriverLink<D> {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.frame_len.saturating_sub(size_of::<Ethernet>())
    }

    fn carrier(&mut self) -> bool {
        self.driver.link_state(&mut Context::from_waker(&self.waker)) == LinkState::Up
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let (frame, _) = self.driver.receive(&mut Context::from_waker(&self.waker))?;
        Some(frame.consume(|frame| read(frame)))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        // Drivers panic at such a frame, and there will never be room for it.
        if len > self.frame_len {
            self.too_long = self.too_long.wrapping_add(1);
            return Ok(());
        }
        let room = self.driver.transmit(&mut Context::from_waker(&self.waker)).ok_or(LinkBusy)?;
        room.consume(len, fill);
        Ok(())
    }
}
