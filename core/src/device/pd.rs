//! Protection domains.

#![allow(unsafe_code)]

use super::Device;
use super::state::{PdRecord, RegionRecord};
use crate::error::ensure;
use crate::{Pd, PdConfig, Provider, Result, Status};

const IN_USE: &str = "the PD still has objects";

impl<P: Provider + ?Sized> Device<P> {
    /// Creates a protection domain.
    ///
    /// # Errors
    ///
    /// `InsufficientResources` if the device has as many as it can.
    pub fn create_pd(&mut self) -> Result<Pd> {
        self.create_pd_with(&PdConfig::new())
    }

    /// Creates a protection domain with a limit on its address handles, or for special QPs.
    ///
    /// # Errors
    ///
    /// As for [`create_pd`](Self::create_pd).
    pub fn create_pd_with(&mut self, config: &PdConfig) -> Result<Pd> {
        self.ensure_open()?;
        let record = PdRecord { config: *config, children: 0, address_handles: 0 };
        self.pds.insert(self.id, |pd| self.provider.create_pd(pd).map(|()| record))
    }

    /// Destroys a protection domain, and with it any of its regions whose tokens were all dropped.
    ///
    /// # Errors
    ///
    /// `Busy` if it has any other object.
    pub fn destroy_pd(&mut self, pd: Pd) -> Result<()> {
        let children = self.pd(pd)?.children as usize;
        if children > 0 {
            let is_here = |record: &RegionRecord| record.attr.pd() == pd;
            let regions = self.regions.iter().filter(|(_, record)| is_here(record)).count();
            ensure(regions == children, Status::Busy, IN_USE)?;
            // With no QP left, no peer can tell that these go even if the PD then stays.
            self.release_regions(|record| is_here(record) && record.is_orphan())?;
        }
        self.release_pd(pd)
    }

    pub(super) fn release_pd(&mut self, pd: Pd) -> Result<()> {
        ensure(self.pds.get(pd)?.children == 0, Status::Busy, IN_USE)?;
        // SAFETY: nothing is left in it.
        unsafe { self.provider.destroy_pd(pd) }?;
        self.pds.remove(pd).map(drop)
    }

    pub(super) fn pd(&self, pd: Pd) -> Result<&PdRecord> {
        self.pds.get(self.own(pd)?)
    }

    pub(super) fn count_child(&mut self, pd: Pd, change: i32) {
        if let Ok(record) = self.pds.get_mut(pd) {
            record.children = record.children.saturating_add_signed(change);
        }
    }
}
