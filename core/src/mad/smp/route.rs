//! Directed routes.

use core::fmt;
use core::str::FromStr;

use crate::{Error, Port, Result, Status};

/// The ports by which an SMP leaves each node on its way, the sender first. It needs no LIDs, so it
/// works before a subnet manager has run.
///
/// It is written as infiniband-diags writes it: `0` is the sender, and `0,1,3` is two hops away.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    /// As in an SMP: the first is not used. Those after the last hop are 0.
    ports: [u8; 64],
    hops: u8,
}

impl Route {
    /// No hops: the sender's own port.
    pub const LOCAL: Self = Self { ports: [0; 64], hops: 0 };
    /// The most hops that an SMP has room for.
    pub const MAX_HOPS: u8 = 63;

    /// One hop further, out of `port`; `None` if that would be too many.
    #[must_use]
    pub fn then(mut self, port: Port) -> Option<Self> {
        self.hops = self.hops.checked_add(1)?;
        *self.ports.get_mut(usize::from(self.hops))? = port.get();
        Some(self)
    }

    /// How many links it crosses.
    pub const fn hops(&self) -> u8 {
        self.hops
    }

    /// The port of each hop.
    pub fn ports(&self) -> impl Iterator<Item = Port> {
        self.ports.iter().skip(1).take(self.hops.into()).copied().map(Port::new)
    }

    pub(super) const fn field(&self) -> [u8; 64] {
        self.ports
    }

    pub(crate) fn from_field(field: [u8; 64], hops: u8) -> Option<Self> {
        let ports = field.get(1..=usize::from(hops))?;
        ports.iter().try_fold(Self::LOCAL, |route, &port| route.then(Port::new(port)))
    }
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bad = |subject| Error::new(Status::InvalidParameter, subject);
        let malformed = bad("a route is 0 and then ports from 1 to 254, such as 0,1,3");
        let mut parts = text.split(',');
        parts.next().filter(|&start| start == "0").ok_or(malformed)?;
        parts.try_fold(Self::LOCAL, |route, part| {
            let port =
                part.parse().ok().filter(|port| (1..=254).contains(port)).ok_or(malformed)?;
            route.then(Port::new(port)).ok_or(bad("a route has at most 63 hops"))
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("0")?;
        self.ports().try_for_each(|port| write!(out, ",{port}"))
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Route({self})")
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Route {
    fn format(&self, out: defmt::Formatter<'_>) {
        let ports = self.ports.get(..=usize::from(self.hops)).unwrap_or_default();
        defmt::write!(out, "Route({=[u8]})", ports);
    }
}
