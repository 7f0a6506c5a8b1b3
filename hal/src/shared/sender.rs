//! The link, and the stack's way onto it.

use bareverbs::provider::Block;
use zerocopy::IntoBytes;

use crate::wire::{Ethernet, VlanTag};
use crate::{Link, LinkBusy, MacAddr, VlanId};

/// Where a tag goes in a frame.
pub(super) const ADDRESSES_LEN: usize = 2 * size_of::<MacAddr>();
pub(super) const TAG_LEN: usize = size_of::<VlanTag>();

pub(crate) struct Sender<L> {
    pub(crate) link: L,
    vlan: Option<VlanId>,
    /// Room for the stack's longest frame. A stack that was promised room cannot be refused, so
    /// its frame waits here if the link turns out to be full.
    spare: Block<u8>,
    /// The length of the frame in `spare`, or 0 if there is none.
    held: usize,
}

impl<L: Link> Sender<L> {
    pub(super) const fn new(link: L, vlan: Option<VlanId>, spare: Block<u8>) -> Self {
        Self { link, vlan, spare, held: 0 }
    }

    /// The stack's longest frame.
    pub(crate) fn frame_len(&self) -> usize {
        self.spare.len()
    }

    pub(super) const fn holds_frame(&self) -> bool {
        self.held > 0
    }

    /// Sends the frame that waits, if one does. Says whether none is left.
    #[inline]
    pub(crate) fn catch_up(&mut self) -> bool {
        self.held == 0 || self.send_held()
    }

    #[cold]
    fn send_held(&mut self) -> bool {
        let frame = self.spare.get(..self.held).unwrap_or_default();
        if transmit(&mut self.link, self.vlan, frame.len(), |to| to.copy_from_slice(frame)).is_ok()
        {
            self.held = 0;
            self.link.flush();
        }
        self.held == 0
    }

    pub(super) fn transmit(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        if self.catch_up() { transmit(&mut self.link, self.vlan, len, fill) } else { Err(LinkBusy) }
    }

    /// Sends a frame now or later. [`catch_up`](Self::catch_up) has said that none waits.
    #[cfg(feature = "smoltcp-0-14")]
    pub(crate) fn send_or_hold<R>(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        let (mut unused, mut result) = (Some(fill), None);
        let sent = self.transmit(len, |to| result = unused.take().map(|fill| fill(to)));
        self.link.flush();
        match (result, unused) {
            (Some(result), _) => result,
            // The link is full, or has dropped the frame unseen.
            (None, Some(fill)) => {
                let room = self.spare.get_mut(..len).unwrap_or_default();
                self.held = if sent.is_err() { room.len() } else { 0 };
                fill(room)
            }
            (None, None) => unreachable!("taking `fill` sets the result"),
        }
    }
}

fn transmit(
    link: &mut impl Link,
    vlan: Option<VlanId>,
    len: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Result<(), LinkBusy> {
    if vlan.is_none() {
        return link.transmit(len, fill);
    }
    link.transmit(len.saturating_add(TAG_LEN), |frame| {
        // Written after a gap, only the addresses have to move to make room for the tag.
        fill(frame.get_mut(TAG_LEN..).unwrap_or_default());
        if let Some(start) = frame.first_chunk_mut::<{ ADDRESSES_LEN + TAG_LEN }>() {
            start.copy_within(TAG_LEN.., 0);
            let tag = [Ethernet::VLAN, VlanTag::new(vlan, 0, Ethernet::VLAN).control];
            start[ADDRESSES_LEN..].copy_from_slice(tag.as_bytes());
        }
    })
}
