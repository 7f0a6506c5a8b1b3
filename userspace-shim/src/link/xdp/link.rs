//! The link itself.

use std::fmt;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use bareverbs_hal::{Link, LinkBusy, MacAddr};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::attachment::{Attachment, Site, unprivileged};
use super::pace::Pace;
use super::transmitter::Transmitter;
use crate::link::ethernet::frame_lens;
use crate::link::sys::xsk::Receiver;
use crate::link::{LinkCounters, LinkDrops, PacketLink};

/// A [`Link`] that shares an Ethernet interface with the host, through an `AF_XDP` socket on one of
/// its queues. Frames are filled and read in the socket's own memory, which a driver that has
/// zero-copy hands straight to the card.
///
/// The adapter is a station of its own on that network, and needs MAC and IP addresses that the host
/// does not have. It reaches other machines, but nothing else on the same interface. The carrier is
/// the interface's.
///
/// It receives what a [`PacketLink`] would. An XDP program, which goes with the link or its process,
/// takes the frames for its own address on its queue. The host gets all others as before, and the link
/// gets those that it wants more slowly: broadcasts, its groups' frames, and its own on other queues.
pub struct XdpLink {
    attachment: Attachment,
    receiver: Receiver,
    transmitter: Transmitter,
    /// Has the frames that the program leaves, the interface's filters and carrier, and the descriptor.
    side: Box<PacketLink>,
    pace: Pace,
    /// The side may have frames.
    is_looking: bool,
    /// The two take turns, so that a flood on one cannot shut out the other.
    is_sides_turn: bool,
    is_up: bool,
    queue: u32,
    received: u64,
    dropped: LinkDrops,
}

impl XdpLink {
    /// Joins the network on `interface` as `mac`, through `queue`. Every interface has a queue 0. The
    /// MTU is the one that the interface has now, up to 9216.
    ///
    /// # Errors
    ///
    /// - `NotFound` if there is no such interface.
    /// - `InvalidInput` for a multicast `mac`, an interface that is not Ethernet, or a queue that it
    ///   does not have.
    /// - `PermissionDenied` without `CAP_NET_RAW`, `CAP_NET_ADMIN` and `CAP_BPF`, or the right to lock
    ///   12 MiB.
    /// - `ResourceBusy` if the interface has an XDP program, or the queue a socket.
    /// - `Unsupported` before Linux 5.9, or before 6.6 with an MTU above 3000.
    pub fn open(interface: &str, queue: u32, mac: MacAddr) -> io::Result<Self> {
        let mut side = PacketLink::open(interface, mac).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => unprivileged(),
            _ => error,
        })?;
        let site = Site { name: interface, index: side.index(), queue, mtu: side.mtu() };
        let (attachment, receiver, sender) = site.attach(mac)?;
        let transmitter = Transmitter::new(sender, attachment.socket.is_zero_copy())?;
        side.watch(attachment.socket.as_fd())?;
        side.watch(transmitter.as_fd())?;
        Ok(Self {
            attachment,
            receiver,
            transmitter,
            is_up: side.carrier(),
            side: side.into(),
            pace: Pace::new(),
            is_looking: true,
            is_sides_turn: false,
            queue,
            received: 0,
            dropped: LinkDrops::default(),
        })
    }

    /// The name that its interface had when it was opened.
    pub fn interface(&self) -> &str {
        self.side.interface()
    }

    /// Whether the card reads and writes the link's memory itself. Otherwise the kernel copies.
    pub const fn is_zero_copy(&self) -> bool {
        self.transmitter.is_zero_copy
    }

    /// What it has sent, received and dropped.
    pub fn counters(&self) -> LinkCounters {
        let (mut all, sending) = (self.side.counters(), &self.transmitter.counters);
        all.received += self.received;
        all.sent += sending.sent;
        all.busy += sending.busy;
        all.dropped.refused += sending.dropped.refused;
        all.dropped.too_short += self.dropped.too_short;
        all.dropped.too_long += self.dropped.too_long;
        all.dropped.overrun += self.attachment.socket.overruns();
        all
    }

    /// Takes `read` only if it has a frame for it.
    fn receive_aside<R>(&mut self, read: &mut Option<impl FnOnce(&[u8]) -> R>) -> Option<R> {
        self.is_sides_turn = !self.is_sides_turn;
        if !self.is_sides_turn && !self.receiver.is_empty() {
            return None;
        }
        let result = self.side.receive(|frame| read.take().map(|read| read(frame))).flatten();
        self.is_looking = result.is_some();
        result.inspect(|_| self.pace.hear())
    }
}

impl Link for XdpLink {
    fn mac(&self) -> MacAddr {
        self.side.mac()
    }

    fn mtu(&self) -> usize {
        self.side.mtu()
    }

    #[inline]
    fn carrier(&mut self) -> bool {
        if self.pace.start_burst(Instant::now()) {
            (self.is_up, self.is_looking) = (self.side.carrier(), true);
        }
        self.is_up
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let mut read = Some(read);
        if self.is_looking
            && let Some(result) = self.receive_aside(&mut read)
        {
            return Some(result);
        }
        let frame = self.receiver.take(&mut self.dropped)?;
        self.received += 1;
        read.map(|read| read(frame))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        if self.is_up && frame_lens(self.mtu()).contains(&len) {
            self.transmitter.transmit(&self.attachment.socket, len, fill)
        } else {
            // It drops the frame and counts why. The ring would keep it until the interface came up.
            self.side.transmit(len, fill)
        }
    }

    #[inline]
    fn flush(&mut self) {
        let must_wake = self.receiver.give_back();
        self.transmitter.flush(&self.attachment.socket, must_wake);
        self.side.flush();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        self.side.set_multicast(group, accept);
    }

    fn prepare_sleep(&mut self) -> bool {
        let has_looked = self.pace.sleep();
        self.transmitter.prepare_sleep();
        let has_work = self.side.prepare_sleep() || !self.receiver.is_empty();
        // What came before a burst that did not look gives an edge-triggered reactor no new edge.
        let mut descriptor = [PollFd::new(&self.side, PollFlags::IN)];
        has_work || !has_looked && poll(&mut descriptor, Some(&Timespec::default())) != Ok(0)
    }
}

/// Readable when the link has work: see [the module](crate::link#sleeping).
impl AsFd for XdpLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.side.as_fd()
    }
}

impl fmt::Debug for XdpLink {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mac, name, queue, mtu) = (self.mac(), self.interface(), self.queue, self.mtu());
        let mode = if self.is_zero_copy() { "zero-copy" } else { "copy mode" };
        write!(out, "XdpLink({mac} on queue {queue} of {name}, MTU {mtu}, {mode})")
    }
}
