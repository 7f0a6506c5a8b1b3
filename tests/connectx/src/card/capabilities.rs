//! What the card says that it can do, and the few things of that which a driver can set.

use super::state::Card;
use crate::ifc::*;
use crate::parts::firmware::Stage;
use crate::parts::limits::{
    CLOCK_MHZ, FIRST_UDP_PORT, L2_TABLE_LOG_LEN, LIST_LOG_LEN, LOG_MAX_CQ, LOG_MAX_FLOWS,
    LOG_MAX_MESSAGE, LOG_MAX_QUEUE, LOG_MAX_READS, LOG_MAX_RQT, MAX_RECEIVE_WQE, ROCE_TABLE_LEN,
};
use crate::parts::objects::Kind;
use crate::parts::refusal::{Outcome, Refusal, check};

const GENERAL: u32 = 0;
const ETHERNET: u32 = 1;
const ATOMIC: u32 = 3;
const ROCE: u32 = 4;
const FLOW_TABLES: u32 = 7;

fn fill(into: &mut [u8], values: &[(Field, u32)]) {
    values.iter().for_each(|&(field, value)| field.set(into, value));
}

fn general(into: &mut [u8]) {
    use cmd_hca_cap::*;
    let features = [
        RC,
        UC,
        UD,
        XRC,
        ATOMIC,
        ROCE,
        BF,
        CQ_OI,
        CQ_MODERATION,
        ETH_NET_OFFLOADS,
        NIC_FLOW_TABLE,
        FORCE_TEARDOWN,
        VPORT_COUNTERS,
        DRIVER_VERSION,
        UMR_MODIFY_ENTITY_SIZE_DISABLED,
    ];
    let sizes = [LOG_MAX_QP_SZ, LOG_MAX_SRQ_SZ, LOG_MAX_WQ_SZ];
    let counts = [
        (LOG_MAX_QP, Kind::Qp),
        (LOG_MAX_SRQ, Kind::Rmp),
        (LOG_MAX_RMP, Kind::Rmp),
        (LOG_MAX_CQ, Kind::Cq),
        (LOG_MAX_EQ, Kind::Eq),
        (LOG_MAX_MKEY, Kind::Mkey),
        (LOG_MAX_PD, Kind::Pd),
        (LOG_MAX_XRCD, Kind::Xrcd),
        (LOG_MAX_TRANSPORT_DOMAIN, Kind::TransportDomain),
        (LOG_MAX_SQ, Kind::Sq),
        (LOG_MAX_RQ, Kind::Rq),
        (LOG_MAX_TIS, Kind::Tis),
        (LOG_MAX_TIR, Kind::Tir),
        (LOG_MAX_RQT, Kind::Rqt),
    ];
    let others = [
        (PORT_TYPE, 1),
        (NUM_PORTS, 1),
        (CQE_VERSION, 1),
        (MAX_TC, 1),
        (LOG_MAX_CQ_SZ, self::LOG_MAX_CQ),
        (LOG_MAX_EQ_SZ, self::LOG_MAX_CQ),
        (LOG_MAX_MRW_SZ, 64),
        (LOG_MAX_KLM_LIST_SIZE, 16),
        (LOG_MAX_RA_REQ_QP, LOG_MAX_READS),
        (LOG_MAX_RA_RES_QP, LOG_MAX_READS),
        (LOG_MAX_MSG, LOG_MAX_MESSAGE),
        (LOCAL_CA_ACK_DELAY, 16),
        (MAX_QP_CNT, 255),
        (UAR_SZ, 5),
        (LOG_PG_SZ, 12),
        (LOG_BF_REG_SIZE, 9),
        (MAX_WQE_SZ_SQ, 1024),
        (MAX_WQE_SZ_RQ, MAX_RECEIVE_WQE),
        (MAX_QP_MCG, 240),
        (LOG_MAX_MCG, 21),
        (LOG_MAX_RQT_SIZE, self::LOG_MAX_RQT),
        (LOG_MAX_VLAN_LIST, 12),
        (LOG_MAX_CURRENT_UC_LIST, LIST_LOG_LEN),
        (LOG_MAX_CURRENT_MC_LIST, LIST_LOG_LEN),
        (LOG_MAX_L2_TABLE, L2_TABLE_LOG_LEN),
        (DEVICE_FREQUENCY_MHZ, CLOCK_MHZ),
        (DEVICE_FREQUENCY_KHZ, CLOCK_MHZ * 1000),
    ];
    fill(into, &features.map(|feature| (feature, 1)));
    fill(into, &sizes.map(|size| (size, LOG_MAX_QUEUE)));
    fill(into, &counts.map(|(field, kind)| (field, kind.numbers().end.ilog2())));
    fill(into, &others);
}

fn ethernet(into: &mut [u8]) {
    use per_protocol_networking_offload_caps::*;
    fill(into, &[(MAX_LSO_CAP, 18), (RSS_IND_TBL_CAP, LOG_MAX_RQT), (WQE_INLINE_MODE, 2)]);
    fill(into, &[CSUM_CAP, VLAN_CAP, WQE_VLAN_INSERT, SELF_LB_EN_MODIFIABLE].map(|it| (it, 1)));
}

fn roce(into: &mut [u8]) {
    use roce_cap::*;
    // IPv4 and IPv6, in version 2 only.
    fill(into, &[(L3_TYPE, 0b110), (ROCE_VERSION, 0b100), (R_ROCE_DEST_UDP_PORT, 4791)]);
    fill(
        into,
        &[(R_ROCE_MIN_SRC_UDP_PORT, FIRST_UDP_PORT.into()), (R_ROCE_MAX_SRC_UDP_PORT, 0xffff)],
    );
    ROCE_ADDRESS_TABLE_SIZE.set(into, ROCE_TABLE_LEN as u64);
}

fn flow_tables(into: &mut [u8]) {
    use flow_table_prop_layout::*;
    let into = flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_RECEIVE.within_mut(into);
    let features =
        [FT_SUPPORT, FLOW_MODIFY_EN, MODIFY_ROOT, IDENTIFIED_MISS_TABLE_MODE, FLOW_TABLE_MODIFY];
    fill(into, &features.map(|feature| (feature, 1)));
    fill(
        into,
        &[(LOG_MAX_FT_SIZE, LOG_MAX_FLOWS), (LOG_MAX_FLOW, LOG_MAX_FLOWS), (MAX_FT_LEVEL, 255)],
    );
    fill(
        into,
        &[(LOG_MAX_FT_NUM, Kind::FlowTable.numbers().end.ilog2()), (LOG_MAX_DESTINATION, 8)],
    );
}

impl Card {
    pub(super) fn query_capabilities(&mut self, input: &[u8], output: &mut [u8]) -> Outcome {
        let (op_mod, into) =
            (nop_in::OP_MOD.of(input), query_hca_cap_out::CAPABILITY.within_mut(output));
        let current = Some(&self.firmware.settings).filter(|_| op_mod & 1 != 0);
        match op_mod >> 1 {
            GENERAL => {
                general(into);
                cmd_hca_cap::ESWITCH_MANAGER.set(into, self.options.manages_eswitch);
                cmd_hca_cap::VPORT_GROUP_MANAGER.set(into, self.options.manages_eswitch);
                if let Some(log) = current.and_then(|settings| settings.log_max_qp) {
                    cmd_hca_cap::LOG_MAX_QP.set(into, log);
                }
            }
            ATOMIC => {
                use atomic_caps::*;
                // Compare-and-swap and fetch-and-add, of 8 bytes.
                fill(into, &[(ATOMIC_OPERATIONS, 0b11), (ATOMIC_SIZE_QP, 8)]);
                SUPPORTED_ATOMIC_REQ_8B_ENDIANNESS_MODE_1.set(into, true);
                ATOMIC_REQ_8B_ENDIANNESS_MODE
                    .set(into, current.is_none_or(|it| it.has_host_atomics));
            }
            ETHERNET => ethernet(into),
            ROCE => roce(into),
            FLOW_TABLES => flow_tables(into),
            // Every other kind is all off.
            _ => {}
        }
        Ok(())
    }

    pub(super) fn set_capabilities(&mut self, input: &[u8], _: &mut [u8]) -> Outcome {
        self.require_before(Stage::Running)?;
        let (wanted, settings) =
            (set_hca_cap_in::CAPABILITY.within(input), &mut self.firmware.settings);
        match nop_in::OP_MOD.of(input) >> 1 {
            GENERAL => {
                let log_max_qp = cmd_hca_cap::LOG_MAX_QP.of(wanted);
                check((1..=Kind::Qp.numbers().end.ilog2()).contains(&log_max_qp), "log_max_qp")?;
                check(cmd_hca_cap::CQE_VERSION.of(wanted) == 1, "cqe_version")?;
                check(!cmd_hca_cap::LOG_UAR_PAGE_SZ.is_set(wanted), "log_uar_page_sz")?;
                settings.log_max_qp = Some(log_max_qp);
            }
            ATOMIC => {
                settings.has_host_atomics =
                    atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE.is_set(wanted)
            }
            ROCE => {}
            _ => return Err(Refusal::bad("op_mod")),
        }
        Ok(())
    }
}
