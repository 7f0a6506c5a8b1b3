//! The port's addresses, and the way from them to a peer.

use bareverbs::mad::MAD_LEN;
use bareverbs::{AddressVector, Arena, Error, Instant, MadAddress, Mtu, Qpn, Result, Status};
use bareverbs_hal::{Hop, HostAddress, Interface, Link, Resolution};

use super::channel::{BROKEN, Channel, DEPTH};
use super::ethernet::{Ethernet, EthernetLink};
use super::management::Management;
use super::vport::{self, Identity};
use crate::Config;
use crate::card::{Card, Kind, Number};
use crate::diagnostics::count;
use crate::queues::Vector;

pub(crate) struct Port {
    pub(crate) identity: Identity,
    pub(crate) interface: Interface,
    pub(crate) mtu: Mtu,
    pub(crate) is_up: bool,
    ethernet: Ethernet,
    management: Management,
}

impl Port {
    /// The most that it takes of any of the card's limits.
    pub(crate) const OWN_OBJECTS: u32 = 4;

    pub(crate) const fn bytes(config: &Config) -> usize {
        config
            .interface
            .arena_bytes()
            .saturating_add(Ethernet::bytes(config))
            .saturating_add(Channel::BYTES)
    }

    pub(crate) fn new(
        card: &mut Card,
        arena: Arena,
        config: &Config,
        events: Number,
    ) -> Result<Self> {
        let identity = vport::identify(card)?;
        let interface = Interface::new(identity.mac, &config.interface, arena)?;
        let mtu = config.rdma_mtu().ok_or(Error::new(Status::InvalidParameter, "link_mtu"))?;
        vport::configure(card, identity.mac, config.frame_bytes())?;
        let pd = card.create_plain(Kind::PD)?;
        card.keep(Kind::PD, pd)?;
        let ethernet = Ethernet::new(card, arena, config, pd, events)?;
        let management = Management::new(card, arena, config.frame_bytes(), pd, events)?;
        vport::raise(card)?;
        Ok(Self { identity, interface, mtu, is_up: vport::is_up(card)?, ethernet, management })
    }

    /// Gives the address's index in the GID table.
    pub(crate) fn add_address(&mut self, card: &mut Card, address: HostAddress) -> Result<usize> {
        let index = self.interface.add_address(address)?;
        let added = if index < card.caps.addresses.min(u8::MAX.into()) {
            vport::set_address(card, index, &address, self.identity.mac)
        } else {
            Err(Error::new(Status::InsufficientResources, "the card's GID table is full"))
        };
        added.map(|()| index).inspect_err(|_| _ = self.interface.remove_address(address.ip()))
    }

    /// Follows an event that says that the link has changed.
    pub(crate) fn refresh(&mut self, card: &mut Card) {
        self.is_up = vport::is_up(card).unwrap_or(false);
        if self.is_up {
            self.interface.announce();
        }
    }

    /// A path as the card needs it, though with no MAC address yet.
    pub(crate) fn vector(&self, path: &AddressVector, flow: u32) -> Result<Vector> {
        let (source, destination) = (path.grh().source().ip(), path.grh().destination().ip());
        self.interface.route(source, destination)?;
        let is_it = |&index: &u8| {
            self.interface.address(index.into()).is_some_and(|own| own.ip() == source)
        };
        let index = (0..=u8::MAX)
            .find(is_it)
            .ok_or(Error::new(Status::InvalidAddress, "the path's source"))?;
        Ok(Vector::new(path, index, flow))
    }

    fn hop(&self, vector: &Vector) -> Option<Hop> {
        let source = self.interface.address(vector.source_index())?.ip();
        self.interface.route(source, vector.destination().ip()).ok()
    }

    /// Gives a path its MAC address, and asks for that if need be. Says whether there is no more
    /// to wait for: either it is known, or nobody has answered.
    pub(crate) fn settle(&mut self, vector: &mut Vector) -> bool {
        !self.ask(vector) || vector.has_mac()
    }

    /// Gives a path its MAC address, and asks for that if it is unknown or old. Says whether the
    /// interface has none, and waits for an answer.
    pub(crate) fn ask(&mut self, vector: &mut Vector) -> bool {
        let resolution = self.hop(vector).map(|hop| self.interface.resolve(hop));
        if let Some(Resolution::Known(mac)) = resolution {
            vector.set_mac(mac);
        }
        resolution == Some(Resolution::Pending)
    }

    /// Gives a path its MAC address if that is known, and asks nobody.
    pub(crate) fn update(&mut self, vector: &mut Vector) {
        if let Some(mac) = self.hop(vector).and_then(|hop| self.interface.lookup(hop)) {
            vector.set_mac(mac);
        }
    }

    pub(crate) fn send_mad(
        &mut self,
        card: &Card,
        to: &MadAddress,
        mad: &[u8; MAD_LEN],
    ) -> Result<()> {
        card.ensure_alive()?;
        let mut vector = self.vector(&to.path(), Qpn::GSI.get() ^ to.qpn().get())?;
        if !self.is_up {
            // Lost, like any frame on a link that is down.
            Ok(())
        } else if !self.settle(&mut vector) {
            Err(Error::new(Status::Pending, "the peer's MAC address"))
        } else if !vector.has_mac() {
            Err(Error::new(Status::HostUnreachable, "no neighbour answers for the peer"))
        } else {
            self.management.send(card.bus.doorbell(), (to, vector), mad)
        }
    }

    #[inline]
    pub(crate) fn recv_mad(
        &mut self,
        card: &mut Card,
        mad: &mut [u8; MAD_LEN],
    ) -> Option<MadAddress> {
        for _ in 0..DEPTH {
            match self.management.receive(mad)? {
                Some(from) => return Some(from),
                None => count(&mut card.counters.malformed_mads),
            }
        }
        None
    }

    /// Takes in a burst of frames, and answers them.
    pub(crate) fn receive(&mut self, card: &mut Card, now: Instant) {
        for _ in 0..DEPTH {
            let (link, interface) = self.link(card);
            match { link }.receive(|frame| interface.receive(frame)) {
                // The interface has room for few answers, so they go at once.
                Some(Ok(())) => _ = self.transmit(card, now),
                Some(Err(_)) => count(&mut card.counters.ignored_frames),
                None => break,
            }
        }
    }

    /// Sends what is due, and says when more will be.
    pub(crate) fn transmit(&mut self, card: &Card, now: Instant) -> Option<Instant> {
        let (mut link, interface) = self.link(card);
        interface.transmit(&mut link, now)
    }

    fn link<'a>(&'a mut self, card: &'a Card) -> (EthernetLink<'a>, &'a mut Interface) {
        let (card, mac, is_up) = (card.bus.doorbell(), self.identity.mac, self.is_up);
        (EthernetLink { queues: &mut self.ethernet, card, mac, is_up }, &mut self.interface)
    }

    /// Gives the card up if it has failed one of the port's queues. Otherwise says whether anything
    /// waits to be received.
    pub(crate) fn check(&mut self, card: &mut Card) -> Result<bool> {
        self.channels().into_iter().try_fold(false, |has_more, channel| {
            channel.make_room();
            if channel.is_broken {
                Err(card.fail(BROKEN))
            } else {
                Ok(has_more || channel.has_received())
            }
        })
    }

    fn channels(&mut self) -> [&mut Channel; 2] {
        [&mut self.ethernet.channel, &mut self.management.channel]
    }

    /// Asks for an event at the next frame or datagram, and says whether one waits already.
    pub(crate) fn arm(&mut self, card: &Card) -> bool {
        self.channels().map(|channel| channel.arm(card.bus.doorbell())).contains(&true)
    }

    /// Takes a completion event, and says whether it was for one of the port's own CQs.
    pub(crate) fn note_completion(&mut self, cq: Number) -> bool {
        let mut alarms = self.channels().map(|channel| &mut channel.supplies.alarm).into_iter();
        alarms.find(|alarm| alarm.number == cq).map(|alarm| alarm.note_event()).is_some()
    }

    pub(crate) fn has_cq(&self, cq: Number) -> bool {
        let supplies = [&self.ethernet.channel.supplies, &self.management.channel.supplies];
        supplies.iter().any(|own| own.send_cq == cq || own.alarm.number == cq)
    }

    pub(crate) fn has_qp(&self, qp: Number) -> bool {
        self.management.number == qp
    }
}
