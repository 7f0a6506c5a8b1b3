//! A running card with one of each object, and QPs on it.

use std::net::IpAddr;
use std::time::Duration;

use bareverbs::Gid;
use bareverbs_connectx_model::Options;
use bareverbs_connectx_model::ifc::*;
use bareverbs_hal::{Link, MacAddr, PAGE_SIZE};
use bareverbs_shim::sim::Fabric;

use crate::host::{Host, Pages, Ring, input, set, word};

pub(crate) const RC: u32 = 0;
pub(crate) const UD: u32 = 2;
pub(crate) const SEND: u8 = 0x0a;
pub(crate) const QKEY: u32 = 0x1234;
/// In `take_cqes`: a send and a receive that succeeded.
pub(crate) const SENT: u8 = 0x80;
pub(crate) const RECEIVED: u8 = 0x82;

/// Where a doorbell record is in a queue's pages, and where a QP's send ring starts.
pub(crate) const RECORD: usize = PAGE_SIZE;
const SENDS: usize = 1024;

pub(crate) struct Node {
    pub(crate) host: Host,
    pub(crate) uar: u32,
    pub(crate) pd: u32,
    pub(crate) eq: Ring,
    pub(crate) cq: Ring,
    pub(crate) data: Pages,
    /// For all of `data`, at its bus addresses, with every right.
    pub(crate) key: u32,
    pub(crate) ip: IpAddr,
    pub(crate) mac: MacAddr,
}

pub(crate) struct Qp {
    pub(crate) number: u32,
    pub(crate) pages: Pages,
    sent: u16,
    received: u16,
}

/// A data segment.
pub(crate) fn segment(len: u32, key: u32, address: u64) -> Vec<u8> {
    [&len.to_be_bytes()[..], &key.to_be_bytes(), &address.to_be_bytes()].concat()
}

/// Runs the nodes' wires for a virtual second.
pub(crate) fn run(fabric: &Fabric, nodes: &[&Node]) {
    let end = fabric.now().after(Duration::from_secs(1));
    while fabric.now() < end {
        let due = nodes.iter().filter_map(|node| node.host.model.poll(fabric.now())).min();
        fabric.advance(due.map_or(end, |due| due.min(end)));
    }
    nodes.iter().for_each(|node| _ = node.host.model.poll(fabric.now()));
}

impl Node {
    pub(crate) fn new(fabric: &Fabric) -> Self {
        Self::with(fabric, Options::default())
    }

    pub(crate) fn with(fabric: &Fabric, options: Options) -> Self {
        let mut host = Host::running(fabric, options);
        let (uar, pd) =
            (host.allocate(opcode::ALLOC_UAR).unwrap(), host.allocate(opcode::ALLOC_PD).unwrap());
        let (ip, mac) = host.model.with_link(|link| (link.ip(), link.mac()));
        let (eq, data, cq) = (host.eq(uar), host.pages(2), Ring::new(0, host.pages(1)));
        let mut node = Self { host, uar, pd, eq, cq, data, key: 0, ip, mac };
        node.cq = node.create_cq(6);
        node.key = node.create_key(pd, node.data.bus(0), &[mkc::LW, mkc::RR, mkc::RW, mkc::A]);
        node.set_vport(modify_nic_vport_field_select::ROCE_EN, nic_vport_context::ROCE_EN);
        node.set_address(ip, None);
        let fields = [(access_register_in::REGISTER_ID, 0x5006)];
        let mut raise = input(opcode::ACCESS_REG, &access_register_in::LAYOUT, &fields, &[0; 2]);
        let fields = [(paos_reg::LOCAL_PORT, 1), (paos_reg::ADMIN_STATUS, 1), (paos_reg::ASE, 1)];
        set(access_register_in::REGISTER_DATA.within_mut(&mut raise), &fields);
        node.host.run(&raise).unwrap();
        assert_eq!(node.eq.events(), [0x09]);
        node
    }

    pub(crate) fn set_vport(&mut self, select: Field, field: Field) {
        use modify_nic_vport_context_in::*;
        let mut command = input(opcode::MODIFY_NIC_VPORT_CONTEXT, &LAYOUT, &[], &[]);
        select.set(FIELD_SELECT.within_mut(&mut command), true);
        field.set(NIC_VPORT_CONTEXT.within_mut(&mut command), true);
        self.host.run(&command).unwrap();
    }

    pub(crate) fn set_address(&mut self, ip: IpAddr, vlan: Option<u32>) {
        use roce_addr_layout::*;
        let mut command = input(opcode::SET_ROCE_ADDRESS, &set_roce_address_in::LAYOUT, &[], &[]);
        let entry = set_roce_address_in::ROCE_ADDRESS.within_mut(&mut command);
        SOURCE_L3_ADDRESS.set(entry, u128::from_be_bytes(Gid::from(ip).octets()));
        SOURCE_MAC_47_32.within_mut(entry)[..6].copy_from_slice(&self.mac.octets());
        set(entry, &[(ROCE_VERSION, 2), (ROCE_L3_TYPE, ip.is_ipv6().into())]);
        set(entry, &[(VLAN_VALID, vlan.is_some().into()), (VLAN_ID, vlan.unwrap_or(0))]);
        self.host.run(&command).unwrap();
        self.ip = ip;
    }

    pub(crate) fn create_cq(&mut self, log_len: u32) -> Ring {
        let pages = self.host.pages(2);
        let mut command = input(opcode::CREATE_CQ, &create_cq_in::LAYOUT, &[], &[pages.bus(0)]);
        let context = create_cq_in::CQ_CONTEXT.within_mut(&mut command);
        set(context, &[(cqc::LOG_CQ_SIZE, log_len), (cqc::UAR_PAGE, self.uar)]);
        cqc::C_EQN_OR_APU_ELEMENT.set(context, self.eq.number);
        cqc::DBR_ADDR.set(context, pages.bus(RECORD));
        Ring::new(self.host.create(&command).unwrap(), pages)
    }

    /// A key for the two pages at `bus`, by a list of pages.
    pub(crate) fn create_key(&mut self, pd: u32, bus: u64, rights: &[Field]) -> u32 {
        let (fields, page) =
            ([(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE, 1)], bus & !0xfff);
        let mut command =
            input(opcode::CREATE_MKEY, &create_mkey_in::LAYOUT, &fields, &[page, page + 0x1000]);
        let context = create_mkey_in::MEMORY_KEY_MKEY_ENTRY.within_mut(&mut command);
        set(
            context,
            &[(mkc::ACCESS_MODE_1_0, 1), (mkc::LR, 1), (mkc::QPN, 0xff_ffff), (mkc::PD, pd)],
        );
        set(context, &[(mkc::MKEY_7_0, 0x42), (mkc::LEN, 0x2000), (mkc::LOG_PAGE_SIZE, 12)]);
        mkc::TRANSLATIONS_OCTWORD_SIZE.set(context, 1u8);
        mkc::START_ADDR.set(context, page);
        rights.iter().for_each(|right| right.set(context, true));
        self.host.create(&command).unwrap() << 8 | 0x42
    }

    /// It has 16 receives of 64 bytes, and 16 blocks for sends. `changes` come last.
    pub(crate) fn create_qp(&mut self, service: u32, changes: &[(Field, u32)]) -> Result<Qp, u8> {
        use qpc::*;
        let pages = self.host.pages(2);
        let mut command = input(opcode::CREATE_QP, &create_qp_in::LAYOUT, &[], &[pages.bus(0)]);
        let context = create_qp_in::QPC.within_mut(&mut command);
        set(context, &[(ST, service), (PM_STATE, 3), (PD, self.pd), (UAR_PAGE, self.uar)]);
        set(context, &[(LOG_RQ_SIZE, 4), (LOG_RQ_STRIDE, 2), (LOG_SQ_SIZE, 4)]);
        set(context, &[(CQN_SND, self.cq.number), (CQN_RCV, self.cq.number)]);
        DBR_ADDR.set(context, pages.bus(RECORD));
        set(context, changes);
        self.host.create(&command).map(|number| Qp { number, pages, sent: 0, received: 0 })
    }

    /// Gives a transition a whole context, for a path to `peer`. `changes` come last.
    pub(crate) fn modify(
        &mut self,
        opcode: u16,
        qp: &Qp,
        (ip, mac, peer): (IpAddr, MacAddr, u32),
        changes: &[(Field, u32)],
    ) -> Result<(), u8> {
        use qpc::*;
        let mut command =
            input(opcode, &rst2init_qp_in::LAYOUT, &[(rst2init_qp_in::QPN, qp.number)], &[]);
        let context = rst2init_qp_in::QPC.within_mut(&mut command);
        set(
            context,
            &[(MTU, 3), (LOG_MSG_MAX, 30), (REMOTE_QPN, peer), (Q_KEY, QKEY), (MIN_RNR_NAK, 1)],
        );
        set(context, &[(RRE, 1), (RWE, 1), (RAE, 1), (ATOMIC_MODE, 1), (RETRY_COUNT, 2)]);
        set(context, changes);
        let path = PRIMARY_ADDRESS_PATH.within_mut(context);
        set(
            path,
            &[
                (ads::VHCA_PORT_NUM, 1),
                (ads::UDP_SPORT, 0xc123),
                (ads::HOP_LIMIT, 64),
                (ads::ACK_TIMEOUT, 8),
            ],
        );
        ads::RGID_RIP.set(path, u128::from_be_bytes(Gid::from(ip).octets()));
        ads::RMAC_47_32.within_mut(path)[..6].copy_from_slice(&mac.octets());
        self.host.run(&command).map(drop)
    }

    pub(crate) fn connect(
        &mut self,
        qp: &Qp,
        peer: (IpAddr, MacAddr, u32),
        changes: &[(Field, u32)],
    ) {
        for opcode in [opcode::RST2INIT_QP, opcode::INIT2RTR_QP, opcode::RTR2RTS_QP] {
            self.modify(opcode, qp, peer, changes).unwrap();
        }
    }

    pub(crate) fn at(&self, qp: &Qp) -> (IpAddr, MacAddr, u32) {
        (self.ip, self.mac, qp.number)
    }

    /// A QP that is ready to send, to itself if it is connected.
    pub(crate) fn looped(&mut self, service: u32, changes: &[(Field, u32)]) -> Qp {
        let qp = self.create_qp(service, changes).unwrap();
        self.connect(&qp, self.at(&qp), &[]);
        qp
    }

    pub(crate) fn query(&mut self, qp: &Qp, field: Field) -> u32 {
        let output = self.host.plain(opcode::QUERY_QP, &[(query_qp_in::QPN, qp.number)]).unwrap();
        field.of(query_qp_out::QPC.within(&output))
    }

    /// A segment for some of `data`.
    pub(crate) fn bytes(&self, offset: usize, len: u32) -> Vec<u8> {
        segment(len, self.key, self.data.bus(offset))
    }

    pub(crate) fn ring(&self, doorbell: [u8; 8]) {
        self.host.model.write_bar(self.uar as usize * PAGE_SIZE + 0x800, &doorbell);
    }

    /// Each new CQE's syndrome, or its opcode with the top bit set; and its WQE's index.
    pub(crate) fn take_cqes(&mut self) -> Vec<(u8, u32)> {
        let outcome = |cqe: &[u8]| if cqe[63] >> 4 >= 13 { cqe[55] } else { 0x80 | cqe[63] >> 4 };
        self.cq.take().iter().map(|cqe| (outcome(cqe), word(cqe, 60) >> 16)).collect()
    }
}

impl Qp {
    /// Puts a signalled WQE in the ring and in the doorbell record, and gives its doorbell.
    pub(crate) fn post(&mut self, opcode: u8, body: &[u8]) -> [u8; 8] {
        let ([high, low], [_, a, b, c]) = (self.sent.to_be_bytes(), self.number.to_be_bytes());
        let units = u8::try_from(1 + body.len() / 16).unwrap();
        let doorbell = [0, high, low, opcode, a, b, c, units];
        self.pages
            .write(self.block(self.sent), [&doorbell, &[0, 0, 0, 8, 0, 0, 0, 0], body].concat());
        self.sent += u16::from(units.div_ceil(4));
        self.pages.write(RECORD + 4, u32::from(self.sent).to_be_bytes());
        doorbell
    }

    pub(crate) fn block(&self, index: u16) -> usize {
        SENDS + usize::from(index) * 64
    }

    pub(crate) fn receive(&mut self, into: &[u8]) {
        self.pages.write(usize::from(self.received) * 64, [into, &segment(0, 0x100, 0)].concat());
        self.received += 1;
        self.pages.write(RECORD, u32::from(self.received).to_be_bytes());
    }
}

/// The address vector of a datagram.
pub(crate) fn vector((ip, mac, qpn): (IpAddr, MacAddr, u32), qkey: u32) -> Vec<u8> {
    let head = [qkey, 0, 1 << 31 | qpn, 0xc123, 0].map(u32::to_be_bytes).concat();
    [&head[..], &mac.octets(), &[0, 64, 0, 0, 0, 0], &Gid::from(ip).octets()].concat()
}
