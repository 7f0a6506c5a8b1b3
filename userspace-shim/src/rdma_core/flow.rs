//! The rule that gives a raw packet QP something to receive.

use std::ffi::c_void;
use std::ptr::NonNull;

use bareverbs::{Error, Port, Result, Status};

use super::context::Context;
use super::errno::created;
use super::ffi::*;

/// It must be dropped before its QP is destroyed.
pub(super) struct Flow {
    raw: NonNull<c_void>,
    destroy: DestroyFlow,
}

impl Flow {
    /// Gives `qp` a copy of each of the port's frames, so that Linux goes on getting them too.
    ///
    /// # Safety
    ///
    /// The QP is alive.
    pub(super) unsafe fn copy_all(
        context: &Context,
        qp: NonNull<ibv_qp>,
        port: Port,
    ) -> Result<Self> {
        const SIZE: u16 = 20;
        const { assert!(size_of::<ibv_flow_attr>() == SIZE as usize) };
        let table = context.extensions();
        let Some((create, destroy)) = table.ibv_create_flow.zip(table.ibv_destroy_flow) else {
            return Err(Error::new(Status::NotSupported, "flow steering"));
        };
        let (r#type, port) = (IBV_FLOW_ATTR_SNIFFER, port.get());
        let mut attr = ibv_flow_attr { r#type, size: SIZE, port, ..Default::default() };
        // SAFETY: the caller vouches for the QP, and the rule has no specifications after it.
        let raw = created(unsafe { create(qp.as_ptr(), &mut attr) }, "flow steering")?;
        Ok(Self { raw, destroy })
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        // SAFETY: it is ours. This fails only for a device that is gone.
        unsafe { (self.destroy)(self.raw.as_ptr()) };
    }
}
