//! One flow rule, which gives a receive queue every frame that is not RoCE.

use bareverbs::Result;

use crate::card::{Card, Kind, List, Number};
use crate::ifc::*;

/// The queue does not get back what the driver has sent.
const BLOCK_OWN_FRAMES: u8 = 0b11;
const FORWARD: u8 = 1 << 2;
const TO_TIR: u8 = 2;

/// The table is of type 0, for the frames that the card receives, and has its rule at index 0.
pub(super) fn send_all_to(card: &mut Card, queue: Number, domain: Number) -> Result<()> {
    let mut input = create_tir_in::ZERO;
    input
        .part_mut(create_tir_in::CTX)
        .set(tirc::INLINE_RQN, queue)
        .set(tirc::SELF_LB_BLOCK, BLOCK_OWN_FRAMES)
        .set(tirc::TRANSPORT_DOMAIN, domain);
    let interface = card.create(Kind::TIR, &mut input, List::EMPTY)?;
    card.keep(Kind::TIR, interface)?;

    let mut input = create_flow_table_in::ZERO;
    let output = card.ask(op::CREATE_FLOW_TABLE, &mut input, create_flow_table_out::ZERO)?;
    let (table, mut undo) =
        (output.number(create_flow_table_out::TABLE_ID), destroy_flow_table_in::ZERO);
    card.at_shutdown(op::DESTROY_FLOW_TABLE, undo.set(destroy_flow_table_in::TABLE_ID, table))?;

    // With no criteria, the group's rule matches everything.
    let mut input = create_flow_group_in::ZERO;
    input.set(create_flow_group_in::TABLE_ID, table);
    let output = card.ask(op::CREATE_FLOW_GROUP, &mut input, create_flow_group_out::ZERO)?;
    let (group, mut undo) =
        (output.number(create_flow_group_out::GROUP_ID), destroy_flow_group_in::ZERO);
    undo.set(destroy_flow_group_in::TABLE_ID, table).set(destroy_flow_group_in::GROUP_ID, group);
    card.at_shutdown(op::DESTROY_FLOW_GROUP, &undo)?;

    let (mut input, mut destination) = (set_fte_in::ZERO, dest_format_struct::ZERO);
    destination
        .set(dest_format_struct::DESTINATION_TYPE, TO_TIR)
        .set(dest_format_struct::DESTINATION_ID, interface);
    input
        .set(set_fte_in::TABLE_ID, table)
        .part_mut(set_fte_in::FLOW_CONTEXT)
        .set(flow_context::GROUP_ID, group)
        .set(flow_context::ACTION, FORWARD)
        .set(flow_context::DESTINATION_LIST_SIZE, 1u8);
    card.tell_with(op::SET_FLOW_TABLE_ENTRY, &mut input, destination)?;
    let mut undo = delete_fte_in::ZERO;
    card.at_shutdown(op::DELETE_FLOW_TABLE_ENTRY, undo.set(delete_fte_in::TABLE_ID, table))?;

    let mut input = set_flow_table_root_in::ZERO;
    card.tell(op::SET_FLOW_TABLE_ROOT, input.set(set_flow_table_root_in::TABLE_ID, table))
}
