//! Putting packets on a link, or on the loopback.

use bareverbs::Port;
use bareverbs_hal::wire::Udp;
use bareverbs_hal::{Link, LinkBusy, Resolution};

use super::tally::Flow;
use super::{Loopback, Ports, Route};
use crate::counters::{Counters, count};
use crate::wire::{Envelope, Headers};

/// All that carries frames. It is apart from the rest of the adapter, since it lends them.
pub(crate) struct Cables<'a, L> {
    pub(crate) links: &'a mut [L],
    pub(crate) loopback: &'a mut Loopback,
}

/// Whether a route can be used now.
pub(crate) enum Way<'a, L> {
    Open(Wire<'a, L>),
    /// The neighbour is being asked for.
    Pending,
    /// There is no carrier, no route, or no answer from the neighbour.
    Closed,
}

/// A route, and what carries it.
pub(crate) struct Wire<'a, L> {
    route: &'a Route,
    carrier: Carrier<'a, L>,
    sent: &'a mut Flow,
}

enum Carrier<'a, L> {
    Link(&'a mut L),
    /// With a link too, for a group that has members on both sides.
    Loopback(&'a mut Loopback, Option<&'a mut L>),
}

impl<L: Link> Cables<'_, L> {
    #[inline]
    pub(crate) fn link(&mut self, port: Port) -> Option<&mut L> {
        self.links.get_mut(Ports::slot(port))
    }

    #[inline]
    pub(crate) fn way<'a>(&'a mut self, ports: &'a mut Ports, route: &'a mut Route) -> Way<'a, L> {
        let Ok(port) = ports.get_mut(route.port) else { return Way::Closed };
        let mut link = self.links.get_mut(Ports::slot(route.port)).filter(|_| port.carrier);
        // With no carrier, nobody would hear a question for a neighbour.
        if link.is_none()
            && port.interface.find(route.peer()).is_none()
            && !route.peer().is_multicast()
        {
            return Way::Closed;
        }
        let mac = match route.resolve(&mut port.interface) {
            Resolution::Known(mac) => mac,
            Resolution::Pending => return Way::Pending,
            _ => return Way::Closed,
        };
        // On a link with tenants, the port's own address may be another adapter's too.
        let is_local =
            route.is_local() && link.as_mut().is_none_or(|link| link.tenancy().is_none());
        let is_heard_here = is_local
            || mac.is_multicast() && port.interface.accepts(mac, route.hop().vlan(), route.peer());
        let carrier = match link.filter(|_| !is_local) {
            link if is_heard_here && self.loopback.exists() => {
                Carrier::Loopback(self.loopback, link)
            }
            Some(link) => Carrier::Link(link),
            None => return Way::Closed,
        };
        Way::Open(Wire { route, carrier, sent: &mut port.tally.sent })
    }
}

impl<L: Link> Wire<'_, L> {
    /// Sends one packet, with `fill` writing its payload straight into the frame.
    #[inline]
    pub(crate) fn send(
        &mut self,
        counters: &mut Counters,
        headers: &Headers<'_>,
        payload_len: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        let (envelope, payload_len) = (self.route.envelope(), payload_len as usize);
        let fixed_port = match &self.carrier {
            Carrier::Link(link) | Carrier::Loopback(_, Some(link)) => link.udp_source_port(),
            Carrier::Loopback(_, None) => None,
        };
        let source_port = fixed_port.map_or(envelope.udp.source_port, Into::into);
        let envelope = Envelope { udp: &Udp { source_port, ..*envelope.udp }, ..envelope };
        let len = envelope.frame_len(headers, payload_len);
        // A link that lends the wrong length sends a frame with no valid CRC, which is a lost one.
        let emit = |frame: &mut [u8]| _ = envelope.emit(frame, headers, payload_len, fill);
        match &mut self.carrier {
            Carrier::Link(link) => link.transmit(len, emit)?,
            Carrier::Loopback(loopback, link) => {
                let frame = loopback.draft(len).ok_or(LinkBusy)?;
                emit(frame);
                if let Some(link) = link {
                    link.transmit(len, |to| {
                        to.iter_mut().zip(frame).for_each(|(to, from)| *to = *from)
                    })?;
                }
                loopback.send(self.route.port, len);
            }
        }
        count(&mut counters.sent);
        self.sent.count(len);
        Ok(())
    }
}
