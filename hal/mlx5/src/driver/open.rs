//! Opening a card, and letting go of it.

#![allow(unsafe_code)]

use core::cell::{RefCell, RefMut};
use core::fmt;
use core::mem::ManuallyDrop;

use bareverbs::{Arena, Device, Result};
use bareverbs_hal::{Dma, Hca, HostAddress, Random};
use embedded_hal::delay::DelayNs;

use super::state::{Driver, State, ring_counts};
use crate::Config;
use crate::card::{Board, Card};
use crate::queues::{Path, Rings};

/// Starts the card behind `hca`, and opens a device whose port has `address`. Its
/// [view](crate::ConnectXView::add_address) can add more.
///
/// The card's memory space and bus mastering must be on. `dma` gives pages to its firmware, which may
/// want tens of MiB, and to every ring. `delay` passes the time while a command runs.
///
/// First PSNs and the low byte of each key come from `seed`. Take it from a source of real
/// randomness, and a new one at every start. `arena` needs [`Config::arena_bytes`].
///
/// The link may come up only seconds later, with a `PortActive` event.
///
/// # Errors
///
/// | Status | Why |
/// |---|---|
/// | `DeviceRemoved` | The card reads as all ones. |
/// | `Timeout` | Its firmware did not start, or did not finish a command. |
/// | `NotSupported` | It is no ConnectX, its port is set to InfiniBand, or it lacks RoCEv2. |
/// | `NoMemory` | `dma`, `arena` or [`Config::with_firmware_bytes`] has too little. |
/// | `InvalidParameter` | A setting is out of its range, or no single host can have `address`. |
///
/// A command that the firmware refuses gives an error that names it.
pub fn open<H: Hca, M: Dma, D: DelayNs + 'static>(
    hca: H,
    dma: M,
    delay: D,
    address: impl Into<HostAddress>,
    seed: [u8; 16],
    config: &Config,
    arena: Arena,
) -> Result<Device<ConnectX<H, M, D>>> {
    config.check()?;
    let rings = Rings::new(arena, ring_counts(&config.capacity).map(|count| count as usize))?;
    let card = Card::new(Board { hca: hca.clone(), dma, delay }, config, arena)?;
    let mut owned = Owned { card, is_in_use: false };
    let state = start(&mut owned.card, address.into(), Random::new(seed), config, arena)?;
    let driver = ConnectX { path: Path { hca, rings }, state, owned: RefCell::new(owned) };
    Device::new(driver, &config.capacity, arena)
}

fn start(
    card: &mut Card,
    address: HostAddress,
    mut random: Random,
    config: &Config,
    arena: Arena,
) -> Result<State> {
    card.start(zerocopy::transmute!([(); 4].map(|()| random.next_u32())))?;
    let mut state = State::new(card, config, random, arena)?;
    state.port.add_address(card, address)?;
    Ok(state)
}

/// A card that is shut down when this is dropped.
struct Owned<H: Hca, M: Dma, D: DelayNs + 'static> {
    card: Card<Board<H, M, D>>,
    /// A lane may still reach the card and its memory, so both stay as they are.
    is_in_use: bool,
}

impl<H: Hca, M: Dma, D: DelayNs + 'static> Drop for Owned<H, M, D> {
    fn drop(&mut self) {
        let Self { card, is_in_use } = self;
        // SAFETY: the driver's rings go with it, and no lane has any.
        if !*is_in_use && unsafe { Card::shut_down(card) }.is_ok() {
            // SAFETY: nothing uses the board after this.
            unsafe { ManuallyDrop::drop(&mut card.bus) };
        }
    }
}

/// A ConnectX card: the provider of the device that [`open`] gives.
///
/// Dropping the device shuts the card down and frees its memory. One that does not answer keeps what it
/// has, and one with a lane that is still out is left running. In both cases the `Dma` is forgotten.
///
/// # Provider data
///
/// | Object | Words, from the first |
/// |---|---|
/// | device | the MAC address; the offset of the send doorbell in the BAR |
/// | PD, SRQ | the card's number for it |
/// | CQ | its number; the address of its ring; its entries, of 64 bytes each |
/// | QP | its number; the address and bytes of its send ring; the same for its receive ring; the address of its doorbell record |
/// | address handle | the 48 bytes that a datagram starts with, as six words in memory order |
pub struct ConnectX<H: Hca, M: Dma, D: DelayNs + 'static> {
    pub(super) path: Path<H>,
    pub(super) state: State,
    /// Queries take `&self`, and are commands too.
    owned: RefCell<Owned<H, M, D>>,
}

impl<H: Hca, M: Dma, D: DelayNs + 'static> ConnectX<H, M, D> {
    #[inline]
    pub(super) fn driver(&mut self) -> Driver<'_> {
        Driver {
            card: &mut self.owned.get_mut().card,
            rings: &mut self.path.rings,
            state: &mut self.state,
        }
    }

    /// No method calls another while it has this, so it is never lent twice.
    pub(super) fn card(&self) -> RefMut<'_, Card> {
        RefMut::map(self.owned.borrow_mut(), |owned| -> &mut Card { &mut owned.card })
    }
}

impl<H: Hca, M: Dma, D: DelayNs + 'static> Drop for ConnectX<H, M, D> {
    fn drop(&mut self) {
        self.owned.get_mut().is_in_use = self.state.lanes > 0;
    }
}

impl<H: Hca, M: Dma, D: DelayNs + 'static> fmt::Debug for ConnectX<H, M, D> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ConnectX").field("name", &self.state.name).finish_non_exhaustive()
    }
}
