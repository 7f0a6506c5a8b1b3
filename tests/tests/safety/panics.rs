//! A panic in the program's own code, while the library has called it, frees nothing that is in use.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use bareverbs::{
    Access, AddressVector, Arena, Arm, Client, CompletionHandler, Mtu, Port, Psn, QpAttr, QpConfig,
    QpState, Request, Shared, Status,
};
use bareverbs_hal::{Link, LinkBusy, MacAddr};
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::faulty::{LEN, Rig};
use crate::support::{CONFIG, JUMBO, Pair, SIZES, Side, ms, pattern};

/// A panic that prints nothing.
fn fail() -> ! {
    resume_unwind(Box::new(()))
}

fn panics<R>(work: impl FnOnce() -> R) -> bool {
    catch_unwind(AssertUnwindSafe(work)).is_err()
}

struct FailingTask;

impl Wake for FailingTask {
    fn wake(self: Arc<Self>) {
        fail()
    }
}

/// Each way to have the program's code called when a CQ gets a completion.
const CALLS: [fn(&mut bareverbs::Device, bareverbs::Cq); 2] = [
    |device, cq| {
        device.set_cq_handler(cq, Some(CompletionHandler::new(|_, _| fail(), 0))).unwrap();
        device.arm_cq(cq, Arm::Next).unwrap();
    },
    |device, cq| {
        let waker = Waker::from(Arc::new(FailingTask));
        assert!(device.poll_completion(cq, &mut Context::from_waker(&waker)).is_pending());
    },
];

#[test]
fn a_panic_while_a_device_is_dropped_frees_nothing_that_a_peer_may_reach() {
    for ask_for_call in CALLS {
        let Rig { mut device, arena, pd, cq, qp } = Rig::new();
        let buffer = device.allocate(pd, LEN).unwrap();
        drop(device.expose(buffer, Access::REMOTE_WRITE).unwrap());
        device.post_recv(qp, (), 0).unwrap();
        ask_for_call(&mut device, cq);
        device.view().is_stuck = true;
        let free = arena.free_bytes().unwrap();
        assert!(panics(|| drop(device)));
        assert!(arena.free_bytes().unwrap() < free + LEN);
    }
}

#[test]
fn a_panic_in_a_poll_loses_no_completion() {
    for ask_for_call in CALLS {
        let mut pair = Pair::connected();
        pair.b.receive(5);
        ask_for_call(&mut pair.b.node, pair.b.cq);
        pair.a.send(b"hello");
        assert!(panics(|| pair.run(ms(1))));
        pair.run(ms(1));
        assert_eq!((pair.b.arrived(), pair.a.statuses()), (b"hello".into(), vec![Status::Success]));
        pair.assert_works();
    }
}

#[test]
fn a_panic_under_the_lock_leaves_the_device_to_its_owner() {
    let Pair { a, .. } = Pair::new(1);
    let shared = Arc::new(Shared::new(a.node));
    let client = Client::open(shared.clone()).unwrap();
    assert!(panics(|| client.with(|_| fail())));
    assert!(shared.with(|node| node.qpn(a.qp)).is_ok());
    drop(client);

    assert!(panics(|| shared.with(|_| fail())));
    let mut node = Arc::into_inner(shared).unwrap().into_inner();
    node.post_recv(a.qp, (), 0).unwrap();
    CALLS[0](&mut node, a.cq);
    assert!(panics(|| node.close()), "the handler was not called");
}

/// A link that panics once, when its fuse has burnt down. Each frame burns it twice: before and after
/// the adapter has seen to it.
struct FailingLink {
    link: SimLink,
    fuse: Option<u32>,
}

fn burn(fuse: &mut Option<u32>) {
    if let Some(left) = fuse.take() {
        *fuse = Some(left.checked_sub(1).unwrap_or_else(|| fail()));
    }
}

impl Link for FailingLink {
    fn mac(&self) -> MacAddr {
        self.link.mac()
    }

    fn mtu(&self) -> usize {
        self.link.mtu()
    }

    fn carrier(&mut self) -> bool {
        self.link.carrier()
    }

    fn receive<R>(&mut self, read: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let frame = self.link.receive(<[u8]>::to_vec)?;
        burn(&mut self.fuse);
        Some(read(&frame)).inspect(|_| burn(&mut self.fuse))
    }

    fn transmit(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), LinkBusy> {
        burn(&mut self.fuse);
        self.link.transmit(len, fill).inspect(|()| burn(&mut self.fuse))
    }
}

/// Receives, reads and sends over a link with this fuse. Says whether that burnt down.
fn exchange_over_a_failing_link(fuse: u32) -> bool {
    const LEN: usize = 3000;
    let fabric = Fabric::new(1);
    let (mut peer, link) = (Side::new(&fabric), fabric.link(JUMBO));
    let (ip, link) = (link.ip(), FailingLink { link, fuse: Some(fuse) });
    let mut node = bareverbs_roce::open(link, ip, [1; 16], &CONFIG, Arena::heap()).unwrap();
    let (pd, cq) = (node.create_pd().unwrap(), node.create_cq(4).unwrap());
    let qp = node.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap();
    let path = AddressVector::new(Port::FIRST, ip.into(), peer.ip.into());
    let rtr = QpAttr::ready_to_receive(path, Mtu::B1024, peer.qpn(peer.qp).unwrap(), Psn::new(0));
    let rts = QpAttr::ready_to_send(Psn::new(0));
    [QpAttr::init(Port::FIRST), rtr, rts].iter().for_each(|to| node.modify_qp(qp, to).unwrap());
    let rtr = peer.towards(ip, node.qpn(qp).unwrap(), Mtu::B1024, 0);
    [rtr, rts].iter().for_each(|to| peer.modify(to));

    let source = peer.exposed(&pattern(LEN, 1), Access::REMOTE_READ);
    let [room, copy, message] = [(); 3].map(|()| node.allocate(pd, LEN).unwrap());
    node.post_recv(qp, room, 0).unwrap();
    node.post_send(qp, Request::read(copy, source.remote())).unwrap();
    node.post_send(qp, Request::send(message)).unwrap();
    peer.receive(LEN);
    peer.send(&pattern(LEN, 1));

    let (mut buffers, mut has_failed) = (Vec::new(), false);
    for round in 0..100 {
        has_failed |= panics(|| node.poll(fabric.now()));
        fabric.run_for([&mut peer.node], ms(20));
        if round == 50 {
            node.view().link().fuse = None;
            node.modify_qp(qp, &QpAttr::to(QpState::Error)).unwrap();
        }
        while let Some(mut done) = node.poll_cq(cq).unwrap() {
            buffers.push(done.take_buffer().unwrap());
            buffers.last_mut().unwrap().fill(0);
        }
    }
    assert_eq!(buffers.len(), 3, "with a fuse of {fuse}");
    assert!(buffers.iter().all(|buffer| **buffer == [0; LEN]), "with a fuse of {fuse}");
    has_failed
}

#[test]
fn a_link_that_panics_at_any_frame_keeps_no_buffer_and_touches_none_that_is_back() {
    let fuses = (0..).take_while(|&fuse| exchange_over_a_failing_link(fuse)).count();
    assert!(fuses >= 20, "only {fuses} frames went by");
}
