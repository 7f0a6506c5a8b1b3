//! The `Dma` of a driver that runs in the model's own process.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use bareverbs::{Error, Result, Status};
use bareverbs_hal::{BusAddr, Direction, Dma, Link, Mapped, PAGE_SIZE};

use crate::grants::{Grant, Usage};
use crate::model::{Machine, Model};
use crate::violation::Rule;

const NO_MEMORY: Error = Error::new(Status::NoMemory, "the model's IOMMU is at its limit");

/// A [`Dma`] that maps exactly the bytes that it is asked to, at bus addresses that it never uses
/// again. New pages hold junk. Taking back memory that the card still has a use for is a violation.
#[derive(Debug)]
pub struct Iommu<L>(pub(crate) Model<L>);

impl<L: Link> Model<L> {
    /// The memory that it can reach.
    pub fn dma(&self) -> Iommu<L> {
        Iommu(self.clone())
    }
}

impl<L: Link> Iommu<L> {
    /// What is allocated or mapped now, through any of the model's `Iommu`s.
    pub fn usage(&self) -> Usage {
        self.0.lock().grants.usage
    }

    /// Has `allocate` fail when it would take the pages in use beyond `pages`.
    pub fn limit_pages(&self, pages: usize) {
        self.0.lock().grants.limit.pages = pages;
    }

    /// Has `map` fail when there are `mappings` already.
    pub fn limit_mappings(&self, mappings: usize) {
        self.0.lock().grants.limit.mappings = mappings;
    }
}

impl<L> Machine<L> {
    /// # Safety
    ///
    /// `memory` stays valid for `direction` until it is revoked.
    unsafe fn grant(
        &mut self,
        memory: NonNull<[u8]>,
        direction: Direction,
        allocation: Option<Layout>,
    ) -> Mapped {
        let is_scattered = self.grants.scatters && allocation.is_none();
        let first = self.grants.next_address + (memory.addr().get() % PAGE_SIZE) as u64;
        let (mapped, mut offset, mut end) = (Mapped::new(memory, BusAddr::new(first)), 0, first);
        while offset < memory.len() {
            let (address, len) = run_at(&mapped, offset, is_scattered);
            // SAFETY: the run is part of `memory`, which the caller keeps valid.
            unsafe {
                let run = NonNull::slice_from_raw_parts(memory.cast::<u8>().add(offset), len);
                self.card.bus_mut().map(address.get(), run, direction);
            }
            (offset, end) = (offset + len, address.offset(len).get());
        }
        self.grants.next_address = (end + PAGE_SIZE as u64).next_multiple_of(PAGE_SIZE as u64);
        self.grants.by_address.insert(first, Grant { end, allocation, is_scattered });
        mapped
    }

    fn revoke(&mut self, mapped: &Mapped, is_allocation: bool) -> Option<Grant> {
        let (start, report) = (mapped.bus().get(), self.card.report.clone());
        let is_it = |grant: &Grant| grant.allocation.is_some() == is_allocation;
        if !self.grants.by_address.get(&start).is_some_and(is_it) {
            report.note(Rule::Dma, format!("{start:#x} came back, but was not given out that way"));
            return None;
        }
        let grant = self.grants.by_address.remove(&start)?;
        if let Some(user) = self.card.user_of(&(start..grant.end)) {
            report.note(Rule::InUse, format!("{start:#x} was unmapped while {user} has it"));
        }
        self.card.bus_mut().unmap(start..grant.end);
        Some(grant)
    }
}

/// Scattered pages have an unmapped one between each two.
fn run_at(mapped: &Mapped, offset: usize, is_scattered: bool) -> (BusAddr, usize) {
    let left = mapped.memory().len().saturating_sub(offset);
    if !is_scattered {
        return (mapped.bus().offset(offset), left);
    }
    let at = mapped.memory().addr().get() % PAGE_SIZE + offset;
    (mapped.bus().offset(offset + at / PAGE_SIZE * PAGE_SIZE), left.min(PAGE_SIZE - at % PAGE_SIZE))
}

// SAFETY: the card is this process, so it is coherent. Each grant has bus addresses of its own, at the
// same offsets in their pages, and allocated pages are freed only by `free`.
unsafe impl<L: Link + Send + 'static> Dma for Iommu<L> {
    fn allocate(&mut self, pages: usize) -> Result<Mapped> {
        let (mut machine, pages) = (self.0.lock(), pages.max(1));
        let total = machine.grants.usage.pages.checked_add(pages);
        let total = total.filter(|&total| total <= machine.grants.limit.pages).ok_or(NO_MEMORY)?;
        let len = pages.checked_mul(PAGE_SIZE).ok_or(NO_MEMORY)?;
        let layout = Layout::from_size_align(len, PAGE_SIZE).map_err(|_| NO_MEMORY)?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(NO_MEMORY)?;
        machine.grants.usage.pages = total;
        // SAFETY: the pages are new, and live until `free` has revoked them.
        unsafe {
            start.write_bytes(0xa5, len);
            Ok(machine.grant(
                NonNull::slice_from_raw_parts(start, len),
                Direction::Both,
                Some(layout),
            ))
        }
    }

    unsafe fn free(&mut self, pages: Mapped) {
        let mut machine = self.0.lock();
        if let Some(layout) = machine.revoke(&pages, true).and_then(|grant| grant.allocation) {
            machine.grants.usage.pages -= layout.size() / PAGE_SIZE;
            // SAFETY: `allocate` took them with this layout, and the card can no longer reach them.
            unsafe { alloc::dealloc(pages.memory().cast().as_ptr(), layout) };
        }
    }

    unsafe fn map(&mut self, memory: NonNull<[u8]>, direction: Direction) -> Result<Mapped> {
        let mut machine = self.0.lock();
        if machine.grants.usage.mappings >= machine.grants.limit.mappings {
            return Err(NO_MEMORY);
        } else if memory.is_empty() {
            machine.card.report.note(Rule::Dma, "no bytes were mapped");
            return Err(Error::new(Status::InvalidAddress, "memory"));
        }
        machine.grants.usage.mappings += 1;
        // SAFETY: the caller keeps it valid until `unmap`, which revokes it.
        Ok(unsafe { machine.grant(memory, direction, None) })
    }

    fn run_at(&self, mapped: &Mapped, offset: usize) -> (BusAddr, usize) {
        let machine = self.0.lock();
        let grant = machine.grants.by_address.get(&mapped.bus().get());
        run_at(mapped, offset, grant.is_some_and(|grant| grant.is_scattered))
    }

    unsafe fn unmap(&mut self, mapped: Mapped) {
        let mut machine = self.0.lock();
        if machine.revoke(&mapped, false).is_some() {
            machine.grants.usage.mappings -= 1;
        }
    }
}
