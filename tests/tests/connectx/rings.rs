//! What goes on in the rings and the page tables.

use std::time::Duration;

use bareverbs::provider::Object;
use bareverbs::raw::{Operation, Payload, SendRequest};
use bareverbs::{
    Access, EventKind, Inline, QpAttr, QpConfig, QpSizes, QpState, QpType, RemoteAddr, Request,
    Rkey, Status, WorkCompletion,
};
use bareverbs_connectx_model::Options;
use bareverbs_tests::cards::CONFIG;

use crate::rig::{Rig, SIZES, message, pattern};

#[test]
fn a_batch_rings_one_doorbell_and_asks_for_one_report() {
    let mut rig = Rig::connected();
    (0..10).for_each(|_| rig.peer.await_message(1));
    let (before, qp) = (rig.card.summary(), rig.ours.qp);
    let mut batch = rig.ours.batch(qp).unwrap();
    (0..10).for_each(|number| batch.post_send(Request::send(Inline(&[number]))).unwrap());
    drop(batch);
    let after = rig.card.summary();
    assert_eq!((after.doorbells - before.doorbells, after.wqes - before.wqes), (1, 10));
    rig.run_for(Duration::from_millis(1));
    // The exchange has left two.
    assert_eq!(cq_entries(&mut rig).iter().filter(|entry| entry[63] >> 4 != 0xf).count(), 3);
    assert_eq!([(); 10].map(|()| rig.next().status()), [Status::Success; 10]);
    rig.close();
}

fn cq_ring(rig: &mut Rig) -> (*mut [u8; 64], usize) {
    let [_, address, entries, ..] = rig.ours.provider_data(Object::Cq(rig.ours.cq)).unwrap();
    (
        std::ptr::with_exposed_provenance_mut(address.try_into().unwrap()),
        entries.try_into().unwrap(),
    )
}

fn cq_entries(rig: &mut Rig) -> Vec<[u8; 64]> {
    let (ring, entries) = cq_ring(rig);
    // SAFETY: the ring has that many entries, and nothing else runs.
    (0..entries).map(|at| unsafe { ring.add(at).read_volatile() }).collect()
}

#[test]
fn requests_of_every_length_wrap_round_the_ring_and_its_counter() {
    let (mut rig, bytes) = (Rig::connected(), pattern(200));
    let mut room = rig.peer.buffer(200);
    // They take 2.8 blocks on average, and the counter has 16 bits.
    for len in (0..=200).cycle().take(25_000) {
        rig.peer.device.post_recv(rig.peer.qp, room, 0).unwrap();
        rig.ours.say(&bytes[..len]);
        let mut received = rig.until(|rig| rig.peer.take());
        room = received.take_buffer().unwrap();
        assert_eq!(room[..received.byte_len()], bytes[..len]);
        rig.next().result().unwrap();
    }
    rig.close();
}

#[test]
fn a_large_region_is_reached_whether_its_pages_are_scattered_or_not() {
    for scatters_pages in [false, true] {
        let mut rig = Rig::with(&CONFIG, Options::default().with_scattered_pages(scatters_pages));
        rig.connect();
        // Its page table needs more mailboxes than the driver keeps.
        let (bytes, pd) = (pattern((5 << 20) + 123), rig.ours.pd);
        let ours = rig.ours.register(pd, bytes.clone()).unwrap();
        let theirs = rig.peer.buffer(bytes.len());
        let theirs = rig.peer.expose(theirs, Access::REMOTE).unwrap();
        rig.ours.device.post_send(rig.ours.qp, Request::write(ours, theirs.remote())).unwrap();
        rig.next().result().unwrap();
        assert!(rig.peer.revoke(theirs).unwrap()[..] == bytes);
        rig.close();
    }
}

#[test]
fn destroying_a_qp_takes_only_its_own_completions_out_of_a_cq() {
    let mut rig = Rig::new();
    let (pd, cq) = (rig.ours.pd, rig.ours.raw().create_cq(7).unwrap());
    let kept = rig.ours.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
    // Each round starts further on in the ring.
    for _ in 0..8 {
        let gone = rig.ours.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
        for (wr_id, qp) in (0..).zip([kept, gone, kept, gone, kept]) {
            rig.ours.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap();
            let request = SendRequest::new(wr_id, Operation::Send, Payload::Inline(&[]));
            // SAFETY: it names no memory.
            unsafe { rig.ours.raw().post_send(qp, &[request]) }.unwrap();
        }
        rig.ours.destroy_qp(gone).unwrap();
        let mut left = [WorkCompletion::ZERO; 4];
        assert_eq!(rig.ours.raw().poll_cq(cq, &mut left), Ok(3));
        assert_eq!(left.map(|work| work.wr_id())[..3], [0, 2, 4]);
    }
    rig.close();
}

#[test]
fn reports_that_match_no_request_are_counted_and_give_no_buffer_back() {
    let mut rig = Rig::connected();
    let (qp, buffer) = (rig.ours.qp, rig.ours.buffer(8));
    rig.ours.post_send(qp, Request::send(buffer)).unwrap();
    let (sent, (ring, entries)) = (cq_entries(&mut rig)[0], cq_ring(&mut rig));
    let changed = |at: usize, byte| {
        let mut entry = sent;
        // It is about the outstanding send, but for that byte.
        (entry[61], entry[at]) = (1, byte);
        entry
    };
    // A request that has finished, one not yet posted, another slot, another QP, a receive that was
    // never posted, and an unknown kind.
    let strays = [(61, 0), (61, 2), (35, 0xff), (57, 0xff), (63, 0x20), (63, 0x50)];
    for (position, (at, byte)) in (2..).zip(strays) {
        assert!(position < entries);
        // SAFETY: the ring has that entry, and nothing else runs.
        unsafe { ring.add(position).write_volatile(changed(at, byte)) };
    }
    assert!(rig.ours.take().is_none());
    assert_eq!(rig.ours.view().counters().stray_reports, 6);
}

#[test]
fn every_limit_can_be_reached_by_itself() {
    let mut rig = Rig::new();
    let (attr, pd, cq) = (rig.ours.query_device().unwrap(), rig.ours.pd, rig.ours.cq);
    let deep = QpSizes::new(attr.max_queue_depth(), attr.max_queue_depth());
    let wide = SIZES.with_segments(attr.max_segments()).with_max_inline(attr.max_inline());
    rig.ours.create_cq(attr.max_cq_depth()).unwrap();
    rig.ours.create_qp(&QpConfig::new(QpType::Ud, pd, cq, deep)).unwrap();
    let both = QpConfig::rc(pd, cq, deep.with_max_inline(attr.max_inline()));
    assert_eq!(rig.ours.create_qp(&both).unwrap_err().status(), Status::InvalidParameterMix);

    rig.ours.qp = rig.ours.create_qp(&QpConfig::rc(pd, cq, wide)).unwrap();
    rig.connect();
    let bytes = pattern(attr.max_inline() as usize);
    rig.peer.await_message(bytes.len());
    rig.ours.say(&bytes);
    assert_eq!(message(rig.until(|rig| rig.peer.take())), bytes);
    rig.close();
}

#[test]
fn a_raw_lane_learns_that_its_cq_has_overflowed() {
    let mut rig = Rig::connected();
    let ours = &mut rig.ours;
    ours.cq = ours.raw().create_cq(2).unwrap();
    ours.qp = ours.device.create_qp(&QpConfig::rc(ours.pd, ours.cq, SIZES)).unwrap();
    rig.peer.device.modify_qp(rig.peer.qp, &QpAttr::to(QpState::Reset)).unwrap();
    rig.connect();
    let (cq, qp) = (rig.ours.cq, rig.ours.qp);
    let mut lane = rig.ours.detach_lane(cq, &[]).unwrap();
    let nothing = Operation::Write(RemoteAddr::new(0, Rkey::new(0)));
    let requests = [SendRequest::new(0, nothing, Payload::Segments(&[])); 8];
    // SAFETY: they name no memory.
    unsafe { lane.raw().post_send(qp, &requests) }.unwrap();
    assert_eq!(rig.until(|rig| rig.ours.event()), EventKind::CqError(cq));
    let mut room = [WorkCompletion::ZERO; 8];
    assert!((2..8).contains(&lane.raw().poll_cq(&mut room).unwrap()));
    assert_eq!(lane.raw().poll_cq(&mut room).unwrap_err().status(), Status::BufferOverflow);
}
