//! The flow tables, and the way of a frame through them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::objects::{Id, Kind, named};
use super::offloads::match_key;
use super::refusal::{Outcome, Refusal, check};
use crate::ifc::*;

const MISS_TO_TABLE: u32 = 1;

pub(crate) struct Table {
    pub(crate) level: u32,
    pub(crate) len: u32,
    pub(crate) on_miss: Option<u32>,
    /// By their indices, which are their priorities.
    pub(crate) flows: BTreeMap<u32, Flow>,
}

pub(crate) struct Group {
    pub(crate) table: u32,
    pub(crate) indices: RangeInclusive<u32>,
    pub(crate) mask: Vec<u8>,
}

pub(crate) struct Flow {
    /// Its number as an object, which no command shows.
    pub(crate) number: u32,
    pub(crate) group: u32,
    pub(crate) value: Vec<u8>,
    pub(crate) destinations: Vec<Id>,
}

#[derive(Default)]
pub(crate) struct Steering {
    pub(crate) root: Option<u32>,
    pub(crate) tables: BTreeMap<u32, Table>,
    pub(crate) groups: BTreeMap<u32, Group>,
    /// What each TIR and RQT leads to. An RQT always leads to its first RQ: there is no hash.
    pub(crate) next: BTreeMap<Id, Id>,
}

impl Steering {
    pub(crate) fn forget(&mut self, id: Id) {
        self.next.remove(&id);
        if id.0 == Kind::FlowTable {
            self.tables.remove(&id.1);
            self.root.take_if(|root| *root == id.1);
        } else if id.0 == Kind::FlowGroup {
            self.groups.remove(&id.1);
        }
    }

    /// The RQs that get a frame.
    pub(crate) fn destinations(&self, frame: &[u8]) -> Vec<u32> {
        let (key, mut rqs) = (match_key(frame), Vec::new());
        let is_match = |flow: &&Flow| {
            let masked =
                key.iter().zip(&self.groups[&flow.group].mask).map(|(key, mask)| key & mask);
            masked.eq(flow.value.iter().copied())
        };
        // Levels rise along every way, so this ends.
        let mut open = Vec::from_iter(self.root.map(|root| Id(Kind::FlowTable, root)));
        while let Some(id) = open.pop() {
            match (id.0, self.tables.get(&id.1)) {
                (Kind::Rq, _) => rqs.push(id.1),
                (Kind::FlowTable, Some(table)) => match table.flows.values().find(is_match) {
                    Some(flow) => open.extend(&flow.destinations),
                    None => open.extend(table.on_miss.map(|next| Id(Kind::FlowTable, next))),
                },
                _ => open.extend(self.next.get(&id)),
            }
        }
        rqs
    }

    pub(crate) fn check_below(&mut self, level: u32, table: u32) -> Outcome {
        check(
            named(&mut self.tables, Kind::FlowTable, table)?.level > level,
            "level of the next table",
        )
    }

    pub(crate) fn miss_table(&mut self, level: u32, context: &[u8]) -> Outcome<Option<u32>> {
        let table = flow_table_context::TABLE_MISS_ID.of(context);
        match flow_table_context::TABLE_MISS_ACTION.of(context) {
            0 => Ok(None),
            MISS_TO_TABLE => self.check_below(level, table).map(|()| Some(table)),
            _ => Err(Refusal::bad("table_miss_action")),
        }
    }
}
