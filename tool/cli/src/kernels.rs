//! `vulkern kernels`.

use std::io::Write;

use vulkern::__private::KERNELS;
use vulkern::__private::contract::{BufferContract, Extent, Kernel};

use crate::Result;
use crate::manifest::{self, BASELINE_FEATURES, lower};

pub fn run(out: &mut impl Write, json: bool, filter: &str) -> Result {
    let kernels: Vec<_> = KERNELS.iter().copied().filter(|kernel| kernel.name.contains(filter)).collect();
    if kernels.is_empty() {
        return Err(format!("no kernel's name contains {filter:?}").into());
    }
    if json {
        return Ok(out.write_all(manifest::text(&kernels).as_bytes())?);
    }
    writeln!(out, "Every variant needs Vulkan 1.3 with {}.", BASELINE_FEATURES.join(", "))?;
    kernels.into_iter().try_for_each(|kernel| describe(out, kernel))
}

fn describe(out: &mut impl Write, kernel: &Kernel) -> Result {
    writeln!(out, "\n{}: {}", kernel.name, kernel.doc)?;
    let params = manifest::params(kernel).into_iter().map(|(name, kind, _)| format!("{name}: {kind}"));
    let constants = manifest::constants(kernel).map(|(name, kind)| format!("{name}: {kind}"));
    let fixed = kernel.fixed.iter().map(|(name, value)| format!("{name} = {value}"));
    let mut rows = vec![
        ("params", params.collect::<Vec<_>>().join(", ")),
        ("constants", constants.chain(fixed).collect::<Vec<_>>().join(", ")),
        ("groups", kernel.groups.text.to_owned()),
    ];
    rows.extend(kernel.buffers.iter().map(|buffer| ("buffer", contract(kernel, buffer))));
    for variants in kernel.variants.chunk_by(|a, b| a.tier == b.tier) {
        rows.push(("tier", variants[0].tier.to_string()));
        rows.push(("  needs", manifest::needs(&variants[0]).0.join(", ")));
        rows.extend(variants[0].requires.iter().map(|condition| ("  requires", condition.text.to_owned())));
        for variant in variants {
            let types = kernel.type_names.iter().zip(variant.types);
            let types: String =
                types.map(|(name, elements)| format!("  {name} = {}", manifest::elements(elements))).collect();
            let more = if variant.bfloat16 { ", with the tier bfloat16" } else { "" };
            rows.push(("  plain", format!("{}{types}{more}", variant.plain.sha256)));
            rows.push(("  checked", format!("{}{types}{more}", variant.checked.sha256)));
        }
    }
    for (name, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(out, "  {name:<11} {value}")?;
    }
    Ok(())
}

fn contract(kernel: &Kernel, buffer: &BufferContract) -> String {
    let extent = match &buffer.extent {
        Extent::Dense(len) => len.text.to_owned(),
        Extent::Strided(axes) => {
            let axes: Vec<_> = axes.iter().map(|(size, stride)| format!("{} by {}", size.text, stride.text)).collect();
            format!("[{}]", axes.join(", "))
        }
    };
    let mut parts = vec![
        format!("{}: {}", buffer.name, manifest::element_type(kernel, buffer)),
        format!("{} {extent}", lower(buffer.access)),
    ];
    if let Some(write) = &buffer.write {
        parts.push(format!("owner {}; covers {}", lower(write.owner), if write.covers_all { "all" } else { "some" }));
        parts.extend(manifest::buffer_names(kernel, write.aliases).iter().map(|other| format!("may overlap {other}")));
    }
    parts.extend((buffer.align.text != "1").then(|| format!("align {}", buffer.align.text)));
    parts.extend(buffer.optional.then(|| "optional".into()));
    parts.extend(buffer.secret.then(|| "secret".into()));
    parts.join("; ")
}
