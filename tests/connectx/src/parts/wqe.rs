//! The formats of WQEs.

use bareverbs::raw::{Operation, SendFlags, Sge};
use bareverbs::{Lkey, Qkey, QpType, Qpn, RemoteAddr, Rkey};
use bareverbs_hal::MacAddr;

use super::addresses::ip_at;
use crate::ifc::{array, be16, be32, be64};
use crate::port::Path;

/// The key that ends a receive's list of segments.
pub(crate) const END_OF_LIST: u32 = 0x100;
pub(crate) const UNIT: usize = 16;
const INLINE: u32 = 1 << 31;

pub(crate) const NOP: u8 = 0x00;
const WRITE: u8 = 0x08;
const WRITE_IMMEDIATE: u8 = 0x09;
pub(crate) const SEND: u8 = 0x0a;
const SEND_IMMEDIATE: u8 = 0x0b;
pub(crate) const LARGE_SEND: u8 = 0x0e;
const READ: u8 = 0x10;
const COMPARE_SWAP: u8 = 0x11;
const FETCH_ADD: u8 = 0x12;

/// What is wrong with a WQE.
pub(crate) type Flaw = &'static str;

/// A WQE of a send queue, from its control segment on.
pub(crate) struct Wqe(pub(crate) Vec<u8>);

pub(crate) enum Segment<'a> {
    Inline(&'a [u8]),
    Pointer(Sge),
}

/// Where a datagram goes.
pub(crate) struct Datagram {
    pub(crate) path: Path,
    pub(crate) qpn: Qpn,
    pub(crate) qkey: Qkey,
}

/// What a QP's WQE asks for.
pub(crate) struct Work<'a> {
    pub(crate) operation: Operation,
    pub(crate) datagram: Option<Datagram>,
    pub(crate) immediate: Option<u32>,
    pub(crate) segments: Vec<Segment<'a>>,
}

/// A length of 0 means 2 GiB.
fn pointer(segment: &[u8]) -> Sge {
    let len = Some(be32(segment, 0) & !INLINE).filter(|&len| len > 0).unwrap_or(1 << 31);
    Sge::new(be64(segment, 8), len, Lkey::new(be32(segment, 4)))
}

pub(crate) fn receive_list(wqe: &[u8]) -> Vec<Sge> {
    wqe.chunks_exact(UNIT).map(pointer).take_while(|sge| sge.lkey().get() != END_OF_LIST).collect()
}

pub(crate) fn segments(mut rest: &[u8]) -> Result<Vec<Segment<'_>>, Flaw> {
    let mut segments = Vec::new();
    while !rest.is_empty() {
        let (segment, len) = match be32(rest, 0) {
            0 => return Err("a segment's length is 0, which means 2 GiB"),
            word if word & INLINE == 0 => (Segment::Pointer(pointer(rest)), UNIT),
            word => {
                let end = 4 + (word & !INLINE) as usize;
                (Segment::Inline(rest.get(4..end).ok_or("inline data runs past its end")?), end)
            }
        };
        segments.push(segment);
        rest = &rest[len.next_multiple_of(UNIT)..];
    }
    Ok(segments)
}

fn datagram(vector: &[u8]) -> Result<Datagram, Flaw> {
    let (destination, flow) = (be32(vector, 8), be32(vector, 28));
    if destination >> 31 == 0 {
        return Err("its address vector is not marked as extended");
    }
    let path = Path {
        source_index: (flow >> 20 & 0xff) as usize,
        ip: ip_at(&vector[32..]),
        mac: MacAddr::new(array(vector, 20)),
        udp_port: be16(vector, 14),
        hop_limit: vector[27],
        traffic_class: vector[26],
        flow_label: flow & 0xf_ffff,
        priority: vector[12] >> 1 & 7,
    };
    Ok(Datagram { path, qpn: Qpn::new(destination & 0xff_ffff), qkey: Qkey::new(be32(vector, 0)) })
}

impl Wqe {
    pub(crate) fn opcode(&self) -> u8 {
        self.0[3]
    }

    pub(crate) fn is_signaled(&self) -> bool {
        self.0[11] & 0x08 != 0
    }

    /// For the transport, which must complete every request.
    pub(crate) fn flags(&self) -> SendFlags {
        let mut flags = SendFlags::SIGNALED;
        flags.set(SendFlags::SOLICITED, self.0[11] & 0x02 != 0);
        // The least of the modes does not wait for reads.
        flags.set(SendFlags::FENCE, self.0[11] >> 5 > 1);
        flags
    }

    pub(crate) fn work(&self, qp_type: QpType) -> Result<Work<'_>, Flaw> {
        let mut rest = &self.0[UNIT..];
        let mut take = |len: usize| rest.split_off(..len).ok_or("it is too short for its opcode");
        let mut remote =
            || take(UNIT).map(|it| RemoteAddr::new(be64(it, 0), Rkey::new(be32(it, 8))));
        let operation = match (self.opcode(), qp_type) {
            (SEND | SEND_IMMEDIATE, _) => Operation::Send,
            (WRITE | WRITE_IMMEDIATE, QpType::Rc | QpType::Uc) => Operation::Write(remote()?),
            (READ, QpType::Rc) => Operation::Read(remote()?),
            (COMPARE_SWAP, QpType::Rc) => {
                let (at, operands) = (remote()?, take(UNIT)?);
                Operation::CompareSwap { at, new: be64(operands, 0), expected: be64(operands, 8) }
            }
            (FETCH_ADD, QpType::Rc) => {
                Operation::FetchAdd { at: remote()?, add: be64(take(UNIT)?, 0) }
            }
            _ => return Err("the model has no such opcode for its QP's type"),
        };
        let datagram = qp_type.is_datagram().then(|| datagram(take(3 * UNIT)?)).transpose()?;
        let immediate =
            matches!(self.opcode(), SEND_IMMEDIATE | WRITE_IMMEDIATE).then(|| be32(&self.0, 12));
        Ok(Work { operation, datagram, immediate, segments: segments(rest)? })
    }
}
