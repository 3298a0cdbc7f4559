//! Generates `registry.rs`: a static `Kernel` for each schema, with its contracts and artifacts.

use crate::element::Element;
use crate::expr::Expr;
use crate::kernel::{Buffer, Catalogue, Constant, Extent, Kernel, ParamKind, Typing, Variant};
use crate::schema::{Covers, Fault};
use crate::store::Artifact;

/// `artifacts` holds the plain and the checked one of each variant, in order.
pub fn generate(catalogue: &Catalogue, artifacts: &[Artifact], compiler: &str, krate: &str, trusted: bool) -> String {
    let mut pairs = artifacts.chunks(2);
    let statics: String = catalogue.kernels.iter().map(|k| kernel(k, &mut pairs, trusted)).collect();
    let all = list(&catalogue.kernels, |k| format!("&{}", k.name.to_uppercase()));
    format!(
        "#[allow(unused, clippy::all)]
pub(crate) mod registry {{
use {krate}::__private::contract::*;
use {krate}::{{DType, Tier}};
pub static ALL: &[&Kernel] = {all};
pub const COMPILER: &str = {compiler:?};
{statics}}}
"
    )
}

fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String) -> String {
    format!("&[{}]", items.into_iter().map(each).collect::<Vec<_>>().join(", "))
}

fn expr(expr: &Expr) -> String {
    format!("Expr {{ text: {:?}, eval: |v| Some({}) }}", expr.text, expr.rust)
}

fn kernel<'a>(kernel: &Kernel, pairs: &mut impl Iterator<Item = &'a [Artifact]>, trusted: bool) -> String {
    let params = kernel.params.iter().flat_map(|param| std::iter::repeat_n(&param.name, param.words()));
    let word_types = kernel.params.iter().flat_map(|param| match param.kind {
        ParamKind::I32 => vec!["i32"],
        ParamKind::F32 => vec!["f32"],
        ParamKind::U32 | ParamKind::Array(_) => vec!["u32"; param.words()],
    });
    let mut value_types = word_types.collect::<Vec<_>>();
    let mut enums = Vec::new();
    let mut fixed = Vec::new();
    for (name, constant) in &kernel.constants {
        match constant {
            Constant::Fixed(value) => fixed.push((name, value)),
            Constant::U32 => value_types.push("u32"),
            Constant::Bool => value_types.push("bool"),
            Constant::Enum { name, cases } => {
                value_types.push(name);
                enums.push(format!("({name:?}, &{cases:?})"));
            }
        }
    }
    format!(
        "pub static {}: Kernel = Kernel {{
    name: {:?}, doc: {:?}, trusted: {trusted}, spills: {},
    params: {}, constants: {},
    value_types: &{value_types:?}, enums: {}, fixed: &{fixed:?}, type_names: &{:?}, list: {},
    workgroup: {}, groups: {}, work: {},
    buffers: {},
    variants: {},
    faults: {},
}};
",
        kernel.name.to_uppercase(),
        kernel.name,
        kernel.doc,
        kernel.spills(),
        list(params, |name| format!("{name:?}")),
        list(kernel.specialised(), |(name, _)| format!("{name:?}")),
        list(enums, |each| each),
        kernel.type_names,
        kernel.list,
        expr(&kernel.workgroup),
        expr(&kernel.groups),
        expr(&kernel.work),
        list(&kernel.buffers, buffer),
        list(kernel.variants.iter().zip(pairs), |(v, pair)| variant(v, pair)),
        list(&kernel.faults, |(_, Fault { argument, expected, got })| {
            format!("DeclaredFault {{ argument: {argument:?}, expected: {expected:?}, got: {got:?} }}")
        }),
    )
}

fn buffer(buffer: &Buffer) -> String {
    let typing = match buffer.typing {
        Typing::Fixed(element) => format!("Typing::Fixed(DType::{element:?})"),
        Typing::Variable(at) => format!("Typing::Variable({at})"),
    };
    let extent = match &buffer.extent {
        Extent::Dense(len) => format!("Extent::Dense({})", expr(len)),
        Extent::Strided(axes) => {
            format!("Extent::Strided({})", list(axes, |(n, s)| format!("({}, {})", expr(n), expr(s))))
        }
    };
    let write = buffer.write.map_or("None".into(), |(owner, covers)| {
        let all = covers == Covers::All;
        let aliases = buffer.aliases;
        format!("Some(WriteContract {{ owner: Owner::{owner:?}, covers_all: {all}, aliases: {aliases} }})")
    });
    let Buffer { name, access, contested, optional, secret, .. } = buffer;
    format!(
        "\n        BufferContract {{ name: {name:?}, typing: {typing}, access: Access::{access:?}, extent: {extent}, \
         write: {write}, contested: {contested}, align: {}, optional: {optional}, secret: {secret} }}",
        expr(&buffer.align)
    )
}

fn variant(variant: &Variant, pair: &[Artifact]) -> String {
    let element = |e: &Element| match e.is_bits() {
        true => format!("Elements::Bytes({})", e.bytes()),
        false => format!("Elements::Of(DType::{e:?})"),
    };
    let artifact = |Artifact { file, sha256 }: &Artifact| {
        let path = format!("concat!(env!(\"OUT_DIR\"), \"/spirv/{}\")", file.display());
        format!("Artifact {{ spirv: include_bytes!({path}), sha256: {sha256:?} }}")
    };
    format!(
        "\n        Variant {{ tier: Tier::{:?}, types: {}, bfloat16: {}, wide: {}, wide_buffers: {}, shared: {}, \
         requires: {}, plain: {}, checked: {} }}",
        variant.tier,
        list(&variant.types, element),
        variant.needs_bfloat16(),
        expr(&variant.wide),
        variant.wide_buffers,
        expr(&variant.shared),
        list(&variant.requires, expr),
        artifact(&pair[0]),
        artifact(&pair[1]),
    )
}
