//! The way from a port to itself.

use bareverbs::provider::Block;
use bareverbs::{Arena, Mtu, Port, Result};

/// Room for every header that a frame can have, and for its ICRC.
const HEADER_ROOM: usize = 128;

/// One frame on its way back into the port that sent it. One is enough, since the adapter takes it in
/// before the next is made.
pub(crate) struct Loopback {
    room: Block<u8>,
    waiting: Option<(Port, usize)>,
}

impl Loopback {
    const fn len(mtu: Option<Mtu>) -> usize {
        match mtu {
            Some(mtu) => (mtu.bytes() as usize).saturating_add(HEADER_ROOM),
            None => 0,
        }
    }

    pub(crate) const fn bytes(mtu: Option<Mtu>) -> usize {
        Arena::bytes_for::<u8>(Self::len(mtu))
    }

    /// With no MTU it carries nothing.
    pub(crate) fn new(arena: Arena, mtu: Option<Mtu>) -> Result<Self> {
        Ok(Self { room: arena.block(Self::len(mtu), |_| 0)?, waiting: None })
    }

    pub(crate) fn exists(&self) -> bool {
        !self.room.is_empty()
    }

    #[inline]
    pub(crate) const fn is_full(&self) -> bool {
        self.waiting.is_some()
    }

    /// Lends room for a frame, unless one waits. It counts once it is [sent](Self::send).
    pub(super) fn draft(&mut self, len: usize) -> Option<&mut [u8]> {
        self.room.get_mut(..len).filter(|_| self.waiting.is_none())
    }

    pub(super) const fn send(&mut self, port: Port, len: usize) {
        self.waiting = Some((port, len));
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<(Port, &[u8])> {
        let (port, len) = self.waiting.take()?;
        Some((port, self.room.get(..len)?))
    }
}
