//! Protection domains.

#![allow(unsafe_code)]

use super::Device;
use super::state::{PdRecord, RegionRecord};
use crate::error::ensure;
use crate::{Pd, Provider, Result, Status};

const IN_USE: &str = "the PD still has QPs or memory regions";

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a protection domain.
    ///
    /// # Errors
    ///
    /// `InsufficientResources` if the device has as many as it can.
    pub fn create_pd(&mut self) -> Result<Pd> {
        self.ensure_open()?;
        self.pds
            .insert(self.id, |pd| self.provider.create_pd(pd).map(|()| PdRecord { children: 0 }))
    }

    /// Destroys a protection domain, and with it any of its regions whose tokens were all dropped.
    ///
    /// # Errors
    ///
    /// `Busy` if it has a QP, a raw region, or a region with a token.
    pub fn destroy_pd(&mut self, pd: Pd) -> Result<()> {
        let children = self.pds.get(self.own(pd)?)?.children as usize;
        let is_orphan = |record: &RegionRecord| record.pd == pd && record.is_orphan();
        if children > 0 {
            let orphans = self.regions.iter().filter(|(_, record)| is_orphan(record)).count();
            ensure(orphans == children, Status::Busy, IN_USE)?;
            self.release_regions(is_orphan)?;
        }
        self.release_pd(pd)
    }

    pub(super) fn release_pd(&mut self, pd: Pd) -> Result<()> {
        ensure(self.pds.get(pd)?.children == 0, Status::Busy, IN_USE)?;
        // SAFETY: nothing is left in it.
        unsafe { self.provider.destroy_pd(pd) }?;
        self.pds.remove(pd).map(drop)
    }

    pub(super) fn count_child(&mut self, pd: Pd, change: i32) {
        if let Ok(record) = self.pds.get_mut(pd) {
            record.children = record.children.saturating_add_signed(change);
        }
    }
}
