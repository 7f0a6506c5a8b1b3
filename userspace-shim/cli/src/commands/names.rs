//! Names for the codes of management attributes, as infiniband-diags has them.

use bareverbs::PortState;
use bareverbs::mad::smp::{NodeType, PortInfo};

const UNKNOWN: &str = "???";

pub(super) const fn node_type(node_type: NodeType) -> &'static str {
    match node_type {
        NodeType::Adapter => "CA",
        NodeType::Switch => "Switch",
        NodeType::Router => "Router",
        _ => UNKNOWN,
    }
}

pub(super) const fn state(state: PortState) -> &'static str {
    match state {
        PortState::Down => "Down",
        PortState::Init => "Initializing",
        PortState::Armed => "Armed",
        PortState::Active => "Active",
        PortState::ActiveDefer => "ActiveDefer",
        _ => UNKNOWN,
    }
}

pub(super) const fn physical_state(code: u8) -> &'static str {
    match code {
        1 => "Sleep",
        2 => "Polling",
        3 => "Disabled",
        4 => "PortConfigurationTraining",
        5 => "LinkUp",
        6 => "LinkErrorRecovery",
        7 => "PhyTest",
        _ => UNKNOWN,
    }
}

pub(super) const fn width(info: &PortInfo) -> &'static str {
    match info.active_width() {
        1 => "1X",
        2 => "4X",
        4 => "8X",
        8 => "12X",
        16 => "2X",
        _ => UNKNOWN,
    }
}

pub(super) const fn speed(info: &PortInfo) -> &'static str {
    match (info.active_extended_speed(), info.active_speed()) {
        (0, 1) => "SDR",
        (0, 2) => "DDR",
        (0, 4) => "QDR",
        (1, _) => "FDR",
        (2, _) => "EDR",
        (4, _) => "HDR",
        (8, _) => "NDR",
        _ => UNKNOWN,
    }
}
