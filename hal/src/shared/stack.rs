//! The TCP/IP stack's side of a shared MAC.

use core::fmt;

use super::filters::{Filters, Side};
use super::queue::Queue;
use super::sender::Sender;
use crate::wire::Ethernet;
use crate::{Link, LinkBusy, MacAddr};

/// The stack's side of a [`SharedMac`](crate::SharedMac). It receives what the adapter's polls have
/// set aside, and transmits straight to the link.
///
/// With the `smoltcp-0-14` feature, it is also a `smoltcp::phy::Device`.
pub struct StackLink<'a, L> {
    pub(crate) sender: &'a mut Sender<L>,
    pub(crate) queue: &'a mut Queue,
    pub(super) filters: &'a mut Filters,
}

impl<L: Link> Link for StackLink<'_, L> {
    fn mac(&self) -> MacAddr {
        self.sender.link.mac()
    }

    fn mtu(&self) -> usize {
        self.sender.frame_len().saturating_sub(size_of::<Ethernet>())
    }

    fn carrier(&mut self) -> bool {
        self.sender.link.carrier()
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        self.queue.pop().map(read)
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        self.sender.transmit(len, fill)
    }

    fn flush(&mut self) {
        self.sender.link.flush();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        if self.filters.set(Side::Stack, group, accept) {
            self.sender.link.set_multicast(group, accept);
        }
    }

    fn udp_source_port(&self) -> Option<u16> {
        self.sender.link.udp_source_port()
    }
}

impl<L> fmt::Debug for StackLink<'_, L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StackLink").finish_non_exhaustive()
    }
}
