//! Where Linux's Soft-RoCE departs from the specification. docs/conformance.md has the same table.

macro_rules! linux_bugs {
    ($($name:ident: $reason:literal,)*) => {
        /// A fault of Soft-RoCE that a case meets. See [`End::shows`](super::End::shows).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum LinuxBug {
            $(#[doc = $reason] $name,)*
        }

        impl LinuxBug {
            /// Every bug, with what goes wrong and why.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $reason),)*];
        }
    };
}

linux_bugs! {
    SilentResponder: "A responder that refuses a request fails its QP with no event.",
}
