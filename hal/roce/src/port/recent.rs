//! The starts of the frames that a port has last sent and received, which the next ones usually repeat.
//!
//! Acknowledgements alternate with data, so each direction keeps one of either.

use bareverbs_hal::Icrc;

use crate::counters::Dropped;
use crate::wire::{Envelope, Form, Kind, Outline, Packet, Prefix};

/// Tells each resolution of a route from every other on its port.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RouteSerial(u64);

pub(super) struct Sent {
    prefixes: [((RouteSerial, Form), Prefix); 2],
    last_serial: RouteSerial,
}

impl Sent {
    pub(super) fn new() -> Self {
        Self { prefixes: [(Default::default(), Prefix::NONE); 2], last_serial: RouteSerial(0) }
    }

    pub(super) const fn new_serial(&mut self) -> RouteSerial {
        self.last_serial.0 = self.last_serial.0.wrapping_add(1);
        self.last_serial
    }

    /// The prefix for `key`, which `make` is asked for unless it is known.
    #[inline]
    pub(super) fn prefix(
        &mut self,
        is_ack: bool,
        key: (RouteSerial, Form),
        make: impl FnOnce() -> Prefix,
    ) -> &Prefix {
        let [data, ack] = &mut self.prefixes;
        let (known, prefix) = if is_ack { ack } else { data };
        if *known != key {
            (*known, *prefix) = (key, make());
        }
        prefix
    }
}

#[derive(Default)]
pub(crate) struct Received {
    data: Option<Outline>,
    ack: Option<Outline>,
}

impl Received {
    /// Checks a frame, and takes it apart. `is_ours` is not asked about addresses that it has accepted
    /// before, so replace this with a new one when the port loses any.
    #[inline]
    pub(super) fn parse<'a>(
        &mut self,
        frame: &'a [u8],
        icrc: Icrc,
        is_ours: impl FnOnce(&Envelope<'_>) -> bool,
    ) -> Result<Packet<'a>, Dropped> {
        let fresh;
        let outline = match (&self.data, &self.ack) {
            (Some(known), _) if known.fits(frame) => known.check(frame, icrc).map(|()| known)?,
            (_, Some(known)) if known.fits(frame) => known.check(frame, icrc).map(|()| known)?,
            _ => {
                fresh = self.learn(frame, icrc, is_ours)?;
                &fresh
            }
        };
        outline.packet(frame).ok_or(Dropped::Malformed)
    }

    #[inline(never)]
    fn learn(
        &mut self,
        frame: &[u8],
        icrc: Icrc,
        is_ours: impl FnOnce(&Envelope<'_>) -> bool,
    ) -> Result<Outline, Dropped> {
        let mut is_multicast = false;
        let outline = Outline::parse(frame, icrc, |envelope| {
            is_multicast = envelope.ip.is_multicast();
            is_ours(envelope)
        })?;
        // Groups come and go without the port being told.
        if !is_multicast {
            let place = if outline.kind() == Kind::Ack { &mut self.ack } else { &mut self.data };
            *place = Some(outline.clone());
        }
        Ok(outline)
    }
}
