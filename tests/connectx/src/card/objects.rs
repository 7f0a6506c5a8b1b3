//! Which objects exist, and what each of them uses.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use super::commands::{Outcome, Refusal};
use super::state::Card;
use crate::ifc::{Field, status};
use crate::violation::Rule;

/// The pages before it are the initialization segment and the MSI-X table.
pub(super) const FIRST_UAR: u32 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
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
    pub(super) fn numbers(self) -> Range<u32> {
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
pub(super) struct Id(pub(super) Kind, pub(super) u32);

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} {:#x}", self.0, self.1)
    }
}

#[derive(Default)]
struct Object {
    uses: Vec<Id>,
    users: usize,
    /// The bus addresses of its ring and its doorbell record.
    memory: Vec<Range<u64>>,
}

#[derive(Default)]
pub(super) struct Objects {
    live: BTreeMap<Id, Object>,
    /// Numbers are used in turn, so a stale one stays wrong for long.
    last: BTreeMap<Kind, u32>,
}

impl Objects {
    pub(super) fn len(&self) -> usize {
        self.live.len()
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.live.contains_key(&id)
    }

    pub(super) fn find(&self, kind: Kind, number: u32) -> Outcome<Id> {
        let id = Id(kind, number);
        if self.has(id) { Ok(id) } else { Err(missing(id)) }
    }

    /// Sets what an object uses.
    pub(super) fn set_uses(&mut self, id: Id, uses: &[Id]) -> Outcome {
        uses.iter().chain([&id]).try_for_each(|id| self.find(id.0, id.1).map(drop))?;
        let old = std::mem::replace(&mut self.live.entry(id).or_default().uses, uses.to_vec());
        uses.iter().for_each(|&used| self.live.entry(used).or_default().users += 1);
        old.iter().for_each(|&used| self.live.entry(used).or_default().users -= 1);
        Ok(())
    }

    pub(super) fn user_of(&self, range: &Range<u64>) -> Option<Id> {
        let meets = |own: &Range<u64>| own.start < range.end && range.start < own.end;
        self.live.iter().find(|(_, object)| object.memory.iter().any(meets)).map(|(&id, _)| id)
    }
}

pub(super) fn missing(id: Id) -> Refusal {
    Refusal::new(status::BAD_RESOURCE, Rule::Reference, format!("there is no {id}"))
}

/// The object of a table that a command names.
pub(super) fn named<T>(table: &mut BTreeMap<u32, T>, kind: Kind, number: u32) -> Outcome<&mut T> {
    table.get_mut(&number).ok_or_else(|| missing(Id(kind, number)))
}

impl Card {
    /// Gives a new object its number. Nothing may fail after this.
    pub(super) fn create(
        &mut self,
        kind: Kind,
        uses: &[Id],
        memory: Vec<Range<u64>>,
    ) -> Outcome<u32> {
        uses.iter().try_for_each(|id| self.own.objects.find(id.0, id.1).map(drop))?;
        self.claim_room()?;
        let (objects, all) = (&mut self.own.objects, kind.numbers());
        // Two cards' QPs start apart, so that a driver that takes its own for the peer's is caught.
        let first = if kind == Kind::Qp {
            all.start + (u32::from(self.mac.octets()[5]) << 8)
        } else {
            all.start
        };
        let next = objects.last.get(&kind).map_or(first, |last| last + 1);
        let free =
            (next..all.end).chain(all.start..next).find(|&number| !objects.has(Id(kind, number)));
        let number = free.ok_or_else(|| Refusal::blameless(status::LIMIT))?;
        objects.last.insert(kind, number);
        objects.live.insert(Id(kind, number), Object { memory, ..Object::default() });
        objects.set_uses(Id(kind, number), uses).map(|()| number)
    }

    pub(super) fn create_plain(&mut self, kind: Kind, number: Field, output: &mut [u8]) -> Outcome {
        self.create(kind, &[], Vec::new()).map(|created| number.set(output, created))
    }

    pub(super) fn destroy(&mut self, kind: Kind, number: u32) -> Outcome {
        let own = &mut self.own;
        let id = own.objects.find(kind, number)?;
        let user = (own.objects.live[&id].users > 0)
            .then(|| own.objects.live.iter().find(|(_, object)| object.uses.contains(&id)))
            .flatten()
            .map(|(user, _)| user.to_string())
            .or((kind == Kind::Qp && own.addresses.is_attached(number))
                .then(|| "a group".to_owned()));
        if let Some(user) = user {
            return Err(Refusal::new(
                status::BAD_RESOURCE_STATE,
                Rule::InUse,
                format!("{user} uses {id}"),
            ));
        }
        own.objects.set_uses(id, &[])?;
        own.objects.live.remove(&id);
        match kind {
            Kind::Eq => drop(own.eqs.remove(&number)),
            Kind::Cq => drop(own.cqs.remove(&number)),
            Kind::Qp => drop(own.qps.remove(&number)),
            Kind::Rmp => drop(own.rmps.remove(&number)),
            Kind::Sq => drop(own.sqs.remove(&number)),
            Kind::Rq => drop(own.rqs.remove(&number)),
            Kind::Mkey => drop(self.env.memory.keys.remove(&number)),
            _ => own.steering.forget(id),
        }
        Ok(())
    }
}
