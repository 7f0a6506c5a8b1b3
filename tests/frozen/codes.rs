//! The numbers behind statuses, enums and flags, which programs store and send.

use bareverbs::{
    Access, Atomicity, Capabilities, CompletionFlags, DeviceMask, LinkLayer, MigrationState, Mtu,
    Opcode, PortCapabilities, PortEvents, PortMask, PortState, QpMask, QpState, QpType, Status,
    WindowType,
};

macro_rules! values {
    ($name:ident.$number:ident: $($item:ident $value:expr,)*) => {
        $(assert_eq!($name::$item.$number(), $value, stringify!($name::$item));)*
    };
}

#[test]
fn every_code_is_what_it_was() {
    values! { Opcode.code:
        Send 0, Write 1, Read 2, CompareSwap 3, FetchAdd 4, BindWindow 5, Invalidate 6,
        AtomicWrite 9, Recv 128, RecvWrite 129,
    }
    values! { Atomicity.code:
        None 0, Device 1, Global 2,
    }
    values! { WindowType.code:
        One 1, Two 2,
    }
    values! { PortState.code:
        Nop 0, Down 1, Init 2, Armed 3, Active 4, ActiveDefer 5,
    }
    values! { LinkLayer.code:
        Unspecified 0, InfiniBand 1, Ethernet 2,
    }
    values! { QpType.code:
        Rc 2, Uc 3, Ud 4, RawEthernet 8, Smi 0xf0, Gsi 0xf1, Rd 0xf2,
    }
    values! { QpState.code:
        Reset 0, Init 1, Rtr 2, Rts 3, Sqd 4, Sqe 5, Error 6,
    }
    values! { MigrationState.code:
        Migrated 0, Rearm 1, Armed 2,
    }
    values! { Mtu.code: B256 1, B512 2, B1024 3, B2048 4, B4096 5, }
    values! { Status.code:
        Success 0x0000_0000, Timeout 0x0000_0102, Pending 0x0000_0103, BufferOverflow 0x8000_0005,
        Busy 0x8000_0011, NoMoreEntries 0x8000_001A, Unsuccessful 0xC000_0001,
        AccessViolation 0xC000_0005, InvalidHandle 0xC000_0008, InvalidParameter 0xC000_000D,
        NoMemory 0xC000_0017, InvalidParameterMix 0xC000_0030, DataOverrun 0xC000_003C,
        InsufficientResources 0xC000_009A, NotInitialized 0xC000_00A3, NotSupported 0xC000_00BB,
        InternalError 0xC000_00E5, InvalidParameter1 0xC000_00EF, InvalidParameter2 0xC000_00F0,
        InvalidParameter3 0xC000_00F1, InvalidParameter4 0xC000_00F2, InvalidParameter5 0xC000_00F3,
        InvalidParameter6 0xC000_00F4, InvalidParameter7 0xC000_00F5, InvalidParameter8 0xC000_00F6,
        InvalidParameter9 0xC000_00F7, InvalidParameter10 0xC000_00F8, Cancelled 0xC000_0120,
        RemoteError 0xC000_013D, InvalidAddress 0xC000_0141, AddressInUse 0xC000_020A,
        ConnectionRefused 0xC000_0236, ConnectionInvalid 0xC000_023A, ConnectionActive 0xC000_023B,
        HostUnreachable 0xC000_023D, ConnectionAborted 0xC000_0241, DeviceRemoved 0xC000_02B6,
        LocalLengthError 0xC038_0001, InvalidationError 0xC038_0002,
        LocalOperationError 0xC038_0003, LocalProtectionError 0xC038_0004, Flushed 0xC038_0005,
        WindowBindError 0xC038_0006, RemoteAccessError 0xC038_0007,
        RemoteOperationError 0xC038_0008, RnrRetryExceeded 0xC038_0009, RetryExceeded 0xC038_000A,
        RemoteInvalidRequest 0xC038_000B, BadResponse 0xC038_000C, LocalAccessError 0xC038_000D,
        UnknownError 0xC038_000E, InvalidState 0xE038_0001,
    }
}

#[test]
fn every_flag_is_what_it_was() {
    values! { DeviceMask.bits:
        SYSTEM_IMAGE_GUID 1, DESCRIPTION 1 << 1,
    }
    values! { PortMask.bits:
        SHUT_DOWN 1, INIT_TYPE 1 << 2,
    }
    values! { CompletionFlags.bits:
        GRH 1, IMMEDIATE 1 << 1, INVALIDATED 1 << 3,
    }
    values! { Capabilities.bits:
        RESIZE_QUEUES 1, BAD_PKEY_COUNTER 1 << 1, BAD_QKEY_COUNTER 1 << 2, PATH_MIGRATION 1 << 4,
        CHANGE_PORT 1 << 5, AH_PORT_CHECK 1 << 6, CURRENT_QP_STATE 1 << 7, SHUTDOWN_PORT 1 << 8,
        INIT_TYPE 1 << 9, PORT_ACTIVE_EVENT 1 << 10, SYSTEM_IMAGE_GUID 1 << 11, RNR_NAK 1 << 12,
        RESIZE_SRQ 1 << 13, NOTIFY_AFTER_N 1 << 14, WINDOWS_1 1 << 17, WINDOWS_2 1 << 24,
        CONNECTIONS 1 << 32, MODIFY_DEVICE 1 << 33, MODIFY_PORT 1 << 34, PROVIDER_DATA 1 << 35,
        UC 1 << 36, UD 1 << 37, RAW_ETHERNET 1 << 38, GSI_QP 1 << 39, SMI_QP 1 << 40, SRQ 1 << 41,
        MULTICAST 1 << 42, ATOMIC_WRITE 1 << 43, RESIZE_CQ 1 << 44, DRAIN 1 << 45,
        SQE_RECOVERY 1 << 46, PHYSICAL_MEMORY 1 << 47, REQUEST_PKEY 1 << 48, MANAGEMENT 1 << 49,
        LANES 1 << 50,
    }
    values! { Access.bits:
        LOCAL_WRITE 1, REMOTE_WRITE 1 << 1, REMOTE_READ 1 << 2, REMOTE_ATOMIC 1 << 3,
        BIND_WINDOW 1 << 4,
    }
    values! { PortCapabilities.bits:
        SUBNET_MANAGER 1 << 1, NOTICES 1 << 2, TRAPS 1 << 3, AUTOMATIC_MIGRATION 1 << 5,
        SL_MAPPING 1 << 6, SYSTEM_IMAGE_GUID 1 << 11, CONNECTION_MANAGER 1 << 16,
        SNMP_TUNNELING 1 << 17, REINIT 1 << 18, DEVICE_MANAGER 1 << 19, VENDOR_CLASS 1 << 20,
        CLIENT_REREGISTRATION 1 << 25, IP_BASED_GIDS 1 << 26,
    }
    values! { QpMask.bits:
        STATE 1, CURRENT_STATE 1 << 1, NOTIFY_DRAINED 1 << 2, ACCESS 1 << 3, PKEY_INDEX 1 << 4,
        PORT 1 << 5, QKEY 1 << 6, PATH 1 << 7, PATH_MTU 1 << 8, ACK_TIMEOUT 1 << 9,
        RETRY_COUNT 1 << 10, RNR_RETRY 1 << 11, RECV_PSN 1 << 12, INITIATOR_DEPTH 1 << 13,
        ALTERNATE_PATH 1 << 14, RNR_DELAY 1 << 15, SEND_PSN 1 << 16, RESPONDER_RESOURCES 1 << 17,
        MIGRATION_STATE 1 << 18, SIZES 1 << 19, DESTINATION_QPN 1 << 20,
    }
    values! { PortEvents.bits:
        FATAL 1, STATE 1 << 1, SM 1 << 2, LID 1 << 3, GID 1 << 4, PKEY 1 << 5,
    }
    assert_eq!(<Access as bitflags::Flags>::from_name("REMOTE_READ"), Some(Access::REMOTE_READ));
}
