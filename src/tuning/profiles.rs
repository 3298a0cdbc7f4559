//! Picks a device's profile, and fits it to the device's limits.

use serde::Deserialize;
use serde_json::Value;

use super::settings::{GemmTile, Tuning};
use crate::vulkan::Capabilities;
use crate::{DeviceInfo, Error, Result, Tier};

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
}

impl Conditions {
    /// How specific they are, if the device meets them.
    fn rank(&self, device: &Capabilities) -> Option<u32> {
        let kind = self.kind.as_ref().map(|kind| kind.eq_ignore_ascii_case(&format!("{:?}", device.info.kind)));
        let vendor = self.vendor.map(|vendor| vendor == device.vendor);
        let name = self.name.as_ref().map(|name| device.info.name.contains(name));
        let weighed = [kind, vendor, name].into_iter().zip([1, 2, 4]);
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
    /// The most specific profile for the device, with the JSON `changes`.
    pub fn for_device(device: &Capabilities, changes: Option<&str>) -> Result<Self> {
        let rank = |name: &&str| profile(name).devices.iter().filter_map(|conditions| conditions.rank(device)).max();
        let own = settings(PROFILES.iter().map(|(name, _)| *name).max_by_key(rank).unwrap_or(PORTABLE));
        let changes = serde_json::from_str(changes.unwrap_or("{}"));
        changes.and_then(|changes| serde_json::from_value(merged(own, changes))).map_err(|error| {
            Error::argument("Device", "tuning", "settings as in tuning/portable.json", error.to_string())
        })
    }

    pub fn restrict(&self, info: &mut DeviceInfo) {
        info.limits.work = self.submission_work;
        info.retain_tiers(|tier| !self.disabled_tiers.contains(&tier));
    }

    /// Replaces the choices that the device's limits rule out.
    pub fn fit(&mut self, info: &DeviceInfo) {
        let portable: Self = serde_json::from_value(settings(PORTABLE)).expect("a test loads every profile");
        let lanes = info.limits.invocations as usize;
        let has_32_kib = info.limits.shared_bytes >= 32 << 10;
        for (own, portable) in
            [(&mut self.gemm.scalar, portable.gemm.scalar), (&mut self.gemm.matrix, portable.gemm.matrix)]
        {
            own.tiles.retain(|tile| tile.fits(info));
            if own.tiles.iter().all(|tile| tile.tier == Tier::CooperativeMatrix2) {
                own.tiles.extend(portable.tiles);
            }
        }
        self.attention.tiles.extend(portable.attention.tiles);
        self.rows.max_workgroup = 1 << self.rows.max_workgroup.min(lanes).ilog2();
        if self.scan.workgroup > lanes {
            self.scan = portable.scan;
        }
        if self.sort.short_workgroup > lanes || !has_32_kib {
            self.sort = portable.sort;
        }
        if self.decode_attention.workgroup > lanes || !has_32_kib || !info.has(Tier::Subgroup) {
            self.decode_attention.workgroup = self.decode_attention.workgroup.min(128);
        }
        self.quant_gemv.max_workgroup = 1 << self.quant_gemv.max_workgroup.min(lanes).ilog2();
        self.fft.shared_bytes = self.fft.shared_bytes.min(info.limits.shared_bytes as usize);
    }
}

impl GemmTile {
    pub fn workgroup(&self, info: &DeviceInfo) -> usize {
        self.lanes + self.subgroups * info.subgroup_size as usize
    }

    fn fits(&self, info: &DeviceInfo) -> bool {
        let Self { tier, m, n, k, .. } = *self;
        let shared = if tier == Tier::Baseline { 4 * k * (m + n + 8) } else { 2 * (m + n) * (k + 8) };
        info.has(tier)
            && self.workgroup(info) <= info.limits.invocations as usize
            && shared <= info.limits.shared_bytes as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_is_whole_and_survives_a_round_trip() {
        for (name, _) in PROFILES {
            let tuning: Tuning = serde_json::from_value(settings(name)).unwrap();
            assert_eq!(serde_json::from_str::<Tuning>(&serde_json::to_string(&tuning).unwrap()).unwrap(), tuning);
        }
    }
}
