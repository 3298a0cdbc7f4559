//! Every choice that depends on the GPU. The values are in the profiles of tuning/, and ops hold none of their own.

mod check;
mod file;
mod fit;
mod profiles;
mod settings;

pub use file::{DeviceFile, digest, warn};
pub use profiles::{Sources, profile_names, profile_settings, tuned_file};
pub use settings::*;
