//! A performance MAD, as the InfiniBand specification lays it out (volume 1, section 16.1).

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::mad::layout::{OTHER_CLASS, datagram, expect, message, padded, prefix, structure};
use crate::mad::{Class, Header, MadStatus, Method, Payload};
use crate::{Gid, Lid, Pkey, Qkey, Qpn, Result};

/// A MAD of [`Class::PERFORMANCE`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct PerfMad {
    header: Header,
    reserved: [u8; 40],
    data: [u8; 192],
}

message!(PerfMad);

impl PerfMad {
    /// The version of its class.
    pub const CLASS_VERSION: u8 = 1;

    /// A request to read an attribute. Counters are those of the port that `which` names.
    pub fn get<A: Payload<Message = Self>>(which: &A) -> Self {
        let header =
            Header::new(Class::PERFORMANCE, Self::CLASS_VERSION, Method::GET, A::ATTRIBUTE);
        Self { header, reserved: [0; 40], data: padded(which) }
    }

    /// A request to write an attribute: for counters, to reset those that it selects.
    pub fn set<A: Payload<Message = Self>>(attribute: &A) -> Self {
        let get = Self::get(attribute);
        get.with_header(get.header.with_method(Method::SET))
    }

    /// The MAD that was received.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if it is short or of another class.
    pub fn of(message: &[u8]) -> Result<Self> {
        let mad: Self = zerocopy::transmute!(datagram(message)?);
        if mad.header.class() == Class::PERFORMANCE { Ok(mad) } else { Err(OTHER_CLASS) }
    }

    /// The attribute that it carries.
    ///
    /// # Errors
    ///
    /// Those of [`Smp::read`](crate::mad::smp::Smp::read).
    pub fn read<A: Payload<Message = Self>>(&self) -> Result<A> {
        expect::<A>(&self.header, self.header.status())?;
        prefix(&self.data)
    }

    /// The response to this request that carries `attribute`.
    #[must_use]
    pub fn response<A: Payload<Message = Self>>(&self, attribute: &A) -> Self {
        Self { header: self.header.response(MadStatus::SUCCESS), data: padded(attribute), ..*self }
    }
}

structure! {
    /// What a port's agent can do, and where it is if a response says that it has moved.
    pub struct ClassPortInfo[72] {
        /// The newest base version that it knows.
        base_version, with_base_version: u8, 0 + 8;
        /// The newest version of the class that it knows.
        class_version, with_class_version: u8, 8 + 8;
        /// What it can do. The high byte is the class's own.
        capabilities, with_capabilities: u16, 16 + 16;
        /// More of what it can do.
        more_capabilities, with_more_capabilities: u32, 32 + 27;
        /// The longest that it takes to answer: 4.096 µs × 2^this.
        response_time, with_response_time: u8, 59 + 5;
        /// The GID that it has moved to, or 0.
        redirect_gid, with_redirect_gid: Gid, 64 + 128;
        /// The service level that reaches it there.
        redirect_service_level, with_redirect_service_level: u8, 200 + 4;
        /// The LID that it has moved to, or 0.
        redirect_lid, with_redirect_lid: Lid, 224 + 16;
        /// Its partition there.
        redirect_pkey, with_redirect_pkey: Pkey, 240 + 16;
        /// Its QP there.
        redirect_qpn, with_redirect_qpn: Qpn, 264 + 24;
        /// That QP's Q_Key.
        redirect_qkey, with_redirect_qkey: Qkey, 288 + 32;
    }
}

impl ClassPortInfo {
    /// The capability of having all of the extended counters.
    const EXTENDED: u16 = 1 << 9;
    /// That of having those that do not tell unicast from multicast.
    pub(crate) const EXTENDED_TOTALS: u16 = 1 << 10;

    /// Whether it has [`ExtendedCounters`](super::ExtendedCounters), or at least their first four.
    pub const fn has_extended_counters(&self) -> bool {
        self.capabilities() & (Self::EXTENDED | Self::EXTENDED_TOTALS) != 0
    }
}
