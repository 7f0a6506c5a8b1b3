//! QP 1, over which the device runs its connection manager and its agents.

use bareverbs::mad::MAD_LEN;
use bareverbs::{
    AddressVector, Arena, Error, Grh, MadAddress, Port, Qkey, QpAttr, QpMask, QpSizes, QpState,
    Result, Status,
};

use super::channel::{BROKEN, Channel, DEPTH, Supplies};
use crate::card::{Card, Doorbell, Kind, Number};
use crate::ifc::{Fields, op, qp_2rst_in};
use crate::queues::{QpContext, Service, Shape, Vector};

pub(super) struct Management {
    pub(super) number: Number,
    pub(super) channel: Channel,
}

impl Management {
    pub(super) fn new(
        card: &mut Card,
        arena: Arena,
        frame_bytes: u16,
        pd: Number,
        events: Number,
    ) -> Result<Self> {
        // No peer's datagram is too long for a buffer, which would fail the QP.
        let longest = usize::from(frame_bytes).saturating_add(Grh::PREFIX_LEN);
        let supplies = Supplies::new(card, pd, events, longest)?;
        let shape = Shape::new(Service::General, QpSizes::new(DEPTH, DEPTH), false, &card.caps)?;
        let span = card.allocate_for_good(shape.dma_bytes())?;
        let (mut send, recv) = shape.queues(arena, span, card.uar)?;
        let parents = [pd, supplies.send_cq, supplies.alarm.number];
        let context = QpContext::create(card, Service::General, parents, (&shape, span), None, 0)?;
        send.set_number(card.keep(Kind::QP, context.number)?);
        card.at_shutdown(op::_2RST_QP, { qp_2rst_in::ZERO }.set(qp_2rst_in::QPN, context.number))?;

        let attr = QpAttr::ZERO.with_qkey(Qkey::GSI);
        for (from, to, mask) in [
            (QpState::Reset, QpState::Init, QpMask::QKEY),
            (QpState::Init, QpState::Rtr, QpMask::empty()),
            (QpState::Rtr, QpState::Rts, QpMask::empty()),
        ] {
            context.modify(card, from, (&attr.with_state(to), mask), None)?;
        }
        Ok(Self {
            number: context.number,
            channel: Channel::new(supplies, send, recv.ok_or(BROKEN)?)?,
        })
    }

    pub(super) fn send(
        &mut self,
        card: &dyn Doorbell,
        (to, vector): (&MadAddress, Vector),
        mad: &[u8; MAD_LEN],
    ) -> Result<()> {
        if !self.channel.make_room() {
            return Err(Error::new(Status::Pending, "QP 1 is full"));
        }
        self.channel.send(card, &vector.units_for(to.qpn(), to.qkey()), mad)
    }

    /// Takes the oldest datagram, and gives the way back to its sender if it is sound.
    #[inline]
    pub(super) fn receive(&mut self, mad: &mut [u8; MAD_LEN]) -> Option<Option<MadAddress>> {
        self.channel.receive(|cqe, received| {
            let mut prefix = [0; Grh::PREFIX_LEN];
            received.read(0, &mut prefix);
            received.read(prefix.len(), mad);
            let grh = Grh::from_prefix(&prefix).filter(|grh| !grh.source().is_multicast())?;
            let path = AddressVector::new(Port::FIRST, grh.destination(), grh.source());
            let from =
                MadAddress::new(path.with_service_level(cqe.priority())).with_qpn(cqe.source());
            (received.len() == Grh::PREFIX_LEN + MAD_LEN).then_some(from)
        })
    }
}
