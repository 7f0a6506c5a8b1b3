//! A card on a fabric, and its memory.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use bareverbs::Result;
use bareverbs_connectx_model::{Model, Options};
use bareverbs_hal::{BusAddr, Direction, Dma, Mapped};
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::meddler::{CAPACITY, QUEUES};
use crate::support::Side;

pub(super) type Card = Model<SimLink>;

pub(super) struct Bench {
    pub(super) fabric: Fabric,
    pub(super) card: Card,
    pub(super) dma: Ledger,
}

impl Bench {
    pub(super) fn new() -> Self {
        let fabric = Fabric::new(1);
        let card = Model::new(fabric.link(1500), Options::default());
        Self { dma: Ledger { card: card.clone(), pages: Arc::default() }, fabric, card }
    }

    pub(super) fn peer(&self) -> Side {
        Side::sized(self.fabric.node_with(&Config::new(CAPACITY), 1500).unwrap(), 64, QUEUES)
    }
}

/// A driver leaves its pages to a card that it cannot stop, and a campaign would soon run out of them.
impl Drop for Bench {
    fn drop(&mut self) {
        self.card.cancel_faults();
        self.card.reset();
        let left = self.dma.pages.lock().map(|mut pages| std::mem::take(&mut *pages));
        for pages in left.unwrap_or_default().into_values() {
            // SAFETY: the card has been reset, and each rig borrows the bench, so its driver has gone.
            unsafe { self.card.dma().free(pages) };
        }
        drop((self.card.take_commands(), self.card.take_violations()));
    }
}

/// The card's own `Dma`, with a list of the pages that are out.
#[derive(Clone)]
pub(super) struct Ledger {
    card: Card,
    pages: Arc<Mutex<BTreeMap<BusAddr, Mapped>>>,
}

// SAFETY: every call is passed on to the one card's `Dma`, which scatters no pages.
unsafe impl Dma for Ledger {
    fn allocate(&mut self, pages: usize) -> Result<Mapped> {
        let new = self.card.dma().allocate(pages)?;
        self.pages.lock().unwrap().insert(new.bus(), Mapped::new(new.memory(), new.bus()));
        Ok(new)
    }

    unsafe fn free(&mut self, pages: Mapped) {
        let known = self.pages.lock().unwrap().remove(&pages.bus());
        assert_eq!(known.map(|it| it.memory()), Some(pages.memory()), "these pages are not out");
        // SAFETY: the caller's duty is the same.
        unsafe { self.card.dma().free(pages) };
    }

    unsafe fn map(&mut self, memory: NonNull<[u8]>, direction: Direction) -> Result<Mapped> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.card.dma().map(memory, direction) }
    }

    unsafe fn unmap(&mut self, mapped: Mapped) {
        // SAFETY: the caller's duty is the same.
        unsafe { self.card.dma().unmap(mapped) };
    }
}
