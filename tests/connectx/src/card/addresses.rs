//! The addresses that the card answers to: the vport's, the L2 table's, RoCE's, and those of groups.

use bareverbs::Pkey;
use bareverbs_hal::{MacAddr, VlanId};

use super::state::Card;
use crate::ifc::*;
use crate::parts::addresses::{ip_at, mac_at};
use crate::parts::limits::{L2_TABLE_LOG_LEN, LIST_LOG_LEN, ROCE_TABLE_LEN};
use crate::parts::objects::{Kind, named};
use crate::parts::refusal::{Outcome, Refusal, check, out_of_turn};
use crate::port::Source;

const ROCE_V2: u32 = 2;
const UNICAST_LIST: u32 = 0;
const MULTICAST_LIST: u32 = 1;
const VLAN_LIST: u32 = 2;

impl Card {
    /// Whether a frame from the link reaches this function.
    pub(super) fn admits(&self, to: MacAddr) -> bool {
        let own = &self.own.addresses;
        if to.is_multicast() {
            to == MacAddr::BROADCAST || own.takes_all_multicast || own.multicast.contains(&to)
        } else if self.options.manages_eswitch {
            own.l2_table.values().any(|&mac| mac == to)
        } else {
            to == self.mac || own.takes_all_unicast || own.unicast.contains(&to)
        }
    }

    pub(super) fn query_vport(&mut self, _: &[u8], output: &mut [u8]) -> Outcome {
        use nic_vport_context::*;
        let (own, into) = (
            &self.own.addresses,
            query_nic_vport_context_out::NIC_VPORT_CONTEXT.within_mut(output),
        );
        for field in [SYSTEM_IMAGE_GUID, NODE_GUID, PORT_GUID] {
            field.set(into, u64::from_be_bytes(self.mac.eui64()));
        }
        ROCE_EN.set(into, own.has_roce);
        MTU.set(into, own.mtu);
        PROMISC_UC.set(into, own.takes_all_unicast);
        PROMISC_MC.set(into, own.takes_all_multicast);
        let address =
            mac_address_layout::MAC_ADDR_47_32.within_mut(PERMANENT_ADDRESS.within_mut(into));
        put(address, 0, self.mac.octets());
        Ok(())
    }

    pub(super) fn modify_vport(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        use modify_nic_vport_field_select as select;
        use nic_vport_context::*;
        check(!modify_nic_vport_context_in::OTHER_VPORT.is_set(input), "other_vport")?;
        let selected = modify_nic_vport_context_in::FIELD_SELECT.within(input);
        let (own, context) =
            (&mut self.own.addresses, modify_nic_vport_context_in::NIC_VPORT_CONTEXT.within(input));
        check(
            !select::PERMANENT_ADDRESS.is_set(selected),
            "field_select: the model's MAC is fixed",
        )?;
        if select::ADDRESSES_LIST.is_set(selected) {
            let len: usize = ALLOWED_LIST_SIZE.get(context);
            let entries =
                CURRENT_UC_MAC_ADDRESS.within(context).chunks_exact(mac_address_layout::LAYOUT.len);
            let list: Vec<_> = entries
                .take(len)
                .map(|it| mac_at(mac_address_layout::MAC_ADDR_47_32, it))
                .collect();
            check(list.len() == len, "allowed_list_size")?;
            match ALLOWED_LIST_TYPE.of(context) {
                UNICAST_LIST if len <= 1 << LIST_LOG_LEN => own.unicast = list,
                MULTICAST_LIST if len <= 1 << LIST_LOG_LEN => own.multicast = list,
                VLAN_LIST => {}
                _ => return Err(Refusal::bad("allowed_list_type or allowed_list_size")),
            }
        }
        if select::ROCE_EN.is_set(selected) {
            own.has_roce = ROCE_EN.is_set(context);
        }
        if select::MTU.is_set(selected) {
            own.mtu = MTU.of(context);
        }
        if select::PROMISC.is_set(selected) {
            own.takes_all_unicast = PROMISC_UC.is_set(context) || PROMISC_ALL.is_set(context);
            own.takes_all_multicast = PROMISC_MC.is_set(context) || PROMISC_ALL.is_set(context);
        }
        Ok(())
    }

    pub(super) fn query_pkey(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let entry = query_hca_vport_pkey_out::PKEY.within_mut(output);
        check(entry.len() >= 4, "length of the output")?;
        if !query_hca_vport_pkey_in::PKEY_INDEX.is_set(input) {
            put(entry, 2, Pkey::DEFAULT.get().to_be_bytes());
        }
        Ok(())
    }

    pub(super) fn set_roce_address(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        use roce_addr_layout::*;
        let index: usize = set_roce_address_in::ROCE_ADDRESS_INDEX.get(input);
        let (own, entry) =
            (&mut self.own.addresses, &input[set_roce_address_in::ROCE_ADDRESS.range()]);
        check(index < ROCE_TABLE_LEN, "roce_address_index")?;
        if !SOURCE_L3_ADDRESS.is_set(entry) {
            own.roce.remove(&index);
            return Ok(());
        } else if !own.has_roce {
            return Err(out_of_turn("roce_en is not set in the vport's context"));
        }
        let (ip, mac) = (ip_at(SOURCE_L3_ADDRESS.within(entry)), mac_at(SOURCE_MAC_47_32, entry));
        check(ROCE_VERSION.of(entry) == ROCE_V2, "roce_version")?;
        check(ROCE_L3_TYPE.of(entry) == u32::from(ip.is_ipv6()), "roce_l3_type")?;
        check(!mac.is_multicast() && mac.octets() != [0; 6], "source_mac")?;
        let vlan = VLAN_VALID.is_set(entry).then(|| VlanId::new(VLAN_ID.get(entry)));
        own.roce.insert(index, (Source { ip, mac, vlan }, entry.to_vec()));
        Ok(())
    }

    pub(super) fn query_roce_address(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let index: usize = query_roce_address_in::ROCE_ADDRESS_INDEX.get(input);
        check(index < ROCE_TABLE_LEN, "roce_address_index")?;
        if let Some((_, entry)) = self.own.addresses.roce.get(&index) {
            put(query_roce_address_out::ROCE_ADDRESS.within_mut(output), 0, entry);
        }
        Ok(())
    }

    pub(super) fn set_l2_entry(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let index = set_l2_table_entry_in::TABLE_INDEX.of(input);
        check(self.options.manages_eswitch, "command for a function that is no eswitch_manager")?;
        check(index < 1 << L2_TABLE_LOG_LEN, "table_index")?;
        let entry = set_l2_table_entry_in::MAC_ADDRESS.within(input);
        self.own
            .addresses
            .l2_table
            .insert(index, mac_at(mac_address_layout::MAC_ADDR_47_32, entry));
        Ok(())
    }

    pub(super) fn delete_l2_entry(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let index = delete_l2_table_entry_in::TABLE_INDEX.of(input);
        check(self.own.addresses.l2_table.remove(&index).is_some(), "table_index")
    }

    pub(super) fn attach(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let (qp, group) =
            (attach_to_mcg_in::QPN.of(input), ip_at(attach_to_mcg_in::MULTICAST_GID.within(input)));
        check(
            named(&mut self.own.qps, Kind::Qp, qp)?.transport.qp_type().is_datagram(),
            "qpn: not UD",
        )?;
        check(group.is_multicast(), "multicast_gid")?;
        self.own.addresses.attachments.insert((group, qp));
        Ok(())
    }

    pub(super) fn detach(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        let group = ip_at(detach_from_mcg_in::MULTICAST_GID.within(input));
        let attachment = (group, detach_from_mcg_in::QPN.of(input));
        check(self.own.addresses.attachments.remove(&attachment), "multicast_gid: not attached")
    }
}
