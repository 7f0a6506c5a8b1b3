//! The commands that set the port up and ask about it.

use bareverbs::{Gid, Guid, Result};
use bareverbs_hal::{HostAddress, MacAddr, VlanId};

use crate::card::Card;
use crate::ifc::*;

const PMTU_REGISTER: u16 = 0x5003;
const PAOS_REGISTER: u16 = 0x5006;
const PORT: u8 = 1;
const UP: u8 = 1;
const ROCE_V2: u8 = 2;

pub(crate) struct Identity {
    pub(crate) mac: MacAddr,
    pub(crate) node_guid: Guid,
    pub(crate) system_image_guid: Guid,
}

pub(super) fn identify(card: &mut Card) -> Result<Identity> {
    let (mut input, output) = (query_nic_vport_context_in::ZERO, query_nic_vport_context_out::ZERO);
    let output = card.ask(op::QUERY_NIC_VPORT_CONTEXT, &mut input, output)?;
    let context = output.part(query_nic_vport_context_out::NIC_VPORT_CONTEXT);
    let [_, _, mac @ ..] = context.field(nic_vport_context::PERMANENT_ADDRESS).to_be_bytes();
    let guid = |field| Guid::new(context.field(field));
    Ok(Identity {
        mac: MacAddr::new(mac),
        node_guid: guid(nic_vport_context::NODE_GUID),
        system_image_guid: guid(nic_vport_context::SYSTEM_IMAGE_GUID),
    })
}

fn change(
    selected: Field,
    field: Field,
    value: u16,
) -> [u8; modify_nic_vport_context_in::ZERO.len()] {
    let mut input = modify_nic_vport_context_in::ZERO;
    input.part_mut(modify_nic_vport_context_in::FIELD_SELECT).set(selected, true);
    input.part_mut(modify_nic_vport_context_in::NIC_VPORT_CONTEXT).set(field, value);
    input
}

/// Has the port take RoCE, the frames for `mac` and all multicast, of up to `frame_bytes`.
pub(super) fn configure(card: &mut Card, mac: MacAddr, frame_bytes: u16) -> Result<()> {
    let mut mtu = pmtu_reg::ZERO;
    mtu.set(pmtu_reg::LOCAL_PORT, PORT).set(pmtu_reg::ADMIN_MTU, frame_bytes);
    card.set_register(PMTU_REGISTER, mtu)?;
    for (selected, field, value) in [
        (modify_nic_vport_field_select::MTU, nic_vport_context::MTU, frame_bytes),
        (modify_nic_vport_field_select::PROMISC, nic_vport_context::PROMISC_MC, 1),
        (modify_nic_vport_field_select::ROCE_EN, nic_vport_context::ROCE_EN, 1),
    ] {
        card.tell(op::MODIFY_NIC_VPORT_CONTEXT, &mut change(selected, field, value))?;
    }

    let [a, b, c, d, e, f] = mac.octets();
    let (address, list) = ([0, 0, a, b, c, d, e, f], modify_nic_vport_field_select::ADDRESSES_LIST);
    let mut input = change(list, nic_vport_context::ALLOWED_LIST_SIZE, 1);
    card.tell_with(op::MODIFY_NIC_VPORT_CONTEXT, &mut input, address)?;
    if card.caps.manages_eswitch {
        // Such a function has a switch in front of it, which must know the address too.
        let mut input = set_l2_table_entry_in::ZERO;
        card.tell(
            op::SET_L2_TABLE_ENTRY,
            input.set_bytes(set_l2_table_entry_in::MAC_ADDRESS, &address),
        )?;
        card.at_shutdown(op::DELETE_L2_TABLE_ENTRY, &delete_l2_table_entry_in::ZERO)?;
    }
    Ok(())
}

pub(super) fn raise(card: &mut Card) -> Result<()> {
    let mut status = paos_reg::ZERO;
    status.set(paos_reg::LOCAL_PORT, PORT).set(paos_reg::ADMIN_STATUS, UP).set(paos_reg::ASE, true);
    // A virtual function may not, and has the port as its physical one leaves it.
    card.set_register(PAOS_REGISTER, status).or_else(|_| card.ensure_alive())
}

pub(super) fn is_up(card: &mut Card) -> Result<bool> {
    let (mut input, output) = (query_vport_state_in::ZERO, query_vport_state_out::ZERO);
    let output = card.ask(op::QUERY_VPORT_STATE, &mut input, output)?;
    Ok(output.field(query_vport_state_out::STATE) == u64::from(UP))
}

/// Fills an entry of the card's GID table.
pub(super) fn set_address(
    card: &mut Card,
    index: usize,
    address: &HostAddress,
    mac: MacAddr,
) -> Result<()> {
    let ([a, b, low @ ..], mut input) = (mac.octets(), set_roce_address_in::ZERO);
    input
        .set(set_roce_address_in::ROCE_ADDRESS_INDEX, index as u64)
        .set(set_roce_address_in::VHCA_PORT_NUM, if card.caps.numbers_ports { PORT } else { 0 })
        .part_mut(set_roce_address_in::ROCE_ADDRESS)
        .set_bytes(roce_addr_layout::SOURCE_L3_ADDRESS, &Gid::from(address.ip()).octets())
        .set(roce_addr_layout::VLAN_VALID, address.vlan().is_some())
        .set(roce_addr_layout::VLAN_ID, address.vlan().map_or(0, VlanId::get))
        .set_bytes(roce_addr_layout::SOURCE_MAC_47_32, &[a, b])
        .set_bytes(roce_addr_layout::SOURCE_MAC_31_0, &low)
        .set(roce_addr_layout::ROCE_L3_TYPE, address.ip().is_ipv6())
        .set(roce_addr_layout::ROCE_VERSION, ROCE_V2);
    card.tell(op::SET_ROCE_ADDRESS, &mut input)
}
