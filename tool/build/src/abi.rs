//! What vulkern's runtime and every shader must agree on. Both halves are generated from the tables here.

use crate::camel_case;

/// Declares the tiers that a kernel can have a variant for, and keeps their text for the library's own enum.
macro_rules! tiers {
    ($($tier:ident = $name:literal: $doc:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
        pub enum Tier {
            $(#[serde(rename = $name)] $tier,)*
        }

        const TIERS: &[[&str; 3]] = &[$([stringify!($tier), $name, $doc],)* BFLOAT16];
    };
}

tiers! {
    Baseline = "baseline": "Vulkan's guaranteed limits. Every op has such a kernel, so this tier cannot be switched off.",
    Subgroup = "subgroup": "Arithmetic, shuffles, votes and ballots in subgroups of a known size. The tiers below need it.",
    IntegerDot = "integer_dot": "Accelerated dot products of packed 8-bit integers.",
    HalfDot = "half_dot": "`VK_VALVE_shader_mixed_float_dot_product`: dot products of pairs of f16, with f32 sums.",
    CooperativeMatrix = "cooperative_matrix": "`VK_KHR_cooperative_matrix`, with f16 operands and f32 sums.",
    CooperativeMatrix2 = "cooperative_matrix2": "`VK_NV_cooperative_matrix2`: matrices that span a workgroup.",
}

/// A variant needs this one through its types, and no schema names it.
const BFLOAT16: [&str; 3] =
    ["Bfloat16", "bfloat16", "`VK_KHR_shader_bfloat16`: bf16 operands on the two matrix tiers."];

impl Tier {
    pub fn has_matrices(self) -> bool {
        self >= Self::CooperativeMatrix
    }
}

fn rust_tiers() -> String {
    let cases: String = TIERS
        .iter()
        .map(|[tier, name, doc]| format!("#[doc = {doc:?}] #[serde(rename = {name:?})] {tier},\n"))
        .collect();
    let names: String = TIERS.iter().map(|[tier, name, _]| format!("(Tier::{tier}, {name:?}), ")).collect();
    format!(
        "/// A set of device features that some kernels have a faster variant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Tier {{ {cases} }}
pub const TIER_NAMES: [(Tier, &str); {}] = [{names}];
",
        TIERS.len()
    )
}

/// Specialisation constants that the runtime sets, by id. A kernel's own follow them.
pub const RUNTIME_CONSTANTS: [(&str, &str); 8] = [
    ("bool", "VK_AUDIT"),
    ("bool", "VK_LOOP_CAP"),
    ("bool", "WIDE"),
    ("uint", "VK_PRESENT"),
    ("uint", "SUBGROUP"),
    ("uint", "MMA_M"),
    ("uint", "MMA_N"),
    ("uint", "MMA_K"),
];

/// The faults that any kernel can raise. Their codes count from 1.
pub const FAULTS: [&str; 11] = [
    "read",
    "write",
    "misaligned",
    "second_writer",
    "left_unwritten",
    "unwritten_read",
    "race",
    "outside_view",
    "signed_index",
    "unsigned_index",
    "loop_cap",
];

/// The code of the first of the faults that schemas declare. Each kernel numbers those that it raises.
pub const FIRST_DECLARED_FAULT: usize = 32;

/// A shadow word is 0 for memory never written, `SHADOW_SETTLED` for memory that an earlier dispatch wrote, and during a
/// dispatch names its reader or its writer.
const SHADOW_BITS: [(&str, u32); 3] =
    [("SHADOW_SETTLED", 1 << 31), ("SHADOW_WRITER", 1 << 30), ("SHADOW_ID", (1 << 30) - 1)];

/// The function of checks.glsl that every fault of a plain artifact goes through, as SPIR-V names it.
const RAISE: &str = "vk_raise_if(";

pub fn fault_macro(name: &str) -> String {
    format!("FAULT_{}", name.to_uppercase())
}

pub fn glsl() -> impl Iterator<Item = String> {
    let faults = FAULTS.iter().zip(1..).map(|(name, code)| format!("#define {} {code}u", fault_macro(name)));
    faults.chain(SHADOW_BITS.iter().map(|(name, bits)| format!("#define {name} {bits}u")))
}

pub fn rust() -> String {
    let field = |name: &str| name.trim_start_matches("VK_").to_lowercase();
    let mut fields = String::new();
    let mut words = String::new();
    let mut names = Vec::new();
    for (kind, name) in RUNTIME_CONSTANTS {
        let kind = if kind == "bool" { "bool" } else { "u32" };
        fields += &format!("pub {}: {kind}, ", field(name));
        words += &format!("self.{}{}, ", field(name), if kind == "bool" { ".into()" } else { "" });
        names.push((name.trim_start_matches("VK_"), kind));
    }
    let cases: String = FAULTS.iter().map(|name| camel_case(name) + ", ").collect();
    let shadow: String = SHADOW_BITS.iter().map(|(name, bits)| format!("pub const {name}: u32 = {bits};\n")).collect();
    let count = RUNTIME_CONSTANTS.len();
    format!(
        "pub struct RuntimeConstants {{ {fields}}}
impl RuntimeConstants {{
    pub const NAMES_AND_TYPES: [(&str, &str); {count}] = {names:?};
    pub fn by_id(&self) -> [u32; {count}] {{ [{words}] }}
}}
#[derive(Clone, Copy)]
pub enum FaultCode {{ {cases}}}
impl FaultCode {{
    pub fn of(code: u32) -> Option<Self> {{
        use FaultCode::*;
        [{cases}].get(code.checked_sub(1)? as usize).copied()
    }}
    pub fn code(self) -> u32 {{ self as u32 + 1 }}
}}
pub const FIRST_DECLARED_FAULT: u32 = {FIRST_DECLARED_FAULT};
pub const RAISE: &str = {RAISE:?};
{shadow}{}",
        rust_tiers()
    )
}
