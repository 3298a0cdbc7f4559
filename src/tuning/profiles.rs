//! Picks a device's profile, and lays the file of `vulkern tune` over it.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::file::{DeviceFile, warn};
use super::settings::Tuning;
use crate::vulkan::Capabilities;
use crate::{Error, Result};

/// The name and the text of each file of tuning/.
const PROFILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/profiles.rs"));
const PORTABLE: &str = "portable";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Profile {
    #[serde(rename = "doc")]
    _doc: String,
    /// It is for a device that meets any of these.
    #[serde(default)]
    devices: Vec<Conditions>,
    base: Option<String>,
    /// What differs from the base.
    settings: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conditions {
    kind: Option<String>,
    /// The PCI vendor id.
    vendor: Option<u32>,
    /// A part of the device's name.
    name: Option<String>,
    /// What tells a vendor's architectures apart, on any of its drivers.
    min_subgroup_size: Option<u32>,
    mixed_sign_dot: Option<bool>,
    extension: Option<std::ffi::CString>,
}

impl Conditions {
    /// How specific they are, if the device meets them.
    fn rank(&self, device: &Capabilities) -> Option<u32> {
        let kind = self.kind.as_ref().map(|kind| kind.eq_ignore_ascii_case(&format!("{:?}", device.info.kind)));
        let vendor = self.vendor.map(|vendor| vendor == device.vendor);
        let name = self.name.as_ref().map(|name| device.info.name.contains(name));
        let lanes = self.min_subgroup_size.map(|size| size == *device.subgroup_sizes.start());
        let dot = self.mixed_sign_dot.map(|has| has == device.mixed_sign_dot);
        let extension = self.extension.as_ref().map(|name| device.offers(name));
        let weighed = [kind, vendor, lanes, dot, extension, name].into_iter().zip([1, 2, 2, 2, 2, 8]);
        weighed.filter_map(|(met, weight)| Some(met?.then_some(weight))).sum()
    }
}

fn profile(name: &str) -> Profile {
    let (_, text) = PROFILES.iter().find(|(own, _)| *own == name).expect("a test loads every profile");
    serde_json::from_str(text).expect("a test loads every profile")
}

fn settings(name: &str) -> Value {
    let Profile { base, settings: own, .. } = profile(name);
    merged(base.map_or(Value::Null, |base| settings(&base)), own)
}

/// The names of the built-in profiles.
pub fn profile_names() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().map(|(name, _)| *name)
}

/// All the settings of a built-in profile.
pub fn profile_settings(name: &str) -> Result<Value> {
    let expected = || format!("one of {}", profile_names().collect::<Vec<_>>().join(", "));
    let known = profile_names().find(|own| own.eq_ignore_ascii_case(name.trim()));
    known.map(settings).ok_or_else(|| Error::argument("Device", "profile", expected(), name))
}

pub fn tuned_file(folder: &Path, device: &Capabilities) -> DeviceFile {
    DeviceFile::new(folder, "tuning", device)
}

/// What decides a tuning besides the device.
pub struct Sources<'a> {
    /// It takes the place of the device's own profile, and of any file.
    pub profile: Option<&'a str>,
    pub folder: Option<&'a Path>,
    /// JSON, each over all before it.
    pub changes: &'a [String],
}

/// Objects merge key by key, and anything else is replaced.
fn merged(base: Value, changes: Value) -> Value {
    match (base, changes) {
        (Value::Object(mut base), Value::Object(changes)) => {
            for (key, change) in changes {
                let value = merged(base.remove(&key).unwrap_or_default(), change);
                base.insert(key, value);
            }
            base.into()
        }
        (_, changes) => changes,
    }
}

impl Tuning {
    /// The tuning, and the name of the profile or the file that it comes from.
    pub fn for_device(device: &Capabilities, sources: Sources) -> Result<(Self, String)> {
        let rank = |name: &&str| profile(name).devices.iter().filter_map(|conditions| conditions.rank(device)).max();
        let name = sources.profile.or_else(|| profile_names().max_by_key(rank)).unwrap_or(PORTABLE);
        let (mut own, mut origin) = (profile_settings(name)?, name.trim().to_lowercase());
        if let Some(file) =
            sources.folder.filter(|_| sources.profile.is_none()).map(|folder| tuned_file(folder, device))
        {
            let checked = |tuned: Value| {
                let whole = merged(own.clone(), tuned);
                Self::read(&whole).map(|_| whole).map_err(|why| format!("is of another version ({why})"))
            };
            match file.load().and_then(|tuned| tuned.map(checked).transpose()) {
                Ok(Some(tuned)) => (own, origin) = (tuned, file.path.display().to_string()),
                Ok(None) => {}
                Err(why) => {
                    warn(format_args!("ignoring {:?}, which {why}. Delete it, or run `vulkern tune` again.", file.path))
                }
            }
        }
        let changed =
            sources.changes.iter().try_fold(own, |own, changes| Ok(merged(own, serde_json::from_str(changes)?)));
        let tuning = changed.map_err(|error: serde_json::Error| error.to_string()).and_then(|all| Self::read(&all));
        let refuse = |why| Error::argument("Device", "tuning", "settings as in tuning/portable.json", why);
        Ok((tuning.map_err(refuse)?, origin))
    }

    fn read(settings: &Value) -> Result<Self, String> {
        let tuning = Self::deserialize(settings).map_err(|error| error.to_string())?;
        tuning.check().map(|()| tuning)
    }

    pub(super) fn portable() -> Self {
        serde_json::from_value(settings(PORTABLE)).expect("a test loads every profile")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_is_whole_and_survives_a_round_trip() {
        for (name, _) in PROFILES {
            let tuning = Tuning::read(&settings(name)).unwrap();
            assert_eq!(serde_json::from_str::<Tuning>(&serde_json::to_string(&tuning).unwrap()).unwrap(), tuning);
        }
    }

    #[test]
    fn each_architecture_gets_its_profile() {
        let mut device = crate::vulkan::Adapter::choose(None, 0).unwrap().capabilities;
        device.info.kind = crate::DeviceKind::Discrete;
        for (expected, vendor, name, lanes, dot, extension) in [
            ("hopper", 0x10de, "NVIDIA H200", 32, true, c""),
            ("nvidia", 0x10de, "NVIDIA GeForce RTX 5090", 32, true, c"VK_EXT_shader_float8"),
            ("nvidia_gtx", 0x10de, "NVIDIA GeForce GTX 1660 Ti", 32, true, c""),
            ("cautious", 0x1002, "AMD Radeon RX 580", 64, false, c""),
            ("rdna2", 0x1002, "AMD Radeon RX 6800", 32, false, c""),
            ("rdna3", 0x1002, "AMD Radeon 890M", 32, true, c""),
            ("rdna4", 0x1002, "AMD Radeon RX 9070", 32, true, c"VK_EXT_shader_float8"),
            ("intel_xe", 0x8086, "Intel(R) Iris(R) Xe Graphics", 8, true, c""),
            ("intel_xe2", 0x8086, "Intel(R) Arc(tm) B580", 16, true, c""),
            ("apple", 0x10005, "Apple M1 (G13G B1)", 32, false, c""),
            ("adreno", 0x5143, "Turnip Adreno (TM) 740", 64, true, c""),
            ("cautious", 0x13b5, "Mali-G715", 16, false, c""),
        ] {
            (device.vendor, device.info.name, device.mixed_sign_dot) = (vendor, name.into(), dot);
            (device.subgroup_sizes, device.extensions) = (lanes..=128, vec![extension.into()]);
            let sources = Sources { profile: None, folder: None, changes: &[] };
            assert_eq!(Tuning::for_device(&device, sources).unwrap().1, expected, "{name}");
        }
    }
}
