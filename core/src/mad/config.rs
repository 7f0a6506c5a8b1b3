//! What an agent is registered with, and how long it waits.

use core::time::Duration;

use super::{Class, Method, Oui};
use crate::error::ensure;
use crate::{Result, Status};

/// A set of request methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Methods(u128);

impl Methods {
    /// No method.
    pub const NONE: Self = Self(0);

    /// From a bit for each method's number.
    pub const fn from_bits(bits: u128) -> Self {
        Self(bits)
    }

    /// A bit for each method's number.
    pub const fn bits(self) -> u128 {
        self.0
    }

    /// Adds a method. A response is no request, and adds nothing.
    #[must_use]
    pub const fn with(self, method: Method) -> Self {
        if method.is_response() { self } else { Self(self.0 | 1 << method.get()) }
    }

    /// Whether it has `method`.
    pub const fn contains(self, method: Method) -> bool {
        self.0 & Self::NONE.with(method).0 != 0
    }
}

/// What an agent is registered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AgentConfig {
    class: Class,
    class_version: u8,
    methods: Methods,
    oui: Option<Oui>,
    has_rmpp: bool,
    depth: u32,
    datagrams: u32,
}

impl AgentConfig {
    /// An agent that sends requests of this class and takes only their responses.
    pub const fn new(class: Class, class_version: u8) -> Self {
        let methods = Methods::NONE;
        Self {
            class,
            class_version,
            methods,
            oui: None,
            has_rmpp: false,
            depth: 16,
            datagrams: 256,
        }
    }

    /// Has it take the requests with these methods too. No other agent of its class and version may
    /// have any of them on its port.
    #[must_use]
    pub const fn with_methods(mut self, methods: Methods) -> Self {
        self.methods = methods;
        self
    }

    /// Names its maker, as an agent of a [class that has one](Class::has_oui) must. Each maker has
    /// the class's methods to itself.
    #[must_use]
    pub const fn with_oui(mut self, oui: Oui) -> Self {
        self.oui = Some(oui);
        self
    }

    /// Sets whether it can send and receive messages of several datagrams, in a
    /// [class that has RMPP](Class::rmpp_header_len).
    #[must_use]
    pub const fn with_rmpp(mut self, has_rmpp: bool) -> Self {
        self.has_rmpp = has_rmpp;
        self
    }

    /// Sets how many messages it can have on their way out, and how many that wait to be received; 16
    /// otherwise. The device lowers this to [`Capacity::mads`](crate::Capacity::mads).
    #[must_use]
    pub const fn with_depth(mut self, messages: u32) -> Self {
        self.depth = messages;
        self
    }

    /// Sets how many datagrams those messages can have in all, in each direction, if it has RMPP; 256
    /// otherwise. One carries about 200 bytes. The device lowers this to
    /// [`Capacity::mads`](crate::Capacity::mads).
    #[must_use]
    pub const fn with_datagrams(mut self, datagrams: u32) -> Self {
        self.datagrams = datagrams;
        self
    }

    /// Its class.
    pub const fn class(&self) -> Class {
        self.class
    }

    /// The version of that class whose requests it takes.
    pub const fn class_version(&self) -> u8 {
        self.class_version
    }

    /// The requests that it takes.
    pub const fn methods(&self) -> Methods {
        self.methods
    }

    /// Its maker.
    pub const fn oui(&self) -> Option<Oui> {
        self.oui
    }

    /// Whether it has RMPP.
    pub const fn has_rmpp(&self) -> bool {
        self.has_rmpp
    }

    /// How many messages it can have in each direction.
    pub const fn depth(&self) -> u32 {
        self.depth
    }

    /// How many datagrams it can have in each direction.
    pub const fn datagrams(&self) -> u32 {
        if self.has_rmpp && self.datagrams > self.depth { self.datagrams } else { self.depth }
    }

    /// Checks it, and lowers its sizes to `most`.
    pub(crate) fn within(self, most: u32) -> Result<Self> {
        ensure(self.class.get() != 0, Status::InvalidParameter, "class")?;
        ensure(self.depth > 0, Status::InvalidParameter, "depth")?;
        ensure(most > 0, Status::InsufficientResources, "max_mads")?;
        let is_oui = self.oui.is_none_or(|oui| (1..1 << 24).contains(&oui.get()));
        ensure(is_oui, Status::InvalidParameter, "oui")?;
        let subject = "exactly the classes 0x30 to 0x4f have an OUI";
        ensure(self.oui.is_some() == self.class.has_oui(), Status::InvalidParameterMix, subject)?;
        let may_have_rmpp = self.class.rmpp_header_len().is_some();
        ensure(
            may_have_rmpp || !self.has_rmpp,
            Status::InvalidParameterMix,
            "the class has no RMPP",
        )?;
        Ok(self.with_depth(self.depth.min(most)).with_datagrams(self.datagrams.min(most)))
    }

    /// Whether some request would be for both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        (self.class, self.class_version, self.oui) == (other.class, other.class_version, other.oui)
            && self.methods.0 & other.methods.0 != 0
    }
}

/// How long a message waits for its response, and for each acknowledgement if it is a long one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Patience {
    timeout: Duration,
    retries: u8,
}

impl Patience {
    /// Four tries, a second apart.
    pub const DEFAULT: Self = Self::new(Duration::from_secs(1), 3);
    /// No response is awaited, and one that comes is dropped. A long message's acknowledgements get
    /// [`DEFAULT`](Self::DEFAULT).
    pub const NONE: Self = Self::new(Duration::ZERO, 0);

    /// Waits for `timeout`, and then sends again up to `retries` times.
    pub const fn new(timeout: Duration, retries: u8) -> Self {
        Self { timeout, retries }
    }

    /// How long each try waits.
    pub const fn timeout(&self) -> Duration {
        self.timeout
    }

    /// How many tries follow the first.
    pub const fn retries(&self) -> u8 {
        self.retries
    }
}
