//! Where the symbols lead that have nothing behind them, by how each reports a failure.

use std::ffi::c_void;

use crate::entry::{Errno, MinusSize, Plain, Pointer, entries};
use crate::failure::Failure;

macro_rules! lacking {
    ($($convention:ty, $what:literal: $($name:ident)*;)*) => {
        entries! {$($(
            fn $name() -> $convention {
                Err(Failure::unsupported($what))
            }
        )*)*}
    };
}

// A null also suits functions that return nothing, and -1 in an `ssize_t` those that return an `int`.
lacking! {
    Errno, "enhanced connection establishment": ibv_query_ece ibv_set_ece;
    MinusSize, "enhanced connection establishment": rdma_get_remote_ece rdma_reject_ece rdma_set_local_ece;
    Pointer<c_void>, "dma-buf": ibv_reg_dmabuf_mr;
    Pointer<c_void>, "sharing objects between processes":
        ibv_import_device ibv_import_dm ibv_import_mr ibv_import_pd;
    Errno, "a lookup of a MAC address": ibv_resolve_eth_l2_from_gid;
    MinusSize, "rsockets": rsocket;
    Errno, "a provider's function, or one of libibverbs 1.0": lacking_errno;
    Pointer<c_void>, "a provider's function, or one of libibverbs 1.0": lacking_null;
    MinusSize, "a function of rsockets, of a provider or of libibverbs 1.0": lacking_minus;
}

entries! {
    /// For what providers call as they are loaded, which must not look like a failure in the log.
    fn ignored() -> Plain<isize> {
        Ok(0)
    }
}
