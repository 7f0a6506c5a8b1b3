//! A program on a host.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use bareverbs::{Capacity, ConnectParams, Device, Inline, QpConfig, QpSizes, Refused, Request};
use bareverbs_hal::Link;
use bareverbs_shim::link::{
    Capture, HostLink, LinkSpec, PacketLink, QemuLink, ShmLink, TapLink, UdpLink, XdpLink,
};
use bareverbs_shim::rdma_core::{self, RdmaCore, umad};
use bareverbs_shim::{AnyDevice, HostDevice, Options, SOFTWARE_ADAPTER, ThreadedDevice};

use crate::threads::{is_send, is_send_and_sync};

const fn is_link<L: Link + AsFd + Send + Into<HostLink>>() {}

const _: () = {
    is_send::<(HostDevice, Device<RdmaCore>, Device<umad::Management>, Capture<HostLink>)>();
    is_send_and_sync::<(ThreadedDevice, Options)>();
    is_link::<PacketLink>();
    is_link::<QemuLink>();
    is_link::<ShmLink>();
    is_link::<TapLink>();
    is_link::<UdpLink>();
    is_link::<XdpLink>();
};

fn on_a_machine_with_cards() -> io::Result<(Vec<HostDevice>, Vec<(Device<RdmaCore>, OwnedFd)>)> {
    let options = Options::from_env()?;
    let mut devices = vec![options.open_vfio("0000:01:00.0")?];
    for listed in bareverbs_shim::devices()?.iter().filter(|it| !it.is_software_adapter()) {
        devices.push(bareverbs_shim::open(listed.node_guid())?);
    }
    for adapter in umad::adapters()? {
        devices.push(options.open_management(&adapter.name)?);
    }
    let bare = rdma_core::devices()?.into_iter();
    let bare = bare.map(|listed| rdma_core::open(listed.name(), &Capacity::host()));
    Ok((devices, bare.collect::<io::Result<_>>()?))
}

#[test]
fn every_link_has_the_name_that_it_had() {
    let names = "shm shm:lab udp udp:4792 tap tap:tap0 packet packet:eth0 xdp xdp:eth0 xdp:eth0,1 \
        qemu:ours,theirs qemu:ours,theirs,4200";
    for name in names.split(' ') {
        assert!(name.parse::<LinkSpec>().is_ok(), "{name}");
    }
}

#[test]
fn a_device_connects_to_itself_and_waits() -> io::Result<()> {
    let (patience, address) = (Duration::from_secs(60), Ipv4Addr::LOCALHOST);
    let options = Options::new().with_link("shm:frozen-client".parse()?).with_address(address);
    let mut device = options.with_capacity(Capacity::host().with_qps(2)).open(SOFTWARE_ADAPTER)?;
    let (pd, cq) = (device.create_pd()?, device.create_cq(4)?);
    let config = QpConfig::rc(pd, cq, QpSizes::new(1, 1).with_max_inline(2));
    let (near, far) = (device.create_qp(&config)?, device.create_qp(&config)?);
    let listener = device.listen((address, 0), 1)?;
    let peer = device.listener_address(listener)?;
    let endpoint = device.connect(near, peer, &ConnectParams::new())?;
    let request = device.wait_request(listener, patience)?;
    device.accept(request, far, &ConnectParams::new())?;
    device.wait_connected(endpoint, Some(patience))?;

    let device = device.into_threaded()?;
    device.with(|device: &mut AnyDevice| {
        let room = device.allocate(pd, 2)?;
        device.post_recv(far, room, 0).map_err(Refused::discard)?;
        device.post_send(near, Request::send(Inline(b"hi"))).map_err(Refused::discard)
    })?;
    let mut both = [device.wait_completion(cq, patience)?, device.wait_completion(cq, patience)?];
    assert_eq!(both.iter_mut().find_map(|it| it.take_buffer()).as_deref(), Some(&b"hi"[..]));
    device.with(|device| device.disconnect(endpoint))?;
    Ok(device.wait_disconnected(request, patience)?)
}
