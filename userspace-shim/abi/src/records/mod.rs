//! What each library keeps, and how it takes in what the adapter has to report.

pub(crate) mod cm;
pub(crate) mod leftovers;
pub(crate) mod umad;
pub(crate) mod verbs;
