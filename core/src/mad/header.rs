//! The 24 bytes that every MAD starts with.

use zerocopy::network_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Datagram;
use crate::types::number;
use crate::{Error, Result, Status};

number! {
    /// What a MAD is about, and so who gets it.
    Class(u8), "{:#04x}";
    /// What a MAD asks for. The top bit marks a response.
    Method(u8), "{:#04x}";
    /// Which of its class's structures a MAD carries.
    Attribute(u16), "{:#06x}";
    /// How a request went, as its response says.
    MadStatus(u16), "{:#06x}";
    /// The part of a transaction's number that its requester chooses.
    TransactionId(u32), "{:#010x}";
    /// A maker's 24-bit IEEE identifier.
    Oui(u32), "{:#08x}";
}

impl Class {
    /// Subnet management, routed by LID.
    pub const SUBNET: Self = Self(0x01);
    /// Subnet administration.
    pub const ADMINISTRATION: Self = Self(0x03);
    /// Performance management.
    pub const PERFORMANCE: Self = Self(0x04);
    /// Connection management.
    pub const CONNECTION: Self = Self(0x07);
    /// Subnet management, routed by a list of ports.
    pub const SUBNET_DIRECTED: Self = Self(0x81);

    /// Whether its MADs go between QPs 0.
    pub const fn is_subnet(self) -> bool {
        matches!(self, Self::SUBNET | Self::SUBNET_DIRECTED)
    }

    /// Whether it is one of the vendors' classes whose MADs name their maker: 0x30 to 0x4f.
    pub const fn has_oui(self) -> bool {
        matches!(self.0, 0x30..=0x4f)
    }

    /// If it has RMPP, how many bytes of headers come before a message's data. Every datagram of a
    /// long message repeats them.
    pub const fn rmpp_header_len(self) -> Option<usize> {
        match self.0 {
            0x03 => Some(56),
            0x06 | 0x10 | 0x12 => Some(64),
            0x30..=0x4f => Some(40),
            _ => None,
        }
    }
}

impl Method {
    /// Reads an attribute.
    pub const GET: Self = Self(0x01);
    /// Writes an attribute.
    pub const SET: Self = Self(0x02);
    /// Carries a message that has no response.
    pub const SEND: Self = Self(0x03);
    /// Tells a manager of an event.
    pub const TRAP: Self = Self(0x05);
    /// Tells a subscriber of an event.
    pub const REPORT: Self = Self(0x06);
    /// Answers a trap.
    pub const TRAP_REPRESS: Self = Self(0x07);
    /// Reads all the records of the subnet administrator's that match.
    pub const GET_TABLE: Self = Self(0x12);
    /// Removes a record of the subnet administrator's.
    pub const DELETE: Self = Self(0x15);
    /// Answers a get or a set.
    pub const GET_RESPONSE: Self = Self(0x81);

    /// Whether it answers a request.
    pub const fn is_response(self) -> bool {
        self.0 & 0x80 != 0 || matches!(self, Self::TRAP_REPRESS)
    }

    /// The method that answers it.
    #[must_use]
    pub const fn response(self) -> Self {
        match self {
            Self::SET => Self::GET_RESPONSE,
            Self::TRAP => Self::TRAP_REPRESS,
            _ => Self(self.0 | 0x80),
        }
    }

    /// The method of RMPP's packets that go the other way.
    pub(crate) const fn reversed(self) -> Self {
        Self(self.0 ^ 0x80)
    }
}

impl Attribute {
    /// What a class's agent on a port can do. Every class but subnet management has it.
    pub const CLASS_PORT_INFO: Self = Self(0x0001);
}

impl MadStatus {
    /// It was carried out.
    pub const SUCCESS: Self = Self(0);
    /// The agent had no time for it. It may be sent again.
    pub const BUSY: Self = Self(1);
    /// The base version, the class or its version is not supported.
    pub const BAD_VERSION: Self = Self(1 << 2);
    /// The method is not supported.
    pub const UNSUPPORTED_METHOD: Self = Self(2 << 2);
    /// The attribute is not supported, or not with that method.
    pub const UNSUPPORTED_ATTRIBUTE: Self = Self(3 << 2);
    /// The attribute or its modifier has a field that is not valid.
    pub const INVALID_FIELD: Self = Self(7 << 2);
}

/// The header of a MAD, as it is on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    base_version: u8,
    class: u8,
    class_version: u8,
    method: u8,
    status: U16,
    class_specific: U16,
    agent_tag: U32,
    transaction: U32,
    attribute: U16,
    reserved: U16,
    modifier: U32,
}

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident, $with:ident: $ty:ty, |$stored:ident| $load:expr, |$value:ident| $store:expr;)*) => {$(
        $(#[$doc])*
        pub const fn $name(&self) -> $ty {
            let $stored = self.$name;
            $load
        }

        #[doc = concat!("Sets [`", stringify!($name), "`](Self::", stringify!($name), ").")]
        #[must_use]
        pub const fn $with(mut self, $value: $ty) -> Self {
            self.$name = $store;
            self
        }
    )*};
}

impl Header {
    /// How many bytes it has.
    pub const LEN: usize = size_of::<Self>();
    /// The only base version there is on InfiniBand and RoCE.
    pub const BASE_VERSION: u8 = 1;

    /// The header of a request, whose transaction the device chooses.
    pub const fn new(
        class: Class,
        class_version: u8,
        method: Method,
        attribute: Attribute,
    ) -> Self {
        let zero: Self = zerocopy::transmute!([0u8; 24]);
        let header = zero.with_base_version(Self::BASE_VERSION).with_class(class);
        header.with_class_version(class_version).with_method(method).with_attribute(attribute)
    }

    /// The header at the start of a message.
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the message is shorter than that.
    pub fn of(message: &[u8]) -> Result<Self> {
        let short = Error::new(Status::InvalidParameter, "the MAD is shorter than its header");
        Self::read_from_prefix(message).map(|(header, _)| header).map_err(|_| short)
    }

    pub(crate) fn of_datagram(mad: &Datagram) -> Self {
        Self::of(mad).unwrap_or_else(|_| zerocopy::FromZeros::new_zeroed())
    }

    pub(crate) fn write(&self, mad: &mut Datagram) {
        mad.iter_mut().zip(self.as_bytes()).for_each(|(to, from)| *to = *from);
    }

    /// The header of the response to this request.
    #[must_use]
    pub const fn response(self, status: MadStatus) -> Self {
        self.with_method(self.method().response()).with_status(status)
    }

    fields! {
        /// The version of this header's layout.
        base_version, with_base_version: u8, |stored| stored, |value| value;
        /// Its class.
        class, with_class: Class, |stored| Class(stored), |value| value.0;
        /// The version of its class's messages.
        class_version, with_class_version: u8, |stored| stored, |value| value;
        /// What it asks for.
        method, with_method: Method, |stored| Method(stored), |value| value.0;
        /// In a response, how the request went. A directed-route MAD has its direction in the top bit.
        status, with_status: MadStatus, |stored| MadStatus(stored.get()), |value| U16::new(value.0);
        /// Two bytes that each class has its own use for.
        class_specific, with_class_specific: u16, |stored| stored.get(), |value| U16::new(value);
        /// The high half of the transaction's number, by which a response finds its agent. The device
        /// sets a request's, and a response must keep it.
        agent_tag, with_agent_tag: u32, |stored| stored.get(), |value| U32::new(value);
        /// The low half of the transaction's number. In a request, 0 has the device choose one.
        transaction, with_transaction: TransactionId, |stored| TransactionId(stored.get()), |value| U32::new(value.0);
        /// What it carries.
        attribute, with_attribute: Attribute, |stored| Attribute(stored.get()), |value| U16::new(value.0);
        /// Which instance of the attribute, such as which port's.
        modifier, with_modifier: u32, |stored| stored.get(), |value| U32::new(value);
    }

    /// Whether the two are of one transaction.
    pub(crate) fn is_with(&self, other: &Self) -> bool {
        (self.class, self.agent_tag, self.transaction)
            == (other.class, other.agent_tag, other.transaction)
    }
}

impl core::fmt::Debug for Header {
    fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(
            out,
            "class {} version {}, method {}, ",
            self.class(),
            self.class_version,
            self.method()
        )?;
        write!(out, "attribute {} modifier {:#x}, ", self.attribute(), self.modifier())?;
        write!(
            out,
            "status {}, transaction {:#010x}{:08x}",
            self.status(),
            self.agent_tag(),
            self.transaction.get()
        )
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Header {
    fn format(&self, out: defmt::Formatter<'_>) {
        defmt::write!(
            out,
            "Header({} {} {}: {})",
            self.class(),
            self.method(),
            self.attribute(),
            self.status()
        );
    }
}
