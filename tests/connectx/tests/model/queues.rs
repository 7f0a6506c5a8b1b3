//! Doorbells, WQEs, keys, CQs and EQs, on QPs that send to themselves.

use std::ptr::NonNull;

use bareverbs_connectx_model::Rule;
use bareverbs_connectx_model::ifc::syndrome::*;
use bareverbs_connectx_model::ifc::*;
use bareverbs_hal::{Direction, Dma, PAGE_SIZE};
use bareverbs_shim::sim::Fabric;

use crate::host::{input, set};
use crate::rig::*;

const NOP: u8 = 0;
const READ: u8 = 0x10;
const FETCH_ADD: u8 = 0x12;
const COMPLETION: u8 = 0;

fn remote(node: &Node, offset: usize) -> Vec<u8> {
    [&node.data.bus(offset).to_be_bytes()[..], &node.key.to_be_bytes(), &[0; 4]].concat()
}

#[test]
fn work_starts_only_at_the_queues_own_doorbell() {
    let fabric = Fabric::new(1);
    let mut node = Node::new(&fabric);
    let (mut qp, other) = (node.looped(RC, &[]), node.host.allocate(opcode::ALLOC_UAR).unwrap());
    let doorbell = qp.post(NOP, &[]);
    run(&fabric, &[&node]);
    node.host.model.write_bar(other as usize * PAGE_SIZE + 0x800, &doorbell);
    assert_eq!((node.take_cqes(), node.host.broken()), (vec![], vec![Rule::Doorbell]));

    qp.pages.write(RECORD + 4, [0; 4]);
    node.ring(doorbell);
    assert_eq!((node.take_cqes(), node.host.broken()), (vec![], vec![Rule::Doorbell]), "no record");

    qp.pages.write(RECORD + 4, [0, 0, 0, 1]);
    let at = node.uar as usize * PAGE_SIZE + 0x900;
    node.host.model.write_bar(at, &doorbell[..4]);
    node.host.model.write_bar(at + 4, &doorbell[4..]);
    assert_eq!((node.take_cqes(), node.host.broken()), (vec![(SENT, 0)], vec![]));
}

#[test]
fn a_malformed_wqe_fails_in_its_turn_and_all_after_it_flushes() {
    // Its index, its QP's number, and its opcode.
    for spoiled in [2, 6, 3] {
        let fabric = Fabric::new(1);
        let mut node = Node::new(&fabric);
        let (mut qp, data) = (node.looped(RC, &[]), node.bytes(0, 8));
        (0..2).for_each(|_| qp.receive(&data));
        let doorbell = [0; 3].map(|_| qp.post(SEND, &data))[2];
        qp.pages.write(qp.block(1) + spoiled, [0x7f]);
        node.ring(doorbell);
        assert_eq!(
            node.take_cqes(),
            [(RECEIVED, 0), (SENT, 0), (LOCAL_QP_OP, 1), (FLUSHED, 2), (FLUSHED, 1)]
        );
        assert_eq!((node.host.broken(), node.query(&qp, qpc::STATE)), (vec![Rule::Wqe], 6));

        node.ring(qp.post(SEND, &data));
        qp.receive(&data);
        run(&fabric, &[&node]);
        assert_eq!(node.take_cqes(), [(FLUSHED, 3), (FLUSHED, 2)]);
    }
}

#[test]
fn a_key_must_be_current_and_have_the_pd_the_right_and_the_bytes() {
    let mut node = Node::new(&Fabric::new(1));
    let (bus, other_pd) = (node.data.bus(0), node.host.allocate(opcode::ALLOC_PD).unwrap());
    let (foreign, read_only) =
        (node.create_key(other_pd, bus, &[mkc::LW]), node.create_key(node.pd, bus, &[]));
    for (key, address) in
        [(node.key ^ 1, bus), (foreign, bus), (read_only, bus), (node.key, bus + 0x1ffc)]
    {
        let mut qp = node.looped(RC, &[]);
        node.ring(qp.post(READ, &[remote(&node, 0), segment(8, key, address)].concat()));
        assert_eq!(
            (node.take_cqes(), node.host.broken()),
            (vec![(LOCAL_PROTECTION, 0)], vec![Rule::Key])
        );
    }
}

#[test]
fn the_card_writes_no_memory_that_is_mapped_only_for_reading() {
    let mut node = Node::new(&Fabric::new(1));
    let (memory, mut qp) = ([7u8; 8], node.looped(RC, &[]));
    // SAFETY: the memory outlives the card's last access.
    let mapped =
        unsafe { node.host.dma.map(NonNull::from(&memory[..]), Direction::ToDevice) }.unwrap();
    let key = node.create_key(node.pd, mapped.bus().get(), &[mkc::LW]);
    node.ring(qp.post(READ, &[remote(&node, 0), segment(8, key, mapped.bus().get())].concat()));
    assert_eq!(
        (node.take_cqes(), node.host.broken()),
        (vec![(LOCAL_PROTECTION, 0)], vec![Rule::Dma])
    );
    // SAFETY: the model checks each of its accesses.
    unsafe { node.host.dma.unmap(mapped) };
    assert_eq!((memory, node.host.broken()), ([7; 8], vec![Rule::InUse]));
}

#[test]
fn an_atomic_result_is_big_endian_unless_the_driver_has_asked() {
    let mut node = Node::new(&Fabric::new(1));
    let mut qp = node.looped(RC, &[]);
    node.data.write(0, 5u64.to_ne_bytes());
    let operands = [2u64, 0].map(u64::to_be_bytes).concat();
    node.ring(qp.post(FETCH_ADD, &[remote(&node, 0), operands, node.bytes(8, 8)].concat()));
    assert_eq!(node.take_cqes(), [(SENT, 0)]);
    assert_eq!(node.data.read(0, 16), [7u64.to_ne_bytes(), 5u64.to_be_bytes()].concat());
}

#[test]
fn a_datagram_qp_loses_only_its_send_queue_and_gets_it_back() {
    let mut node = Node::new(&Fabric::new(1));
    let mut qp = node.looped(UD, &[]);
    let datagram =
        |node: &Node, qp: &Qp, len| [vector(node.at(qp), QKEY), node.bytes(0, len)].concat();
    qp.receive(&node.bytes(2048, 1064));
    qp.post(SEND, &datagram(&node, &qp, 1025));
    node.ring(qp.post(SEND, &datagram(&node, &qp, 1024)));
    assert_eq!(
        (node.take_cqes(), node.query(&qp, qpc::STATE)),
        (vec![(LOCAL_LENGTH, 0), (FLUSHED, 2)], 4)
    );
    node.modify(opcode::SQERR2RTS_QP, &qp, node.at(&qp), &[]).unwrap();
    node.ring(qp.post(SEND, &datagram(&node, &qp, 1024)));
    assert_eq!((node.take_cqes(), node.host.broken()), (vec![(SENT, 4), (RECEIVED, 0)], vec![]));
}

fn arm(node: &Node, sequence: u32, is_for_solicited: bool) {
    let word =
        (sequence << 28 | u32::from(is_for_solicited) << 24 | node.cq.consumed).to_be_bytes();
    node.cq.pages.write(RECORD + 4, word);
    let doorbell = [word, node.cq.number.to_be_bytes()].concat();
    node.host.model.write_bar(node.uar as usize * PAGE_SIZE + 0x20, &doorbell);
}

#[test]
fn an_arming_needs_the_next_sequence_number_and_fires_once() {
    let mut node = Node::new(&Fabric::new(1));
    let mut qp = node.looped(RC, &[]);
    node.ring(qp.post(NOP, &[]));
    arm(&node, 0, false);
    assert_eq!(node.eq.events(), [COMPLETION], "for a CQE that was there");
    arm(&node, 0, false);
    arm(&node, 2, false);
    assert_eq!((node.eq.events(), node.host.broken()), (vec![], vec![Rule::Doorbell]));

    arm(&node, 1, true);
    node.ring(qp.post(NOP, &[]));
    assert_eq!(node.eq.events(), []);
    (0..2).for_each(|_| qp.receive(&node.bytes(0, 8)));
    let doorbell = [0; 2].map(|_| qp.post(SEND, &[]))[1];
    [2, 3].into_iter().for_each(|index| qp.pages.write(qp.block(index) + 11, [0x02]));
    node.ring(doorbell);
    assert_eq!(node.eq.events(), [COMPLETION]);
}

#[test]
fn an_eq_interrupts_once_for_each_arming() {
    let fabric = Fabric::new(1);
    let mut node = Node::new(&fabric);
    let set_carrier = |node: &Node, is_up| {
        node.host.model.with_link(|link| link.set_carrier(is_up));
        run(&fabric, &[node]);
        node.host.model.take_interrupts()
    };
    let doorbell = node.eq.number << 24 | node.eq.consumed;
    node.host.model.write_bar(node.uar as usize * PAGE_SIZE + 0x40, &doorbell.to_be_bytes());
    assert_eq!(node.host.model.take_interrupts(), 0);
    assert_eq!([set_carrier(&node, false), set_carrier(&node, true)], [1 << 3, 0]);
    assert_eq!(
        Vec::from_iter(node.eq.take().iter().map(|event| (event[1], event[3]))),
        [(9, 1), (9, 4)]
    );
}

#[test]
fn a_cq_that_overruns_fails_its_qps() {
    let mut node = Node::new(&Fabric::new(1));
    node.cq = node.create_cq(1);
    let mut qp = node.looped(RC, &[]);
    node.ring([0; 3].map(|_| qp.post(NOP, &[]))[2]);
    assert_eq!((node.take_cqes().len(), node.eq.events()), (2, vec![0x04, 0x05]));
    assert_eq!((node.host.broken(), node.query(&qp, qpc::STATE)), (vec![Rule::Overrun], 6));
}

#[test]
fn a_shared_queue_follows_its_links_and_reports_its_limit_and_the_last_wqe() {
    let mut node = Node::new(&Fabric::new(1));
    let pages = node.host.pages(2);
    let mut command = input(opcode::CREATE_RMP, &create_rmp_in::LAYOUT, &[], &[pages.bus(0)]);
    let context = create_rmp_in::CTX.within_mut(&mut command);
    rmpc::STATE.set(context, 1u8);
    let queue = rmpc::WQ.within_mut(context);
    set(queue, &[(wq::PD, node.pd), (wq::LOG_WQ_SZ, 3), (wq::LOG_WQ_STRIDE, 5), (wq::LWM, 2)]);
    wq::DBR_ADDR.set(queue, pages.bus(RECORD));
    let rmp = node.host.create(&command).unwrap();
    for (index, next) in [(0, 5), (5, 2), (2, 7)] {
        pages.write(index * 32 + 3, [next]);
        pages.write(index * 32 + 16, node.bytes(0, 8));
    }
    pages.write(RECORD, [0, 0, 0, 3]);

    let mut qp = node.looped(RC, &[(qpc::RQ_TYPE, 1), (qpc::SRQN_RMPN_XRQN, rmp)]);
    for (send, receive, events) in [(0, 0, vec![]), (1, 5, vec![0x14]), (2, 2, vec![])] {
        let doorbell = qp.post(SEND, &[]);
        // With no receive ring, the send ring starts the buffer.
        qp.pages.write(usize::from(send) * 64, qp.pages.read(qp.block(send), 64));
        node.ring(doorbell);
        assert_eq!(
            (node.take_cqes(), node.eq.events()),
            (vec![(RECEIVED, receive), (SENT, send.into())], events)
        );
    }
    node.host.plain(opcode::TO_ERR_QP, &[(qp_2err_in::QPN, qp.number)]).unwrap();
    assert_eq!((node.eq.events(), node.host.broken()), (vec![0x13], vec![]));
}
