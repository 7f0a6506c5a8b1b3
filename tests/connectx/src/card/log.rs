//! The commands that a card was given, in a form that two drivers can be compared in.

use std::fmt;

use super::commands::input_layout;
use crate::ifc::*;
use crate::parts::command_queue::{LoggedCommand, name_of};

/// The structs that a field of each name holds.
const NESTED: [(&str, &Layout); 17] = [
    ("QPC", &qpc::LAYOUT),
    ("PRIMARY_ADDRESS_PATH", &ads::LAYOUT),
    ("SECONDARY_ADDRESS_PATH", &ads::LAYOUT),
    ("MEMORY_KEY_MKEY_ENTRY", &mkc::LAYOUT),
    ("CQ_CONTEXT", &cqc::LAYOUT),
    ("EQ_CONTEXT_ENTRY", &eqc::LAYOUT),
    ("WQ", &wq::LAYOUT),
    ("ROCE_ADDRESS", &roce_addr_layout::LAYOUT),
    ("FIELD_SELECT", &modify_nic_vport_field_select::LAYOUT),
    ("NIC_VPORT_CONTEXT", &nic_vport_context::LAYOUT),
    ("FLOW_TABLE_CONTEXT", &flow_table_context::LAYOUT),
    ("FLOW_CONTEXT", &flow_context::LAYOUT),
    ("MATCH_CRITERIA", &fte_match_param::LAYOUT),
    ("MATCH_VALUE", &fte_match_param::LAYOUT),
    ("OUTER_HEADERS", &fte_match_set_lyr_2_4::LAYOUT),
    ("RQT_CONTEXT", &rqtc::LAYOUT),
    ("XRC_SRQ_CONTEXT_ENTRY", &xrc_srqc::LAYOUT),
];

/// The structs that `ctx` holds, by how the name of its command's struct ends.
const CONTEXTS: [(&str, &Layout); 5] = [
    ("_rq_in", &rqc::LAYOUT),
    ("_sq_in", &sqc::LAYOUT),
    ("_rmp_in", &rmpc::LAYOUT),
    ("_tir_in", &tirc::LAYOUT),
    ("_tis_in", &tisc::LAYOUT),
];

impl LoggedCommand {
    /// Its opcode's name, such as `CREATE_QP`.
    pub fn name(&self) -> String {
        name_of(self.opcode)
    }

    /// The fields of its input that are not 0, such as `("qpc.primary_address_path.hop_limit", "0x40")`.
    /// A word with bits that the model has no name for is `unknown_at_` and its offset in bits. What
    /// follows the struct, such as a list of pages, is left out.
    pub fn fields(&self) -> Vec<(String, String)> {
        let layout = input_layout(self.opcode).unwrap_or(&nop_in::LAYOUT);
        let (mut rest, mut fields) = (self.input.clone(), Vec::new());
        rest.resize(layout.len, 0);
        nop_in::OPCODE.set(&mut rest, 0u8);
        take("op_mod", nop_in::OP_MOD, &mut rest, &mut fields);
        take_all("", layout, &mut rest, &mut fields);
        let words = rest.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word)).enumerate();
        let unknown = words.filter(|&(_, word)| word != 0);
        fields.extend(
            unknown.map(|(at, word)| (format!("unknown_at_{:x}", at * 32), format!("{word:#x}"))),
        );
        fields
    }
}

/// Moves the fields of a struct from `bytes` to `into`.
fn take_all(prefix: &str, layout: &Layout, bytes: &mut [u8], into: &mut Vec<(String, String)>) {
    for &(name, field) in layout.fields {
        let path = format!("{prefix}{}", name.to_lowercase());
        let context = CONTEXTS.iter().find(|(end, _)| name == "CTX" && layout.name.ends_with(end));
        match context.or(NESTED.iter().find(|(known, _)| *known == name)) {
            Some((_, inner)) => take_all(&format!("{path}."), inner, field.within_mut(bytes), into),
            None => take(&path, field, bytes, into),
        }
    }
}

fn take(path: &str, field: Field, bytes: &mut [u8], into: &mut Vec<(String, String)>) {
    if field.width() > 128 {
        let bytes = &mut bytes[field.range()];
        if bytes.iter().any(|&byte| byte != 0) {
            into.push((path.to_owned(), bytes.iter().map(|byte| format!("{byte:02x}")).collect()));
        }
        bytes.fill(0);
    } else if field.width() > 0 && field.is_set(bytes) {
        into.push((path.to_owned(), format!("{:#x}", field.get::<u128>(bytes))));
        field.set(bytes, 0u8);
    }
}

impl fmt::Display for LoggedCommand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name())?;
        self.fields().iter().try_for_each(|(name, value)| write!(out, " {name}={value}"))?;
        if self.status != status::OK {
            write!(out, " status={:#x}", self.status)?;
        }
        Ok(())
    }
}
