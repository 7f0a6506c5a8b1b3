//! The Ethernet MAC, as an adapter sees it.

use core::fmt;

use bareverbs::provider::Tenancy;

use crate::MacAddr;

/// An Ethernet MAC whose frames are filled and read in place.
///
/// A frame runs from the destination address to the end of the payload, with no frame check
/// sequence. No method blocks. Frames move in bursts: any number of [`receive`](Self::receive) and
/// [`transmit`](Self::transmit) calls, then one [`flush`](Self::flush), which is the place to ring
/// a doorbell or make a system call.
pub trait Link {
    /// The station's address. It must not change while an adapter uses the link.
    fn mac(&self) -> MacAddr;

    /// The largest IP packet that a frame carries: 1500 on plain Ethernet, where a VLAN tag comes
    /// on top. It must not change while an adapter uses the link.
    fn mtu(&self) -> usize;

    /// Whether the link is up. This is asked once in every poll, so keep it cheap.
    fn carrier(&mut self) -> bool;

    /// Lends the oldest received frame to `read` and then discards it. Gives `None` if no frame
    /// waits. A link that has spent its effort on frames for someone else may lend an empty one, which
    /// means "ask again".
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R>;

    /// Lends exactly `len` bytes to `fill`, which writes all of them, and queues them as a frame.
    /// The link pads a short frame if its medium needs that. It may drop one that is too long
    /// without calling `fill`.
    ///
    /// # Errors
    ///
    /// [`LinkBusy`], without calling `fill`, if there is no room for now.
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy>;

    /// Ends a burst: starts sending the queued frames, and gives receive buffers back to the MAC.
    fn flush(&mut self) {}

    /// Starts or stops accepting frames for a multicast address. The default suits a MAC that
    /// accepts them all; a MAC whose filter is full should fall back to that.
    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        let _ = (group, accept);
    }

    /// The UDP source port that RoCE packets must have, on a link that sends them through a socket
    /// and so cannot keep the one in the frame. The ICRC covers it. A MAC leaves this `None`, and
    /// a link that wraps another passes it on.
    fn udp_source_port(&self) -> Option<u16> {
        None
    }

    /// What is done about the ICRC of its RoCE packets. A MAC leaves this alone, and a link that wraps
    /// another passes it on.
    fn icrc(&self) -> Icrc {
        Icrc::Checked
    }

    /// The caller is about to sleep. A link that signals only when it is asked to arranges that now,
    /// and says whether there is work already. A link that wraps another passes it on.
    fn prepare_sleep(&mut self) -> bool {
        false
    }

    /// Its dealings with the other adapters that have the same address on it, if it allows any. Such a
    /// link also gets the frames for that address, and finds whose they are. A MAC leaves this `None`,
    /// and a link that wraps another passes it on. [`SharedMac`](crate::SharedMac) does not.
    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        None
    }
}

/// What an adapter does about the CRC that ends each RoCE packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Icrc {
    /// It writes the CRC, and checks it.
    Checked,
    /// It writes the CRC, for somebody who records the frames, but does not check it.
    Written,
    /// It does neither. That is for a link that cannot damage a frame, and on which no peer checks.
    Omitted,
}

/// A [`Link`] has no room for another frame until some have left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct LinkBusy;

impl fmt::Display for LinkBusy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the link's transmit queue is full")
    }
}

impl core::error::Error for LinkBusy {}
