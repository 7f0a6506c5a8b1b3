//! Which objects exist, and what each one uses.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use super::refusal::{Outcome, Refusal};
use crate::ifc::status;
use crate::violation::Rule;

/// The pages before it are the initialization segment and the MSI-X table.
pub(crate) const FIRST_UAR: u32 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Uar,
    Pd,
    Xrcd,
    TransportDomain,
    CounterSet,
    Eq,
    Cq,
    Mkey,
    Qp,
    Rmp,
    XrcSrq,
    Sq,
    Rq,
    Tis,
    Tir,
    Rqt,
    FlowTable,
    FlowGroup,
    Flow,
}

impl Kind {
    /// The kinds start at different numbers, so that a driver that mixes two up is caught.
    pub(crate) fn numbers(self) -> Range<u32> {
        match self {
            Self::Uar => FIRST_UAR..0x2000,
            Self::CounterSet => 0x90..0x100,
            Self::Eq => 0x07..0x40,
            Self::Pd => 0x200..1 << 16,
            Self::Xrcd => 0x300..1 << 16,
            Self::TransportDomain => 0x380..1 << 16,
            Self::Cq => 0x400..1 << 16,
            Self::Mkey => 0x1500..1 << 20,
            // A doorbell does not say whether it is for a QP or an SQ.
            Self::Qp => 0x1000..1 << 17,
            Self::Sq => 0x800..0x1000,
            Self::Rq => 0x600..0x800,
            // Linux keeps these two in one table.
            Self::Rmp => 0x900..1 << 16,
            Self::XrcSrq => 0x880..0x900,
            Self::Tis => 0xa00..1 << 16,
            Self::Tir => 0xb00..1 << 16,
            Self::Rqt => 0xc00..1 << 16,
            Self::FlowTable => 0xd00..1 << 16,
            Self::FlowGroup => 0xe00..1 << 16,
            Self::Flow => 0..1 << 20,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) Kind, pub(crate) u32);

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} {:#x}", self.0, self.1)
    }
}

#[derive(Default)]
pub(crate) struct Object {
    pub(crate) uses: Vec<Id>,
    pub(crate) users: usize,
    /// The bus addresses of its ring and its doorbell record.
    pub(crate) memory: Vec<Range<u64>>,
}

#[derive(Default)]
pub(crate) struct Objects {
    pub(crate) live: BTreeMap<Id, Object>,
    /// Numbers are used in turn, so a stale one stays wrong for long.
    pub(crate) last: BTreeMap<Kind, u32>,
}

impl Objects {
    pub(crate) fn len(&self) -> usize {
        self.live.len()
    }

    pub(crate) fn has(&self, id: Id) -> bool {
        self.live.contains_key(&id)
    }

    pub(crate) fn find(&self, kind: Kind, number: u32) -> Outcome<Id> {
        let id = Id(kind, number);
        if self.has(id) { Ok(id) } else { Err(missing(id)) }
    }

    /// Sets what an object uses.
    pub(crate) fn set_uses(&mut self, id: Id, uses: &[Id]) -> Outcome {
        uses.iter().chain([&id]).try_for_each(|id| self.find(id.0, id.1).map(drop))?;
        let old = std::mem::replace(&mut self.live.entry(id).or_default().uses, uses.to_vec());
        uses.iter().for_each(|&used| self.live.entry(used).or_default().users += 1);
        old.iter().for_each(|&used| self.live.entry(used).or_default().users -= 1);
        Ok(())
    }

    pub(crate) fn user_of(&self, range: &Range<u64>) -> Option<Id> {
        let meets = |own: &Range<u64>| own.start < range.end && range.start < own.end;
        self.live.iter().find(|(_, object)| object.memory.iter().any(meets)).map(|(&id, _)| id)
    }
}

pub(crate) fn missing(id: Id) -> Refusal {
    Refusal::new(status::BAD_RESOURCE, Rule::Reference, format!("there is no {id}"))
}

/// The object of a table that a command names.
pub(crate) fn named<T>(table: &mut BTreeMap<u32, T>, kind: Kind, number: u32) -> Outcome<&mut T> {
    table.get_mut(&number).ok_or_else(|| missing(Id(kind, number)))
}
