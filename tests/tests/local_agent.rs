//! The local agent of the software adapter, asked directly, by an agent of its own and by a peer.

use bareverbs::fabric::{Node, NodePort, Peer, Walker};
use bareverbs::mad::perf::{ClassPortInfo, CounterMask, ExtendedCounters, PerfMad, PortCounters};
use bareverbs::mad::smp::{
    GuidInfo, NodeDescription, NodeInfo, NodeType, PkeyTable, PortInfo, Route, Smp,
};
use bareverbs::mad::{
    AgentConfig, Attribute, Class, Header, MAD_LEN, MadStatus, Method, Methods, Patience, Payload,
    Received,
};
use bareverbs::{
    AddressVector, Agent, Destination, EventKind, Guid, Instant, Lid, MadAddress, Mtu, Pkey, Port,
    PortState, Qkey, QpAttr, Qpn, Request, Status, Text,
};
use bareverbs_shim::sim::Fabric;
use bareverbs_tests::wire::support::{CONFIG, Pair, Side, ms, status};
use zerocopy::FromBytes;

const ONE: Port = Port::FIRST;
const DIRECTED: AgentConfig = AgentConfig::new(Class::SUBNET_DIRECTED, 1);
const PERFORMANCE: AgentConfig = AgentConfig::new(Class::PERFORMANCE, 1);
const NARROW: PortCounters = PortCounters::ZERO.with_port(ONE);
const WIDE: ExtendedCounters = ExtendedCounters::ZERO.with_port(ONE);

fn ask(side: &mut Side, request: Smp) -> Smp {
    Smp::of(&side.local_mad(ONE, request.bytes()).unwrap()).unwrap()
}

fn get<A: Payload<Message = Smp>>(side: &mut Side, modifier: u32) -> A {
    ask(side, Smp::get::<A>(modifier)).read().unwrap()
}

fn measure<A: Payload<Message = PerfMad>>(side: &mut Side, request: PerfMad) -> A {
    PerfMad::of(&side.local_mad(ONE, request.bytes()).unwrap()).unwrap().read().unwrap()
}

fn message(side: &mut Side, agent: Agent) -> Option<[u8; MAD_LEN]> {
    let mut mad = [0; MAD_LEN];
    let received = side.recv_mad(agent, &mut mad).unwrap()?;
    assert!(matches!(received, Received::Message { .. }), "{received:?}");
    Some(mad)
}

fn towards_b(pair: &Pair) -> MadAddress {
    MadAddress::new(AddressVector::new(ONE, pair.a.ip.into(), pair.b.ip.into()))
}

#[test]
fn it_tells_what_the_verbs_tell() {
    let mut side = Side::new(&Fabric::new(1));
    let (device, port) = (side.query_device().unwrap(), side.query_port(ONE).unwrap());
    let node: NodeInfo = get(&mut side, 0);
    assert_eq!(
        (node.node_type(), node.port_count(), node.local_port()),
        (NodeType::Adapter, 1, ONE)
    );
    assert_eq!((node.node_guid(), node.port_guid()), (device.node_guid(), device.node_guid()));
    assert_eq!(get::<NodeDescription>(&mut side, 0), device.description().into());
    for modifier in [0, 1, 1 << 31 | 1] {
        let info: PortInfo = get(&mut side, modifier);
        assert_eq!((info.state(), info.active_mtu()), (PortState::Active, Some(Mtu::B4096)));
        assert_eq!(info.capabilities(), port.capabilities());
    }
    assert_eq!(get::<PkeyTable>(&mut side, 0).entries()[..2], [Pkey::DEFAULT, Pkey::new(0)]);
    assert_eq!(get::<GuidInfo>(&mut side, 0).entries()[..2], [node.port_guid(), Guid::new(0)]);
    let class: ClassPortInfo = measure(&mut side, PerfMad::get(&ClassPortInfo::ZERO));
    assert!(class.has_extended_counters());
}

#[test]
fn what_is_unknown_fixed_or_out_of_range_gets_its_status_and_changes_nothing() {
    let mut side = Side::new(&Fabric::new(1));
    let (port, node): (PortInfo, _) = (get(&mut side, 0), Smp::get::<NodeInfo>(0));
    let before = (side.query_device(), side.query_port(ONE), side.query_pkey(ONE, 0));
    let with = |change: fn(Header) -> Header| node.with_header(change(node.header()));
    let garbled = NodeDescription::read_from_bytes(&[0xff; 64]).unwrap();
    for (request, wanted) in [
        (with(|it| it.with_base_version(2)), MadStatus::BAD_VERSION),
        (with(|it| it.with_class_version(2)), MadStatus::BAD_VERSION),
        (with(|it| it.with_method(Method::SEND)), MadStatus::UNSUPPORTED_METHOD),
        (with(|it| it.with_attribute(Attribute::new(0x12))), MadStatus::UNSUPPORTED_ATTRIBUTE),
        (Smp::set(0, &NodeInfo::ZERO), MadStatus::UNSUPPORTED_ATTRIBUTE),
        (Smp::get::<NodeInfo>(1), MadStatus::INVALID_FIELD),
        (Smp::get::<PortInfo>(2), MadStatus::INVALID_FIELD),
        (Smp::get::<PortInfo>(0x101), MadStatus::INVALID_FIELD),
        (Smp::get::<PkeyTable>(1), MadStatus::INVALID_FIELD),
        (Smp::get::<GuidInfo>(u32::MAX), MadStatus::INVALID_FIELD),
        (Smp::set(0, &garbled), MadStatus::INVALID_FIELD),
        (Smp::set(0, &port.with_lid(Lid::new(5)).with_physical_state(3)), MadStatus::INVALID_FIELD),
        (Smp::set(0, &port.with_state(PortState::Armed)), MadStatus::INVALID_FIELD),
        (Smp::set(0, &port.with_physical_state(7)), MadStatus::INVALID_FIELD),
        (Smp::set(0, &PkeyTable::new([Pkey::new(0x8001); 32])), MadStatus::INVALID_FIELD),
        (Smp::set(0, &GuidInfo::new([Guid::new(1); 8])), MadStatus::INVALID_FIELD),
        (Smp::set(0, &port), MadStatus::SUCCESS),
    ] {
        for request in [request, request.with_route(&Route::LOCAL)] {
            let response = ask(&mut side, request);
            assert_eq!(response.status(), wanted, "{request:?}");
            assert!(response.header().method().is_response());
            assert_eq!(response.bytes()[4] >> 7 == 1, request.route().is_some());
        }
    }
    let other_class = node.with_header(node.header().with_class(Class::ADMINISTRATION));
    for (request, wanted) in [
        (other_class.bytes(), MadStatus::BAD_VERSION),
        (PerfMad::get(&PortCounters::ZERO).bytes(), MadStatus::INVALID_FIELD),
        (PerfMad::set(&WIDE.with_port(Port::new(0xff))).bytes(), MadStatus::INVALID_FIELD),
        (PerfMad::set(&ClassPortInfo::ZERO).bytes(), MadStatus::UNSUPPORTED_ATTRIBUTE),
    ] {
        assert_eq!(Header::of(&side.local_mad(ONE, request).unwrap()).unwrap().status(), wanted);
    }
    side.poll(Instant::ZERO);
    assert_eq!((side.query_device(), side.query_port(ONE), side.query_pkey(ONE, 0)), before);
}

#[test]
fn what_is_no_request_for_this_port_is_an_error() {
    let (mut side, request) = (Side::new(&Fabric::new(1)), Smp::get::<NodeInfo>(0));
    for (port, mad) in [
        (Port::new(2), &request.bytes()[..]),
        (ONE, &request.bytes()[..255]),
        (ONE, request.refusal(MadStatus::SUCCESS).bytes()),
        (ONE, request.with_route(&"0,1".parse().unwrap()).bytes()),
    ] {
        assert_eq!(status(side.local_mad(port, mad)), Status::InvalidParameter);
    }
}

#[test]
fn a_set_changes_the_description_the_partitions_and_the_link() {
    let fabric = Fabric::new(1);
    let mut side = Side::on(fabric.node_with(&CONFIG.with_pkeys(40), 1500).unwrap());
    let name = Text::new("rack 4").unwrap();
    assert_eq!(
        ask(&mut side, Smp::set(0, &NodeDescription::from(name))).read(),
        Ok(NodeDescription::from(name))
    );
    assert_eq!(side.query_device().unwrap().description(), name);

    let keys =
        PkeyTable::new(std::array::from_fn(|at| Pkey::new(if at == 7 { 0x8005 } else { 0 })));
    assert_eq!(ask(&mut side, Smp::set(1, &keys)).read(), Ok(keys));
    assert_eq!(side.query_pkey(ONE, 39), Ok(Pkey::new(0x8005)));
    fabric.run_for([&mut side.node], ms(1));
    assert_eq!(side.events(), [EventKind::PkeyChange(ONE)]);

    for (physical, event) in [(3, EventKind::PortError(ONE)), (2, EventKind::PortActive(ONE))] {
        let change = get::<PortInfo>(&mut side, 0).with_physical_state(physical);
        assert_eq!(ask(&mut side, Smp::set(0, &change)).status(), MadStatus::SUCCESS);
        fabric.run_for([&mut side.node], ms(1));
        assert_eq!(side.events(), [event]);
    }
    assert_eq!(measure::<PortCounters>(&mut side, PerfMad::get(&NARROW)).link_downs(), 1);
}

#[test]
fn a_port_that_is_disabled_with_no_carrier_stays_down_when_that_returns() {
    let mut pair = Pair::new(1);
    pair.a.set_carrier(false);
    pair.run(ms(1));
    let polling: PortInfo = get(&mut pair.a, 0);
    let disabled = polling.with_physical_state(3);
    assert_eq!(
        (polling.physical_state(), ask(&mut pair.a, Smp::set(0, &disabled)).read()),
        (2, Ok(disabled))
    );
    pair.a.set_carrier(true);
    pair.run(ms(1));
    assert_eq!(get::<PortInfo>(&mut pair.a, 0), disabled);
}

#[test]
fn the_counters_follow_the_frames_and_are_reset_one_by_one() {
    let mut pair = Pair::connected();
    pair.settle();
    for side in [&mut pair.a, &mut pair.b] {
        let all = NARROW.with_selected(CounterMask::all());
        assert_eq!(measure::<PortCounters>(side, PerfMad::set(&all)), all);
    }
    let frames = pair.tap();
    pair.b.receive(10_000);
    pair.a.send(&[7; 10_000]);
    pair.run(ms(10));
    let bytes: usize = frames.try_iter().map(|frame| frame.len()).filter(|&len| len > 900).sum();
    let sent: ExtendedCounters = measure(&mut pair.a, PerfMad::get(&WIDE));
    assert_eq!((sent.sent_packets(), sent.sent_words()), (3, bytes as u64 / 4));
    let came: PortCounters = measure(&mut pair.b, PerfMad::get(&NARROW));
    assert_eq!((came.received_packets(), u64::from(came.received_words())), (3, sent.sent_words()));

    let left: ExtendedCounters = measure(&mut pair.a, PerfMad::set(&WIDE.with_selected(0b100)));
    assert_eq!(left, sent.with_selected(0b100).with_sent_packets(0));
}

#[test]
fn a_peer_reads_the_counters_unless_an_agent_takes_its_request() {
    let mut pair = Pair::new(1);
    let (agent, to) = (pair.a.register_agent(ONE, &PERFORMANCE).unwrap(), towards_b(&pair));
    pair.a.send_mad(agent, &to, PerfMad::get(&WIDE).bytes(), Patience::DEFAULT).unwrap();
    pair.run(ms(100));
    let response = PerfMad::of(&message(&mut pair.a, agent).unwrap()).unwrap();
    assert_eq!(response.read::<ExtendedCounters>().unwrap().received_packets(), 1);
    assert_eq!(pair.b.mad_counters().unsupported, 0);

    let serving = PERFORMANCE.with_methods(Methods::NONE.with(Method::GET));
    let server = pair.b.register_agent(ONE, &serving).unwrap();
    pair.a.send_mad(agent, &to, PerfMad::get(&WIDE).bytes(), Patience::DEFAULT).unwrap();
    pair.run(ms(100));
    assert!(message(&mut pair.b, server).is_some() && message(&mut pair.a, agent).is_none());
}

#[test]
fn an_smp_that_a_peer_sends_to_qp_1_is_not_carried_out() {
    let mut pair = Pair::new(1);
    pair.a.switch_to_ud();
    let path = towards_b(&pair).path();
    let ah = pair.a.node.create_ah(pair.a.pd, &path).unwrap();
    let to = Destination::new(ah, Qpn::GSI, Qkey::OWN);
    pair.a.modify(&QpAttr::ZERO.with_qkey(Qkey::GSI));
    let wipe = Smp::set(0, &PkeyTable::new([Pkey::new(0); 32]));
    for request in [wipe, wipe.with_route(&Route::LOCAL)] {
        let buffer = pair.a.buffer(request.bytes());
        pair.a.post(Request::send_to(buffer, to));
    }
    pair.run(ms(100));
    assert_eq!(
        (pair.b.mad_counters().unsupported, pair.b.query_pkey(ONE, 0)),
        (2, Ok(Pkey::DEFAULT))
    );
}

#[test]
fn an_agent_reaches_its_own_port_and_no_other() {
    let mut pair = Pair::new(1);
    let (agent, here) = (pair.a.register_agent(ONE, &DIRECTED).unwrap(), MadAddress::directed(ONE));
    let request = Smp::get::<NodeInfo>(0).with_route(&Route::LOCAL);
    let sent = [(); 5].map(|()| pair.a.send_mad(agent, &here, request.bytes(), Patience::DEFAULT));
    pair.run(ms(1));
    for transaction in sent {
        let response = Smp::of(&message(&mut pair.a, agent).unwrap()).unwrap();
        assert_eq!(Ok(response.header().transaction()), transaction);
        assert_eq!(response.read(), Ok(get::<NodeInfo>(&mut pair.a, 0)));
    }
    assert_eq!(pair.a.counters().sent, 0);

    let by_lid = pair.a.register_agent(ONE, &AgentConfig::new(Class::SUBNET, 1)).unwrap();
    for (agent, to, request, wanted) in [
        (agent, here, request.with_route(&"0,1".parse().unwrap()), Status::NotSupported),
        (
            by_lid,
            MadAddress::subnet(ONE, Lid::new(1)),
            Smp::get::<NodeInfo>(0),
            Status::NotSupported,
        ),
        (agent, towards_b(&pair), request, Status::InvalidParameterMix),
    ] {
        assert_eq!(status(pair.a.send_mad(agent, &to, request.bytes(), Patience::DEFAULT)), wanted);
    }
    let serving = DIRECTED.with_methods(Methods::NONE.with(Method::GET));
    assert_eq!(status(pair.a.register_agent(ONE, &serving)), Status::NotSupported);
}

#[test]
fn a_walk_on_ethernet_finds_the_adapter_alone() {
    let Pair { fabric, mut a, .. } = Pair::new(1);
    let agent = a.register_agent(ONE, &DIRECTED.with_depth(1)).unwrap();
    let (mut nodes, mut ports) = ([Node::EMPTY; 2], [NodePort::EMPTY; 4]);
    let mut walker = Walker::new(ONE, &mut nodes, &mut ports);
    let step = |[a]: &mut [&mut bareverbs_shim::sim::Node; 1]| {
        Ok(walker.advance(a, agent)?.is_ready().then_some(()))
    };
    fabric.run_until([&mut a.node], step).unwrap();
    let ([node], [port]) = (walker.fabric().nodes(), walker.fabric().ports(0)) else { panic!() };
    assert_eq!(node.description(), Some(get(&mut a, 0)));
    assert_eq!((port.info(), port.peer()), (Some(get(&mut a, 1)), Peer::None));
}
