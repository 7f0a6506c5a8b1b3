//! Finding, opening and removing devices.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bareverbs::{
    Capacity, Client, ConnectParams, EndpointState, EventKind, Guid, Pkey, Port, Provider, Refused,
    Registry, Shared, Status,
};
use bareverbs_roce::Config;
use bareverbs_shim::sim::Fabric;

use crate::rig::{Connection, Queues, Rig, SharedNode, Task, events, status};

type AnyDevice = Arc<Shared<dyn Provider + Send>>;

fn named(fabric: &Fabric, name: &str) -> AnyDevice {
    let config = Config::new(Capacity::host()).with_name(name);
    Arc::new(Shared::new(fabric.node_with(&config, 1500).unwrap()))
}

fn holding(rig: &Rig) -> Registry<SharedNode, 1> {
    let mut registry = Registry::new();
    registry.add(rig.shared.clone()).unwrap();
    registry
}

#[test]
fn no_devices_is_an_empty_list() {
    let registry = Registry::<AnyDevice, 2>::new();
    assert_eq!((registry.devices().count(), registry.addresses().count()), (0, 0));
    assert_eq!(status(registry.open("bareverbs0")), Status::DeviceRemoved);
    assert_eq!(status(registry.query(Guid::new(1))), Status::DeviceRemoved);
}

#[test]
fn devices_are_listed_queried_and_opened_by_name_or_guid() {
    let (fabric, mut registry) = (Fabric::new(1), Registry::<AnyDevice, 2>::new());
    registry.add(named(&fabric, "left")).unwrap();
    let opened_early = registry.open("left").unwrap();
    registry.add(named(&fabric, "right")).unwrap();

    let [("left", left), ("right", right)] = registry.devices().collect::<Vec<_>>()[..] else {
        panic!("{registry:?}");
    };
    assert_eq!(registry.query("left").unwrap().node_guid(), left);
    assert_eq!(registry.query(right).unwrap().name().as_str(), "right");
    let guid = |client: Client<AnyDevice>| client.with(|d| d.query_device()).unwrap().node_guid();
    assert_eq!([opened_early, registry.open(right).unwrap()].map(guid), [left, right]);

    let addresses = registry.addresses().filter(|address| address.gid().ip().is_ipv4());
    let listed: Vec<_> =
        addresses.map(|a| (a.gid().ip(), a.node_guid(), a.port(), a.pkey())).collect();
    let on = |host: u8, guid| ([198, 18, 0, host].into(), guid, Port::FIRST, Pkey::DEFAULT);
    assert_eq!(listed, [on(1, left), on(2, right)]);
}

#[test]
fn a_device_that_cannot_be_added_is_given_back_working() {
    let (fabric, mut registry) = (Fabric::new(1), Registry::<AnyDevice, 2>::new());
    let add =
        |registry: &mut Registry<_, 2>, device| registry.add(device).map_err(Refused::discard);
    let (first, busy) = (named(&fabric, "a"), named(&fabric, "b"));
    add(&mut registry, first.clone()).unwrap();
    assert_eq!(status(add(&mut registry, named(&fabric, "a"))), Status::AddressInUse);
    assert_eq!(status(add(&mut Registry::new(), first)), Status::Busy);

    let pd = busy.with(|device| device.create_pd()).unwrap();
    assert_eq!(status(add(&mut registry, busy.clone())), Status::Busy);
    busy.with(|device| device.destroy_pd(pd)).unwrap();
    add(&mut registry, busy).unwrap();

    let refused = registry.add(named(&fabric, "c")).unwrap_err();
    assert_eq!(refused.error().status(), Status::InsufficientResources);
    refused.into_inner().with(|device| device.create_pd()).unwrap();
}

#[test]
fn a_device_runs_from_its_first_open_to_its_last_close() {
    let mut rig = Rig::new();
    let registry = holding(&rig);
    // A running device refuses a connection to a port with no listener. A stopped one is silent.
    let answers = |rig: &mut Rig| {
        let (qp, address) = (Queues::new(&mut rig.peer).qp, rig.address(9));
        let endpoint = rig.peer.connect(qp, address, &ConnectParams::new()).unwrap();
        rig.run_for(Duration::from_secs(60));
        let EndpointState::Failed(error) = rig.their_state(endpoint) else { panic!("no outcome") };
        error.status() == Status::ConnectionRefused
    };
    assert!(!answers(&mut rig));
    let [first, second] = [(); 2].map(|()| registry.open("bareverbs0").unwrap());
    assert!(answers(&mut rig));
    drop(first);
    assert!(answers(&mut rig));
    drop(second);
    assert!(!answers(&mut rig));
    rig.connect(&registry.open("bareverbs0").unwrap());
}

#[test]
fn removing_an_open_device_gives_every_buffer_back() {
    let mut rig = Rig::new();
    let mut registry = holding(&rig);
    let [user, idler] = [(); 2].map(|()| registry.open("bareverbs0").unwrap());
    let Connection { ours, listener, endpoint, their_endpoint, .. } = rig.connect(&user);
    let buffer = user.with(|node| node.register(ours.pd, vec![9; 4])).unwrap();
    user.with(|node| node.post_recv(ours.qp, buffer, 0)).unwrap();
    let (task, waker) = Task::new(&rig);
    let wait = || idler.with(|node| node.poll_event(&mut Context::from_waker(&waker)));
    assert!(wait().is_pending());

    registry.remove("bareverbs0").unwrap();
    assert_eq!((registry.devices().count(), task.wakes()), (0, 1));
    assert_eq!(status(Client::open(rig.shared.clone())), Status::DeviceRemoved);
    assert!(matches!(wait(), Poll::Ready(Ok(event)) if event.kind() == EventKind::DeviceRemoved));
    assert!(matches!(wait(), Poll::Ready(Err(error)) if error.status() == Status::Cancelled));
    assert_eq!(events(&user), [EventKind::DeviceRemoved]);
    user.with(|node| {
        assert_eq!(status(node.create_pd()), Status::DeviceRemoved);
        let mut flushed = node.poll_cq(ours.cq).unwrap().unwrap();
        assert_eq!(flushed.status(), Status::Flushed);
        let memory = node.deregister(flushed.take_buffer().unwrap()).unwrap().unwrap();
        assert_eq!(*memory, [9; 4]);
        node.destroy_endpoint(endpoint).unwrap();
        node.destroy_listener(listener).unwrap();
        node.destroy_qp(ours.qp).unwrap();
        node.destroy_cq(ours.cq).unwrap();
        node.destroy_pd(ours.pd).unwrap();
    });
    rig.settle();
    assert_eq!(rig.their_state(their_endpoint), EndpointState::Disconnected);
}
