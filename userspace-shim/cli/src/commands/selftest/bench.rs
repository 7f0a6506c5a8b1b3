//! What a check is written with: queues that loop back, test data, and waits that end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bareverbs::{
    Access, AddressVector, Ah, Buffer, Capabilities, Completion, Cq, DeviceAttr, Endpoint,
    EventKind, Exposed, Listener, Pd, Port, PortState, Qp, QpConfig, QpSizes, QpType, Refused,
    Request, Sink, Source, Srq, Status,
};
use bareverbs_examples::loopback;
use bareverbs_shim::{AnyDevice, HostDevice};

use super::report::Skip;

/// What memory holds before anything is written to it. No pattern has this byte.
pub(super) const BLANK: u8 = 0xff;
/// The depth of each queue of a QP.
pub(super) const DEPTH: u32 = 16;

pub(super) type Check = fn(&mut Bench<'_>) -> Result<()>;

/// What all checks share.
pub(super) struct Setting {
    attr: DeviceAttr,
    port: Port,
    /// From the port to itself, if it is active.
    path: Option<AddressVector>,
    timeout: Duration,
}

impl Setting {
    /// Gives a port that has just been opened `timeout` to come up.
    pub(super) fn find(device: &mut HostDevice, port: Port, timeout: Duration) -> Result<Self> {
        let attr = device.query_device()?;
        ensure!(port.get() <= attr.port_count(), "the device has no port {}", port.get());
        let path = device.wait(timeout, |device| {
            let is_active = device.query_port(port)?.state() == PortState::Active;
            Ok(loopback::path(device, port).ok().filter(|_| is_active))
        });
        Ok(Self { attr, port, path: path.ok(), timeout })
    }
}

/// A QP, and the CQ that it has to itself.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) qp: Qp,
    pub(super) cq: Cq,
}

/// Something to destroy when a check has ended.
pub(super) enum Made {
    Cq(Cq),
    Qp(Qp),
    Srq(Srq),
    Ah(Ah),
    Listener(Listener),
    Endpoint(Endpoint),
}

/// The device, with a PD for one check.
pub(super) struct Bench<'a> {
    pub(super) device: &'a mut HostDevice,
    pub(super) attr: &'a DeviceAttr,
    pub(super) port: Port,
    pub(super) pd: Pd,
    /// When the check's waits end.
    pub(super) deadline: Instant,
    pub(super) made: Vec<Made>,
    path: Option<AddressVector>,
    noise: u32,
}

pub(super) fn skip_unless(is_possible: bool, reason: &str) -> Result<()> {
    if is_possible { Ok(()) } else { Err(Skip(reason.into()).into()) }
}

/// Names the first difference.
pub(super) fn compare(what: &str, actual: &[u8], expected: &[u8]) -> Result<()> {
    let len = expected.len();
    ensure!(actual.len() == len, "{what} has {} bytes, not {len}", actual.len());
    if let Some((at, (is, wanted))) =
        actual.iter().zip(expected).enumerate().find(|(_, (is, wanted))| is != wanted)
    {
        bail!("byte {at} of {len} in {what} is {is:#04x}, not {wanted:#04x}");
    }
    Ok(())
}

pub(super) fn contents(memory: &Exposed) -> Result<Vec<u8>> {
    let mut bytes = vec![0; memory.len()];
    memory.read(0, &mut bytes)?;
    Ok(bytes)
}

/// The bytes that a receive or a read has put in its buffers.
pub(super) fn arrived(mut done: Completion) -> Vec<u8> {
    let len = done.byte_len();
    std::iter::from_fn(|| done.take_buffer()).flat_map(|buffer| buffer.to_vec()).take(len).collect()
}

impl<'a> Bench<'a> {
    /// Runs a check, and destroys what it has made. That must work too.
    pub(super) fn run(
        device: &'a mut HostDevice,
        setting: &'a Setting,
        check: Check,
    ) -> Result<()> {
        let Setting { attr, port, path, timeout } = setting;
        let (pd, deadline) = (device.create_pd().context("create_pd")?, Instant::now() + *timeout);
        let (port, path, noise) = (*port, *path, device.random_psn().get());
        let mut bench = Self { device, attr, port, pd, deadline, made: Vec::new(), path, noise };
        let outcome = check(&mut bench);
        let (health, cleared) = (bench.read_events(), bench.clear().context("tearing down"));
        // A device that has failed explains any other error.
        match health.and(outcome) {
            Err(skip) if skip.is::<Skip>() => cleared.and(Err(skip)),
            outcome => outcome.and(cleared),
        }
    }

    fn read_events(&mut self) -> Result<()> {
        let mut health = Ok(());
        while let Some(event) = self.device.next_event() {
            use EventKind::{CqError, DeviceFatal, DeviceRemoved, SrqError};
            if let kind @ (DeviceFatal(_) | DeviceRemoved | CqError(_) | SrqError(_)) = event.kind()
            {
                health = health.and(Err(anyhow!("the device reported {kind:?}")));
            }
            self.device.ack_event(event);
        }
        health
    }

    fn clear(&mut self) -> bareverbs::Result<()> {
        let device: &mut AnyDevice = self.device;
        let mut outcome = Ok(());
        for made in self.made.drain(..).rev() {
            outcome = outcome.and(match made {
                Made::Cq(cq) => {
                    device.completions(cq).for_each(drop);
                    device.destroy_cq(cq)
                }
                Made::Qp(qp) => device.destroy_qp(qp),
                Made::Srq(srq) => device.destroy_srq(srq).map(drop),
                Made::Ah(ah) => device.destroy_ah(ah),
                Made::Listener(listener) => device.destroy_listener(listener),
                Made::Endpoint(endpoint) => device.destroy_endpoint(endpoint),
            });
        }
        outcome.and(device.destroy_pd(self.pd))
    }

    pub(super) fn needs(&self, wanted: Capabilities) -> Result<()> {
        let missing = wanted.difference(self.attr.capabilities());
        let names = Vec::from_iter(missing.iter_names().map(|(name, _)| name));
        skip_unless(missing.is_empty(), &format!("the device lacks {}", names.join(" and ")))
    }

    pub(super) fn path(&self) -> Result<AddressVector> {
        self.path.ok_or_else(|| Skip("the port is not ready".into()).into())
    }

    pub(super) fn mtu(&self) -> Result<usize> {
        let mtu = self.device.query_port(self.port)?.active_mtu().context("the port has no MTU")?;
        Ok(mtu.bytes() as usize)
    }

    /// A QP in the reset state, with up to four segments and 64 inline bytes.
    pub(super) fn side(&mut self, qp_type: QpType, srq: Option<Srq>) -> Result<Side> {
        let cq = self.device.create_cq(2 * DEPTH).context("create_cq")?;
        self.made.push(Made::Cq(cq));
        let sizes = QpSizes::new(DEPTH, DEPTH)
            .with_segments(self.attr.max_segments().min(4))
            .with_max_inline(self.attr.max_inline().min(64));
        let config = QpConfig::new(qp_type, self.pd, cq, sizes);
        let config = srq.into_iter().fold(config, QpConfig::with_srq);
        let qp = self.device.create_qp(&config).context("create_qp")?;
        self.made.push(Made::Qp(qp));
        Ok(Side { qp, cq })
    }

    /// Two connected QPs, of which the second may have an SRQ.
    pub(super) fn pair_of(&mut self, qp_type: QpType, srq: Option<Srq>) -> Result<[Side; 2]> {
        let path = self.path()?;
        let sides = [self.side(qp_type, None)?, self.side(qp_type, srq)?];
        loopback::connect(&mut **self.device, sides.map(|it| it.qp), &path).context("modify_qp")?;
        Ok(sides)
    }

    pub(super) fn pair(&mut self) -> Result<[Side; 2]> {
        self.pair_of(QpType::Rc, None)
    }

    /// Bytes that differ from call to call, and from packet to packet.
    pub(super) fn pattern(&mut self, len: usize) -> Vec<u8> {
        let next = || {
            self.noise = self.noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            self.noise.to_be_bytes()[0] % BLANK
        };
        std::iter::repeat_with(next).take(len).collect()
    }

    /// A region of its own with a copy of `bytes`, which may be empty.
    pub(super) fn buffer(&mut self, bytes: &[u8]) -> Result<Buffer> {
        let mut buffer = self.device.allocate(self.pd, bytes.len().max(1)).context("register")?;
        buffer.set_range(..bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    pub(super) fn blank(&mut self, len: usize) -> Result<Buffer> {
        self.buffer(&vec![BLANK; len])
    }

    pub(super) fn exposed(&mut self, bytes: &[u8], access: Access) -> Result<Exposed> {
        let buffer = self.buffer(bytes)?;
        self.device.expose(buffer, access).map_err(Refused::discard).context("expose")
    }

    pub(super) fn post(&mut self, side: Side, request: Request<impl Source>) -> Result<()> {
        self.device.post_send(side.qp, request).map_err(Refused::discard).context("post_send")
    }

    pub(super) fn post_recv(&mut self, side: Side, into: impl Sink, context: u64) -> Result<()> {
        self.device.post_recv(side.qp, into, context).map_err(Refused::discard).context("post_recv")
    }

    /// Posts a receive for `len` bytes.
    pub(super) fn await_message(&mut self, side: Side, len: usize) -> Result<()> {
        let room = self.blank(len)?;
        self.post_recv(side, room, 0)
    }

    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Runs the device until `ready` gives something.
    pub(super) fn wait<T>(
        &mut self,
        what: &str,
        ready: impl FnMut(&mut AnyDevice) -> bareverbs::Result<Option<T>>,
    ) -> Result<T> {
        self.device.wait(self.time_left(), ready).with_context(|| format!("waiting for {what}"))
    }

    /// Waits for a side's next completion, which must have `status` and its tokens.
    pub(super) fn ends_with(&mut self, side: Side, status: Status) -> Result<Completion> {
        let done = self.wait("a completion", |device| device.poll_cq(side.cq))?;
        let (opcode, code) = (done.opcode(), done.vendor_code());
        ensure!(
            done.status() == status,
            "{opcode:?} completed as {:?} with vendor code {code:#x}, not as {status:?}",
            done.status()
        );
        ensure!(!done.is_withheld(), "the device did not stop, and kept a buffer");
        Ok(done)
    }

    pub(super) fn done(&mut self, side: Side) -> Result<Completion> {
        self.ends_with(side, Status::Success)
    }

    /// Posts a request, and waits for it to succeed.
    pub(super) fn perform(
        &mut self,
        side: Side,
        request: Request<impl Source>,
    ) -> Result<Completion> {
        self.post(side, request)?;
        self.done(side)
    }

    /// Checks that a message of `len` bytes gets across, with `immediate`.
    pub(super) fn exchange(
        &mut self,
        [from, to]: [Side; 2],
        len: usize,
        immediate: Option<u32>,
    ) -> Result<()> {
        let bytes = self.pattern(len);
        self.await_message(to, len + 8)?;
        let request = Request::send(self.buffer(&bytes)?);
        drop(self.perform(from, immediate.into_iter().fold(request, Request::with_immediate))?);
        let received = self.done(to)?;
        expect_immediate(&received, immediate)?;
        compare("the message", &arrived(received), &bytes)
    }
}

pub(super) fn expect_immediate(received: &Completion, sent: Option<u32>) -> Result<()> {
    let immediate = received.immediate();
    ensure!(immediate == sent, "the immediate data is {immediate:x?}, not {sent:x?}");
    Ok(())
}
