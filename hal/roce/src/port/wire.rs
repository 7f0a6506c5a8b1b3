//! Putting packets on a link, or on the loopback.

use bareverbs::Port;
use bareverbs_hal::wire::Udp;
use bareverbs_hal::{Link, LinkBusy, Resolution};

use super::{EthernetPort, Loopback, Ports, Route};
use crate::counters::{Counters, count};
use crate::wire::{Envelope, Form, Headers, Opcode, Prefix};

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
    port: &'a mut EthernetPort,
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
        let mac = match route.resolve(port) {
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
        Way::Open(Wire { route, carrier, port })
    }
}

impl<L: Link> Wire<'_, L> {
    /// Sends one packet, with `fill` writing its payload straight into the frame.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        counters: &mut Counters,
        headers: &Headers<'_>,
        payload_len: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), LinkBusy> {
        let (Self { route, carrier, port }, payload_len) = (self, payload_len as usize);
        let (is_ack, form) = (headers.bth.opcode == Opcode::ACK, headers.form(payload_len));
        let prefix = port.sent.prefix(is_ack, (route.serial, form), || carrier.prefix(route, form));
        let (len, icrc) = (prefix.frame_len(), port.icrc);
        // A link that lends the wrong length sends a frame that makes no sense, which is a lost one.
        let emit = |frame: &mut [u8]| _ = prefix.emit(frame, (headers, payload_len), icrc, fill);
        match carrier {
            Carrier::Link(link) => link.transmit(len, emit)?,
            Carrier::Loopback(loopback, link) => {
                let frame = loopback.draft(len).ok_or(LinkBusy)?;
                emit(frame);
                link.iter_mut().try_for_each(|link| copy_to(*link, frame))?;
                loopback.send(route.port, len);
            }
        }
        count(&mut counters.sent);
        port.tally.sent.count(len);
        Ok(())
    }
}

impl<L: Link> Carrier<'_, L> {
    #[inline(never)]
    fn prefix(&self, route: &Route, form: Form) -> Prefix {
        let fixed_port = match self {
            Self::Link(link) | Self::Loopback(_, Some(link)) => link.udp_source_port(),
            Self::Loopback(_, None) => None,
        };
        let envelope = route.envelope();
        let source_port = fixed_port.map_or(envelope.udp.source_port, Into::into);
        let envelope = Envelope { udp: &Udp { source_port, ..*envelope.udp }, ..envelope };
        // No MTU is too long for UDP.
        envelope.prefix(form).unwrap_or(Prefix::NONE)
    }
}

#[cold]
fn copy_to(link: &mut impl Link, frame: &[u8]) -> Result<(), LinkBusy> {
    link.transmit(frame.len(), |to| to.iter_mut().zip(frame).for_each(|(to, from)| *to = *from))
}
