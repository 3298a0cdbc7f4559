//! The ops, by family. Each file checks its arguments, launches its kernels and gives its gradient.

#[cfg(feature = "audio")]
pub mod audio;
#[cfg(feature = "crypto")]
pub mod crypto;
#[cfg(feature = "image")]
pub mod image;
#[cfg(feature = "linalg")]
pub mod linalg;
#[cfg(feature = "llm")]
pub mod llm;
pub mod nn;
#[cfg(any(feature = "image", feature = "audio"))]
pub mod per_item;
#[cfg(feature = "rl")]
pub mod rl;
#[cfg(feature = "sequence")]
pub mod sequence;
pub mod tensor;

/// Builder methods for an options struct, whose fields stay private so that it can grow.
macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty $(=> $wrap:expr)?;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $($wrap)?($field);
            self
        }
    )*};
}
pub(crate) use setters;
