//! `vulkern info`.

use std::io::Write;

use vulkern::__private::survey;
use vulkern::{Device, DeviceInfo, DeviceKind, Limits};

use crate::Result;

pub fn run(out: &mut impl Write) -> Result {
    preamble(out)?;
    let devices = survey()?;
    for (index, device) in devices.iter().enumerate() {
        match device {
            Ok(info) => describe(out, info)?,
            Err(refusal) => writeln!(out, "\ndevice {index} is unusable: {refusal}")?,
        }
    }
    let device = Device::new()?;
    let chosen = device.info();
    let usable = devices.into_iter().flatten().collect::<Vec<_>>();
    let offered = usable.iter().find(|info| info.index == chosen.index).unwrap_or(chosen);
    let others: Vec<_> =
        usable.iter().filter(|info| info.index != chosen.index).map(|info| (info.kind, info.tiers.len())).collect();
    let reason = match variable("VULKERN_DEVICE") {
        Some(wanted) => format!("it is the best match for VULKERN_DEVICE={wanted}"),
        None => reason((offered.kind, offered.tiers.len()), &others).into(),
    };
    writeln!(out, "\nchosen: device {}, because {reason}", chosen.index)?;
    writeln!(out, "  mode          {:?}", device.mode())?;
    tuning(out, chosen)?;
    Ok(writeln!(out, "  tiers in use  {}", tiers(chosen))?)
}

pub fn tuning(out: &mut impl Write, info: &DeviceInfo) -> Result {
    Ok(writeln!(out, "  tuning        {}, with the hash {}", info.tuning, info.tuning_hash)?)
}

/// Each device is its kind and its number of tiers.
fn reason((kind, tiers): (DeviceKind, usize), others: &[(DeviceKind, usize)]) -> &'static str {
    match others.iter().filter(|other| other.0 == kind).map(|other| other.1).max() {
        _ if others.is_empty() => "it is the only usable one",
        None => "its kind comes first in the order discrete, integrated, other, software",
        Some(most) if most < tiers => "it has the most tiers among those of the best kind",
        Some(_) => "it is the first of several that are equally good",
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn tiers(info: &DeviceInfo) -> String {
    info.tiers.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// The build, the system and the variables that change what vulkern does.
pub fn preamble(out: &mut impl Write) -> Result {
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    writeln!(out, "vulkern {} on {os} {arch}, built with {}", env!("CARGO_PKG_VERSION"), vulkern::__private::COMPILER)?;
    for name in ["VULKERN_DEVICE", "VULKERN_MODE", "VULKERN_DISABLE", "VULKERN_TUNING"] {
        if let Some(value) = variable(name) {
            writeln!(out, "{name}={value}")?;
        }
    }
    Ok(())
}

pub fn describe(out: &mut impl Write, info: &DeviceInfo) -> Result {
    let Limits { invocations, shared_bytes, groups, tensor_bytes, kernel_elements, work, .. } = info.limits;
    writeln!(out, "\ndevice {}: {}", info.index, info.name)?;
    for (name, value) in [
        ("kind", format!("{:?}", info.kind).to_lowercase()),
        ("driver", info.driver.clone()),
        ("tiers", tiers(info)),
        ("subgroup", format!("{} lanes", info.subgroup_size)),
        ("workgroup", format!("{invocations} invocations, {shared_bytes} bytes of shared memory")),
        ("dispatch", format!("{groups} workgroups")),
        ("submission", format!("{work} multiply-adds")),
        ("tensor", format!("{tensor_bytes} bytes, {kernel_elements} elements in a kernel")),
    ] {
        writeln!(out, "  {name:<13} {value}")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_the_first_rule_that_decides() {
        use DeviceKind::{Discrete, Software};
        assert!(reason((Discrete, 2), &[]).contains("only"));
        assert!(reason((Discrete, 2), &[(Software, 4)]).contains("kind comes first"));
        assert!(reason((Discrete, 3), &[(Software, 4), (Discrete, 2)]).contains("most tiers"));
        assert!(reason((Discrete, 3), &[(Discrete, 2), (Discrete, 3)]).contains("equally good"));
    }
}
