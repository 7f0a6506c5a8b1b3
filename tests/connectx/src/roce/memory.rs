//! Memory behind the card's keys. Key, PD, access, bounds and the bus are checked for every packet.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;

use bareverbs::raw::{Binding, Sge};
use bareverbs::{Access, Pd, Qp, RemoteAddr, Rkey};

use crate::bus::{Bus, overlaps};
use crate::violation::{Report, Rule};

/// Bytes of a key that are contiguous on the bus.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// The address by which requests name the first.
    pub(crate) address: u64,
    pub(crate) bus: u64,
    pub(crate) len: u64,
}

pub(crate) struct Mkey {
    /// The key's low byte.
    pub(crate) variant: u8,
    pub(crate) pd: u32,
    pub(crate) is_free: bool,
    pub(crate) local_read: bool,
    pub(crate) access: Access,
    /// In order, and with no gap between their addresses.
    pub(crate) runs: Vec<Run>,
    /// Whether it is for all of the bus, and so for no memory in particular.
    pub(crate) is_boundless: bool,
}

impl Mkey {
    pub(crate) fn reaches(&self, range: &Range<u64>) -> bool {
        !self.is_boundless && self.runs.iter().any(|run| overlaps(range, run.bus, run.len))
    }

    fn translate(&self, mut address: u64, len: u32) -> Option<Vec<(u64, usize)>> {
        let first = self.runs.partition_point(|run| run.address <= address).checked_sub(1)?;
        let (mut pieces, mut left) = (Vec::new(), u64::from(len));
        for run in &self.runs[first..] {
            let offset = address - run.address;
            let part = run.len.checked_sub(offset)?.min(left);
            pieces.push((run.bus.wrapping_add(offset), usize::try_from(part).ok()?));
            (address, left) = (address + part, left - part);
            if left == 0 {
                return Some(pieces);
            }
        }
        None
    }
}

/// On whose behalf memory is used. The card sets it before each call of the transport.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope {
    /// The PD that the keys in WQEs must be in, and the one for a peer's keys.
    pub(crate) local_pd: u32,
    pub(crate) remote_pd: u32,
    /// What comes is the result of an atomic operation, to be stored with its bytes reversed.
    pub(crate) reverses: bool,
}

pub(crate) struct Memory {
    pub(crate) bus: Bus,
    /// By their indices.
    pub(crate) keys: BTreeMap<u32, Mkey>,
    pub(crate) scope: Scope,
    report: Report,
}

pub(crate) trait Use {
    const LOCAL: Access;
    const REMOTE: Access;
}

pub(crate) enum Reading {}
pub(crate) enum Writing {}

impl Use for Reading {
    const LOCAL: Access = Access::empty();
    const REMOTE: Access = Access::REMOTE_READ;
}

impl Use for Writing {
    const LOCAL: Access = Access::LOCAL_WRITE;
    const REMOTE: Access = Access::REMOTE_WRITE;
}

impl Memory {
    pub(crate) fn new(report: Report) -> Self {
        Self {
            bus: Bus::new(report.clone()),
            keys: BTreeMap::new(),
            scope: Scope::default(),
            report,
        }
    }

    fn open(
        &self,
        key: u32,
        pd: u32,
        access: Access,
        (address, len): (u64, u32),
    ) -> Result<Vec<(u64, usize)>, &'static str> {
        let mkey = self.keys.get(&(key >> 8)).filter(|mkey| u32::from(mkey.variant) == key & 0xff);
        let mkey = mkey.filter(|mkey| !mkey.is_free).ok_or("is no valid key")?;
        if mkey.pd != pd {
            Err("is of another PD")
        } else if !mkey.access.contains(access) || access.is_empty() && !mkey.local_read {
            Err("does not allow the access")
        } else {
            mkey.translate(address, len).ok_or("does not cover the bytes")
        }
    }

    fn list<A>(&self, pieces: Vec<(u64, usize)>, writes: bool) -> Option<List<'_, A>> {
        pieces.iter().try_for_each(|&(address, len)| self.bus.check(address, len, writes))?;
        Some(List { memory: self, pieces, usage: PhantomData })
    }

    /// A WQE's segments, if their keys allow it to use them as `A` says.
    pub(crate) fn local<A: Use>(&self, _: Pd, segments: &[Sge]) -> Option<List<'_, A>> {
        let mut pieces = Vec::new();
        for sge in segments {
            let (key, address, len) = (sge.lkey().get(), sge.address(), sge.byte_len());
            let opened = self.open(key, self.scope.local_pd, A::LOCAL, (address, len));
            let note = |why| {
                self.report.note(Rule::Key, format!("{len} bytes at {address:#x}: {key:#x} {why}"));
            };
            pieces.extend(opened.map_err(note).ok()?);
        }
        self.list(pieces, !A::LOCAL.is_empty())
    }

    /// The bytes that a peer names. A bad key is the peer's mistake, and so no violation.
    pub(crate) fn remote<A: Use>(
        &self,
        _: (Pd, Qp),
        at: RemoteAddr,
        len: u32,
    ) -> Option<Bytes<'_, A>> {
        let pieces = match len {
            0 => Ok(Vec::new()),
            _ => self.open(at.rkey().get(), self.scope.remote_pd, A::REMOTE, (at.address(), len)),
        };
        self.list(pieces.ok()?, !A::LOCAL.is_empty()).map(Bytes)
    }

    pub(crate) fn atomic(
        &self,
        _: (Pd, Qp),
        at: RemoteAddr,
        access: Access,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Option<u64> {
        match self.open(at.rkey().get(), self.scope.remote_pd, access, (at.address(), 8)).ok()?[..]
        {
            [(address, 8)] => self.bus.update(address, change),
            _ => None,
        }
    }

    /// The model has no memory windows, and no key that a request can invalidate.
    pub(crate) fn bind(&mut self, _: Pd, _: Qp, _: Binding) -> Option<()> {
        None
    }

    pub(crate) fn invalidate(&mut self, _: Pd, _: Option<Qp>, _: Rkey) -> Option<()> {
        None
    }

    pub(crate) fn untie(&mut self, _: Qp) {}
}

/// Bytes that have been checked for `A`, seen as one run.
pub(crate) struct List<'a, A> {
    memory: &'a Memory,
    pieces: Vec<(u64, usize)>,
    usage: PhantomData<A>,
}

impl<A> List<'_, A> {
    /// Where `len` bytes from `offset` on are: each part's bus address, and its place among them.
    fn parts(&self, offset: u32, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
        let (mut skip, mut done) = (offset as usize, 0);
        self.pieces.iter().filter_map(move |&(address, piece)| {
            let skipped = skip.min(piece);
            let part = done..done + (piece - skipped).min(len - done);
            (skip, done) = (skip - skipped, part.end);
            (!part.is_empty()).then_some((address + skipped as u64, part))
        })
    }
}

impl List<'_, Reading> {
    pub(crate) fn read(&self, offset: u32, to: &mut [u8]) {
        for (address, part) in self.parts(offset, to.len()) {
            self.memory.bus.read(address, &mut to[part]);
        }
    }
}

impl List<'_, Writing> {
    pub(crate) fn write(&self, offset: u32, from: &[u8]) {
        let mut from = from.to_vec();
        if self.memory.scope.reverses {
            from.reverse();
        }
        for (address, part) in self.parts(offset, from.len()) {
            self.memory.bus.write(address, &from[part]);
        }
    }
}

/// What a peer names: a list that is always used from its start.
pub(crate) struct Bytes<'a, A>(List<'a, A>);

impl Bytes<'_, Reading> {
    pub(crate) fn read(&self, to: &mut [u8]) {
        self.0.read(0, to);
    }
}

impl Bytes<'_, Writing> {
    pub(crate) fn write(&self, from: &[u8]) {
        self.0.write(0, from);
    }
}
