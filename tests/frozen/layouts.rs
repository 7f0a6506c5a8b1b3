//! The size of each attribute struct, and the offset of each of its fields.

use bareverbs::{
    AddressVector, DeviceAddress, DeviceAttr, DeviceChange, Grh, MadAddress, PdConfig, PortAttr,
    PortChange, QpAttr, QpConfig, QpSizes, Qpn, RegionAttr, SrqAttr, WindowAttr, WorkCompletion,
};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The first byte on which a field depends.
fn offset<T, F: PartialEq>(field: impl Fn(&T) -> F) -> Option<usize>
where
    T: FromBytes + IntoBytes + Immutable + KnownLayout + Unaligned + Copy + Send + Sync,
{
    let zero = T::new_zeroed();
    (0..size_of::<T>()).find(|&at| {
        (1..=3).any(|byte| {
            let mut other = zero;
            other.as_mut_bytes()[at] = byte;
            field(&other) != field(&zero)
        })
    })
}

macro_rules! layout {
    ($name:ident[$size:literal]: $($field:ident $offset:literal,)*) => {
        const _: () = assert!(size_of::<$name>() == $size && align_of::<$name>() == 1);
        $(assert_eq!(offset($name::$field), Some($offset), stringify!($name::$field));)*
    };
}

#[test]
fn every_field_is_where_it_was() {
    layout! { AddressVector[56]:
        grh 0, destination_lid 40, is_global 42, service_level 43, source_path_bits 44,
        static_rate 45, port 46,
    }
    layout! { MadAddress[80]:
        path 0, qpn 56, qkey 60, pkey_index 64,
    }
    layout! { DeviceAddress[32]:
        gid 0, node_guid 16, pkey 24, port 26,
    }
    layout! { DeviceChange[128]:
        mask 0, system_image_guid 4, description 12,
    }
    layout! { PortChange[32]:
        mask 0, set_capabilities 4, clear_capabilities 8, is_shut_down 12, init_type 13,
        resets_bad_pkey_count 14, resets_bad_qkey_count 15,
    }
    layout! { WorkCompletion[64]:
        wr_id 0, qp_context 8, vendor_code 16, status 24, byte_len 28, immediate 32, invalidated 36,
        qpn 40, source_qpn 44, flags 48, pkey_index 50, source_lid 52, opcode 54, service_level 55,
        destination_path_bits 56,
    }
    layout! { DeviceAttr[384]:
        name 0, firmware_version 64, node_guid 128, system_image_guid 136, capabilities 144,
        page_sizes 152, max_region_size 160, vendor_id 168, vendor_part_id 172,
        hardware_version 176, max_pds 180, max_regions 184, max_cqs 188, max_cq_depth 192,
        max_qps 196, max_queue_depth 200, max_segments 204, max_inline 208, max_initiator_depth 212,
        max_responder_resources 216, max_total_responder_resources 220, max_windows 224,
        max_multicast_groups 228, max_qps_per_group 232, max_multicast_attachments 236,
        max_address_handles 240, max_fmrs 244, max_maps_per_fmr 248, max_srqs 252,
        max_srq_depth 256, max_srq_segments 260, max_pkeys 264, atomicity 266, ack_delay 267,
        port_count 268, description 269,
    }
    layout! { RegionAttr[64]:
        address 0, byte_len 8, pd 16, access 28, lkey 32, rkey 36,
    }
    layout! { WindowAttr[64]:
        address 0, byte_len 8, pd 16, access 28, rkey 32, window_type 36, is_bound 37,
    }
    layout! { PdConfig[16]:
        max_address_handles 0, is_special 4,
    }
    layout! { PortAttr[64]:
        capabilities 0, gid_table_len 4, max_message_size 8, bad_pkey_count 12, bad_qkey_count 16,
        pkey_table_len 20, lid 22, sm_lid 24, state 26, max_mtu 27, active_mtu 28, lmc 29,
        max_vls 30, sm_service_level 31, subnet_timeout 32, init_type_reply 33, active_width 34,
        active_speed 35, physical_state 37, link_layer 38,
    }
    layout! { QpSizes[24]:
        send_depth 0, recv_depth 4, send_segments 8, recv_segments 12, max_inline 16,
    }
    layout! { QpConfig[96]:
        context 0, pd 8, send_cq 20, recv_cq 32, srq 44, sizes 56, qp_type 80, signal_all 81,
        initiator_depth 82, responder_resources 83,
    }
    layout! { QpAttr[208]:
        mask 0, access 4, qkey 8, destination_qpn 12, send_psn 16, recv_psn 20, path 24,
        alternate_path 80, sizes 136, pkey_index 160, alternate_pkey_index 162, state 164,
        current_state 165, migration_state 166, port 167, path_mtu 168, ack_timeout 169,
        alternate_ack_timeout 170, retry_count 171, rnr_retry 172, rnr_delay 173,
        initiator_depth 174, responder_resources 175, notify_drained 176, is_draining 177,
        is_in_time_wait 178,
    }
    layout! { SrqAttr[32]:
        depth 0, segments 4, limit 8,
    }
    layout! { Grh[40]: traffic_class 0, flow_label 1, hop_limit 7, source 8, destination 24, }
}

#[test]
fn numbers_are_little_endian_and_the_rest_is_zero() {
    let completion = WorkCompletion::ZERO.with_wr_id(0x0201).with_qpn(Qpn::new(0x05_0403));
    let mut bytes = [0; 64];
    bytes[..2].copy_from_slice(&[1, 2]);
    bytes[40..43].copy_from_slice(&[3, 4, 5]);
    assert_eq!(completion.as_bytes(), bytes);
}
