//! The verbs objects, and all that differs between RC, UC, UD and a shared receive queue.

use bareverbs::{
    AddressVector, Buffer, Capacity, Cq, Destination, Device, Error, Frozen, Grh, Mtu, Pd, Port,
    Provider, Qkey, Qp, QpAttr, QpConfig, QpSizes, QpState, QpType, Refused, Request, Result, Srq,
    SrqAttr, Status,
};
use heapless::Vec;

use super::address::Address;
use super::{Options, Tool, message};

/// As many as `ibv_srq_pingpong` has by default.
const SRQ_QPS: u16 = 16;
pub(super) const MAX_QPS: usize = SRQ_QPS as usize;

/// The tools' default. Both ends of a connection must have the same.
const PATH_MTU: Mtu = Mtu::B1024;

/// A UD QP takes only datagrams that name its Q_Key. This is the one that `ibv_ud_pingpong` has.
const QKEY: Qkey = Qkey::new(0x1111_1111);

/// Room for one [`Player`](super::Player) of any tool, with messages of up to `size` bytes.
pub const fn capacity(size: u32) -> Capacity {
    let qps = SRQ_QPS as u32;
    // One to receive into for each QP, and one to send from.
    let buffers = qps + 1;
    Capacity::new()
        .with_qps(qps)
        .with_srqs(1)
        .with_address_handles(1)
        .with_queue_depth(qps)
        .with_cq_depth(2 * qps)
        .with_regions(buffers)
        .with_buffer_bytes(size.saturating_add(40).saturating_mul(buffers))
}

/// QPs that each have one send and one receive outstanding at most, and complete on one CQ.
#[derive(Debug)]
pub(super) struct Queues {
    qp_type: QpType,
    port: Port,
    pd: Pd,
    pub(super) cq: Cq,
    srq: Option<Srq>,
    qps: Vec<(Qp, Address), MAX_QPS>,
    /// Where a UD QP sends to, once the peer is known.
    destination: Option<Destination>,
    /// Frozen, so that every QP can be sending it at once.
    message: Frozen,
}

impl Queues {
    /// Creates QPs that are in `Init`, with their receives posted.
    pub(super) fn new<P: Provider + ?Sized>(
        device: &mut Device<P>,
        &Options { tool, gid, size, .. }: &Options,
    ) -> Result<Self> {
        let (qp_type, count) = match tool {
            Tool::Rc => (QpType::Rc, 1),
            Tool::Uc => (QpType::Uc, 1),
            Tool::Ud => (QpType::Ud, 1),
            Tool::Srq => (QpType::Rc, u32::from(SRQ_QPS)),
        };
        let own = device.addresses().find(|address| address.gid() == gid);
        let port = own.ok_or(Error::new(Status::InvalidAddress, "no port has the GID"))?.port();
        let port_attr = device.query_port(port)?;
        let fits_a_packet = port_attr.active_mtu().is_some_and(|mtu| size <= mtu.bytes() as usize);
        if size == 0 {
            return Err(Error::new(Status::InvalidParameter, "a message has at least one byte"));
        } else if qp_type.is_datagram() && !fits_a_packet {
            return Err(Error::new(Status::InvalidParameter, "a datagram is above the port's MTU"));
        }

        let (pd, cq) = (device.create_pd()?, device.create_cq(2 * count)?);
        let mut config = QpConfig::new(qp_type, pd, cq, QpSizes::new(1, 1));
        if tool == Tool::Srq {
            config = config.with_srq(device.create_srq(pd, &SrqAttr::new(count))?);
        }
        let mut buffer = device.allocate(pd, size)?;
        buffer.iter_mut().zip(message::bytes()).for_each(|(place, byte)| *place = byte);
        let (srq, qps, message) = (config.srq(), Vec::new(), Frozen::from(buffer));
        let mut queues = Self { qp_type, port, pd, cq, srq, qps, destination: None, message };

        let init = match qp_type {
            QpType::Ud => QpAttr::init(port).with_qkey(QKEY),
            _ => QpAttr::init(port),
        };
        for _ in 0..count {
            let qp = device.create_qp(&config)?;
            device.modify_qp(qp, &init.only_for(qp_type))?;
            let (lid, qpn, psn) = (port_attr.lid(), device.qpn(qp)?, device.random_psn());
            // There is room for the most QPs of any tool.
            let _ = queues.qps.push((qp, Address { lid, qpn, psn, gid }));
            let room = device.allocate(pd, queues.prefix_len() + size)?;
            queues.receive(device, qp, room)?;
        }
        Ok(queues)
    }

    pub(super) fn qps(&self) -> impl Iterator<Item = Qp> {
        self.qps.iter().map(|&(qp, _)| qp)
    }

    pub(super) fn address(&self, index: usize) -> Address {
        self.qps.get(index).map_or(Address::NONE, |&(_, address)| address)
    }

    /// Takes a QP to `Rts`, facing the peer's QP of the same index.
    pub(super) fn connect<P: Provider + ?Sized>(
        &mut self,
        device: &mut Device<P>,
        index: usize,
        peer: Address,
    ) -> Result<()> {
        let (qp, own) = match (self.qps.get(index), peer != Address::NONE) {
            (Some(&ours), true) => ours,
            (None, false) => return Ok(()),
            _ => return Err(Error::new(Status::BadResponse, "the peer has another number of QPs")),
        };
        let path = AddressVector::new(self.port, own.gid, peer.gid).with_destination_lid(peer.lid);
        let rtr = if self.qp_type.is_datagram() {
            // A UD QP has no peer. Each send names one, by an address handle and a QP number.
            let ah = device.create_ah(self.pd, &path)?;
            self.destination = Some(Destination::new(ah, peer.qpn, QKEY));
            QpAttr::to(QpState::Rtr)
        } else {
            QpAttr::ready_to_receive(path, PATH_MTU, peer.qpn, peer.psn)
        };
        // For UC and UD, `only_for` leaves out the timeouts, retries and reads.
        device.modify_qp(qp, &rtr.only_for(self.qp_type))?;
        device.modify_qp(qp, &QpAttr::ready_to_send(own.psn).only_for(self.qp_type))
    }

    pub(super) fn send<P: Provider + ?Sized>(&self, device: &mut Device<P>, qp: Qp) -> Result<()> {
        let request = match self.destination {
            Some(destination) => Request::send_to(self.message.clone(), destination),
            None => Request::send(self.message.clone()),
        };
        device.post_send(qp, request).map_err(Refused::discard)
    }

    /// Posts a receive for `qp`. In a shared queue, it goes to whichever QP needs one next.
    pub(super) fn receive<P: Provider + ?Sized>(
        &self,
        device: &mut Device<P>,
        qp: Qp,
        mut room: Buffer,
    ) -> Result<()> {
        room.fill(message::BLANK);
        match self.srq {
            Some(srq) => device.post_srq(srq, room, 0),
            None => device.post_recv(qp, room, 0),
        }
        .map_err(Refused::discard)
    }

    /// A datagram is received behind 40 bytes that hold its IP header, and its length counts them.
    pub(super) const fn prefix_len(&self) -> usize {
        if self.qp_type.is_datagram() { Grh::PREFIX_LEN } else { 0 }
    }

    /// Destroys everything, each object before those that it uses.
    pub(super) fn close<P: Provider + ?Sized>(self, device: &mut Device<P>) -> Result<()> {
        self.qps().try_for_each(|qp| device.destroy_qp(qp))?;
        // A QP's own receives come back flushed. Those in a shared queue outlive the QPs.
        while device.poll_cq(self.cq)?.is_some() {}
        if let Some(srq) = self.srq {
            drop(device.destroy_srq(srq)?);
        }
        if let Some(destination) = self.destination {
            device.destroy_ah(destination.ah())?;
        }
        device.destroy_cq(self.cq)?;
        // With their tokens dropped, the regions go with the PD.
        drop(self.message);
        device.destroy_pd(self.pd)
    }
}
