//! What is particular to the rdma-core provider's lanes, on the guest's Soft-RoCE device.

use std::time::{Duration, Instant};

use bareverbs::{
    Access, AddressVector, Completion, Cq, Lane, Mtu, Pd, Port, Psn, Qp, QpAttr, QpConfig, QpSizes,
    Request, Status, WindowType,
};
use bareverbs_shim::HostDevice;

const LONG: Duration = Duration::from_secs(20);

/// A device with an RC QP that is its own peer.
fn looped() -> (HostDevice, Pd, Cq, Qp) {
    let mut device = bareverbs_shim::open("rxe0").unwrap();
    let (pd, cq) = (device.create_pd().unwrap(), device.create_cq(8).unwrap());
    let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(4, 4))).unwrap();
    let mut gids = (0..).map(|index| device.query_gid(Port::FIRST, index).unwrap());
    let gid = gids.find(|gid| gid.ip().is_ipv4()).unwrap();
    let (path, psn) = (AddressVector::new(Port::FIRST, gid, gid), Psn::new(0));
    let rtr = QpAttr::ready_to_receive(path, Mtu::B256, device.qpn(qp).unwrap(), psn);
    for change in [QpAttr::init(Port::FIRST), rtr, QpAttr::ready_to_send(psn)] {
        device.modify_qp(qp, &change).unwrap();
    }
    (device, pd, cq, qp)
}

fn next(lane: &mut Lane) -> Completion {
    let end = Instant::now() + LONG;
    let mut polls = std::iter::repeat_with(|| lane.poll_cq().unwrap());
    polls.find(|done| done.is_some() || Instant::now() > end).flatten().expect("no completion came")
}

#[test]
#[ignore = "needs Soft-RoCE; `cargo xtask test` runs it in the guest"]
fn a_lane_outlives_its_device() {
    let (mut device, pd, cq, qp) = looped();
    let (mut lane, mut room) =
        (device.detach_lane(cq, &[]).unwrap(), device.allocate(pd, 4).unwrap());
    room.copy_from_slice(b"mine");
    lane.post_recv(qp, room, 0).unwrap();
    drop(device);
    let mut flushed = next(&mut lane);
    assert_eq!(flushed.status(), Status::Flushed);
    lane.post_send(qp, Request::send(flushed.take_buffer().unwrap())).unwrap();
    let mut flushed = next(&mut lane);
    assert_eq!(
        (flushed.status(), &*flushed.take_buffer().unwrap()),
        (Status::Flushed, &b"mine"[..])
    );
    assert_eq!(lane.poll_cq().unwrap_err().status(), Status::Cancelled);
}

#[test]
#[ignore = "needs Soft-RoCE; `cargo xtask test` runs it in the guest"]
fn windows_stay_with_the_device() {
    let (mut device, pd, cq, qp) = looped();
    let window = device.create_window(pd, WindowType::Two).unwrap();
    let buffer = device.allocate(pd, 4).unwrap();
    let memory = device.expose(buffer, Access::BIND_WINDOW).unwrap();
    let key = device.bind_window(qp, window, memory, Access::REMOTE_READ, 0).unwrap().rkey();
    device.wait_completion(cq, LONG).unwrap().result().unwrap();
    assert_eq!(device.detach_lane(cq, &[]).unwrap_err().status(), Status::Busy);

    device.post_send(qp, Request::invalidate(key)).unwrap();
    device.wait_completion(cq, LONG).unwrap().result().unwrap();
    let mut lane = device.detach_lane(cq, &[]).unwrap();
    let refused = lane.post_send(qp, Request::invalidate(key)).unwrap_err();
    assert_eq!(refused.error().status(), Status::NotSupported);
}
