//! Words for the fields of a MAD's header.

use std::ffi::{CStr, c_int};

use crate::entry::{Name, entries};
use crate::ffi::Be16;
use crate::verbs::names::name;

const UNKNOWN: &CStr = c"<unknown>";

const CM: &[&CStr] = &[
    c"ConnectRequest",
    c"MsgRcptAck",
    c"ConnectReject",
    c"ConnectReply",
    c"ReadyToUse",
    c"DisconnectRequest",
    c"DisconnectReply",
    c"ServiceIDResReq",
    c"ServiceIDResReqResp",
    c"LoadAlternatePath",
    c"AlternatePathResponse",
];

const SUBNET: &[&CStr] = &[
    c"NodeDescription",
    c"NodeInfo",
    c"SwitchInfo",
    UNKNOWN,
    c"GUIDInfo",
    c"PortInfo",
    c"P_KeyTable",
    c"SLtoVLMappingTable",
    c"VLArbitrationTable",
    c"LinearForwardingTable",
];

const SA_STATUSES: &[&CStr] = &[
    c"Success",
    c"No Resources",
    c"Request Invalid",
    c"No Records",
    c"Too Many Records",
    c"Invalid GID",
    c"Insufficient Components",
    c"Request Denied",
    c"Priority Suggested",
];

entries! {
    fn umad_class_str(class: u8) -> Name {
        Ok(match class {
            0x01 | 0x81 => c"Subn",
            0x03 => c"SubnAdm",
            0x04 => c"Perf",
            0x05 => c"BM",
            0x06 => c"DevMgt",
            0x07 => c"ComMgt",
            0x08 => c"SNMP",
            0x09..=0x0f | 0x30..=0x4f => c"Vendor",
            0x10..=0x2f => c"Application",
            _ => UNKNOWN,
        })
    }

    fn umad_method_str(class: u8, method: u8) -> Name {
        Ok(match (class, method) {
            (_, 0x01) => c"Get",
            (_, 0x02) => c"Set",
            (_, 0x03) => c"Send",
            (_, 0x05) => c"Trap",
            (_, 0x06) => c"Report",
            (_, 0x07) => c"TrapRepress",
            (_, 0x81) => c"GetResp",
            (_, 0x86) => c"ReportResp",
            (0x03, 0x12) => c"GetTable",
            (0x03, 0x15) => c"Delete",
            (0x03, 0x92) => c"GetTableResp",
            (0x03, 0x95) => c"DeleteResp",
            _ => UNKNOWN,
        })
    }

    fn umad_attribute_str(class: u8, attribute: Be16) -> Name {
        Ok(match (class, c_int::from(u16::from_be(attribute))) {
            (_, 0x01) => c"Class Port Info",
            (_, 0x02) => c"Notice",
            (_, 0x03) => c"Inform Info",
            (0x01 | 0x81, code @ 0x10..=0x19) => name(SUBNET, code - 0x10),
            (0x07, code @ 0x10..=0x1a) => name(CM, code - 0x10),
            (0x03, 0x11) => c"NodeRecord",
            (0x03, 0x35) => c"PathRecord",
            (0x03, 0x38) => c"MCMemberRecord",
            _ => UNKNOWN,
        })
    }

    fn umad_common_mad_status_str(status: Be16) -> Name {
        Ok(match u16::from_be(status) & 0x1f {
            busy if busy & 1 != 0 => c"Busy",
            moved if moved & 2 != 0 => c"Redirection required",
            0x00 => c"Success",
            0x04 => c"Bad Version",
            0x08 => c"Method not supported",
            0x0c => c"Method/Attribute combo not supported",
            0x1c => c"Invalid attribute/modifier field",
            _ => UNKNOWN,
        })
    }

    fn umad_sa_mad_status_str(status: Be16) -> Name {
        Ok(name(SA_STATUSES, (u16::from_be(status) >> 8).into()))
    }
}
