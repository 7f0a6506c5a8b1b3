//! Registering memory, and changing who can reach it.

#![allow(unsafe_code)]

use core::mem::ManuallyDrop;

use super::Device;
use super::state::RegionRecord;
use crate::buffer::{Backing, Span};
use crate::error::ensure;
use crate::mapping::Mapping;
use crate::storage::Counted;
use crate::{
    Access, Buffer, Exposed, Frozen, Memory, Pd, Provider, Refused, RegionAttr, Result, Status,
    Token,
};

/// What [`Device::reregister`] changes about a region. All else stays.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RegionChange {
    pd: Option<Pd>,
    address: Option<u64>,
    access: Option<Access>,
}

impl RegionChange {
    /// A change of nothing but the keys.
    pub const fn new() -> Self {
        Self { pd: None, address: None, access: None }
    }

    /// Moves it to another protection domain.
    #[must_use]
    pub const fn with_pd(mut self, pd: Pd) -> Self {
        self.pd = Some(pd);
        self
    }

    /// Gives its first byte another address, as [`Device::register_at`] does.
    #[must_use]
    pub const fn with_address(mut self, address: u64) -> Self {
        self.address = Some(address);
        self
    }

    /// Changes what peers may do to an [`Exposed`] region, as [`Device::expose`] would set it.
    #[must_use]
    pub const fn with_access(mut self, access: Access) -> Self {
        self.access = Some(access);
        self
    }
}

/// The access of a region that is exposed for `access`.
fn exposing(access: Access) -> Result<Access> {
    let valid = access.intersects(Access::EXPOSING) && Access::all().contains(access);
    ensure(valid, Status::InvalidParameter, "access").map(|()| access | Access::LOCAL_WRITE)
}

/// Whether a region with this access has [`Exposed`] tokens. A published one lacks `LOCAL_WRITE`.
const fn is_exposed(access: Access) -> bool {
    access.intersects(Access::EXPOSING) && access.contains(Access::LOCAL_WRITE)
}

fn ensure_owned(span: &Span) -> Result<()> {
    let subject = "the memory is constant, or another region's";
    ensure(span.region().owns_memory(), Status::AccessViolation, subject)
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
        self.register_writable(pd, memory.into(), None)
    }

    /// Registers `memory` so that peers name its first byte `address`, and do not learn where it is.
    /// A card takes only an address with the same offset in its page as that byte has.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the addresses would wrap round, `NotSupported` on a card that Linux
    /// drives, and those of [`register`](Self::register).
    pub fn register_at(
        &mut self,
        pd: Pd,
        memory: impl Into<Memory>,
        address: u64,
    ) -> Result<Buffer, Refused<Memory>> {
        self.register_writable(pd, memory.into(), Some(address))
    }

    fn register_writable(
        &mut self,
        pd: Pd,
        memory: Memory,
        address: Option<u64>,
    ) -> Result<Buffer, Refused<Memory>> {
        let mut backing = Some(Backing::Writable(memory));
        // SAFETY: the memory is the region's alone, and no peer can reach it.
        let span = unsafe { self.add_span(pd, &mut backing, address, Access::LOCAL_WRITE) };
        span.map(Buffer).map_err(|error| {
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
        self.add_frozen(pd, Backing::ReadOnly(bytes), access)
    }

    /// Registers the active bytes of `frozen` as a second region, with keys of its own. The first
    /// region is `Busy` until the second is gone.
    ///
    /// # Errors
    ///
    /// As for [`register_frozen`](Self::register_frozen).
    pub fn share_frozen(&mut self, frozen: &Frozen, pd: Pd, access: Access) -> Result<Frozen> {
        self.add_frozen(pd, Backing::Shared(frozen.0.clone()), access)
    }

    fn add_frozen(&mut self, pd: Pd, backing: Backing, access: Access) -> Result<Frozen> {
        ensure(Access::REMOTE_READ.contains(access), Status::InvalidParameter, "access")?;
        // SAFETY: nobody writes the memory, and `access` lets nobody.
        unsafe { self.add_span(pd, &mut Some(backing), None, access) }.map(Frozen)
    }

    /// Registers the active bytes of `exposed` as a second region, with keys and access of its own.
    /// The first region may be another device's, and is `Busy` until the second is gone.
    ///
    /// # Errors
    ///
    /// Those of [`register`](Self::register) and [`expose`](Self::expose).
    pub fn share(&mut self, exposed: &Exposed, pd: Pd, access: Access) -> Result<Exposed> {
        let mut backing = Some(Backing::Shared(exposed.0.clone()));
        // SAFETY: the memory stays exposed for as long as the backing holds its token.
        unsafe { self.add_span(pd, &mut backing, None, exposing(access)?) }.map(Exposed)
    }

    /// How a token's region is registered.
    pub fn query_region(&self, token: &impl Token) -> Result<RegionAttr> {
        self.regions.get(self.own(token.span().region().mr)?).map(|record| record.attr)
    }

    /// Lets peers reach a whole region as `access` says, under a new key. With only `BIND_WINDOW`,
    /// they reach it through [windows](Self::bind_window) alone.
    ///
    /// # Errors
    ///
    /// `Busy` if `buffer` is only a part of its region, and `InvalidParameter` if `access` allows
    /// peers nothing or has unknown bits.
    pub fn expose(
        &mut self,
        mut buffer: Buffer,
        access: Access,
    ) -> Result<Exposed, Refused<Buffer>> {
        match exposing(access).and_then(|access| self.set_access(&mut buffer.0, access)) {
            Ok(()) => Ok(Exposed(buffer.0)),
            Err(error) => Err(error.giving_back(buffer)),
        }
    }

    /// Takes a region back from the peers. Their key stops working, even in mid-request.
    ///
    /// # Errors
    ///
    /// `Busy` while a clone of `exposed` exists, in a request or elsewhere, or a window is bound to
    /// it. `AccessViolation` if it came from [`share`](Self::share).
    pub fn revoke(&mut self, mut exposed: Exposed) -> Result<Buffer, Refused<Exposed>> {
        match self.make_local(&mut exposed.0) {
            Ok(()) => Ok(Buffer(exposed.0)),
            Err(error) => Err(error.giving_back(exposed)),
        }
    }

    /// Freezes a whole region and lets peers read it, under a new key.
    ///
    /// # Errors
    ///
    /// `Busy` if `buffer` is only a part of its region.
    pub fn publish(&mut self, mut buffer: Buffer) -> Result<Frozen, Refused<Buffer>> {
        match self.set_access(&mut buffer.0, Access::REMOTE_READ) {
            Ok(()) => Ok(buffer.into()),
            Err(error) => Err(error.giving_back(buffer)),
        }
    }

    /// Makes frozen memory writable again, and takes it back from the peers if it was published.
    ///
    /// # Errors
    ///
    /// `Busy` while its region has any other token, and `AccessViolation` if it came from
    /// [`register_frozen`](Self::register_frozen) or [`share_frozen`](Self::share_frozen).
    pub fn thaw(&mut self, mut frozen: Frozen) -> Result<Buffer, Refused<Frozen>> {
        match self.make_local(&mut frozen.0) {
            Ok(()) => Ok(Buffer(frozen.0)),
            Err(error) => Err(error.giving_back(frozen)),
        }
    }

    /// Registers a token's region anew, under new keys. If that fails, the region is as it was.
    ///
    /// # Errors
    ///
    /// `Busy` while the region has any other token or a window, `InvalidParameterMix` for a change to
    /// the access of a region that is not exposed, and those of [`register_at`](Self::register_at).
    pub fn reregister(&mut self, token: &mut impl Token, change: &RegionChange) -> Result<()> {
        self.ensure_open()?;
        let (mr, attr) = self.sole_token(token.span())?;
        let may_change = change.access.is_none() || is_exposed(attr.access());
        ensure(may_change, Status::InvalidParameterMix, "the region is not exposed")?;
        let access = change.access.map_or(Ok(attr.access()), exposing)?;
        let mapping = Mapping::region(mr).at(change.address.unwrap_or(attr.address()));
        // SAFETY: the only token is borrowed here, and the access still suits its kind.
        unsafe { self.change_region(mr, change.pd.unwrap_or(attr.pd()), &mapping, access) }
            .map(drop)
    }

    /// Puts other memory under a token's region, with new keys and its own address, and gives the old.
    /// The token then holds all of the new memory. If that fails, the region is as it was.
    ///
    /// # Errors
    ///
    /// `Busy` while the region has any other token or a window, `AccessViolation` if its memory is
    /// constant or shared, and `InvalidParameter` if `memory` is empty. After a `Timeout` the device
    /// may have `memory` too, so that is never freed and the refusal's is empty.
    pub fn replace_memory(
        &mut self,
        token: &mut impl Token,
        memory: impl Into<Memory>,
    ) -> Result<Memory, Refused<Memory>> {
        let mut backing = ManuallyDrop::new(Backing::Writable(memory.into()));
        // SAFETY: the span stays within a region of the same access, which owns its memory.
        let swapped = self.swap_backing(unsafe { token.span_mut() }, &mut backing);
        let is_free = !swapped.is_err_and(|error| error.status() == Status::Timeout);
        let memory = is_free.then(|| ManuallyDrop::into_inner(backing).into_memory()).flatten();
        let memory = memory.unwrap_or_else(|| Memory::from(&mut []));
        match swapped {
            Ok(()) => Ok(memory),
            Err(error) => Err(error.giving_back(memory)),
        }
    }

    fn swap_backing(&mut self, span: &mut Span, backing: &mut Backing) -> Result<()> {
        self.ensure_open()?;
        ensure_owned(span)?;
        ensure(!backing.bytes().is_empty(), Status::InvalidParameter, "the memory is empty")?;
        let (mr, attr) = self.sole_token(span)?;
        // SAFETY: the only token is borrowed here, and the region keeps the new memory from now on.
        unsafe {
            self.change_region(mr, attr.pd(), &backing.bytes().into(), attr.access())?;
            span.region().swap(backing);
            span.cover();
        }
        Ok(())
    }

    /// Ends a registration by its last token, and gives back all of its memory. Constant or shared
    /// memory gives `None`.
    ///
    /// A local region whose tokens are all dropped goes by itself when its room is needed. One that
    /// peers can reach stays until its PD is destroyed.
    ///
    /// # Errors
    ///
    /// `Busy` while the region has any other token, or a window.
    pub fn deregister<T: Token>(&mut self, token: T) -> Result<Option<Memory>, Refused<T>> {
        let released = self.sole_token(token.span()).and_then(|(mr, _)| self.release_region(mr));
        let share = match released {
            Ok(share) => share,
            Err(error) => return Err(error.giving_back(token)),
        };
        drop(token);
        let region = share.and_then(Counted::into_inner);
        Ok(region.and_then(|region| region.into_backing().into_memory()))
    }

    fn make_local(&mut self, span: &mut Span) -> Result<()> {
        ensure_owned(span).and_then(|()| self.set_access(span, Access::LOCAL_WRITE))
    }

    /// The caller turns `span` into the kind of token that suits `access`.
    fn set_access(&mut self, span: &mut Span, access: Access) -> Result<()> {
        let (mr, attr) = self.sole_token(span)?;
        if access.intersects(Access::EXPOSING) {
            self.ensure_open()?;
            ensure(span.is_whole(), Status::Busy, "the buffer is only a part of its region")?;
        }
        if access != attr.access() {
            // SAFETY: the only token is the caller's, so no request uses the region and no slice of
            // it is lent.
            unsafe { self.change_region(mr, attr.pd(), &Mapping::region(mr), access) }?;
        }
        Ok(())
    }
}
