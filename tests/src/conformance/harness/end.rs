//! One of the two devices that a case is given, with short forms of the commonest verbs.
//!
//! The short forms panic, and report the line of the case that called them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::Rc;

use bareverbs::{
    Access, AddressVector, Buffer, Cq, Device, DeviceAttr, Exposed, Mtu, Pd, Port, Qp, QpAttr,
    QpConfig, QpSizes, QpState, Request, Result, Sink, Source, Status,
};

use super::Clock;
use crate::conformance::LinuxBug;

/// The sizes of an end's own QP.
pub(crate) const SIZES: QpSizes = QpSizes::new(64, 64).with_segments(4).with_max_inline(64);

/// A device with a PD, a CQ, and an RC QP in the reset state.
pub struct End {
    /// The device.
    pub device: Box<Device>,
    /// What it said of itself when it was opened.
    pub attr: DeviceAttr,
    /// The port that reaches the other end.
    pub port: Port,
    /// That port's address.
    pub ip: IpAddr,
    /// The PD that the short forms use.
    pub pd: Pd,
    /// The CQ that the short forms use, with room for both queues of `qp`.
    pub cq: Cq,
    /// The QP that the short forms use.
    pub qp: Qp,
    pub(super) clock: Rc<dyn Clock>,
    is_soft_roce: bool,
    pub(super) bugs_seen: RefCell<BTreeSet<LinuxBug>>,
}

impl End {
    /// An end on the first port of `device`, which has the address `ip`.
    ///
    /// # Errors
    ///
    /// Those of the verbs.
    pub fn new(mut device: Box<Device>, ip: IpAddr, clock: Rc<dyn Clock>) -> Result<Self> {
        let pd = device.create_pd()?;
        let cq = device.create_cq(SIZES.send_depth() + SIZES.recv_depth())?;
        Ok(Self {
            attr: device.query_device()?,
            qp: device.create_qp(&QpConfig::rc(pd, cq, SIZES))?,
            device,
            port: Port::FIRST,
            ip,
            pd,
            cq,
            clock,
            is_soft_roce: false,
            bugs_seen: RefCell::default(),
        })
    }

    /// Marks it as Linux's Soft-RoCE, which may show any [`LinuxBug`].
    #[must_use]
    pub fn on_soft_roce(self) -> Self {
        Self { is_soft_roce: true, ..self }
    }

    /// Whether `symptom` holds on an end that may have `bug`, which then counts as seen.
    ///
    /// Guard just the one check that the bug breaks, and describe the wrong behaviour exactly:
    /// any other stays a failure, and so does the same one on another provider.
    pub fn shows(&self, bug: LinuxBug, symptom: bool) -> bool {
        let is_shown = self.is_soft_roce && symptom;
        self.bugs_seen.borrow_mut().extend(is_shown.then_some(bug));
        is_shown
    }

    /// Asserts that `status` is `right`, or is the `wrong` one that this end gives with `bug`.
    #[track_caller]
    pub(crate) fn assert_status(
        &self,
        status: Status,
        right: Status,
        (bug, wrong): (LinuxBug, Status),
    ) {
        if !self.shows(bug, status == wrong) {
            assert_eq!(status, right);
        }
    }

    pub(crate) fn path_to(&self, peer: &Self) -> AddressVector {
        AddressVector::new(self.port, self.ip.into(), peer.ip.into())
    }

    #[track_caller]
    pub(crate) fn active_mtu(&self) -> Mtu {
        self.device.query_port(self.port).unwrap().active_mtu().unwrap()
    }

    #[track_caller]
    pub(crate) fn state(&self) -> QpState {
        self.device.query_qp(self.qp).unwrap().state()
    }

    #[track_caller]
    pub(crate) fn modify(&mut self, change: QpAttr) {
        self.device.modify_qp(self.qp, &change).unwrap();
    }

    /// Takes the QP to `Init`, where it takes receives.
    #[track_caller]
    pub(crate) fn init(&mut self) {
        self.modify(QpAttr::init(self.port));
    }

    /// A config like that of the end's own QP.
    pub(crate) const fn config(&self, sizes: QpSizes) -> QpConfig {
        QpConfig::rc(self.pd, self.cq, sizes)
    }

    /// Destroys the end's own QP, and puts a new one in its place.
    #[track_caller]
    pub(crate) fn replace_qp(&mut self, config: QpConfig) {
        self.device.destroy_qp(self.qp).unwrap();
        self.qp = self.device.create_qp(&config).unwrap();
    }

    /// A region of its own with a copy of `bytes`, which may be empty.
    #[track_caller]
    pub(crate) fn buffer(&mut self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.device.allocate(self.pd, bytes.len().max(1)).unwrap();
        buffer.set_range(..bytes.len()).unwrap();
        buffer.copy_from_slice(bytes);
        buffer
    }

    /// The same, open to peers.
    #[track_caller]
    pub(crate) fn exposed(&mut self, bytes: &[u8], access: Access) -> Exposed {
        let buffer = self.buffer(bytes);
        self.device.expose(buffer, access).unwrap()
    }

    #[track_caller]
    pub(crate) fn post(&mut self, request: Request<impl Source>) {
        self.device.post_send(self.qp, request).unwrap();
    }

    #[track_caller]
    pub(crate) fn post_recv(&mut self, into: impl Sink, context: u64) {
        self.device.post_recv(self.qp, into, context).unwrap();
    }

    /// Posts a receive for `len` bytes, into blank memory.
    #[track_caller]
    pub(crate) fn await_message(&mut self, len: usize) {
        let room = self.buffer(&super::blank(len));
        self.post_recv(room, 0);
    }
}
