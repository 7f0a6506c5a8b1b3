//! Macros that declare C's types, constants and functions, and note what a test must compare.

/// Declares structs and unions. One that C leaves unnamed says which member of which struct it is.
/// A field whose name starts with `_` only takes up room.
macro_rules! c_types {
    ($($kind:ident $name:ident $(as $outer:ident $(.$member:ident)+)? {
        $($field:ident: $ty:ty,)*
    })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub $kind $name {
                $(pub $field: $ty,)*
            }

            impl Default for $name {
                #[inline]
                fn default() -> Self {
                    // SAFETY: every field is a number, a raw pointer, an optional function, or made
                    // of those.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        pub(super) const LAYOUTS: &[super::headers::Layout] = &[$(super::headers::Layout {
            name: concat!(stringify!($kind), " ", stringify!($name)),
            member: &[$(stringify!($outer) $(, stringify!($member))+)?],
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$ty>()),)*],
        },)*];
    };
}

macro_rules! c_constants {
    ($($name:ident: $ty:ty = $value:expr;)*) => {
        $(pub const $name: $ty = $value;)*

        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64),)*];
    };
}

/// Declares the table of a library's functions, each at the symbol version whose ABI is declared.
macro_rules! c_library {
    (
        $(#[$doc:meta])*
        struct $table:ident = $soname:literal in $package:literal {
            $($name:ident @ $version:literal ($($argument:ty),*) $(-> $output:ty)?;)*
        }
    ) => {
        $(#[$doc])*
        pub(crate) struct $table {
            $(pub(crate) $name: unsafe extern "C" fn($($argument),*) $(-> $output)?,)*
        }

        impl $table {
            /// Loads the library the first time. It stays for the life of the process.
            pub(crate) fn load() -> std::io::Result<&'static Self> {
                static TABLE: std::sync::OnceLock<$table> = std::sync::OnceLock::new();
                if let Some(table) = TABLE.get() {
                    return Ok(table);
                }
                let library = super::library::Library::open($soname, $package)?;
                let table = Self {$(
                    // SAFETY: this is the function's type at that version.
                    $name: unsafe { library.function(stringify!($name), $version) }?,
                )*};
                Ok(TABLE.get_or_init(|| table))
            }
        }
    };
}

pub(super) use {c_constants, c_library, c_types};
