//! The receive flow tables, and the TIRs by which they reach RQs.

use std::collections::BTreeMap;

use super::state::Card;
use crate::ifc::*;
use crate::parts::limits::{LOG_MAX_FLOWS, LOG_MAX_RQT};
use crate::parts::objects::{Id, Kind, named};
use crate::parts::refusal::{Outcome, Refusal, check};
use crate::parts::steering::{Flow, Group, Table};

const NIC_RECEIVE: u32 = 0;
const FORWARD: u32 = 1 << 2;
const TO_TABLE: u32 = 1;
const TO_TIR: u32 = 2;

fn listed_rqs(context: &[u8]) -> Outcome<Vec<Id>> {
    let len: usize = rqtc::RQT_ACTUAL_SIZE.get(context);
    let entries = context[rqtc::LAYOUT.len..].chunks_exact(rq_num::LAYOUT.len).take(len);
    let rqs: Vec<Id> = entries.map(|entry| Id(Kind::Rq, rq_num::RQ_NUM.of(entry))).collect();
    check(rqs.len() == len && (1..=1 << LOG_MAX_RQT).contains(&len), "rqt_actual_size")
        .map(|()| rqs)
}

/// The group's criteria, without the kinds that it does not enable.
fn mask_of(input: &[u8]) -> Vec<u8> {
    let enabled = create_flow_group_in::MATCH_CRITERIA_ENABLE.of(input);
    let mut mask = input[create_flow_group_in::MATCH_CRITERIA.range()].to_vec();
    let kinds = mask.chunks_mut(fte_match_set_lyr_2_4::LAYOUT.len).enumerate();
    kinds.filter(|(kind, _)| enabled >> kind & 1 == 0).for_each(|(_, criteria)| criteria.fill(0));
    mask
}

impl Card {
    pub(super) fn create_rqt(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let rqs = listed_rqs(create_rqt_in::RQT_CONTEXT.within(input))?;
        let number = self.create(Kind::Rqt, &rqs, Vec::new())?;
        self.own.steering.next.insert(Id(Kind::Rqt, number), rqs[0]);
        create_rqt_out::RQTN.set(output, number);
        Ok(())
    }

    pub(super) fn modify_rqt(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let (id, rqs) = (
            Id(Kind::Rqt, modify_rqt_in::RQTN.of(input)),
            listed_rqs(modify_rqt_in::CTX.within(input))?,
        );
        self.own.objects.set_uses(id, &rqs)?;
        self.own.steering.next.insert(id, rqs[0]);
        Ok(())
    }

    pub(super) fn create_tir(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_tir_in::CTX.within(input);
        let next = match tirc::DISP_TYPE.of(context) {
            0 => Id(Kind::Rq, tirc::INLINE_RQN.of(context)),
            1 => Id(Kind::Rqt, tirc::INDIRECT_TABLE.of(context)),
            _ => return Err(Refusal::bad("disp_type")),
        };
        let domain = Id(Kind::TransportDomain, tirc::TRANSPORT_DOMAIN.of(context));
        let number = self.create(Kind::Tir, &[next, domain], Vec::new())?;
        self.own.steering.next.insert(Id(Kind::Tir, number), next);
        create_tir_out::TIRN.set(output, number);
        Ok(())
    }

    pub(super) fn create_flow_table(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let context = create_flow_table_in::FLOW_TABLE_CONTEXT.within(input);
        let (level, log_len) =
            (flow_table_context::LEVEL.of(context), flow_table_context::LOG_SIZE.of(context));
        check(create_flow_table_in::TABLE_TYPE.of(input) == NIC_RECEIVE, "table_type")?;
        check(log_len <= LOG_MAX_FLOWS, "log_size")?;
        let on_miss = self.own.steering.miss_table(level, context)?;
        let uses = Vec::from_iter(on_miss.map(|next| Id(Kind::FlowTable, next)));
        let number = self.create(Kind::FlowTable, &uses, Vec::new())?;
        self.own
            .steering
            .tables
            .insert(number, Table { level, len: 1 << log_len, on_miss, flows: BTreeMap::new() });
        create_flow_table_out::TABLE_ID.set(output, number);
        Ok(())
    }

    pub(super) fn modify_flow_table(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let (steering, number) = (&mut self.own.steering, modify_flow_table_in::TABLE_ID.of(input));
        check(modify_flow_table_in::MODIFY_FIELD_SELECT.of(input) == 1, "modify_field_select")?;
        let level = named(&mut steering.tables, Kind::FlowTable, number)?.level;
        let on_miss =
            steering.miss_table(level, modify_flow_table_in::FLOW_TABLE_CONTEXT.within(input))?;
        named(&mut steering.tables, Kind::FlowTable, number)?.on_miss = on_miss;
        let uses = Vec::from_iter(on_miss.map(|next| Id(Kind::FlowTable, next)));
        self.own.objects.set_uses(Id(Kind::FlowTable, number), &uses)
    }

    pub(super) fn set_root_table(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        check(set_flow_table_root_in::TABLE_TYPE.of(input) == NIC_RECEIVE, "table_type")?;
        self.own.steering.root = match nop_in::OP_MOD.of(input) {
            0 => Some(
                self.own
                    .objects
                    .find(Kind::FlowTable, set_flow_table_root_in::TABLE_ID.of(input))?
                    .1,
            ),
            _ => None,
        };
        Ok(())
    }

    pub(super) fn create_flow_group(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        use create_flow_group_in::*;
        let (steering, table) = (&mut self.own.steering, TABLE_ID.of(input));
        let (first, last) = (START_FLOW_INDEX.of(input), END_FLOW_INDEX.of(input));
        let len = named(&mut steering.tables, Kind::FlowTable, table)?.len;
        let meets = |it: &Group| {
            it.table == table && first <= *it.indices.end() && *it.indices.start() <= last
        };
        check(
            first <= last && last < len && !steering.groups.values().any(meets),
            "range of flow indices",
        )?;
        let number = self.create(Kind::FlowGroup, &[Id(Kind::FlowTable, table)], Vec::new())?;
        self.own
            .steering
            .groups
            .insert(number, Group { table, indices: first..=last, mask: mask_of(input) });
        create_flow_group_out::GROUP_ID.set(output, number);
        Ok(())
    }

    pub(super) fn destroy_flow_group(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let number = destroy_flow_group_in::GROUP_ID.of(input);
        let table = named(&mut self.own.steering.groups, Kind::FlowGroup, number)?.table;
        check(table == destroy_flow_group_in::TABLE_ID.of(input), "table_id")?;
        self.destroy(Kind::FlowGroup, number)
    }

    fn destinations_of(&mut self, level: u32, context: &[u8]) -> Outcome<Vec<Id>> {
        let len: usize = flow_context::DESTINATION_LIST_SIZE.get(context);
        let entries =
            flow_context::DESTINATION.within(context).chunks_exact(dest_format_struct::LAYOUT.len);
        check(len <= entries.len(), "destination_list_size")?;
        check(
            (len > 0) == (flow_context::ACTION.of(context) & FORWARD != 0),
            "action for its destinations",
        )?;
        let destination = |entry| {
            let number = dest_format_struct::DESTINATION_ID.of(entry);
            match dest_format_struct::DESTINATION_TYPE.of(entry) {
                TO_TABLE => self
                    .own
                    .steering
                    .check_below(level, number)
                    .map(|()| Id(Kind::FlowTable, number)),
                TO_TIR => Ok(Id(Kind::Tir, number)),
                _ => Err(Refusal::bad("destination_type")),
            }
        };
        entries.take(len).map(destination).collect()
    }

    pub(super) fn set_flow(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let (table, index) = (set_fte_in::TABLE_ID.of(input), set_fte_in::FLOW_INDEX.of(input));
        let context = set_fte_in::FLOW_CONTEXT.within(input);
        let (group, value) = (
            flow_context::GROUP_ID.of(context),
            context[flow_context::MATCH_VALUE.range()].to_vec(),
        );
        let own = named(&mut self.own.steering.groups, Kind::FlowGroup, group)?;
        check(own.table == table && own.indices.contains(&index), "flow_index for its group")?;
        check(
            value.iter().zip(&own.mask).all(|(value, mask)| value & !mask == 0),
            "match_value: outside its mask",
        )?;
        let Table { level, flows, .. } = &self.own.steering.tables[&table];
        let (level, old) = (*level, flows.get(&index).map(|flow| flow.number));
        check(
            old.is_some() == nop_in::OP_MOD.is_set(input),
            "op_mod: only an entry that exists is modified",
        )?;

        let destinations = self.destinations_of(level, context)?;
        let uses = [&destinations[..], &[Id(Kind::FlowGroup, group)]].concat();
        let number = match old {
            Some(number) => {
                self.own.objects.set_uses(Id(Kind::Flow, number), &uses).map(|()| number)?
            }
            None => self.create(Kind::Flow, &uses, Vec::new())?,
        };
        let flows = &mut named(&mut self.own.steering.tables, Kind::FlowTable, table)?.flows;
        flows.insert(index, Flow { number, group, value, destinations });
        Ok(())
    }

    pub(super) fn delete_flow(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let table = named(
            &mut self.own.steering.tables,
            Kind::FlowTable,
            delete_fte_in::TABLE_ID.of(input),
        )?;
        let flow = table.flows.remove(&delete_fte_in::FLOW_INDEX.of(input));
        self.destroy(Kind::Flow, flow.ok_or_else(|| Refusal::bad("flow_index"))?.number)
    }
}
