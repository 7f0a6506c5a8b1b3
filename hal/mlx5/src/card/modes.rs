//! Asking the card what it can do, and putting it in the modes that the driver needs.

use bareverbs::{Error, Result, Status};

use super::{Caps, Card};
use crate::ifc::*;

const GENERAL: u8 = 0;
const OFFLOADS: u8 = 1;
const ATOMICS: u8 = 3;
const ROCE: u8 = 4;

const ETHERNET: u64 = 1;
/// Each send queue says how much of a frame its entries have.
const INLINE_BY_CONTEXT: u64 = 1;
const ROCE_V2: u64 = 1 << 2;
/// Compare-and-swap, and fetch-and-add.
const BOTH_ATOMICS: u64 = 0b11;
const EIGHT_BYTES: u64 = 1 << 3;
const HOST_ENDIANNESS_REGISTER: u16 = 0x7004;

type Page = [u8; query_hca_cap_out::ZERO.len()];

fn caps(page: &Page) -> &[u8] {
    page.part(query_hca_cap_out::CAPABILITY)
}

/// 2 to the power of a field, but no more than 2²⁴.
fn power(caps: &[u8], field: Field) -> u32 {
    1u32.wrapping_shl(caps.number(field).min(24))
}

fn require(has: bool, lack: &'static str) -> Result<()> {
    if has { Ok(()) } else { Err(Error::new(Status::NotSupported, lack)) }
}

impl Card {
    fn query_caps(&mut self, kind: u8, current: bool) -> Result<Page> {
        let mut input = query_hca_cap_in::ZERO;
        input.set(query_hca_cap_in::OP_MOD, kind << 1 | u8::from(current));
        self.ask(op::QUERY_HCA_CAP, &mut input, query_hca_cap_out::ZERO)
    }

    fn change_caps(&mut self, kind: u8, change: impl FnOnce(&mut [u8])) -> Result<()> {
        let mut input = set_hca_cap_in::ZERO;
        input.set_bytes(set_hca_cap_in::CAPABILITY, caps(&self.query_caps(kind, true)?));
        change(input.part_mut(set_hca_cap_in::CAPABILITY));
        self.tell(op::SET_HCA_CAP, input.set(set_hca_cap_in::OP_MOD, kind << 1))
    }

    /// Chooses the modes that must be set before `INIT_HCA`.
    pub(super) fn choose_modes(&mut self) -> Result<()> {
        let (mut is_ethernet, mut has_atomics, mut takes_owner_id) = (false, false, false);
        self.change_caps(GENERAL, |caps| {
            is_ethernet = caps.field(cmd_hca_cap::PORT_TYPE) == ETHERNET;
            has_atomics = caps.is_set(cmd_hca_cap::ATOMIC);
            takes_owner_id = caps.is_set(cmd_hca_cap::SW_OWNER_ID);
            // Mailboxes have no checksums, and a UAR has 4 KiB.
            caps.set(cmd_hca_cap::CMDIF_CHECKSUM, 0u8).set(cmd_hca_cap::LOG_UAR_PAGE_SZ, 0u8);
            if caps.is_set(cmd_hca_cap::ROCE_RW_SUPPORTED) {
                caps.set(cmd_hca_cap::ROCE, true);
            }
        })?;
        require(is_ethernet, "the card's port is set to InfiniBand")?;
        self.caps.takes_owner_id = takes_owner_id;
        self.caps.has_atomics = has_atomics && self.choose_atomics()?;
        if caps(&self.query_caps(ROCE, false)?).is_set(roce_cap::SW_R_ROCE_SRC_UDP_PORT) {
            self.change_caps(ROCE, |caps| _ = caps.set(roce_cap::SW_R_ROCE_SRC_UDP_PORT, true))?;
        }
        Ok(())
    }

    /// Says whether the card has atomics whose results are in the CPU's byte order.
    fn choose_atomics(&mut self) -> Result<bool> {
        let mut order = [0; 16];
        order[0] = if cfg!(target_endian = "big") { 0x80 } else { 0 };
        // A virtual function may not say, and has the order of its physical one.
        _ = self.set_register(HOST_ENDIANNESS_REGISTER, order);
        let page = self.query_caps(ATOMICS, true)?;
        let has_them = caps(&page).field(atomic_caps::ATOMIC_OPERATIONS) & BOTH_ATOMICS
            == BOTH_ATOMICS
            && caps(&page).field(atomic_caps::ATOMIC_SIZE_QP) & EIGHT_BYTES != 0
            && caps(&page).is_set(atomic_caps::SUPPORTED_ATOMIC_REQ_8B_ENDIANNESS_MODE_1);
        if has_them {
            let mode = atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE;
            self.change_caps(ATOMICS, |caps| _ = caps.set(mode, 1u8))?;
        }
        Ok(has_them)
    }

    /// Reads the limits, which are final once the firmware has been initialised.
    pub(super) fn read_caps(&mut self) -> Result<()> {
        let page = self.query_caps(GENERAL, true)?;
        let general = caps(&page);
        for (field, lack) in [
            (cmd_hca_cap::ROCE, "RoCE is turned off on the card"),
            (cmd_hca_cap::RC, "the card has no RC"),
            (cmd_hca_cap::UD, "the card has no UD"),
            (cmd_hca_cap::NIC_FLOW_TABLE, "the card has no flow tables"),
            (cmd_hca_cap::CQE_VERSION, "the card's completions have no user index"),
        ] {
            require(general.is_set(field), lack)?;
        }
        let [ack_delay, ..] = general.number(cmd_hca_cap::LOCAL_CA_ACK_DELAY).to_le_bytes();
        self.caps = Caps {
            pds: power(general, cmd_hca_cap::LOG_MAX_PD),
            keys: power(general, cmd_hca_cap::LOG_MAX_MKEY),
            cqs: power(general, cmd_hca_cap::LOG_MAX_CQ),
            qps: power(general, cmd_hca_cap::LOG_MAX_QP),
            srqs: power(general, cmd_hca_cap::LOG_MAX_SRQ),
            groups: power(general, cmd_hca_cap::LOG_MAX_MCG),
            cq_len: power(general, cmd_hca_cap::LOG_MAX_CQ_SZ),
            ring_len: power(general, cmd_hca_cap::LOG_MAX_QP_SZ),
            srq_len: power(general, cmd_hca_cap::LOG_MAX_SRQ_SZ),
            event_queue_len: power(general, cmd_hca_cap::LOG_MAX_EQ_SZ),
            send_wqe_bytes: general.number(cmd_hca_cap::MAX_WQE_SZ_SQ),
            recv_wqe_bytes: general.number(cmd_hca_cap::MAX_WQE_SZ_RQ),
            reads: power(general, cmd_hca_cap::LOG_MAX_RA_REQ_QP)
                .min(power(general, cmd_hca_cap::LOG_MAX_RA_RES_QP)),
            log_message_bytes: general.number(cmd_hca_cap::LOG_MAX_MSG),
            ack_delay,
            has_uc: general.is_set(cmd_hca_cap::UC),
            manages_eswitch: general.is_set(cmd_hca_cap::ESWITCH_MANAGER),
            numbers_ports: general.is_set(cmd_hca_cap::NUM_VHCA_PORTS),
            stamps_sqs: general.is_set(cmd_hca_cap::SQ_TS_FORMAT),
            stamps_rqs: general.is_set(cmd_hca_cap::RQ_TS_FORMAT),
            ..self.caps
        };
        let mode = per_protocol_networking_offload_caps::WQE_INLINE_MODE;
        self.caps.takes_inline_mode =
            caps(&self.query_caps(OFFLOADS, true)?).field(mode) == INLINE_BY_CONTEXT;
        let page = self.query_caps(ROCE, true)?;
        self.caps.stamps_qps = caps(&page).is_set(roce_cap::QP_TS_FORMAT);
        self.caps.addresses = caps(&page).number(roce_cap::ROCE_ADDRESS_TABLE_SIZE) as usize;
        require(caps(&page).field(roce_cap::ROCE_VERSION) & ROCE_V2 != 0, "the card has no RoCEv2")
    }
}
