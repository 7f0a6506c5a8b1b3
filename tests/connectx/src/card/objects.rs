//! Creating and destroying objects.

use std::ops::Range;

use super::state::Card;
use crate::ifc::{Field, status};
use crate::parts::objects::{Id, Kind, Object};
use crate::parts::refusal::{Outcome, Refusal};
use crate::violation::Rule;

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
