//! Every choice that depends on the GPU. The values are in the profiles of tuning/, and ops hold none of their own.

mod profiles;
mod settings;

pub use settings::*;
