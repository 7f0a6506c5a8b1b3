//! Between the headers' structs and the adapter's types.

pub(crate) mod path;
pub(crate) mod qp_attr;
pub(crate) mod socket;
pub(crate) mod work;
