//! Programs on the verbs, run on the simulated fabric.

use std::net::Ipv4Addr;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use bareverbs::mad::perf::{CounterMask, PerfMad, PortCounters};
use bareverbs::mad::smp::{NodeInfo, Smp};
use bareverbs::mad::{
    AgentConfig, Attribute, Class, Header, MAD_LEN, MadStatus, Method, Methods, Patience, Received,
};
use bareverbs::raw::{Operation, Payload, RecvRequest, SendFlags, SendRequest, Sge};
use bareverbs::{
    Access, AddressVector, Arm, Completion, CompletionHandler, ConnectParams, Cq, Destination,
    EndpointState, EventKind, Exposed, Frozen, Gid, Grh, Inline, Lid, MadAddress, Mtu, Opcode, Pd,
    Polled, Port, PortState, Qkey, Qp, QpAttr, QpConfig, QpSizes, QpState, QpType, Refused,
    RegionChange, RejectReason, RemoteAddr, Request, Result, Source, SrqAttr, Status, WindowType,
    WorkCompletion,
};
use bareverbs_shim::sim::{Fabric, Faults, Node};
use zerocopy::IntoBytes;

const SIZES: QpSizes = QpSizes::new(8, 8).with_segments(2).with_max_inline(32);
const PARAMS: ConnectParams<'_> = ConnectParams::new().with_retry_count(7).with_max_mtu(Mtu::B1024);

pub struct End {
    pub node: Node,
    pub pd: Pd,
    pub cq: Cq,
    pub qp: Qp,
}

impl End {
    pub fn new(fabric: &Fabric, qp_type: QpType) -> Result<Self> {
        let mut node = fabric.node()?;
        let (pd, cq) = (node.create_pd()?, node.create_cq(16)?);
        let qp = node.create_qp(&QpConfig::new(qp_type, pd, cq, SIZES))?;
        Ok(Self { node, pd, cq, qp })
    }

    fn gid(&mut self) -> Gid {
        self.node.view().link().ip().into()
    }

    fn path_to(&mut self, peer: &mut Self) -> AddressVector {
        AddressVector::new(Port::FIRST, self.gid(), peer.gid())
    }

    fn done(&mut self, fabric: &Fabric, peer: &mut Self) -> Result<Completion> {
        let cq = self.cq;
        let done = fabric.run_until([&mut self.node, &mut peer.node], |[it, _]| it.poll_cq(cq))?;
        done.result().map(|()| done)
    }

    fn run(
        &mut self,
        fabric: &Fabric,
        peer: &mut Self,
        it: Request<impl Source>,
    ) -> Result<Completion> {
        self.node.post_send(self.qp, it).map_err(Refused::discard)?;
        self.done(fabric, peer)
    }

    fn expose(&mut self, access: Access) -> Result<Exposed> {
        let buffer = self.node.allocate(self.pd, 16)?;
        self.node.expose(buffer, access).map_err(Refused::discard)
    }
}

pub fn connected() -> Result<(Fabric, End, End)> {
    let fabric = Fabric::new(1);
    let (mut a, mut b) = (End::new(&fabric, QpType::Rc)?, End::new(&fabric, QpType::Rc)?);
    fabric.connect((&mut a.node, a.qp), (&mut b.node, b.qp), &PARAMS)?;
    Ok((fabric, a, b))
}

#[test]
fn tokens_go_in_and_come_back() -> Result<()> {
    let (fabric, mut a, mut b) = connected()?;
    fabric.set_faults(Faults::new().with_loss(0.01).with_reordering(0.1));
    let mut head = b.node.register(b.pd, vec![0; 16]).map_err(Refused::discard)?;
    let tail = head.split_off(4)?;
    b.node.post_recv(b.qp, (head, tail), 1).map_err(Refused::discard)?;
    let mut text = a.node.register_frozen(a.pd, b"hello, world", Access::empty())?;
    text.set_range(..5)?;
    let request = Request::send(text).with_immediate(9).with_context(2).solicited().fenced();
    let mut sent = a.run(&fabric, &mut b, request)?;
    assert_eq!((sent.context(), sent.take::<Frozen>().map(|it| it.capacity())), (2, Some(12)));

    let mut got = b.done(&fabric, &mut a)?;
    assert_eq!((got.opcode(), got.byte_len(), got.immediate()), (Opcode::Recv, 5, Some(9)));
    let mut whole = got.take_buffer().unwrap();
    whole.join(got.take_buffer().unwrap()).map_err(Refused::discard)?;
    assert_eq!(got.take_segments().count(), 0);
    b.node.reregister(&mut whole, &RegionChange::new().with_address(0x1000))?;
    assert_eq!(b.node.query_region(&whole)?.address(), 0x1000);
    let published = b.node.publish(whole).map_err(Refused::discard)?;
    let whole = b.node.thaw(published).map_err(Refused::discard)?;
    let memory = b.node.deregister(whole).map_err(Refused::discard)?;
    assert!(memory.unwrap().starts_with(b"hello\0"));
    Ok(())
}

#[test]
fn a_peer_writes_reads_and_adds_directly_and_through_a_window() -> Result<()> {
    let (fabric, mut a, mut b) = connected()?;
    let memory = b.expose(Access::REMOTE | Access::BIND_WINDOW)?;
    let at = RemoteAddr::from_bytes(memory.remote().to_bytes());
    let mut batch = a.node.batch(a.qp)?;
    batch.post_send(Request::write(Inline(b"one"), at.offset(8))).map_err(Refused::discard)?;
    batch.post_send(Request::atomic_write(at, 40)).map_err(Refused::discard)?;
    drop(batch);
    (0..2).try_for_each(|_| a.done(&fabric, &mut b).map(drop))?;
    let old = a.node.allocate(a.pd, 8)?;
    let old = a.run(&fabric, &mut b, Request::fetch_add(old, at, 1))?.take_buffer().unwrap();
    let old =
        a.run(&fabric, &mut b, Request::compare_swap(old, at, 41, 42))?.take_buffer().unwrap();
    assert_eq!(memory.atomic_u64(0)?.load(Ordering::Relaxed), 42);

    let window = b.node.create_window(b.pd, WindowType::Two)?;
    let bound = b.node.bind_window(b.qp, window, memory.clone(), Access::REMOTE_READ, 0);
    let through = bound.map_err(Refused::discard)?;
    drop(b.done(&fabric, &mut a)?);
    let read = a.run(&fabric, &mut b, Request::read(old, through.offset(8)))?.take_buffer();
    assert_eq!(read.as_deref(), Some(&b"one\0\0\0\0\0"[..]));
    drop(b.run(&fabric, &mut a, Request::invalidate(through.rkey()))?);
    assert!(!b.node.query_window(window)?.is_bound());
    b.node.destroy_window(window)?;
    b.node.revoke(memory).map(drop).map_err(Refused::discard)
}

#[test]
fn a_refusal_gives_its_input_back() -> Result<()> {
    let mut a = End::new(&Fabric::new(1), QpType::Rc)?;
    let buffer = a.node.allocate(a.pd, 3)?;
    let refused = a.node.post_send(a.qp, Request::send(buffer)).unwrap_err();
    assert_eq!(refused.error().status(), Status::InvalidState);
    assert_eq!(refused.into_inner().len(), 3);
    let busy = std::io::Error::from(a.node.destroy_cq(a.cq).unwrap_err());
    assert_eq!(busy.kind(), std::io::ErrorKind::ResourceBusy);
    a.node.destroy_qp(a.qp)?;
    assert_eq!(a.node.query_qp(a.qp).unwrap_err().status(), Status::InvalidHandle);
    a.node.destroy_cq(a.cq).and(a.node.destroy_pd(a.pd))
}

#[test]
fn a_listener_sees_a_request_and_rejects_it() -> Result<()> {
    let fabric = Fabric::new(1);
    let (mut a, mut b) = (End::new(&fabric, QpType::Rc)?, End::new(&fabric, QpType::Rc)?);
    let ip = b.gid().ip();
    let listener = b.node.listen((ip, 0), 1)?;
    let params = PARAMS.with_private_data(b"who").with_rnr_retry(3);
    let ours = a.node.connect(a.qp, b.node.listener_address(listener)?, &params)?;
    let theirs = fabric.run_until([&mut a.node, &mut b.node], |[_, b]| b.next_request(listener))?;
    let request = b.node.endpoint(theirs)?;
    assert_eq!((request.peer_qpn(), request.rnr_retry()), (Some(a.node.qpn(a.qp)?), 3));
    assert!(request.private_data().starts_with(b"who"));
    b.node.reject(theirs, b"no")?;
    let error = fabric.run_until([&mut a.node, &mut b.node], |[a, _]| {
        Ok(if let EndpointState::Failed(error) = a.endpoint(ours)?.state() {
            Some(error)
        } else {
            None
        })
    })?;
    assert_eq!(error.status(), Status::ConnectionRefused);
    assert_eq!(a.node.endpoint(ours)?.reject_reason(), Some(RejectReason::CONSUMER));
    b.node.destroy_endpoint(theirs).and(b.node.destroy_listener(listener))
}

#[test]
fn a_datagram_reaches_a_shared_receive_queue() -> Result<()> {
    let fabric = Fabric::new(1);
    let (mut a, mut b) = (End::new(&fabric, QpType::Ud)?, End::new(&fabric, QpType::Ud)?);
    let srq = b.node.create_srq(b.pd, &SrqAttr::new(4))?;
    b.qp = b.node.create_qp(&QpConfig::new(QpType::Ud, b.pd, b.cq, SIZES).with_srq(srq))?;
    for end in [&mut a, &mut b] {
        end.node.start_qp(end.qp, Port::FIRST, Qkey::DEFAULT)?;
    }
    let group = Gid::from(Ipv4Addr::new(239, 1, 2, 3));
    b.node.attach_multicast(b.qp, group, Lid::new(0))?;
    let room = b.node.allocate(b.pd, Grh::PREFIX_LEN + 2)?;
    b.node.post_srq(srq, room, 0).map_err(Refused::discard)?;
    b.node.arm_srq(srq, 1)?;
    let path = a.path_to(&mut b);
    let to = Destination::new(a.node.create_ah(a.pd, &path)?, b.node.qpn(b.qp)?, Qkey::DEFAULT);
    drop(a.run(&fabric, &mut b, Request::send_to(Inline(b"hi"), to))?);

    let mut got = b.done(&fabric, &mut a)?;
    let (sender, bytes) = (got.sender().unwrap(), got.take_buffer().unwrap());
    assert_eq!((sender.qpn, &bytes[Grh::PREFIX_LEN..]), (a.node.qpn(a.qp)?, &b"hi"[..]));
    let back = b.node.create_reply_ah(b.pd, &sender, &bytes)?;
    assert_eq!(b.node.query_ah(back)?.grh().destination(), a.gid());
    let event = fabric.run_until([&mut b.node], |[b]| Ok(b.next_event()))?;
    assert_eq!(event.kind(), EventKind::SrqLimitReached(srq));
    b.node.ack_event(event);
    b.node.detach_multicast(b.qp, group, Lid::new(0)).and_then(|()| b.node.destroy_qp(b.qp))?;
    assert_eq!(b.node.destroy_srq(srq)?.count(), 0);
    Ok(())
}

#[test]
fn an_armed_cq_calls_its_handler_and_a_port_reports_its_cable() -> Result<()> {
    static HEARD: AtomicU64 = AtomicU64::new(0);
    let (fabric, mut a, mut b) = connected()?;
    let handler = CompletionHandler::new(|word, _: Cq| HEARD.store(word, Ordering::Relaxed), 5);
    a.node.set_cq_handler(a.cq, Some(handler))?;
    match a.node.poll_and_rearm(a.cq, Arm::Next)? {
        Polled::Empty => {}
        Polled::More(_) | Polled::Last(_) | Polled::Again(_) => panic!("nothing was posted"),
    }
    let at = b.expose(Access::REMOTE_WRITE)?.remote();
    drop(a.run(&fabric, &mut b, Request::write(Inline(b"x"), at))?);
    assert_eq!(HEARD.load(Ordering::Relaxed), 5);

    a.node.view().link().set_carrier(false);
    a.node.poll(fabric.now());
    let event = a.node.next_event().unwrap();
    assert_eq!(event.kind(), EventKind::PortError(Port::FIRST));
    assert_eq!(a.node.query_port(Port::FIRST)?.state(), PortState::Down);
    Ok(())
}

#[test]
fn raw_qps_are_connected_by_hand() -> Result<()> {
    let fabric = Fabric::new(1);
    let mut a = End::new(&fabric, QpType::Rc)?;
    let (cq, gid, psn) = (a.node.raw().create_cq(4)?, a.gid(), a.node.random_psn());
    let qp = a.node.create_qp(&QpConfig::rc(a.pd, cq, SIZES))?;
    let (path, qpn) = (AddressVector::new(Port::FIRST, gid, gid), a.node.qpn(qp)?);
    a.node.modify_qp(qp, &QpAttr::init(Port::FIRST))?;
    a.node.modify_qp(qp, &QpAttr::ready_to_receive(path, Mtu::B1024, qpn, psn))?;
    a.node.modify_qp(qp, &QpAttr::ready_to_send(psn))?;
    assert_eq!(a.node.query_qp(qp)?.state(), QpState::Rts);

    let memory = NonNull::from(vec![0u8; 3].leak());
    // SAFETY: the memory is never freed, and is read only once the receive has completed.
    unsafe {
        let mut raw = a.node.raw();
        let (mr, keys) = raw.register(a.pd, memory, Access::LOCAL_WRITE)?;
        let room = [Sge::new(raw.query_region(mr)?.address(), 3, keys.lkey())];
        raw.post_recv(qp, &[RecvRequest::new(6, &room)]).map_err(|it| it.error())?;
        let send = SendRequest::new(7, Operation::Send, Payload::Inline(b"raw"));
        raw.post_send(qp, &[send.with_flags(SendFlags::SOLICITED)]).map_err(|it| it.error())?;
        let mut done = [WorkCompletion::ZERO];
        fabric.run_until([&mut a.node], |[a]| {
            Ok((a.raw().poll_cq(cq, &mut done)? > 0).then_some(()))
        })?;
        assert_eq!(
            (done[0].wr_id(), done[0].status(), memory.as_ref()),
            (6, Status::Success, &b"raw"[..])
        );
        a.node.raw().deregister(mr)
    }
}

#[test]
fn agents_exchange_a_get_and_its_response() -> Result<()> {
    let (fabric, mut a, mut b) = connected()?;
    let config = AgentConfig::new(Class::new(9), 1).with_rmpp(false);
    let asker = a.node.register_agent(Port::FIRST, &config)?;
    let server = b
        .node
        .register_agent(Port::FIRST, &config.with_methods(Methods::NONE.with(Method::GET)))?;
    let get = Header::new(Class::new(9), 1, Method::GET, Attribute::new(0x10));
    let (to, mut mad) = (MadAddress::new(a.path_to(&mut b)), [0; MAD_LEN]);
    let transaction = a.node.send_mad(asker, &to, get.as_bytes(), Patience::DEFAULT)?;
    let received =
        fabric.run_until([&mut a.node, &mut b.node], |[_, b]| b.recv_mad(server, &mut mad))?;
    let Received::Message { from, len: MAD_LEN } = received else { panic!("{received:?}") };
    let response = Header::of(&mad)?.response(MadStatus::SUCCESS);
    b.node.send_mad(server, &from, response.as_bytes(), Patience::NONE)?;
    let _ = fabric.run_until([&mut a.node, &mut b.node], |[a, _]| a.recv_mad(asker, &mut mad))?;
    assert_eq!(
        (Header::of(&mad)?.transaction(), Header::of(&mad)?.method()),
        (transaction, Method::GET_RESPONSE)
    );

    let info = Smp::of(&a.node.local_mad(Port::FIRST, Smp::get::<NodeInfo>(0).bytes())?)?;
    assert_eq!(info.read::<NodeInfo>()?.node_guid(), a.node.query_device()?.node_guid());
    let which = PortCounters::ZERO.with_port(Port::FIRST).with_selected(CounterMask::SENT_PACKETS);
    let counters = PerfMad::of(&a.node.local_mad(Port::FIRST, PerfMad::get(&which).bytes())?)?;
    assert!(counters.read::<PortCounters>()?.sent_packets() > 0);
    a.node.destroy_agent(asker)
}
