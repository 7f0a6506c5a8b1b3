//! Plain Ethernet queues. The card resolves no address and answers no ping, so the driver does.

use bareverbs::provider::Block;
use bareverbs::{Arena, Result};
use bareverbs_hal::{Link, LinkBusy, MacAddr};

use super::channel::{Channel, DEPTH, Supplies};
use super::steering;
use crate::Config;
use crate::card::{Card, Doorbell, Kind, List, Number};
use crate::ifc::*;
use crate::memory::{Record, Span};
use crate::queues::{BLOCK, EthernetHeader, RecvQueue, SendQueue, UNIT};

/// Without the frame check sequence.
const SHORTEST_FRAME: usize = 60;
const CYCLIC: u8 = 1;
const READY: u8 = 1;
/// Each send has the Ethernet header in its entry.
const INLINE_L2: u8 = 1;

pub(super) struct Ethernet {
    pub(super) channel: Channel,
    /// A frame is read and built here, since DMA memory lends no slices.
    frame: Block<u8>,
    mtu: u16,
}

/// The queues as a [`Link`], for as long as their doorbell is at hand.
pub(super) struct EthernetLink<'a> {
    pub(super) queues: &'a mut Ethernet,
    pub(super) card: &'a dyn Doorbell,
    pub(super) mac: MacAddr,
    pub(super) is_up: bool,
}

/// Allocates a ring of `DEPTH` entries with its record, and describes both to the card.
fn ring(card: &mut Card, queue: &mut [u8], pd: Number, stride: u32) -> Result<[Span; 2]> {
    let len = DEPTH.saturating_mul(stride) as usize;
    let span = card.allocate_for_good(len.saturating_add(Record::BYTES))?;
    let (ring, record) = (span.part(0, len)?, span.part(len, Record::BYTES)?);
    queue
        .set(wq::WQ_TYPE, CYCLIC)
        .set(wq::PD, pd)
        .set(wq::DBR_ADDR, record.bus().get())
        .set(wq::LOG_WQ_STRIDE, stride.ilog2())
        .set(wq::LOG_WQ_SZ, DEPTH.ilog2());
    Ok([ring, record])
}

fn send_queue(card: &mut Card, arena: Arena, [pd, cq, domain]: [Number; 3]) -> Result<SendQueue> {
    let mut input = create_tis_in::ZERO;
    input.part_mut(create_tis_in::CTX).set(tisc::TRANSPORT_DOMAIN, domain);
    let interface = card.create(Kind::TIS, &mut input, List::EMPTY)?;
    card.keep(Kind::TIS, interface)?;

    let mut input = create_sq_in::ZERO;
    let context = input
        .part_mut(create_sq_in::CTX)
        .set(sqc::FLUSH_IN_ERROR_EN, true)
        .set(sqc::MIN_WQE_INLINE_MODE, if card.caps.takes_inline_mode { INLINE_L2 } else { 0 })
        .set(sqc::TS_FORMAT, card.caps.stamps_sqs)
        .set(sqc::CQN, cq)
        .set(sqc::TIS_LST_SZ, 1u8)
        .set(sqc::TIS_NUM_0, interface);
    let queue = context.part_mut(sqc::WQ).set(wq::UAR_PAGE, card.uar.number());
    let spans @ [entries, _] = ring(card, queue, pd, BLOCK)?;
    let mut queue = SendQueue::new(arena, DEPTH, spans, card.uar)?;
    let number = card.create_in(Kind::SQ, &mut input, entries)?;
    queue.set_number(card.keep(Kind::SQ, number)?);

    let mut input = modify_sq_in::ZERO;
    input.set(modify_sq_in::SQN, number).part_mut(modify_sq_in::CTX).set(sqc::STATE, READY);
    card.tell(op::MODIFY_SQ, &mut input).map(|()| queue)
}

fn recv_queue(card: &mut Card, arena: Arena, [pd, cq]: [Number; 2]) -> Result<(Number, RecvQueue)> {
    let mut input = create_rq_in::ZERO;
    let context = input
        .part_mut(create_rq_in::CTX)
        // Frames keep their VLAN tags.
        .set(rqc::VSD, true)
        .set(rqc::FLUSH_IN_ERROR_EN, true)
        .set(rqc::TS_FORMAT, card.caps.stamps_rqs)
        .set(rqc::CQN, cq);
    let spans @ [entries, _] = ring(card, context.part_mut(rqc::WQ), pd, UNIT)?;
    let queue = RecvQueue::new(arena, DEPTH, 1, spans)?;
    let number = card.create_in(Kind::RQ, &mut input, entries)?;
    card.keep(Kind::RQ, number)?;

    let mut input = modify_rq_in::ZERO;
    input.set(modify_rq_in::RQN, number).part_mut(modify_rq_in::CTX).set(rqc::STATE, READY);
    card.tell(op::MODIFY_RQ, &mut input).map(|()| (number, queue))
}

impl Ethernet {
    pub(super) const fn bytes(config: &Config) -> usize {
        Channel::BYTES.saturating_add(Arena::bytes_for::<u8>(config.frame_bytes() as usize))
    }

    pub(super) fn new(
        card: &mut Card,
        arena: Arena,
        config: &Config,
        pd: Number,
        events: Number,
    ) -> Result<Self> {
        let frame = arena.block(config.frame_bytes().into(), |_| 0)?;
        let supplies = Supplies::new(card, pd, events, frame.len())?;
        let domain = card.create_plain(Kind::TRANSPORT_DOMAIN)?;
        card.keep(Kind::TRANSPORT_DOMAIN, domain)?;
        let send = send_queue(card, arena, [pd, supplies.send_cq, domain])?;
        let (number, recv) = recv_queue(card, arena, [pd, supplies.alarm.number])?;
        let channel = Channel::new(supplies, send, recv)?;
        steering::send_all_to(card, number, domain)?;
        Ok(Self { channel, frame, mtu: config.link_mtu })
    }
}

impl Link for EthernetLink<'_> {
    fn mac(&self) -> MacAddr {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.queues.mtu.into()
    }

    fn carrier(&mut self) -> bool {
        self.is_up
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let Ethernet { channel, frame, .. } = self.queues;
        channel.receive(|_, received| {
            let frame = frame.get_mut(..received.len()).unwrap_or_default();
            received.read(0, frame);
            read(frame)
        })
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        let Ethernet { channel, frame, .. } = self.queues;
        if !channel.make_room() {
            return Err(LinkBusy);
        }
        let Some(frame) = frame.get_mut(..len.max(SHORTEST_FRAME)) else { return Ok(()) };
        frame.fill(0);
        fill(frame.get_mut(..len).unwrap_or_default());
        let Some((header, rest)) = frame.split_first_chunk() else { return Ok(()) };
        channel.send(self.card, &EthernetHeader::units(*header), rest).map_err(|_| LinkBusy)
    }
}
