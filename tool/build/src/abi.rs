//! What vulkern's runtime and every shader must agree on. Both halves are generated from the tables here.

use crate::camel_case;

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
    let (mut fields, mut words, mut names) = (String::new(), String::new(), Vec::new());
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
{shadow}"
    )
}
