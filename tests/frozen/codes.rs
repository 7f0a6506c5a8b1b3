//! The numbers behind statuses, enums, flags and constants, which programs store and send.

use bareverbs::mad::perf::CounterMask;
use bareverbs::mad::sa::{MemberMask, NodeMask, PathMask, SaMad};
use bareverbs::mad::smp::NodeType;
use bareverbs::mad::{Attribute, Class, Header, MadStatus, Method, Payload, perf, sa, smp};
use bareverbs::raw::SendFlags;
use bareverbs::{
    Access, AckTimeout, Atomicity, Capabilities, CompletionFlags, DeviceMask, Lid, LinkLayer,
    MigrationState, Mtu, Opcode, Pkey, Port, PortCapabilities, PortEvents, PortMask, PortState,
    Qkey, QpMask, QpState, QpType, Qpn, RejectReason, RnrDelay, Status, WindowType,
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
    values! { NodeType.code: Adapter 1, Switch 2, Router 3, }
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
    values! { SendFlags.bits:
        FENCE 1, SIGNALED 1 << 1, SOLICITED 1 << 2,
    }
    values! { CounterMask.bits:
        SYMBOL_ERRORS 1, LINK_RECOVERIES 1 << 1, LINK_DOWNS 1 << 2, RECEIVE_ERRORS 1 << 3,
        REMOTE_ERRORS 1 << 4, RELAY_ERRORS 1 << 5, SEND_DISCARDS 1 << 6,
        SEND_CONSTRAINT_ERRORS 1 << 7, RECEIVE_CONSTRAINT_ERRORS 1 << 8,
        LINK_INTEGRITY_ERRORS 1 << 9, BUFFER_OVERRUNS 1 << 10, DROPPED_SMPS 1 << 11,
        SENT_WORDS 1 << 12, RECEIVED_WORDS 1 << 13, SENT_PACKETS 1 << 14, RECEIVED_PACKETS 1 << 15,
    }
    values! { MemberMask.bits:
        GROUP 1, MEMBER 1 << 1, QKEY 1 << 2, LID 1 << 3, MTU_SELECTOR 1 << 4, MTU 1 << 5,
        TRAFFIC_CLASS 1 << 6, PKEY 1 << 7, RATE_SELECTOR 1 << 8, RATE 1 << 9,
        LIFETIME_SELECTOR 1 << 10, LIFETIME 1 << 11, SERVICE_LEVEL 1 << 12, FLOW_LABEL 1 << 13,
        HOP_LIMIT 1 << 14, SCOPE 1 << 15, JOIN_STATE 1 << 16, IS_PROXY 1 << 17,
    }
    values! { NodeMask.bits:
        LID 1, NODE_TYPE 1 << 4, PORT_COUNT 1 << 5, SYSTEM_IMAGE_GUID 1 << 6, NODE_GUID 1 << 7,
        PORT_GUID 1 << 8, PKEY_TABLE_LEN 1 << 9, DEVICE_ID 1 << 10, REVISION 1 << 11,
        LOCAL_PORT 1 << 12, VENDOR 1 << 13, DESCRIPTION 1 << 14,
    }
    values! { PathMask.bits:
        SERVICE_ID 0b11, DESTINATION 1 << 2, SOURCE 1 << 3, DESTINATION_LID 1 << 4,
        SOURCE_LID 1 << 5, FLOW_LABEL 1 << 8, HOP_LIMIT 1 << 9, TRAFFIC_CLASS 1 << 10,
        IS_REVERSIBLE 1 << 11, PATH_COUNT 1 << 12, PKEY 1 << 13, QOS_CLASS 1 << 14,
        SERVICE_LEVEL 1 << 15, MTU_SELECTOR 1 << 16, MTU 1 << 17, RATE_SELECTOR 1 << 18,
        RATE 1 << 19, LIFETIME_SELECTOR 1 << 20, LIFETIME 1 << 21, PREFERENCE 1 << 22,
    }
    assert_eq!(<Access as bitflags::Flags>::from_name("REMOTE_READ"), Some(Access::REMOTE_READ));
}

#[test]
fn every_constant_is_what_it_was() {
    values! { Lid.get: PERMISSIVE 0xffff, }
    values! { Qpn.get: SMI 0, GSI 1, MAX 0xff_ffff, MULTICAST 0xff_ffff, }
    values! { Qkey.get: OWN 1 << 31, DEFAULT 0x0123_4567, GSI 0x8001_0000, }
    values! { Pkey.get: DEFAULT 0xffff, }
    values! { Port.get: FIRST 1, }
    values! { AckTimeout.get: NEVER 0, DEFAULT 17, }
    values! { RnrDelay.get: DEFAULT 12, }
    values! { RejectReason.get:
        NO_RESOURCES 3, TIMEOUT 4, NO_LISTENER 8, INVALID_TRANSPORT 9, STALE_CONNECTION 10,
        INVALID_GID 12, INVALID_MTU 26, CONSUMER 28,
    }
    values! { Class.get:
        SUBNET 0x01, ADMINISTRATION 0x03, PERFORMANCE 0x04, CONNECTION 0x07, SUBNET_DIRECTED 0x81,
    }
    values! { Method.get:
        GET 0x01, SET 0x02, SEND 0x03, TRAP 0x05, REPORT 0x06, TRAP_REPRESS 0x07, GET_TABLE 0x12,
        DELETE 0x15, GET_RESPONSE 0x81,
    }
    values! { Attribute.get: CLASS_PORT_INFO 0x0001, }
    values! { MadStatus.get:
        SUCCESS 0, BUSY 1, BAD_VERSION 1 << 2, UNSUPPORTED_METHOD 2 << 2,
        UNSUPPORTED_ATTRIBUTE 3 << 2, INVALID_FIELD 7 << 2,
    }
    values! { SaMad.get: NO_RECORDS 3 << 8, TOO_MANY_RECORDS 4 << 8, }
    assert_eq!((Header::LEN, smp::GuidInfo::LEN, smp::PkeyTable::LEN), (24, 8, 32));
    assert_eq!(Access::REMOTE.bits(), 0b1110);
}

#[test]
fn every_attribute_has_the_id_that_it_had() {
    macro_rules! ids {
        ($($payload:ty = $id:literal,)*) => {
            $(assert_eq!(<$payload as Payload>::ATTRIBUTE.get(), $id, stringify!($payload));)*
        };
    }
    ids! {
        smp::NodeDescription = 0x10, smp::NodeInfo = 0x11, smp::GuidInfo = 0x14,
        smp::PortInfo = 0x15, smp::PkeyTable = 0x16,
        perf::ClassPortInfo = 0x01, perf::PortCounters = 0x12, perf::ExtendedCounters = 0x1d,
        sa::NodeRecord = 0x11, sa::PathRecord = 0x35, sa::MemberRecord = 0x38,
    }
}
