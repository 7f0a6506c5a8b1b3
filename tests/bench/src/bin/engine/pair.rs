//! Two software adapters with connected QPs.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use bareverbs::{
    AddressVector, Arena, Capacity, Cq, Device, Instant, Mtu, Pd, Port, Psn, Qp, QpAttr, QpConfig,
    QpSizes,
};
use bareverbs_roce::{Adapter, Config};

use crate::cable::{End, cable};

const CQ_DEPTH: u32 = 64;

pub(crate) struct Node {
    pub(crate) device: Device<Adapter<End>>,
    pub(crate) pd: Pd,
    pub(crate) cq: Cq,
    pub(crate) qps: Vec<Qp>,
    ip: IpAddr,
}

pub(crate) struct Pair {
    pub(crate) sender: Node,
    pub(crate) receiver: Node,
    started: std::time::Instant,
}

impl Node {
    fn new(link: End, host: u8, qps: u32, depth: u32) -> Result<Self> {
        let capacity = Capacity::new().with_qps(qps).with_queue_depth(depth);
        let config = Config::new(capacity.with_cq_depth(CQ_DEPTH).with_regions(CQ_DEPTH));
        let ip = [192, 0, 2, host].into();
        let mut device = bareverbs_roce::open(link, ip, [host; 16], &config, Arena::heap())?;
        let (pd, cq) = (device.create_pd()?, device.create_cq(CQ_DEPTH)?);
        let config = QpConfig::rc(pd, cq, QpSizes::new(depth, 1));
        let qps = (0..qps).map(|_| device.create_qp(&config)).collect::<Result<_, _>>()?;
        Ok(Self { device, pd, cq, qps, ip })
    }

    fn connect(&mut self, peer: &Self) -> Result<()> {
        let path = AddressVector::new(Port::FIRST, self.ip.into(), peer.ip.into());
        for (&qp, &theirs) in self.qps.iter().zip(&peer.qps) {
            let (qpn, psn) = (peer.device.qpn(theirs)?, Psn::new(0));
            let receive = QpAttr::ready_to_receive(path, Mtu::B4096, qpn, psn);
            for change in [QpAttr::init(Port::FIRST), receive, QpAttr::ready_to_send(psn)] {
                self.device.modify_qp(qp, &change)?;
            }
        }
        Ok(())
    }
}

impl Pair {
    pub(crate) fn new(qps: u32, depth: u32) -> Result<Self> {
        let [a, b] = cable();
        let (mut sender, mut receiver) =
            (Node::new(a, 1, qps, depth)?, Node::new(b, 2, qps, depth)?);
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
