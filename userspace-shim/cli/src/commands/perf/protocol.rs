//! What client and server tell each other. Each test has a connection of its own.
//!
//! The request's private data is the [`Plan`], and the acceptance's is the place that one-sided
//! requests go to. A send with immediate data is a [`Signal`], and one without is test data.

use std::fmt;

use bareverbs::{Completion, Inline, RemoteAddr, Request, Rkey};
use clap::ValueEnum;
use zerocopy::network_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Its last byte is the protocol's version.
const MAGIC: [u8; 4] = *b"bvp1";

pub(super) const MAX_SIZE: u32 = 8 << 20;
pub(super) const MAX_DEPTH: u32 = 1024;
/// More bytes in flight gain nothing, and Linux lets a user lock only 8 MiB unless told otherwise.
const MAX_IN_FLIGHT: u32 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Operation {
    Send = 0,
    Write = 1,
    Read = 2,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Measure {
    Latency = 0,
    Bandwidth = 1,
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Send => "send",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Latency => "latency",
            Self::Bandwidth => "bandwidth",
        })
    }
}

/// One test.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) operation: Operation,
    pub(super) measure: Measure,
    /// The client has no test after this one.
    pub(super) is_last: bool,
    /// The bytes in a message.
    pub(super) size: u32,
    /// The most messages in flight.
    pub(super) depth: u32,
    /// Decides what the messages hold.
    pub(super) seed: u32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct WirePlan {
    magic: [u8; 4],
    operation: u8,
    measure: u8,
    is_last: u8,
    reserved: u8,
    size: U32,
    depth: U32,
    seed: U32,
}

/// The greatest depth for messages of `size` bytes.
pub(super) fn max_depth(size: u32) -> u32 {
    (MAX_IN_FLIGHT / size.max(1)).clamp(1, MAX_DEPTH)
}

impl Plan {
    pub(super) fn encode(&self) -> Vec<u8> {
        let plan = WirePlan {
            magic: MAGIC,
            operation: self.operation as u8,
            measure: self.measure as u8,
            is_last: self.is_last.into(),
            reserved: 0,
            size: self.size.into(),
            depth: self.depth.into(),
            seed: self.seed.into(),
        };
        plan.as_bytes().to_vec()
    }

    /// `None` for anything but a plan that keeps to the limits.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (plan, _) = WirePlan::read_from_prefix(bytes).ok()?;
        let (size, depth) = (plan.size.get(), plan.depth.get());
        let fits = (1..=MAX_SIZE).contains(&size) && (1..=max_depth(size)).contains(&depth);
        (plan.magic == MAGIC && fits).then_some(Self {
            operation: *Operation::value_variants().get(usize::from(plan.operation))?,
            measure: *Measure::value_variants().get(usize::from(plan.measure))?,
            is_last: plan.is_last != 0,
            size,
            depth,
            seed: plan.seed.get(),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.size as usize
    }

    /// Whether the server sends each message back.
    pub(super) fn is_echoed(&self) -> bool {
        (self.operation, self.measure) == (Operation::Send, Measure::Latency)
    }

    /// Where in the server's memory write number `index` goes.
    pub(super) fn slot(&self, index: u64) -> u32 {
        u32::try_from(index % u64::from(self.depth)).unwrap_or(0) * self.size
    }
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct WirePlace {
    magic: [u8; 4],
    rkey: U32,
    address: U64,
}

pub(super) fn encode_place(place: RemoteAddr) -> Vec<u8> {
    let (rkey, address) = (place.rkey().get().into(), place.address().into());
    WirePlace { magic: MAGIC, rkey, address }.as_bytes().to_vec()
}

pub(super) fn decode_place(bytes: &[u8]) -> Option<RemoteAddr> {
    let (place, _) = WirePlace::read_from_prefix(bytes).ok()?;
    (place.magic == MAGIC)
        .then(|| RemoteAddr::new(place.address.get(), Rkey::new(place.rkey.get())))
}

/// A message about the test. It holds a 64-bit number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    /// The client is alive, which the server cannot tell from one-sided requests.
    Heartbeat = 1,
    /// The client has ended the test after this many messages.
    Done = 2,
    /// The server found this many messages damaged or missing.
    Verdict = 3,
}

impl Signal {
    pub(super) const LEN: usize = size_of::<u64>();
    /// The context of its request. A test message has its own number.
    pub(super) const CONTEXT: u64 = u64::MAX;

    pub(super) fn request(self, number: &U64) -> Request<Inline<'_>> {
        let request = Request::send(Inline(number.as_bytes()));
        request.with_immediate(self as u32).with_context(Self::CONTEXT)
    }

    /// The signal that a receive got, with `bytes` as its payload.
    pub(super) fn received(completion: &Completion, bytes: &[u8]) -> Option<(Self, u64)> {
        let mut signals = [Self::Heartbeat, Self::Done, Self::Verdict].into_iter();
        let signal = signals.find(|&signal| Some(signal as u32) == completion.immediate())?;
        Some((signal, U64::read_from_bytes(bytes).ok()?.get()))
    }
}
