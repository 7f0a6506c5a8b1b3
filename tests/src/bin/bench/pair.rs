//! Two software adapters with a connected QP each.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use bareverbs::{
    AddressVector, Arena, Capacity, Cq, Device, Instant, Mtu, Pd, Port, Psn, Qp, QpAttr, QpConfig,
    QpSizes,
};
use bareverbs_roce::{Adapter, Config};

use crate::cable::{End, cable};

const DEPTH: u32 = 64;

pub(crate) struct Node {
    pub(crate) device: Device<Adapter<End>>,
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qp: Qp,
    ip: IpAddr,
}

pub(crate) struct Pair {
    pub(crate) sender: Node,
    pub(crate) receiver: Node,
    started: std::time::Instant,
}

impl Node {
    fn new(link: End, host: u8) -> Result<Self> {
        let (ip, config) = ([192, 0, 2, host].into(), Config::new(Capacity::host()));
        let mut device = bareverbs_roce::open(link, ip, [host; 16], &config, Arena::heap())?;
        let (pd, cq) = (device.create_pd()?, device.create_cq(DEPTH)?);
        let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(DEPTH, 1)))?;
        Ok(Self { device, pd, cq, qp, ip })
    }

    fn connect(&mut self, peer: &Self) -> Result<()> {
        let path = AddressVector::new(Port::FIRST, self.ip.into(), peer.ip.into());
        let (qpn, psn) = (peer.device.qpn(peer.qp)?, Psn::new(0));
        let receive = QpAttr::ready_to_receive(path, Mtu::B4096, qpn, psn);
        for change in [QpAttr::init(Port::FIRST), receive, QpAttr::ready_to_send(psn)] {
            self.device.modify_qp(self.qp, &change)?;
        }
        Ok(())
    }
}

impl Pair {
    pub(crate) fn new() -> Result<Self> {
        let [a, b] = cable();
        let (mut sender, mut receiver) = (Node::new(a, 1)?, Node::new(b, 2)?);
        sender.connect(&receiver)?;
        receiver.connect(&sender)?;
        Ok(Self { sender, receiver, started: std::time::Instant::now() })
    }

    /// Polls both adapters, on the real clock.
    pub(crate) fn poll(&mut self) {
        let now = Instant::ZERO.after(self.started.elapsed());
        self.sender.device.poll(now);
        self.receiver.device.poll(now);
    }

    /// Fails if a frame was dropped, which would make the figure one for recovery.
    pub(crate) fn check(&mut self) -> Result<()> {
        for node in [&mut self.sender, &mut self.receiver] {
            let dropped = node.device.view().counters().dropped;
            ensure!(dropped.total() == 0, "frames were dropped: {dropped:?}");
        }
        Ok(())
    }
}
