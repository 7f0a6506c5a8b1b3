//! The host memory that the firmware asks for, and gives back.

#![allow(unsafe_code)]

use core::cell::RefCell;
use core::time::Duration;

use bareverbs::{Error, Result, Status};
use bareverbs_hal::BusAddr;

use super::pool::{FirmwarePages, SPENT};
use super::{Bus, Card, CardEvent, List};
use crate::diagnostics::count;
use crate::ifc::{Fields, manage_pages_in, manage_pages_out, op, query_pages_in, query_pages_out};

/// How long the firmware may sit on its pages once it has been torn down.
const RECLAIM_LIMIT: Duration = Duration::from_secs(5);
/// The most pages that one command takes back.
const BATCH: usize = 256;
/// The most requests served at one time, so that a card cannot keep the driver to itself.
const BURST: usize = 4;

const CANNOT_GIVE: u8 = 0;
const GIVE: u8 = 1;
const TAKE: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Boot = 1,
    Init = 2,
}

impl Card {
    pub(crate) fn arm_page_requests(&mut self) {
        self.page_requests.iter_mut().for_each(|queue| queue.arm(&*self.bus));
    }

    pub(super) fn give_startup_pages(&mut self, stage: Stage) -> Result<()> {
        let mut input = query_pages_in::ZERO;
        input.set(query_pages_in::OP_MOD, stage as u8);
        let output = self.ask(op::QUERY_PAGES, &mut input, query_pages_out::ZERO)?;
        self.serve(output.number(query_pages_out::NUM_PAGES).cast_signed().max(0))
    }

    /// Says whether more may wait.
    pub(crate) fn serve_page_requests(&mut self) -> bool {
        for _ in 0..BURST {
            let Some(queue) = self.page_requests.as_mut().filter(|_| self.pages.is_some()) else {
                return false;
            };
            match queue.take(&*self.bus) {
                // A refusal is counted, and fails the command that needed the pages.
                Some(CardEvent::Pages(change)) => _ = self.serve(change),
                Some(_) => count(&mut self.counters.stray_reports),
                None => return false,
            }
        }
        true
    }

    /// Takes back all of the firmware's pages, which it may let go of only bit by bit.
    pub(super) fn reclaim_pages(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        let is_over = self.wait(RECLAIM_LIMIT, |card| {
            outcome = card.serve(i32::MIN);
            outcome.is_err() || card.counters.firmware_pages == 0
        })?;
        if is_over { outcome } else { Err(Error::new(Status::Timeout, "the card has kept pages")) }
    }

    /// Gives the firmware this many more pages, or takes some back.
    fn serve(&mut self, change: i32) -> Result<()> {
        let Some(mut pool) = self.pages.take() else { return Ok(()) };
        let pages = usize::try_from(change.unsigned_abs()).unwrap_or(usize::MAX);
        let outcome = match change {
            ..0 => self.take_back(&mut pool, pages),
            0 => Ok(()),
            1.. => self.give(&mut pool, pages),
        };
        pool.free_unused(self.bus.dma());
        self.counters.firmware_pages = pool.given() as u64;
        self.pages = Some(pool);
        outcome
    }

    /// One command answers the whole request. After a part, the firmware would ask for the rest again.
    fn give(&mut self, pool: &mut FirmwarePages, pages: usize) -> Result<()> {
        let outcome = pool.reserve(self.bus.dma(), pages).and_then(|()| {
            pool.offer(pages);
            let offered = RefCell::new(pool.offered());
            let entry = |_: &dyn Bus, _| offered.borrow_mut().next().map_or(0, BusAddr::get);
            let list = List { len: pages, entry: &entry };
            self.manage_pages(GIVE, pages, list, &mut { manage_pages_out::ZERO })
        });
        pool.end_offer(outcome.is_ok() || self.ensure_heard().is_err());
        if outcome.is_err() {
            count(&mut self.counters.refused_page_requests);
            self.manage_pages(CANNOT_GIVE, 0, List::EMPTY, &mut { manage_pages_out::ZERO })?;
        }
        outcome
    }

    fn take_back(&mut self, pool: &mut FirmwarePages, wanted: usize) -> Result<()> {
        const HEADER: usize = manage_pages_out::ZERO.len();
        let mut left = wanted.min(pool.given());
        while left > 0 {
            let (asked, mut room) = (left.min(BATCH), [0; HEADER + 8 * BATCH]);
            let output = room.get_mut(..asked.wrapping_mul(8).wrapping_add(HEADER)).ok_or(SPENT)?;
            self.manage_pages(TAKE, asked, List::EMPTY, output)?;
            let given = output.number(manage_pages_out::OUTPUT_NUM_ENTRIES) as usize;
            let (addresses, _) = output.get(HEADER..).unwrap_or_default().as_chunks();
            for &address in addresses.iter().take(given) {
                if !pool.put_back(BusAddr::new(u64::from_be_bytes(address))) {
                    count(&mut self.counters.stray_reports);
                }
            }
            left = if given == 0 { 0 } else { left.saturating_sub(given) };
        }
        Ok(())
    }

    fn manage_pages(
        &mut self,
        how: u8,
        pages: usize,
        list: List<'_>,
        output: &mut [u8],
    ) -> Result<()> {
        let mut input = manage_pages_in::ZERO;
        input
            .set(manage_pages_in::OP_MOD, how)
            .set(manage_pages_in::INPUT_NUM_ENTRIES, pages as u64);
        self.run_in(self.slots()?.pages, op::MANAGE_PAGES, (&mut input, list), output)
    }
}
