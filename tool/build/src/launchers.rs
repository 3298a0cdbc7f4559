//! Generates `launchers.rs`: for each kernel a struct with a field for each argument.

use crate::camel_case;
use crate::element::Element;
use crate::kernel::{Access, Catalogue, Constant, Kernel, ParamKind, Typing};

pub fn generate(catalogue: &Catalogue, krate: &str, built_in: bool) -> String {
    let enums = catalogue.enums.iter().map(|(name, cases)| {
        let cases = cases.iter().map(|case| camel_case(case)).collect::<Vec<_>>().join(", ");
        format!("#[derive(Debug, Clone, Copy, PartialEq, Eq)]\npub enum {name} {{ {cases} }}\n")
    });
    let kernels = catalogue.kernels.iter().filter(|kernel| !kernel.is_twin);
    let items: String = enums.chain(kernels.map(|kernel| launcher(kernel, built_in))).collect();
    format!(
        "#[allow(unused, missing_docs, clippy::all)]
mod launchers {{
use {krate} as vk;
use vk::__private::{{Item, launch}};
{items}}}
pub use launchers::*;
"
    )
}

fn launcher(kernel: &Kernel, built_in: bool) -> String {
    let (mut fields, mut buffers, mut values) = (String::new(), String::new(), String::new());
    for buffer in &kernel.buffers {
        let name = &buffer.name;
        let element = match buffer.typing {
            Typing::Variable(at) => kernel.type_names[at].clone(),
            Typing::Fixed(half @ (Element::F16 | Element::Bf16)) => format!("vk::{}", half.name()),
            Typing::Fixed(element) => element.name(),
        };
        let holder = if buffer.secret { "vk::__private::SecretRows".into() } else { format!("vk::Tensor<{element}>") };
        if buffer.access == Access::Scratch {
            buffers += "None, ";
        } else if buffer.optional {
            fields += &format!("    pub {name}: Option<&'a {holder}>,\n");
            buffers += &format!("self.{name}.map(<{holder}>::binding), ");
        } else {
            fields += &format!("    pub {name}: &'a {holder},\n");
            buffers += &format!("Some(self.{name}.binding()), ");
        }
    }
    for param in &kernel.params {
        let name = &param.name;
        let (kind, value) = match param.kind {
            ParamKind::U32 => ("usize".into(), format!("self.{name} as u64, ")),
            ParamKind::I32 => ("i32".into(), format!("self.{name} as u32 as u64, ")),
            ParamKind::F32 => ("f32".into(), format!("self.{name}.to_bits() as u64, ")),
            ParamKind::Array(len) => {
                (format!("[usize; {len}]"), (0..len).map(|i| format!("self.{name}[{i}] as u64, ")).collect())
            }
        };
        fields += &format!("    pub {name}: {kind},\n");
        values += &value;
    }
    for (name, constant) in kernel.specialised() {
        let kind = match constant {
            Constant::Bool => "bool",
            Constant::Enum { name, .. } => name,
            Constant::U32 | Constant::Fixed(_) => "usize",
        };
        fields += &format!("    pub {}: {kind},\n", name.to_lowercase());
        values += &format!("self.{} as u64, ", name.to_lowercase());
    }

    let (mut bounds, mut types) = (String::new(), String::new());
    for (at, name) in kernel.type_names.iter().enumerate() {
        let floats = kernel.variants.iter().all(|variant| variant.types[at].is_float());
        bounds += &format!(", {name}: vk::{}", if floats { "Float" } else { "Element" });
        types += &format!("{name}::DTYPE, ");
    }
    let own = camel_case(&kernel.name);
    let names = kernel.type_names.join(", ");
    let doc = &kernel.doc;
    let name = &kernel.name;
    let entry = format!("&super::registry::{}", kernel.name.to_uppercase());
    let methods = if kernel.list {
        format!(
            "pub fn launch_all(op: &'static str, items: impl IntoIterator<Item = Self>) -> vk::Result<()> {{
        launch({entry}, op, None, &[{types}], &items.into_iter().map(Self::item).collect::<Vec<_>>())
    }}"
        )
    } else {
        format!(
            "pub fn launch(self) -> vk::Result<()> {{ self.launch_as({name:?}) }}
    pub fn launch_as(self, op: &'static str) -> vk::Result<()> {{ launch({entry}, op, None, &[{types}], &[self.item()]) }}
    pub fn launch_on(self, op: &'static str, tier: vk::Tier) -> vk::Result<()> {{
        launch({entry}, op, Some(tier), &[{types}], &[self.item()])
    }}"
        )
    };
    // The way to the plain artifact is a function of vulkern, so that a crate which forbids `unsafe` still builds.
    let unchecked = match built_in {
        true => String::new(),
        false => format!(
            "impl<'a{bounds}> vk::__private::Launcher<'a> for {own}<'a, {names}> {{
    const TYPES: &'static [vk::DType] = &[{types}];
    fn kernel() -> &'static vk::__private::contract::Kernel {{ {entry} }}
    fn into_item(self) -> Item<'a> {{ self.item() }}
}}
"
        ),
    };
    format!(
        "#[doc = {doc:?}]
#[derive(Clone, Copy)]
pub struct {own}<'a{bounds}> {{
{fields}}}
impl<'a{bounds}> {own}<'a, {names}> {{
    fn item(self) -> Item<'a> {{ Item::new(&[{buffers}], &[{values}]) }}
    {methods}
}}
{unchecked}"
    )
}
