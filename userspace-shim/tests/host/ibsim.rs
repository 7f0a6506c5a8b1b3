//! libibumad, on the small fabric that `cargo xtask test` has ibsim simulate and opensm run.

use std::time::Duration;

use bareverbs::mad::sa::{MemberMask, MemberRecord, NodeMask, NodeRecord, SaMad};
use bareverbs::mad::smp::{GuidInfo, NodeDescription, NodeInfo, PkeyTable, PortInfo, Route, Smp};
use bareverbs::mad::{AgentConfig, Class, Header, MAD_LEN, Method, Patience, Received};
use bareverbs::{Agent, Lid, MadAddress, Mtu, Pkey, Port, Status};
use bareverbs_shim::rdma_core::umad;
use bareverbs_shim::{HostDevice, Options};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const ONE: Port = Port::FIRST;
const HERE: MadAddress = MadAddress::directed(ONE);
const LONG: Duration = Duration::from_secs(20);
const DIRECTED: AgentConfig = AgentConfig::new(Class::SUBNET_DIRECTED, Smp::CLASS_VERSION);

fn open(config: &AgentConfig) -> (HostDevice, Agent) {
    let mut device = Options::new().open_management("ibsim0").unwrap();
    let agent = device.register_agent(ONE, config).unwrap();
    (device, agent)
}

fn exchange(device: &mut HostDevice, agent: Agent, to: &MadAddress, request: &[u8]) -> Vec<u8> {
    let mut response = [0; MAD_LEN];
    device.send_mad(agent, to, request, Patience::new(LONG, 0)).unwrap();
    match device.wait_mad(agent, &mut response, LONG).unwrap() {
        Received::Message { len, .. } => response[..len].to_vec(),
        other => panic!("{other:?}"),
    }
}

#[test]
#[ignore = "needs ibsim; `cargo xtask test` runs it"]
fn the_inventory_and_the_local_agent_agree_with_the_port() {
    let (mut device, agent) = open(&DIRECTED);
    let mut ask = |request: Smp| {
        let real = exchange(&mut device, agent, &HERE, request.with_route(&Route::LOCAL).bytes());
        [&real[..], &device.local_mad(ONE, request.bytes()).unwrap()].map(|it| Smp::of(it).unwrap())
    };
    let (name, port) = umad::active_port().unwrap().unwrap();
    assert_eq!(umad::adapter_names().unwrap(), [name]);
    for node in ask(Smp::get::<NodeInfo>(0)).map(|smp| smp.read::<NodeInfo>().unwrap()) {
        assert_eq!(node.node_guid(), umad::adapter("ibsim0").unwrap().node_guid);
        assert_eq!(node.port_guid(), port.guid);
    }
    for info in ask(Smp::get::<PortInfo>(0)).map(|smp| smp.read::<PortInfo>().unwrap()) {
        assert_eq!(
            (info.lid(), info.sm_lid(), info.gid_prefix()),
            (port.lid, port.sm_lid, port.gid_prefix)
        );
    }
    for table in ask(Smp::get::<PkeyTable>(0)).map(|smp| smp.read::<PkeyTable>().unwrap()) {
        assert_eq!((table.entries()[0], port.pkeys[0]), (Pkey::DEFAULT, Pkey::DEFAULT));
    }
    for guids in ask(Smp::get::<GuidInfo>(0)).map(|smp| smp.read::<GuidInfo>().unwrap()) {
        assert_eq!(guids.entries()[0], port.guid);
    }
    assert_eq!(umad::issm_path("ibsim0", ONE).unwrap().to_str(), Some("/dev/infiniband/issm0"));
    assert!(umad::issm_path("ibsim0", Port::new(2)).is_err() && umad::adapter("..").is_err());
    assert_eq!(device.create_pd().unwrap_err().status(), Status::InsufficientResources);
}

#[test]
#[ignore = "needs ibsim; `cargo xtask test` runs it"]
fn the_descriptor_wakes_for_a_response_which_waits_for_a_long_enough_buffer() {
    let (mut device, agent) = open(&DIRECTED);
    let request = Smp::get::<NodeDescription>(0).with_route(&"0,1".parse().unwrap());
    device.send_mad(agent, &HERE, request.bytes(), Patience::new(LONG * 2, 0)).unwrap();
    let too_long = loop {
        device.poll_now();
        if let Some(received) = device.recv_mad(agent, &mut [0; 255]).unwrap() {
            break received;
        }
        device.arm();
        let limit = Timespec::try_from(LONG).unwrap();
        assert_eq!(poll(&mut [PollFd::new(&device, PollFlags::IN)], Some(&limit)), Ok(1));
    };
    assert_eq!(too_long, Received::TooLong { needed: MAD_LEN });
    let (device, mut response) = (device.into_threaded().unwrap(), [0; MAD_LEN]);
    assert!(matches!(device.wait_mad(agent, &mut response, LONG), Ok(Received::Message { .. })));
    assert_eq!(Smp::of(&response).unwrap().read::<NodeDescription>().unwrap().text(), b"right");
}

#[test]
#[ignore = "needs ibsim; `cargo xtask test` runs it"]
fn a_request_that_nobody_answers_comes_back_as_a_timeout() {
    let (mut device, agent) = open(&AgentConfig::new(Class::SUBNET, 1).with_depth(1));
    let (nobody, request) = (MadAddress::subnet(ONE, Lid::new(999)), Smp::get::<NodeInfo>(0));
    let [sent, refused] =
        [(); 2].map(|()| device.send_mad(agent, &nobody, request.bytes(), Patience::DEFAULT));
    assert_eq!(refused.unwrap_err().status(), Status::NoMoreEntries);
    let mut start = [0; MAD_LEN];
    let Ok(Received::Failed { to, error, .. }) = device.wait_mad(agent, &mut start, LONG) else {
        panic!()
    };
    assert_eq!((to, error.status()), (nobody, Status::Timeout));
    assert_eq!(Header::of(&start).map(|header| header.transaction()), sent);
}

#[test]
#[ignore = "needs ibsim; `cargo xtask test` runs it"]
fn the_administrator_gives_node_records_and_takes_a_join_and_a_leave() {
    let (mut device, agent) = open(&AgentConfig::new(Class::ADMINISTRATION, 2).with_rmpp(true));
    let (port, gid) = (device.query_port(ONE).unwrap(), device.query_gid(ONE, 0).unwrap());
    let manager = MadAddress::by_lid(ONE, port.sm_lid());
    let mut ask = |request: SaMad| exchange(&mut device, agent, &manager, request.bytes());
    let mut names = |lid| {
        let like = NodeRecord::new(lid, NodeInfo::ZERO, NodeDescription::ZERO);
        let table = ask(SaMad::get_table(&like, NodeMask::LID));
        let records = SaMad::records::<NodeRecord>(&table).unwrap();
        Vec::from_iter(records.map(|record| record.description().to_string()))
    };
    assert_eq!([port.lid(), Lid::new(999)].map(&mut names), [vec!["host1"], vec![]]);

    let broadcast = "ff12:401b:ffff::ffff:ffff".parse().unwrap();
    let member = MemberRecord::ZERO.with_group(broadcast).with_member(gid).with_join_state(1);
    let mask = MemberMask::GROUP | MemberMask::MEMBER | MemberMask::JOIN_STATE;
    let mut change = |method| {
        let response = ask(SaMad::new(method, &member, mask));
        SaMad::records::<MemberRecord>(&response).map(|mut records| records.next().unwrap())
    };
    let joined = change(Method::SET).unwrap();
    assert_eq!(
        (joined.lid().get(), joined.qkey().get(), joined.mtu()),
        (0xc000, 0xb1b, Some(Mtu::B2048))
    );
    assert_eq!((joined.member(), joined.pkey(), joined.scope()), (gid, Pkey::DEFAULT, 2));
    assert_eq!(change(Method::DELETE).unwrap().group(), broadcast);
    assert_eq!(change(Method::DELETE).unwrap_err().status(), Status::RemoteError);
}
