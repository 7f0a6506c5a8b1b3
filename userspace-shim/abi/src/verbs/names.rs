//! Words for the enums, and the rates.

use std::ffi::{CStr, c_int};

use crate::entry::{Name, Number, entries};

/// The name at `code` in a list that starts at 0.
pub(crate) fn name(names: &[&'static CStr], code: c_int) -> &'static CStr {
    usize::try_from(code).ok().and_then(|code| names.get(code)).copied().unwrap_or(c"unknown")
}

const STATUSES: &[&CStr] = &[
    c"success",
    c"local length error",
    c"local QP operation error",
    c"local EE context operation error",
    c"local protection error",
    c"Work Request Flushed Error",
    c"memory management operation error",
    c"bad response error",
    c"local access error",
    c"remote invalid request error",
    c"remote access error",
    c"remote operation error",
    c"transport retry counter exceeded",
    c"RNR retry counter exceeded",
    c"local RDD violation error",
    c"remote invalid RD request",
    c"aborted error",
    c"invalid EE context number",
    c"invalid EE context state",
    c"fatal error",
    c"response timeout error",
    c"general error",
    c"TM error",
    c"TM software rendezvous",
];

const EVENTS: &[&CStr] = &[
    c"CQ error",
    c"local work queue catastrophic error",
    c"invalid request local work queue error",
    c"local access violation work queue error",
    c"communication established",
    c"send queue drained",
    c"path migrated",
    c"path migration request error",
    c"local catastrophic error",
    c"port active",
    c"port error",
    c"LID change",
    c"P_Key change",
    c"SM change",
    c"SRQ catastrophic error",
    c"SRQ limit reached",
    c"last WQE reached",
    c"client reregistration",
    c"GID table change",
    c"WQ fatal",
];

const NODE_TYPES: &[&CStr] = &[
    c"unknown",
    c"InfiniBand channel adapter",
    c"InfiniBand switch",
    c"InfiniBand router",
    c"iWARP NIC",
    c"usNIC",
    c"usNIC UDP",
    c"unspecified",
];

const PORT_STATES: &[&CStr] =
    &[c"no state change (NOP)", c"down", c"init", c"armed", c"active", c"active defer"];

/// For each `ibv_rate` from 2 on: Mb/s, and the multiple of 2.5 Gb/s that stands for it, if any does.
const RATES: [(c_int, c_int); 23] = [
    (2500, 1),
    (10_000, 4),
    (30_000, 12),
    (5000, 2),
    (20_000, 8),
    (40_000, 16),
    (60_000, 24),
    (80_000, 32),
    (120_000, 48),
    (14_062, -1),
    (56_250, -1),
    (112_500, -1),
    (168_750, -1),
    (25_781, -1),
    (103_125, -1),
    (206_250, -1),
    (309_375, -1),
    (28_125, 11),
    (53_125, 20),
    (425_000, 160),
    (637_500, 240),
    (850_000, 320),
    (1_275_000, 480),
];

fn rate(code: c_int) -> (c_int, c_int) {
    (2..).zip(RATES).find(|(it, _)| *it == code).map_or((-1, -1), |(_, rate)| rate)
}

/// `IBV_RATE_MAX` if there is none.
fn code(is_it: impl Fn((c_int, c_int)) -> bool) -> c_int {
    (2..).zip(RATES).find(|(_, rate)| is_it(*rate)).map_or(0, |(code, _)| code)
}

entries! {
    fn ibv_wc_status_str(status: c_int) -> Name {
        Ok(name(STATUSES, status))
    }

    fn ibv_event_type_str(event: c_int) -> Name {
        Ok(name(EVENTS, event))
    }

    fn ibv_node_type_str(node_type: c_int) -> Name {
        Ok(name(NODE_TYPES, node_type))
    }

    fn ibv_port_state_str(state: c_int) -> Name {
        Ok(name(PORT_STATES, state))
    }

    fn ibv_rate_to_mbps(wanted: c_int) -> Number {
        Ok(rate(wanted).0)
    }

    fn ibv_rate_to_mult(wanted: c_int) -> Number {
        Ok(rate(wanted).1)
    }

    fn mbps_to_ibv_rate(wanted: c_int) -> Number {
        Ok(code(|(mbps, _)| mbps == wanted))
    }

    fn mult_to_ibv_rate(wanted: c_int) -> Number {
        Ok(code(|(_, multiple)| multiple == wanted && wanted > 0))
    }
}
