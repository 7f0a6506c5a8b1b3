//! The pages that the firmware keeps its contexts in.
//!
//! It asks for more as objects are created, and offers them back as objects are destroyed. When it
//! has no room at all, a command that creates an object waits until the request is answered.

use std::collections::BTreeSet;

use bareverbs_hal::PAGE_SIZE;

use super::state::Card;
use crate::ifc::*;
use crate::parts::eq::Event;
use crate::parts::firmware::Stage;
use crate::parts::pages::{BOOT_PAGES, INIT_PAGES, Pages};
use crate::parts::refusal::{Outcome, Refusal, check, out_of_turn};
use crate::violation::Rule;

/// The pages that hold no objects. The rest of the init pages have room for the first 32.
const FIXED_PAGES: usize = BOOT_PAGES + INIT_PAGES - 8;
const OBJECTS_PER_PAGE: usize = 4;
/// It asks when it has fewer spare pages than `LOW`, and offers when it has more than `HIGH`; either
/// way, so as to have `USUAL`.
const LOW: usize = 3;
const USUAL: usize = 8;
const HIGH: usize = 16;

const CANNOT_GIVE: u32 = 0;
const GIVE: u32 = 1;
const TAKE: u32 = 2;

/// What the firmware keeps in a page.
fn contents(page: u64) -> Vec<u8> {
    (!page).to_be_bytes().repeat(PAGE_SIZE / 8)
}

fn signed(count: usize) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}

impl Card {
    fn pages_for(&self, objects: usize) -> usize {
        FIXED_PAGES + objects.div_ceil(OBJECTS_PER_PAGE)
    }

    /// How many pages it wants, or has too many if that is negative.
    fn shortfall(&self) -> i32 {
        let needed = self.pages_for(self.own.objects.len()) + self.pages.extra;
        if (needed + LOW..=needed + HIGH).contains(&self.pages.len()) {
            return 0;
        }
        signed(needed + USUAL) - signed(self.pages.len())
    }

    fn has_room(&self) -> bool {
        self.pages.len() >= self.pages_for(self.own.objects.len() + 1)
    }

    pub(super) fn awaits_pages(&self) -> bool {
        self.firmware.stage == Stage::Running && !self.has_room() && !self.pages.was_refused
    }

    /// Finds room for one more object, and looks at one of the pages as a card would at any time.
    pub(super) fn claim_room(&mut self) -> Outcome {
        if !self.has_room() {
            self.pages.was_refused = false;
            return Err(Refusal::blameless(status::NO_RESOURCES));
        }
        let Pages { held, cursor, .. } = &self.pages;
        if let Some(&page) = held.range(cursor + 1..).chain(held).next() {
            self.pages.cursor = page;
            self.inspect(page);
            self.bus().write(page, &contents(page));
        }
        Ok(())
    }

    fn inspect(&self, page: u64) {
        if self.bus().read_vec(page, PAGE_SIZE).is_some_and(|bytes| bytes != contents(page)) {
            self.report
                .note(Rule::Pages, format!("the firmware's page at {page:#x} was written to"));
        }
    }

    pub(crate) fn want_pages(&mut self, pages: i32) {
        self.pages.extra = self.pages.extra.saturating_add_signed(pages as isize);
        self.pages.was_refused = false;
        self.balance_pages();
    }

    /// Asks for pages or offers some, if it is time to and an EQ listens.
    pub(super) fn balance_pages(&mut self) {
        let (count, Pages { has_asked, was_refused, .. }) = (self.shortfall(), &self.pages);
        let is_due = !has_asked && (count < 0 || count > 0 && !was_refused) && self.is_alive();
        if is_due && !self.listeners(&Event::Pages(count)).is_empty() {
            self.raise(Event::Pages(count));
            self.pages.has_asked = true;
            *if count > 0 {
                &mut self.counts.page_requests
            } else {
                &mut self.counts.page_offers
            } += 1;
        }
    }

    pub(super) fn query_pages(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        check(!query_pages_in::FUNCTION_ID.is_set(input), "function_id")?;
        let up_to = |total: usize| signed(total.saturating_sub(self.pages.len()));
        let count = match (nop_in::OP_MOD.of(input), self.firmware.stage) {
            (1, Stage::Enabled | Stage::Booted) => up_to(BOOT_PAGES),
            (2, Stage::Booted) => up_to(BOOT_PAGES + INIT_PAGES),
            (3, Stage::Running) => self.shortfall(),
            (3, Stage::TornDown) => -signed(self.pages.len()),
            (1..=3, stage) => return Err(out_of_turn(format!("no such pages while {stage:?}"))),
            _ => return Err(Refusal::bad("op_mod")),
        };
        query_pages_out::NUM_PAGES.set(output, count.cast_unsigned());
        Ok(())
    }

    pub(super) fn manage_pages(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        check(!manage_pages_in::FUNCTION_ID.is_set(input), "function_id")?;
        let count: usize = manage_pages_in::INPUT_NUM_ENTRIES.get(input);
        match nop_in::OP_MOD.of(input) {
            CANNOT_GIVE => self.pages.was_refused = true,
            GIVE => {
                let listed = manage_pages_in::PAS.entries(input);
                self.adopt(listed.get(..count).ok_or_else(|| Refusal::bad("input_num_entries"))?)?;
            }
            TAKE => self.release(count, output)?,
            _ => return Err(Refusal::bad("op_mod")),
        }
        self.pages.has_asked = false;
        self.firmware.stage = match self.firmware.stage {
            Stage::Enabled | Stage::Booted if self.pages.len() < BOOT_PAGES => Stage::Enabled,
            Stage::Enabled => Stage::Booted,
            stage => stage,
        };
        Ok(())
    }

    fn adopt(&mut self, pages: &[u64]) -> Outcome {
        let mut new = BTreeSet::new();
        for &page in pages {
            if !page.is_multiple_of(PAGE_SIZE as u64)
                || self.pages.held.contains(&page)
                || !new.insert(page)
            {
                let why = format!("{page:#x} is not aligned, or is given twice");
                return Err(Refusal::new(status::BAD_PARAM, Rule::Pages, why));
            }
            self.bus().check(page, PAGE_SIZE, true).ok_or_else(Refusal::unmapped)?;
        }
        new.iter().for_each(|&page| _ = self.bus().write(page, &contents(page)));
        self.pages.held.append(&mut new);
        self.pages.was_refused = false;
        Ok(())
    }

    fn release(&mut self, count: usize, output: &mut [u8]) -> Outcome {
        if count > manage_pages_out::PAS.within(output).len() / 8 {
            return Err(Refusal::new(
                status::BAD_OUTPUT_LEN,
                Rule::Command,
                "no room for the pages",
            ));
        }
        let is_running = self.firmware.stage == Stage::Running;
        let kept = if is_running { self.pages_for(self.own.objects.len()) } else { 0 };
        let count = count.min(self.pages.len().saturating_sub(kept));
        manage_pages_out::OUTPUT_NUM_ENTRIES.set(output, count as u64);
        for at in 0..count {
            // Not in the order in which they came, nor in the reverse.
            let index = if at % 2 == 0 { self.pages.len() / 2 } else { 0 };
            let Some(&page) = self.pages.held.iter().nth(index) else { break };
            self.inspect(page);
            self.pages.held.remove(&page);
            put(manage_pages_out::PAS.within_mut(output), 8 * at, page.to_be_bytes());
        }
        Ok(())
    }
}
