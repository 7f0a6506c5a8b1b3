//! An SMP, as the InfiniBand specification lays it out (volume 1, section 14.2).

use zerocopy::network_endian::{U16, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Route;
use crate::mad::layout::{OTHER_CLASS, datagram, expect, message, padded, prefix};
use crate::mad::{Class, Header, MadStatus, Method, Payload};
use crate::{Lid, Result};

/// In the status of a directed SMP: it is on its way back.
const RETURNING: u16 = 1 << 15;

/// A subnet management packet. It is routed by LID, to a
/// [`MadAddress::subnet`](crate::MadAddress::subnet), unless it has a [route](Self::with_route).
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Smp {
    header: Header,
    m_key: U64,
    /// Where the directed part of its way starts and ends.
    route_lids: [U16; 2],
    reserved: [u8; 28],
    data: [u8; 64],
    route: [u8; 64],
    way_back: [u8; 64],
}

message!(Smp);

impl Smp {
    /// The version of both of its classes.
    pub const CLASS_VERSION: u8 = 1;

    /// A request to read an attribute. Each attribute says what its `modifier` is.
    pub fn get<A: Payload<Message = Self>>(modifier: u32) -> Self {
        let header = Header::new(Class::SUBNET, Self::CLASS_VERSION, Method::GET, A::ATTRIBUTE);
        Self { header: header.with_modifier(modifier), ..Self::new_zeroed() }
    }

    /// A request to write an attribute. Its response has the attribute as it is afterwards.
    pub fn set<A: Payload<Message = Self>>(modifier: u32, attribute: &A) -> Self {
        let get = Self::get::<A>(modifier);
        Self { header: get.header.with_method(Method::SET), data: padded(attribute), ..get }
    }

    /// The SMP that was received.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is short or of another class.
    pub fn of(message: &[u8]) -> Result<Self> {
        let smp: Self = zerocopy::transmute!(datagram(message)?);
        if smp.header.class().is_subnet() { Ok(smp) } else { Err(OTHER_CLASS) }
    }

    /// Has it follow `route`. It then goes from an agent of [`Class::SUBNET_DIRECTED`] to
    /// [`MadAddress::directed`](crate::MadAddress::directed).
    #[must_use]
    pub const fn with_route(mut self, route: &Route) -> Self {
        let header = self.header.with_class(Class::SUBNET_DIRECTED);
        self.header = header.with_class_specific(route.hops() as u16);
        self.route_lids = [U16::new(Lid::PERMISSIVE.get()); 2];
        self.route = route.field();
        self
    }

    /// Its route, unless it is routed by LID or counts more hops than there can be.
    pub fn route(&self) -> Option<Route> {
        let [_, hops] = self.header.class_specific().to_be_bytes();
        Route::from_field(self.route, hops).filter(|_| self.is_directed())
    }

    /// The key that a protected port asks of its manager.
    pub const fn m_key(&self) -> u64 {
        self.m_key.get()
    }

    /// Sets [`m_key`](Self::m_key).
    #[must_use]
    pub const fn with_m_key(mut self, key: u64) -> Self {
        self.m_key = U64::new(key);
        self
    }

    /// Its status, without the direction that a directed one has there.
    pub const fn status(&self) -> MadStatus {
        MadStatus::new(self.header.status().get() & !self.direction())
    }

    /// The attribute that it carries.
    ///
    /// # Errors
    ///
    /// | Error | Status of the MAD |
    /// |---|---|
    /// | `NotSupported` | A version, the method or the attribute is not supported. |
    /// | `RemoteInvalidRequest` | A field is not valid. |
    /// | `Busy`, `RemoteError` | The agent is busy; any other. |
    /// | `BadResponse` | Success, but it carries another attribute. |
    pub fn read<A: Payload<Message = Self>>(&self) -> Result<A> {
        expect::<A>(&self.header, self.status())?;
        prefix(&self.data)
    }

    /// The response to this request that carries `attribute`.
    #[must_use]
    pub fn response<A: Payload<Message = Self>>(&self, attribute: &A) -> Self {
        Self { data: padded(attribute), ..self.refusal(MadStatus::SUCCESS) }
    }

    /// The response to this request that has only a status.
    #[must_use]
    pub const fn refusal(&self, status: MadStatus) -> Self {
        self.with_header(self.header.response(MadStatus::new(status.get() | self.direction())))
    }

    /// Whether it is for the port that sends it.
    pub(crate) fn is_local(&self) -> bool {
        self.route() == Some(Route::LOCAL)
            && self.route_lids == [U16::new(Lid::PERMISSIVE.get()); 2]
    }

    const fn is_directed(&self) -> bool {
        matches!(self.header.class(), Class::SUBNET_DIRECTED)
    }

    const fn direction(&self) -> u16 {
        if self.is_directed() { RETURNING } else { 0 }
    }
}
