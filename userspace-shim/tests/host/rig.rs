//! Two connected devices on a UDP port that no other test has.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use bareverbs::{
    Buffer, ConnectParams, Cq, Endpoint, Pd, Qp, QpConfig, QpSizes, Refused, Request, Result,
};
use bareverbs_shim::{AnyDevice, HostDevice, Options, SOFTWARE_ADAPTER};

/// Only a broken test waits this long.
pub(crate) const LONG: Duration = Duration::from_secs(30);
/// For waits that are meant to time out.
pub(crate) const SHORT: Duration = Duration::from_millis(50);
pub(crate) const A: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 1);
pub(crate) const B: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
pub(crate) const PORT: u16 = 7000;

/// Holds a port on an address that no adapter has, so that the kernel gives it to nobody else.
pub(crate) struct Network(UdpSocket);

impl Network {
    pub(crate) fn new() -> io::Result<Self> {
        UdpSocket::bind("127.254.0.1:0").map(Self)
    }

    pub(crate) fn options(&self) -> io::Result<Options> {
        Ok(Options::new().with_link(format!("udp:{}", self.0.local_addr()?.port()).parse()?))
    }

    pub(crate) fn open(&self, address: Ipv4Addr) -> io::Result<HostDevice> {
        self.options()?.with_address(address).open(SOFTWARE_ADAPTER)
    }

    pub(crate) fn pair(&self) -> io::Result<[End; 2]> {
        let (mut a, mut b) = (self.open(A)?, self.open(B)?);
        let listener = b.listen((B, PORT), 1)?;
        let server = std::thread::spawn(move || -> Result<End> {
            let (queues, endpoint) = (Queues::new(&mut b)?, b.wait_request(listener, LONG)?);
            b.accept(endpoint, queues.qp, &ConnectParams::new())?;
            b.wait_connected(endpoint, LONG)?;
            Ok(End { device: b, queues, endpoint })
        });
        let queues = Queues::new(&mut a)?;
        let endpoint = a.connect(queues.qp, (B, PORT), &ConnectParams::new())?;
        a.wait_connected(endpoint, LONG)?;
        Ok([End { device: a, queues, endpoint }, server.join().unwrap()?])
    }
}

pub(crate) struct End {
    pub(crate) device: HostDevice,
    pub(crate) queues: Queues,
    pub(crate) endpoint: Endpoint,
}

#[derive(Clone, Copy)]
pub(crate) struct Queues {
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
}

impl Queues {
    pub(crate) fn new(device: &mut AnyDevice) -> Result<Self> {
        let (pd, cq) = (device.create_pd()?, device.create_cq(64)?);
        Ok(Self { pd, cq, qp: device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(32, 32)))? })
    }

    pub(crate) fn buffer(self, device: &mut AnyDevice, bytes: &[u8]) -> Result<Buffer> {
        device.register(self.pd, bytes.to_vec()).map_err(Refused::discard)
    }

    pub(crate) fn send(self, device: &mut AnyDevice, bytes: &[u8]) -> Result<()> {
        let message = self.buffer(device, bytes)?;
        device.post_send(self.qp, Request::send(message)).map_err(Refused::discard)
    }

    pub(crate) fn receive(self, device: &mut AnyDevice, len: usize) -> Result<()> {
        let room = device.allocate(self.pd, len)?;
        device.post_recv(self.qp, room, 0).map_err(Refused::discard)
    }
}
