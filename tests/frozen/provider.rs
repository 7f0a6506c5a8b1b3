//! A provider of a user's own, which completes each request at once and moves no data.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};

use bareverbs::mad::{AgentConfig, Class, Header, Patience, Received};
use bareverbs::provider::{
    ConnectionRequest, Connector, DataPath, LaneBox, LanePath, Location, MadService, Notice,
    Progress, Ring, Tenancy, View,
};
use bareverbs::raw::{Keys, Payload, PostError, RecvRequest, SendRequest};
use bareverbs::{
    AddressVector, Agent, Ah, Arena, Capabilities, Capacity, ConnectParams, Cq, Device, DeviceAttr,
    Endpoint, EndpointKind, EndpointState, Error, EventKind, Gid, Instant, LinkLayer, Listener,
    Lkey, MadAddress, Mr, Mtu, Pd, Pkey, Port, PortAttr, PortEvents, PortState, Provider, Psn, Qp,
    QpAttr, QpConfig, QpSizes, Qpn, Refused, RegionAttr, Request, Result, Rkey, Status, Text,
    WorkCompletion,
};

const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const PEER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const FULL: Error = Error::new(Status::NoMoreEntries, "the ring");

struct Rings(Ring<WorkCompletion>);

// SAFETY: it touches no memory.
unsafe impl DataPath for Rings {
    unsafe fn post_send(&mut self, _: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        for (index, request) in requests.iter().enumerate() {
            let (Payload::Segments(_) | Payload::Inline(_)) = request.payload();
            let done = WorkCompletion::ZERO.with_opcode(request.operation().opcode());
            self.0.push(done.with_wr_id(request.wr_id())).ok_or(PostError::new(index, FULL))?;
        }
        Ok(())
    }

    unsafe fn post_recv(&mut self, _: Qp, _: &[RecvRequest<'_>]) -> Result<(), PostError> {
        Err(PostError::new(0, FULL))
    }

    fn poll_cq(&mut self, _: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        Ok(into.iter_mut().map_while(|to| self.0.pop().map(|done| *to = done)).count())
    }
}

// SAFETY: it shares nothing with the provider.
unsafe impl LanePath for Rings {}

struct Ours {
    /// Unless a lane has them.
    rings: Option<Rings>,
    qp: QpAttr,
    notices: Vec<Notice>,
    terms: QpAttr,
    accepted: VecDeque<Endpoint>,
}

// SAFETY: it touches no memory.
unsafe impl DataPath for Ours {
    unsafe fn post_send(&mut self, qp: Qp, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        unsafe { self.rings.as_mut().unwrap().post_send(qp, requests) }
    }

    unsafe fn post_recv(&mut self, qp: Qp, requests: &[RecvRequest<'_>]) -> Result<(), PostError> {
        unsafe { self.rings.as_mut().unwrap().post_recv(qp, requests) }
    }

    fn poll_cq(&mut self, cq: Cq, into: &mut [WorkCompletion]) -> Result<usize> {
        self.rings.as_mut().unwrap().poll_cq(cq, into)
    }
}

// SAFETY: it touches no memory.
unsafe impl Provider for Ours {
    fn query_device(&self) -> Result<DeviceAttr> {
        Ok(DeviceAttr::ZERO
            .with_name(Text::new("ours0").unwrap())
            .with_capabilities(
                Capabilities::CONNECTIONS | Capabilities::LANES | Capabilities::MANAGEMENT,
            )
            .with_max_pds(1)
            .with_max_regions(1)
            .with_max_cqs(1)
            .with_max_cq_depth(4)
            .with_max_qps(1)
            .with_max_queue_depth(2)
            .with_max_segments(1)
            .with_port_count(1))
    }

    fn query_port(&self, _: Port) -> Result<PortAttr> {
        let port =
            PortAttr::ZERO.with_state(PortState::Active).with_link_layer(LinkLayer::Ethernet);
        Ok(port.with_active_mtu(Mtu::B1024).with_gid_table_len(1).with_pkey_table_len(1))
    }

    fn query_gid(&self, _: Port, _: u32) -> Result<Gid> {
        Ok(OWN.into())
    }

    fn query_pkey(&self, _: Port, _: u16) -> Result<Pkey> {
        Ok(Pkey::DEFAULT)
    }

    fn poll(&mut self, _: Instant, notify: &mut dyn FnMut(Notice)) -> Option<Instant> {
        self.notices.drain(..).for_each(notify);
        None
    }

    fn random(&mut self) -> u32 {
        4
    }

    fn create_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn destroy_pd(&mut self, _: Pd) -> Result<()> {
        Ok(())
    }

    unsafe fn register(&mut self, mr: Mr, _: Location<'_>, _: &RegionAttr) -> Result<Keys> {
        Ok(Keys::new(Lkey::new(mr.index() as u32), Rkey::new(1)))
    }

    unsafe fn reregister(&mut self, mr: Mr, at: Location<'_>, attr: &RegionAttr) -> Result<Keys> {
        unsafe { Provider::register(self, mr, at, attr) }
    }

    unsafe fn deregister(&mut self, _: Mr) -> Result<()> {
        Ok(())
    }

    fn create_cq(&mut self, _: Cq, depth: u32) -> Result<()> {
        self.rings = Some(Rings(Ring::new(Arena::heap(), depth, WorkCompletion::ZERO)?));
        Ok(())
    }

    unsafe fn destroy_cq(&mut self, _: Cq) -> Result<()> {
        Ok(())
    }

    fn create_qp(&mut self, _: Qp, _: &QpConfig) -> Result<Qpn> {
        Ok(Qpn::new(2))
    }

    unsafe fn modify_qp(&mut self, _: Qp, change: &QpAttr) -> Result<()> {
        Ok(self.qp.apply(change))
    }

    fn query_qp(&self, _: Qp) -> Result<QpAttr> {
        Ok(self.qp)
    }

    unsafe fn destroy_qp(&mut self, _: Qp) -> Result<()> {
        Ok(())
    }

    unsafe fn detach_lane(&mut self, _: Cq, _: &[Qp], _: &[Ah]) -> Result<LaneBox> {
        LaneBox::new(Arena::heap(), || self.rings.take().unwrap())
    }

    unsafe fn attach_lane(&mut self, _: Cq, lane: LaneBox) {
        self.rings = lane.into_inner();
    }

    fn connector(&mut self) -> Option<&mut dyn Connector> {
        Some(self)
    }

    fn mad_service(&mut self) -> Option<&mut dyn MadService> {
        Some(self)
    }

    fn tenancy(&mut self) -> Option<&mut dyn Tenancy> {
        Some(self)
    }
}

// SAFETY: a notice makes it touch no memory.
unsafe impl View for Ours {
    type View<'a> = &'a mut Vec<Notice>;

    fn view(&mut self) -> Self::View<'_> {
        &mut self.notices
    }
}

/// Every peer accepts, and a request always waits.
impl Connector for Ours {
    fn listen(&mut self, _: Listener, address: SocketAddr, _: u32) -> Result<SocketAddr> {
        Ok(address)
    }

    fn stop_listening(&mut self, _: Listener) {}

    fn take_request(&mut self, _: Listener, _: Endpoint) -> Option<ConnectionRequest<'_>> {
        Some(ConnectionRequest::new((OWN, 1).into(), (PEER, 2).into(), &self.terms, b"asks"))
    }

    fn bind(
        &mut self,
        _: Endpoint,
        _: Option<SocketAddr>,
        _: SocketAddr,
    ) -> Result<(Port, SocketAddr)> {
        Ok((Port::FIRST, (OWN, 3).into()))
    }

    fn connect(
        &mut self,
        it: Endpoint,
        _: SocketAddr,
        _: Qpn,
        _: &ConnectParams<'_>,
    ) -> Result<()> {
        Ok(self.accepted.push_back(it))
    }

    fn accept(&mut self, _: Endpoint, _: Qpn, _: &ConnectParams<'_>) -> Result<()> {
        Ok(())
    }

    fn confirm(&mut self, _: Endpoint) -> Result<()> {
        Ok(())
    }

    fn abandon(&mut self, _: Endpoint, _: &[u8]) {}

    fn disconnect(&mut self, _: Endpoint) {}

    fn next_progress(&mut self) -> Option<(Endpoint, Progress<'_>)> {
        let accepted = Progress::Accepted { terms: &self.terms, private_data: b"yes" };
        Some((self.accepted.pop_front()?, accepted))
    }
}

impl MadService for Ours {
    fn register(&mut self, _: Agent, _: Port, _: &AgentConfig) -> Result<()> {
        Ok(())
    }

    fn unregister(&mut self, _: Agent) {}

    fn send(&mut self, _: Agent, _: &MadAddress, _: &Header, _: &[u8], _: Patience) -> Result<()> {
        Ok(())
    }

    fn recv(&mut self, _: Agent, _: &mut [u8]) -> Result<Option<Received>> {
        Ok(Some(Received::TooLong { needed: 999 }))
    }
}

impl Tenancy for Ours {
    fn number(&self) -> u8 {
        0
    }

    fn claim_port(&mut self, _: EndpointKind, _: SocketAddr) -> bool {
        true
    }

    fn keep_ports(&mut self, _: &mut dyn Iterator<Item = (EndpointKind, SocketAddr)>) {}

    fn claim_requests(&mut self, _: &AgentConfig) -> bool {
        true
    }

    fn release_requests(&mut self, _: &AgentConfig) {}

    fn next_departure(&mut self) -> Option<u8> {
        None
    }
}

fn open() -> Result<Device<Ours>> {
    let path = AddressVector::new(Port::FIRST, OWN.into(), PEER.into());
    let terms = QpAttr::ready_to_receive(path, Mtu::B1024, Qpn::new(9), Psn::new(1));
    let (notices, accepted) = Default::default();
    let ours = Ours { rings: None, qp: QpAttr::ZERO, notices, terms, accepted };
    Device::new(ours, &Capacity::new().with_lanes(1).with_agents(1), Arena::heap())
}

#[test]
fn it_connects_and_posts_from_a_lane() -> Result<()> {
    let mut device = open()?;
    let (pd, cq) = (device.create_pd()?, device.create_cq(4)?);
    let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(2, 2)))?;
    let endpoint = device.connect(qp, (PEER, 2), &ConnectParams::new())?;
    device.poll(Instant::ZERO);
    assert_eq!(device.endpoint(endpoint)?.state(), EndpointState::Connected);
    let (message, mut lane) = (device.allocate(pd, 5)?, device.detach_lane(cq, &[])?);
    lane.post_send(qp, Request::send(message)).map_err(Refused::discard)?;
    assert_eq!(lane.poll_cq()?.and_then(|mut done| done.take_buffer()).map(|it| it.len()), Some(5));
    device.attach_lane(lane).map_err(Refused::discard)
}

#[test]
fn its_requests_datagrams_and_events_reach_the_program() -> Result<()> {
    let mut device = open()?;
    let listener = device.listen((OWN, 1), 1)?;
    let request = device.next_request(listener)?.unwrap();
    assert_eq!(device.endpoint(request)?.private_data(), b"asks");
    let agent = device.register_agent(Port::FIRST, &AgentConfig::new(Class::PERFORMANCE, 1))?;
    assert_eq!(device.recv_mad(agent, &mut [0; 256])?, Some(Received::TooLong { needed: 999 }));
    device.view().push(Notice::PortChanged(Port::FIRST, PortEvents::PKEY));
    device.poll(Instant::ZERO);
    assert_eq!(device.next_event().map(|it| it.kind()), Some(EventKind::PkeyChange(Port::FIRST)));
    Ok(())
}
