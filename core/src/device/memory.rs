//! Registering memory, and changing who can reach it.

#![allow(unsafe_code)]

use super::Device;
use super::state::RegionRecord;
use crate::buffer::{Backing, Region, Span};
use crate::error::ensure;
use crate::storage::Counted;
use crate::{
    Access, Buffer, Error, Exposed, Frozen, Memory, Mr, Pd, Provider, Refused, Result, Status,
    Token,
};

impl RegionRecord {
    /// Whether every token has been dropped.
    pub(super) fn is_orphan(&self) -> bool {
        self.region.as_ref().is_some_and(|region| region.owners() == 1)
    }

    /// Whether neither a token nor a peer can reach it.
    fn is_unreachable(&self) -> bool {
        let is_local = |region: &Counted<Region>| !region.access().intersects(Access::REMOTE);
        self.is_orphan() && self.region.as_ref().is_some_and(is_local)
    }
}

impl<P: Provider + ?Sized> Device<P> {
    /// Registers `memory` for the QPs of `pd`, with no access for peers.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is empty, and `InsufficientResources` if the device has as many
    /// regions as it can.
    pub fn register(
        &mut self,
        pd: Pd,
        memory: impl Into<Memory>,
    ) -> Result<Buffer, Refused<Memory>> {
        let mut backing = Some(Backing::Writable(memory.into()));
        self.register_backing(pd, &mut backing, Access::LOCAL_WRITE).map(Buffer).map_err(|error| {
            let memory = backing.and_then(Backing::into_memory);
            error.giving_back(memory.unwrap_or_else(|| Memory::from(&mut [])))
        })
    }

    /// Registers `len` zero bytes from the device's arena, aligned to 16.
    ///
    /// # Errors
    ///
    /// `NoMemory` if the arena has no room, and those of [`register`](Self::register).
    pub fn allocate(&mut self, pd: Pd, len: usize) -> Result<Buffer> {
        let memory = Memory::zeroed(self.arena, len).or_else(|_| {
            self.release_regions(RegionRecord::is_unreachable)?;
            Memory::zeroed(self.arena, len)
        })?;
        self.register(pd, memory).map_err(Refused::discard)
    }

    /// Registers constant bytes, such as those in flash. `access` is empty or `REMOTE_READ`.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` for any other access, and those of [`register`](Self::register).
    pub fn register_frozen(
        &mut self,
        pd: Pd,
        bytes: &'static [u8],
        access: Access,
    ) -> Result<Frozen> {
        ensure(Access::REMOTE_READ.contains(access), Status::InvalidParameter, "access")?;
        self.register_backing(pd, &mut Some(Backing::ReadOnly(bytes)), access).map(Frozen)
    }

    /// Lets peers reach a whole region as `access` says, under a new key.
    ///
    /// # Errors
    ///
    /// `Busy` if `buffer` is only a part of its region, and `InvalidParameter` if `access` allows
    /// peers nothing or has unknown bits.
    pub fn expose(&mut self, buffer: Buffer, access: Access) -> Result<Exposed, Refused<Buffer>> {
        let valid = access.intersects(Access::REMOTE) && Access::all().contains(access);
        let changed = ensure(valid, Status::InvalidParameter, "access")
            .and_then(|()| self.set_access(&buffer.0, access | Access::LOCAL_WRITE));
        match changed {
            Ok(()) => Ok(Exposed(buffer.0)),
            Err(error) => Err(error.giving_back(buffer)),
        }
    }

    /// Takes a region back from the peers. Their key stops working, even in mid-request.
    ///
    /// # Errors
    ///
    /// `Busy` while a clone of `exposed` exists, in a request or elsewhere.
    pub fn revoke(&mut self, exposed: Exposed) -> Result<Buffer, Refused<Exposed>> {
        match self.set_access(&exposed.0, Access::LOCAL_WRITE) {
            Ok(()) => Ok(Buffer(exposed.0)),
            Err(error) => Err(error.giving_back(exposed)),
        }
    }

    /// Freezes a whole region and lets peers read it, under a new key.
    ///
    /// # Errors
    ///
    /// `Busy` if `buffer` is only a part of its region.
    pub fn publish(&mut self, buffer: Buffer) -> Result<Frozen, Refused<Buffer>> {
        match self.set_access(&buffer.0, Access::REMOTE_READ) {
            Ok(()) => Ok(buffer.into()),
            Err(error) => Err(error.giving_back(buffer)),
        }
    }

    /// Makes frozen memory writable again, and takes it back from the peers if it was published.
    ///
    /// # Errors
    ///
    /// `Busy` while its region has any other token, and `AccessViolation` if it came from
    /// [`register_frozen`](Self::register_frozen).
    pub fn thaw(&mut self, frozen: Frozen) -> Result<Buffer, Refused<Frozen>> {
        let writable = matches!(frozen.0.region().backing, Backing::Writable(_));
        let changed = ensure(writable, Status::AccessViolation, "the memory is constant")
            .and_then(|()| self.set_access(&frozen.0, Access::LOCAL_WRITE));
        match changed {
            Ok(()) => Ok(Buffer(frozen.0)),
            Err(error) => Err(error.giving_back(frozen)),
        }
    }

    /// Ends a registration by its last token, and gives back all of its memory. Constant memory
    /// gives `None`.
    ///
    /// A local region whose tokens are all dropped goes by itself when its room is needed. One that
    /// peers can reach stays until its PD is destroyed.
    ///
    /// # Errors
    ///
    /// `Busy` while the region has any other token.
    pub fn deregister<T: Token>(&mut self, token: T) -> Result<Option<Memory>, Refused<T>> {
        let released = self.sole_token(token.span()).and_then(|mr| self.release_region(mr));
        let share = match released {
            Ok(share) => share,
            Err(error) => return Err(error.giving_back(token)),
        };
        drop(token);
        Ok(share.and_then(Counted::into_inner).and_then(|region| region.backing.into_memory()))
    }

    /// Takes `backing`, and leaves it there on failure.
    fn register_backing(
        &mut self,
        pd: Pd,
        backing: &mut Option<Backing>,
        access: Access,
    ) -> Result<Span> {
        let empty = Error::new(Status::InvalidParameter, "the memory is empty");
        let bytes =
            backing.as_ref().map(Backing::bytes).filter(|bytes| !bytes.is_empty()).ok_or(empty)?;
        self.make_room_for_region(pd)?;
        let mr = self.regions.insert(self.id, |mr| {
            let region = Region::new(mr, pd, backing.take().ok_or(empty)?);
            let region = Counted::new(self.arena, region).map_err(|refused| {
                let error = refused.error();
                *backing = Some(refused.into_inner().backing);
                error
            })?;
            // SAFETY: the table's share keeps the memory until it is deregistered. `access` lets
            // peers do no more than read, and then only frozen tokens are made.
            match unsafe { self.provider.register(mr, pd, bytes, access) } {
                Ok(keys) => region.registered(access, keys),
                Err(error) => {
                    *backing = region.into_inner().map(|region| region.backing);
                    return Err(error);
                }
            }
            Ok(RegionRecord { pd, region: Some(region) })
        })?;
        self.count_child(pd, 1);
        self.regions.get(mr)?.region.clone().map(Span::whole).ok_or(empty)
    }

    pub(super) fn make_room_for_region(&mut self, pd: Pd) -> Result<()> {
        self.ensure_open()?;
        self.pds.get(self.own(pd)?)?;
        if self.regions.is_full() {
            self.release_regions(RegionRecord::is_unreachable)?;
        }
        Ok(())
    }

    /// The region of `span`, if it is this device's and has no other token.
    fn sole_token(&self, span: &Span) -> Result<Mr> {
        let mr = self.own(span.region().mr)?;
        self.regions.get(mr)?;
        // The table holds one share and `span` the other.
        ensure(span.region().owners() == 2, Status::Busy, "the region has other tokens")?;
        Ok(mr)
    }

    fn set_access(&mut self, span: &Span, access: Access) -> Result<()> {
        let mr = self.sole_token(span)?;
        if access.intersects(Access::REMOTE) {
            self.ensure_open()?;
            ensure(span.is_whole(), Status::Busy, "the buffer is only a part of its region")?;
        }
        if access != span.region().access() {
            // SAFETY: the only token is the caller's, so no request uses the region and no slice
            // of it is lent. The caller turns it into the kind of token that suits `access`.
            let keys = unsafe { self.provider.reregister(mr, access) }?;
            span.region().registered(access, keys);
        }
        Ok(())
    }

    /// Deregisters a region that no request uses, and gives the table's share in it.
    pub(super) fn release_region(&mut self, mr: Mr) -> Result<Option<Counted<Region>>> {
        self.regions.get(mr)?;
        // SAFETY: no token is left that could be posted with its keys.
        unsafe { self.provider.deregister(mr) }?;
        let RegionRecord { pd, region } = self.regions.remove(mr)?;
        self.count_child(pd, -1);
        Ok(region)
    }

    pub(super) fn release_regions(&mut self, which: impl Fn(&RegionRecord) -> bool) -> Result<()> {
        let mut slot = 0;
        while let Some(mr) = self.regions.next_from(&mut slot, |_| true) {
            if self.regions.get(mr).is_ok_and(&which) {
                self.release_region(mr)?;
            }
        }
        Ok(())
    }
}
