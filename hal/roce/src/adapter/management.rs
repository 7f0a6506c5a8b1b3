//! QP 1, as the device's connection manager uses it.

use bareverbs::mad::MAD_LEN;
use bareverbs::{AddressVector, Error, MadAddress, Psn, Qkey, Qpn, Result, Status};
use bareverbs_hal::Link;

use crate::counters::{Counters, Dropped};
use crate::port::{Cables, EthernetPort, Ports, Route, Way};
use crate::wire::{Bth, Deth, Headers, Opcode, Packet};

pub(super) struct Management {
    /// The datagram that waits to be taken. No frame is read while one does.
    pub(super) inbox: Option<(MadAddress, [u8; MAD_LEN])>,
    psn: Psn,
}

impl Management {
    pub(super) const fn new() -> Self {
        Self { inbox: None, psn: Psn::new(0) }
    }

    pub(super) fn send<L: Link>(
        &mut self,
        (cables, ports): (&mut Cables<'_, L>, &mut Ports),
        counters: &mut Counters,
        to: &MadAddress,
        mad: &[u8; MAD_LEN],
    ) -> Result<()> {
        let mut route = Route::new(ports, &to.path(), Qpn::GSI.get() ^ to.qpn().get())?;
        let (port, deth) = (route.port, Deth::new(to.qkey(), Qpn::GSI));
        let bth = Bth::new(
            Opcode::datagram(false),
            ports.pkey(port, to.pkey_index()),
            to.qpn(),
            self.psn,
        );
        let headers = Headers { deth: Some(&deth), ..Headers::new(bth) };
        let pending = Error::new(Status::Pending, "the link");
        let has_carrier = ports.get(port)?.carrier;
        match cables.way(ports, &mut route) {
            Way::Open(mut wire) => {
                wire.send(counters, &headers, 256, |to| to.copy_from_slice(mad))
                    .map_err(|_| pending)?;
            }
            Way::Pending => return Err(pending),
            // Lost, like any frame on a link that is down.
            Way::Closed if !has_carrier => return Ok(()),
            Way::Closed => {
                return Err(Error::new(
                    Status::HostUnreachable,
                    "no neighbour answers for the peer",
                ));
            }
        }
        self.psn = self.psn.after(1);
        cables.link(port).into_iter().for_each(Link::flush);
        Ok(())
    }

    #[cold]
    pub(super) fn receive(
        &mut self,
        port: &mut EthernetPort,
        packet: &Packet<'_>,
    ) -> Result<(), Dropped> {
        let pkey_index = port.partition_of(packet.bth.pkey()).ok_or(Dropped::BadPkey)?;
        let deth = packet.deth().ok_or(Dropped::BadOpcode)?;
        if deth.qkey() != Qkey::GSI {
            return Err(Dropped::BadQkey);
        }
        let mad = packet.payload.try_into().map_err(|_| Dropped::Malformed)?;
        let (ours, theirs) = (packet.envelope.ip.destination(), packet.envelope.ip.source());
        if theirs.is_multicast() {
            return Err(Dropped::Malformed);
        } else if let Ok(hop) = port.interface.route(ours, theirs) {
            // An answer that is sent only once cannot wait for the neighbour to be found.
            port.interface.observe(hop, packet.envelope.ethernet.source);
        }
        let path = AddressVector::new(port.number, ours.into(), theirs.into())
            .with_service_level(packet.envelope.tag.map_or(0, |tag| tag.priority()));
        let from = MadAddress::new(path).with_qpn(deth.source_qpn()).with_pkey_index(pkey_index);
        self.inbox = Some((from, mad));
        Ok(())
    }
}
