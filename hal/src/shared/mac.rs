//! The adapter's side of a shared MAC, which reads every frame and sets the stack's aside.

use core::fmt;

use bareverbs::{Arena, Error, Result, Status};

use super::classify::{Kind, is_roce, kind};
use super::config::{Pings, SharedMacConfig};
use super::filters::{Filters, Side};
use super::queue::Queue;
use super::sender::{ADDRESSES_LEN, Sender, TAG_LEN};
use super::stack::StackLink;
use crate::wire::{Ethernet, VlanTag};
use crate::{Link, LinkBusy, MacAddr, VlanId};

/// The most frames that one `receive` sets aside.
const BURST: usize = 32;
/// The least that IPv4 allows.
const LEAST_MTU: usize = 68;

/// What a [`SharedMac`] has done with the stack's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct SharedMacCounters {
    /// Frames that were queued for the stack.
    pub queued: u64,
    /// Frames that the stack lost because the queue had no room.
    pub queue_full: u64,
}

/// A [`Link`] for the RoCE adapter that shares its MAC with a TCP/IP stack.
///
/// RoCE frames reach the adapter in place. ARP, neighbour discovery and group queries go to both.
/// The rest are copied to a queue, which the stack reads through [`stack`](Self::stack), and are
/// dropped if that is full: a stack that is not polled never holds up the adapter.
///
/// After 32 frames in a row for the stack, `receive` lends an empty frame. That keeps a poll short
/// under a flood, and tells the adapter that more may wait.
///
/// ```
/// use bareverbs::{Arena, Result};
/// use bareverbs_hal::{Link, SharedMac, SharedMacConfig};
///
/// /// The link to open the adapter on.
/// fn share<L: Link>(mac: L, arena: Arena) -> Result<SharedMac<L>> {
///     SharedMac::new(mac, &SharedMacConfig::new(), arena)
/// }
///
/// /// Runs after each of the adapter's polls.
/// fn serve<L: Link>(shared: &mut SharedMac<L>, mut stack_input: impl FnMut(&[u8])) {
///     while shared.stack().receive(&mut stack_input).is_some() {}
/// }
/// ```
pub struct SharedMac<L> {
    sender: Sender<L>,
    inbox: Inbox,
    filters: Filters,
}

impl<L: Link> SharedMac<L> {
    /// Shares `link`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the stack's MTU is below 68 or the queue cannot hold one frame of it,
    /// and `NoMemory` if the arena has less than [`SharedMacConfig::arena_bytes`].
    pub fn new(link: L, config: &SharedMacConfig, arena: Arena) -> Result<Self> {
        let mtu = config.mtu.min(link.mtu());
        let frame_len = mtu.saturating_add(size_of::<Ethernet>());
        let queue = Queue::new(arena, config.queue_bytes)?;
        if mtu < LEAST_MTU {
            return Err(Error::new(Status::InvalidParameter, "the stack's MTU is below 68"));
        } else if queue.capacity(frame_len) == 0 {
            return Err(Error::new(Status::InvalidParameter, "queue_bytes is less than one frame"));
        }
        Ok(Self {
            sender: Sender::new(link, config.vlan, arena.block(frame_len, |_| 0)?),
            inbox: Inbox {
                queue,
                vlan: config.vlan,
                pings: config.pings,
                counters: SharedMacCounters::default(),
            },
            filters: Filters::new(arena, config.filters)?,
        })
    }

    /// The stack's side. Poll the adapter first, since only that reads from the MAC.
    pub const fn stack(&mut self) -> StackLink<'_, L> {
        StackLink {
            sender: &mut self.sender,
            queue: &mut self.inbox.queue,
            filters: &mut self.filters,
        }
    }

    /// Whether no frame waits for the stack, and none of the stack's waits for the link.
    pub const fn is_idle(&self) -> bool {
        self.inbox.queue.is_empty() && !self.sender.holds_frame()
    }

    /// What became of the stack's frames.
    pub const fn counters(&self) -> SharedMacCounters {
        self.inbox.counters
    }

    /// The link that is shared.
    pub const fn inner(&self) -> &L {
        &self.sender.link
    }

    /// The link that is shared. A frame that is read from it reaches neither side.
    pub const fn inner_mut(&mut self) -> &mut L {
        &mut self.sender.link
    }
}

impl<L: Link> Link for SharedMac<L> {
    fn mac(&self) -> MacAddr {
        self.sender.link.mac()
    }

    fn mtu(&self) -> usize {
        self.sender.link.mtu()
    }

    #[inline]
    fn carrier(&mut self) -> bool {
        self.sender.link.carrier()
    }

    #[inline]
    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let mut unused = Some(read);
        for _ in 0..BURST {
            let sort =
                |frame: &[u8]| unused.take_if(|_| self.inbox.sort(frame)).map(|read| read(frame));
            if let Some(result) = self.sender.link.receive(sort)? {
                return Some(result);
            }
        }
        unused.map(|read| read(&[]))
    }

    #[inline]
    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        // The stack's one frame goes first, or an adapter that fills the link would starve it.
        self.sender.catch_up();
        self.sender.link.transmit(len, fill)
    }

    #[inline]
    fn flush(&mut self) {
        self.sender.catch_up();
        self.sender.link.flush();
    }

    fn set_multicast(&mut self, group: MacAddr, accept: bool) {
        if self.filters.set(Side::Adapter, group, accept) {
            self.sender.link.set_multicast(group, accept);
        }
    }

    #[inline]
    fn udp_source_port(&self) -> Option<u16> {
        self.sender.link.udp_source_port()
    }
}

impl<L> fmt::Debug for SharedMac<L> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("SharedMac")
            .field("counters", &self.inbox.counters)
            .finish_non_exhaustive()
    }
}

/// The stack's queue, and the rules for what goes into it.
struct Inbox {
    queue: Queue,
    vlan: Option<VlanId>,
    pings: Pings,
    counters: SharedMacCounters,
}

impl Inbox {
    /// Queues a frame if it is for the stack, and says whether it is for the adapter. One that is
    /// of use to neither goes to the adapter, which counts it.
    #[inline]
    fn sort(&mut self, frame: &[u8]) -> bool {
        let Some((ethernet, tag, packet)) = Ethernet::parse(frame) else { return true };
        let ether_type = tag.map_or(ethernet.ether_type, |tag| tag.ether_type);
        if is_roce(ether_type, packet)
            || self.vlan.is_some() && self.vlan != tag.and_then(VlanTag::id)
        {
            return true;
        }
        self.share(frame, kind(ether_type, packet))
    }

    fn share(&mut self, frame: &[u8], kind: Kind) -> bool {
        let is_also_adapters = match (kind, self.pings) {
            (Kind::Ping, Pings::Adapter) => return true,
            (Kind::Control, _) | (Kind::Ping, Pings::Both) => true,
            (Kind::Other, _) | (Kind::Ping, Pings::Stack) => false,
        };
        let tag_len = if self.vlan.is_some() { TAG_LEN } else { 0 };
        let parts = frame.split_at_checked(ADDRESSES_LEN);
        let count =
            match parts.and_then(|(start, rest)| self.queue.push(start, rest.get(tag_len..)?)) {
                Some(()) => &mut self.counters.queued,
                None => &mut self.counters.queue_full,
            };
        *count = count.wrapping_add(1);
        is_also_adapters
    }
}
