//! Devices with two ports, and QPs that move from one to the other.

use std::net::IpAddr;

use bareverbs::{
    AckTimeout, AddressVector, Arena, ConnectParams, Cq, Device, EventKind, Inline, Instant,
    MigrationState, Mtu, Port, PortState, Psn, Qp, QpAttr, QpConfig, QpState, Request, Status,
};
use bareverbs_hal::HostAddress;
use bareverbs_roce::Adapter;
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::support::{CONFIG, JUMBO, SIZES, fault, ms, status};

const PORTS: [Port; 2] = [Port::FIRST, Port::new(2)];

/// Port 1 is in 10.0.1.0/24, and port 2 in 10.0.2.0/24.
struct Twin {
    device: Device<Adapter<SimLink, 2>>,
    host: u8,
    cq: Cq,
    qp: Qp,
}

fn ip(port: Port, host: u8) -> IpAddr {
    [10, 0, port.get(), host].into()
}

fn links(fabric: &Fabric, host: u8) -> [(SimLink, HostAddress); 2] {
    PORTS.map(|port| (fabric.link(JUMBO), HostAddress::new(ip(port, host)).with_prefix(24)))
}

impl Twin {
    fn new(fabric: &Fabric, host: u8) -> Self {
        let config = CONFIG.with_ports(2);
        let mut device =
            bareverbs_roce::open_ports(links(fabric, host), [host; 16], &config, Arena::heap())
                .unwrap();
        let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(16).unwrap());
        Self { qp: device.create_qp(&QpConfig::rc(pd, cq, SIZES)).unwrap(), device, host, cq }
    }

    fn path(&self, port: Port) -> AddressVector {
        AddressVector::new(port, ip(port, self.host).into(), ip(port, 3 - self.host).into())
    }

    fn modify(&mut self, change: QpAttr) {
        self.device.modify_qp(self.qp, &change).unwrap();
    }

    fn events(&mut self) -> Vec<EventKind> {
        std::iter::from_fn(|| Some(self.device.next_event()?.kind())).collect()
    }
}

struct Rig {
    fabric: Fabric,
    twins: [Twin; 2],
}

impl Rig {
    fn new() -> Self {
        let fabric = Fabric::new(1);
        Self { twins: [1, 2].map(|host| Twin::new(&fabric, host)), fabric }
    }

    /// Connected by port 1.
    fn connected() -> Self {
        let mut rig = Self::new();
        let qpns = rig.twins.each_ref().map(|twin| twin.device.qpn(twin.qp).unwrap());
        for (twin, peer) in rig.twins.iter_mut().zip(qpns.into_iter().rev()) {
            twin.modify(QpAttr::init(PORTS[0]));
            twin.modify(QpAttr::ready_to_receive(
                twin.path(PORTS[0]),
                Mtu::B1024,
                peer,
                Psn::new(7),
            ));
            twin.modify(QpAttr::ready_to_send(Psn::new(7)).with_ack_timeout(AckTimeout::new(12)));
        }
        rig
    }

    /// Runs for a virtual second.
    fn run(&mut self) {
        let end = self.fabric.now().after(ms(1000));
        while self.fabric.now() < end {
            let deadlines = self.twins.each_mut().map(|twin| twin.device.poll(self.fabric.now()));
            self.fabric.advance(deadlines.into_iter().flatten().fold(end, Instant::min));
        }
    }

    /// Has the first send to the second, and gives how that ended.
    fn send(&mut self) -> Status {
        let [a, b] = &mut self.twins;
        b.device.post_recv(b.qp, (), 0).unwrap();
        a.device.post_send(a.qp, Request::send(Inline(b""))).unwrap();
        self.run();
        let [a, b] = &mut self.twins;
        let status = a.device.poll_cq(a.cq).unwrap().unwrap().status();
        assert_eq!(b.device.completions(b.cq).count(), usize::from(status == Status::Success));
        status
    }

    fn cut_port_1_of_the_first(&mut self) {
        self.twins[0].device.view().links()[0].set_carrier(false);
    }
}

#[test]
fn a_config_must_have_room_for_the_ports() {
    let links = links(&Fabric::new(1), 1);
    let opened = bareverbs_roce::open_ports(links, [0; 16], &CONFIG, Arena::heap());
    assert_eq!(fault(opened), (Status::InvalidParameter, "ports"));
}

#[test]
fn each_port_has_its_own_address_state_and_events() {
    let mut rig = Rig::new();
    rig.cut_port_1_of_the_first();
    rig.run();
    let twin = &mut rig.twins[0];
    assert_eq!(twin.events(), [EventKind::PortError(PORTS[0])]);
    let states = PORTS.map(|port| twin.device.query_port(port).unwrap().state());
    assert_eq!(states, [PortState::Down, PortState::Active]);
    let addresses: Vec<_> = twin.device.addresses().map(|it| (it.port(), it.gid().ip())).collect();
    assert_eq!(addresses, PORTS.map(|port| (port, ip(port, 1))));
    assert_eq!(status(twin.device.query_port(Port::new(3))), Status::InvalidParameter);
}

#[test]
fn a_connection_takes_the_port_that_has_its_peers_subnet() {
    let mut rig = Rig::new();
    let [a, b] = &mut rig.twins;
    let listener = b.device.listen(([0; 4], 7), 1).unwrap();
    let active = a.device.connect(a.qp, (ip(PORTS[1], 2), 7), &ConnectParams::new()).unwrap();
    rig.run();
    let [a, b] = &mut rig.twins;
    let passive = b.device.next_request(listener).unwrap().unwrap();
    b.device.accept(passive, b.qp, &ConnectParams::new()).unwrap();
    let ports =
        [a.device.endpoint(active), b.device.endpoint(passive)].map(|info| info.unwrap().port());
    assert_eq!(ports, [PORTS[1]; 2]);
    rig.cut_port_1_of_the_first();
    rig.run();
    assert_eq!(rig.send(), Status::Success);
}

#[test]
fn an_armed_qp_migrates_when_its_retries_run_out_and_its_peer_follows() {
    let mut rig = Rig::connected();
    for twin in &mut rig.twins {
        let alternate = QpAttr::ZERO.with_alternate_path(twin.path(PORTS[1]));
        let rearm = alternate.with_migration_state(MigrationState::Rearm);
        twin.modify(rearm.with_alternate_ack_timeout(AckTimeout::new(13)));
    }
    assert_eq!(rig.send(), Status::Success);
    rig.cut_port_1_of_the_first();
    assert_eq!(rig.send(), Status::Success);
    for twin in &mut rig.twins {
        assert_eq!(twin.events().last(), Some(&EventKind::PathMigrated(twin.qp)));
        let attr = twin.device.query_qp(twin.qp).unwrap();
        assert_eq!((attr.port(), attr.path()), (PORTS[1], twin.path(PORTS[1])));
        assert_eq!(
            (attr.migration_state(), attr.ack_timeout()),
            (MigrationState::Migrated, AckTimeout::new(13))
        );
    }
}

#[test]
fn a_qp_that_is_not_armed_fails_instead() {
    let mut rig = Rig::connected();
    let a = &mut rig.twins[0];
    a.modify(
        QpAttr::ZERO
            .with_alternate_path(a.path(PORTS[1]))
            .with_migration_state(MigrationState::Rearm),
    );
    assert_eq!(rig.send(), Status::Success);
    rig.cut_port_1_of_the_first();
    assert_eq!(rig.send(), Status::RetryExceeded);
}

#[test]
fn a_drained_qp_moves_to_another_port_with_a_path_from_there() {
    let mut rig = Rig::connected();
    assert_eq!(rig.send(), Status::Success);
    for twin in &mut rig.twins {
        let moved = QpAttr::ZERO.with_port(PORTS[1]);
        assert_eq!(status(twin.device.modify_qp(twin.qp, &moved)), Status::InvalidParameterMix);
        twin.modify(QpAttr::to(QpState::Sqd));
        assert_eq!(status(twin.device.modify_qp(twin.qp, &moved)), Status::InvalidParameterMix);
        twin.modify(moved.with_path(twin.path(PORTS[1])));
        twin.modify(QpAttr::to(QpState::Rts));
    }
    rig.cut_port_1_of_the_first();
    assert_eq!(rig.send(), Status::Success);
}
