//! What a request can carry: one token, a list of them, or inline bytes.

use super::{Buffer, Exposed, Frozen, Span};

/// A token of any kind.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Segment {
    /// An exclusive token.
    Buffer(Buffer),
    /// A read-only token.
    Frozen(Frozen),
    /// A token for memory that peers can reach.
    Exposed(Exposed),
}

/// Bytes that are copied as the request is posted, so they need no registration and are only
/// borrowed. The QP's [`max_inline`](crate::QpSizes::max_inline) limits them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Inline<'a>(pub &'a [u8]);

/// One token: a [`Buffer`], [`Frozen`], [`Exposed`] or [`Segment`].
pub trait Token: Segments + Into<Segment> + sealed::One {}

/// A list of tokens: one [`Token`], or `()`, or an `Option`, array, tuple or `Vec` of lists.
pub trait Segments: Source {}

/// What a send or write can take its bytes from: [`Segments`] or [`Inline`].
pub trait Source: sealed::Parts {}

/// What a receive, read or atomic can put its bytes in: [`Segments`] made only of [`Buffer`] and
/// [`Exposed`].
///
/// Like the other traits of tokens, it is sealed:
///
/// ```compile_fail,E0277
/// struct Borrowed<'a>(&'a mut [u8]);
///
/// impl bareverbs::Source for Borrowed<'_> {}
/// impl bareverbs::Segments for Borrowed<'_> {}
/// impl bareverbs::Sink for Borrowed<'_> {}
/// ```
pub trait Sink: Segments {}

pub(crate) mod sealed {
    use super::{Segment, Span};

    pub trait One: Sized {
        fn span(&self) -> &Span;

        /// # Safety
        ///
        /// The span stays one that this kind of token may have. A bound on `Token` lets any crate
        /// call this.
        #[allow(unsafe_code)]
        unsafe fn span_mut(&mut self) -> &mut Span;

        /// Gives `segment` back if it is of another kind.
        fn from_segment(segment: Segment) -> Result<Self, Segment>;
    }

    pub trait Parts {
        /// Shows each token, in order.
        fn visit(&self, each: &mut impl FnMut(&Span));

        /// Hands over each token, in the same order.
        fn surrender(self, each: &mut impl FnMut(Segment));

        #[inline]
        fn inline(&self) -> Option<&[u8]> {
            None
        }
    }
}

use sealed::{One, Parts};

impl One for Segment {
    #[inline]
    fn span(&self) -> &Span {
        match self {
            Self::Buffer(Buffer(span))
            | Self::Frozen(Frozen(span))
            | Self::Exposed(Exposed(span)) => span,
        }
    }

    #[allow(unsafe_code)]
    unsafe fn span_mut(&mut self) -> &mut Span {
        match self {
            Self::Buffer(Buffer(span))
            | Self::Frozen(Frozen(span))
            | Self::Exposed(Exposed(span)) => span,
        }
    }

    #[inline]
    fn from_segment(segment: Segment) -> Result<Self, Segment> {
        Ok(segment)
    }
}

macro_rules! kinds {
    ($($kind:ident),*) => {$(
        impl From<$kind> for Segment {
            #[inline]
            fn from(token: $kind) -> Self {
                Self::$kind(token)
            }
        }

        impl One for $kind {
            #[inline]
            fn span(&self) -> &Span {
                &self.0
            }

            #[allow(unsafe_code)]
            unsafe fn span_mut(&mut self) -> &mut Span {
                &mut self.0
            }

            #[inline]
            fn from_segment(segment: Segment) -> Result<Self, Segment> {
                match segment {
                    Segment::$kind(token) => Ok(token),
                    other => Err(other),
                }
            }
        }
    )*};
}

kinds!(Buffer, Frozen, Exposed);

macro_rules! tokens {
    ($($token:ty),*) => {$(
        impl Token for $token {}
        impl Segments for $token {}
        impl Source for $token {}

        impl Parts for $token {
            #[inline]
            fn visit(&self, each: &mut impl FnMut(&Span)) {
                each(self.span());
            }

            #[inline]
            fn surrender(self, each: &mut impl FnMut(Segment)) {
                each(self.into());
            }
        }
    )*};
}

tokens!(Buffer, Frozen, Exposed, Segment);

impl Sink for Buffer {}
impl Sink for Exposed {}

impl Source for Inline<'_> {}

impl Parts for Inline<'_> {
    fn visit(&self, _: &mut impl FnMut(&Span)) {}

    fn surrender(self, _: &mut impl FnMut(Segment)) {}

    #[inline]
    fn inline(&self) -> Option<&[u8]> {
        Some(self.0)
    }
}

macro_rules! collection {
    ($collection:ty $(, const $n:ident)?) => {
        impl<T: Segments $(, const $n: usize)?> Segments for $collection {}
        impl<T: Segments $(, const $n: usize)?> Source for $collection {}
        impl<T: Sink $(, const $n: usize)?> Sink for $collection {}

        impl<T: Segments $(, const $n: usize)?> Parts for $collection {
            fn visit(&self, each: &mut impl FnMut(&Span)) {
                self.iter().for_each(|part| part.visit(each));
            }

            fn surrender(self, each: &mut impl FnMut(Segment)) {
                self.into_iter().for_each(|part| part.surrender(each));
            }
        }
    };
}

collection!(Option<T>);
collection!([T; N], const N);
#[cfg(feature = "alloc")]
collection!(alloc::vec::Vec<T>);

macro_rules! tuple {
    ($($part:ident.$index:tt),*) => {
        impl<$($part: Segments),*> Segments for ($($part,)*) {}
        impl<$($part: Segments),*> Source for ($($part,)*) {}
        impl<$($part: Sink),*> Sink for ($($part,)*) {}

        impl<$($part: Segments),*> Parts for ($($part,)*) {
            fn visit(&self, _each: &mut impl FnMut(&Span)) {
                $(self.$index.visit(_each);)*
            }

            fn surrender(self, _each: &mut impl FnMut(Segment)) {
                $(self.$index.surrender(_each);)*
            }
        }
    };
}

tuple!();
tuple!(A.0, B.1);
tuple!(A.0, B.1, C.2);
tuple!(A.0, B.1, C.2, D.3);
