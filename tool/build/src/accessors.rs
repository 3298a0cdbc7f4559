//! The GLSL functions through which a shader reaches one buffer. Only those that it names are generated.

use crate::element::Element;
use crate::kernel::{Access, Buffer, Variant};
use crate::schema::Owner;

/// The pieces of text that one buffer's accessors share.
struct Target<'a> {
    name: &'a str,
    /// The arguments that identify the buffer to checks.glsl.
    id: String,
    element: Element,
    contested: bool,
    checked: bool,
}

pub fn generate(index: usize, buffer: &Buffer, variant: &Variant, checked: bool) -> String {
    let contract = match buffer.write {
        None if buffer.contested => "VK_ALIASED",
        None => "VK_READ_ONLY",
        Some((Owner::Invocation, _)) => "VK_INVOCATION",
        Some((Owner::Workgroup, _)) => "VK_WORKGROUP",
        Some((Owner::Shared, _)) => "VK_SHARED",
    };
    let name = buffer.name.as_str();
    let element = variant.element(buffer);
    let target = Target { name, id: format!("{index}u, {contract}"), element, contested: buffer.contested, checked };
    let uses = |forms: &[&str]| forms.iter().any(|form| variant.source.uses(&format!("{form}_{name}")));
    let owner = buffer.write.map(|(owner, _)| owner);
    let reads = buffer.access != Access::Write;
    let writes = matches!(owner, Some(Owner::Invocation | Owner::Workgroup));

    let mut text = Vec::new();
    text.extend((reads && uses(&["load", "load4", "load_block"])).then(|| target.load()));
    text.extend((reads && uses(&["load4"])).then(|| target.load4()));
    text.extend((reads && uses(&["load8"])).then(|| target.load8()));
    text.extend((reads && uses(&["load16"])).then(|| target.load16()));
    text.extend((reads && uses(&["load16_ordered"])).then(|| target.load16_ordered()));
    text.extend((reads && uses(&["load_tile"])).then(|| target.load_tile()));
    text.extend((writes && uses(&["store", "store4", "store_block"])).then(|| target.store()));
    text.extend((writes && uses(&["store4"])).then(|| target.store4()));
    text.extend((writes && uses(&["store8"])).then(|| target.store8()));
    text.extend((writes && uses(&["store16"])).then(|| target.store16()));
    text.extend((owner == Some(Owner::Workgroup) && uses(&["store_tile"])).then(|| target.store_tile()));
    if let Some(block) = buffer.block {
        let value = element.values().0;
        let at = format!("vk_in_block({index}u, block, i, {block}u)");
        text.extend(
            (reads && uses(&["load_block"]))
                .then(|| format!("{value} load_block_{name}(uint block, uint i) {{ return load_{name}({at}); }}")),
        );
        text.extend(
            (writes && uses(&["store_block"])).then(|| {
                format!("void store_block_{name}(uint block, uint i, {value} v) {{ store_{name}({at}, v); }}")
            }),
        );
    }
    for operation in ["Add", "Min", "Max", "Or", "And"] {
        let form = format!("atomic_{}", operation.to_lowercase());
        text.extend((owner == Some(Owner::Shared) && uses(&[&form])).then(|| target.atomic(&form, operation)));
    }
    text.join("\n")
}

impl Target<'_> {
    /// The buffer as an array of units of `bytes`.
    fn array(&self, bytes: u32) -> String {
        format!("vk_{}{bytes}(args.vk_at_{}).at", if self.contested { "Rw" } else { "Ro" }, self.name)
    }

    /// Whether an access to `count` elements from `i` goes ahead: if it is `wanted`, and passes the checks.
    fn allowed(&self, wanted: &str, kind: &str, count: u32) -> String {
        let Self { id, name, .. } = self;
        let bytes = self.element.bytes();
        match self.checked {
            true => format!("vk_allows({wanted}, FAULT_{kind}, {id}, args.vk_at_{name}.x / {bytes}u, i, {count}u)"),
            false => wanted.to_owned(),
        }
    }

    /// Sets `bits` from the `count` elements at `i`.
    fn read(&self, wanted: &str, count: u32, unit: &str) -> String {
        let allowed = self.allowed(wanted, "READ", count);
        let array = self.array(count * self.element.bytes());
        format!("{unit} bits = {unit}(0u); if ({allowed}) bits = {unit}({array}[i / {count}u]);")
    }

    /// Stores `bits` as the `count` elements at `i`.
    fn write(&self, wanted: &str, count: u32, bits: &str) -> String {
        let allowed = self.allowed(wanted, "WRITE", count);
        let array = self.array(count * self.element.bytes());
        format!("if ({allowed}) {array}[i / {count}u] = {bits};")
    }

    fn load(&self) -> String {
        let name = self.name;
        let value = self.element.values().0;
        let codec = self.element.codec();
        format!("{value} load_{name}(uint i) {{ {} return decode_{codec}(bits); }}", self.read("true", 1, "uint"))
    }

    fn store(&self) -> String {
        let name = self.name;
        let value = self.element.values().0;
        let codec = self.element.codec();
        let narrow = ["uint8_t", "uint16_t", "uint"][self.element.bytes() as usize / 2];
        let write = self.write("true", 1, &format!("{narrow}(encode_{codec}(v))"));
        format!("void store_{name}(uint i, {value} v) {{ {write} }}")
    }

    /// Decoding stays outside the branch, so that several loads can be in flight at once.
    fn load4(&self) -> String {
        let name = self.name;
        let (value, quad) = self.element.values();
        let codec = self.element.codec();
        let read = self.read("count > 0", 4, ["uint", "uvec2", "uvec4"][self.element.bytes() as usize / 2]);
        let each = |k: u32| format!("count > {k} ? load_{name}(i + {k}u * stride) : {value}(0)");
        format!(
            "{quad} vk_gather_{name}(uint i, uint stride, int count) {{ return {quad}({}); }}
{quad} load4_{name}(uint i, int count) {{
    if (!WIDE) return vk_gather_{name}(i, 1u, count);
    {read}
    return unpack_{codec}(bits);
}}
{quad} load4_{name}(uint i, uint stride, int count) {{
    return WIDE && stride == 1u ? load4_{name}(i, count) : vk_gather_{name}(i, stride, count);
}}",
            [0, 1, 2, 3].map(each).join(", ")
        )
    }

    fn store4(&self) -> String {
        let name = self.name;
        let quad = self.element.values().1;
        let codec = self.element.codec();
        let write = self.write("count > 0", 4, &format!("pack_{codec}(v)"));
        let each = |k: u32| format!("if (count > {k}) store_{name}(i + {k}u * stride, v[{k}]);");
        format!(
            "void vk_scatter_{name}(uint i, uint stride, int count, {quad} v) {{ {} }}
void store4_{name}(uint i, int count, {quad} v) {{
    if (!WIDE) vk_scatter_{name}(i, 1u, count, v);
    else {write}
}}
void store4_{name}(uint i, uint stride, int count, {quad} v) {{
    if (WIDE && stride == 1u) store4_{name}(i, count, v); else vk_scatter_{name}(i, stride, count, v);
}}",
            [0, 1, 2, 3].map(each).join(" ")
        )
    }

    fn load8(&self) -> String {
        let read = self.read("true", 8 / self.element.bytes(), "uvec2");
        format!("uvec2 load8_{}(uint i) {{ {read} return bits; }}", self.name)
    }

    fn store8(&self) -> String {
        let write = self.write("true", 8 / self.element.bytes(), "bits");
        format!("void store8_{}(uint i, uvec2 bits) {{ {write} }}", self.name)
    }

    fn load16(&self) -> String {
        let read = self.read("true", 16 / self.element.bytes(), "uvec4");
        format!("uvec4 load16_{}(uint i) {{ {read} return bits; }}", self.name)
    }

    /// Through a pointer that is not `readonly`, so that the driver does not hoist the load across a barrier.
    fn load16_ordered(&self) -> String {
        let read =
            Self { id: self.id.clone(), contested: true, ..*self }.read("true", 16 / self.element.bytes(), "uvec4");
        let name = self.name;
        let count = 16 / self.element.bytes();
        // A constant distance becomes a part of the instruction, which it cannot while a sum of 32 bits may wrap.
        let later = match self.checked {
            true => format!("load16_ordered_{name}(i + {count}u * vectors)"),
            false => {
                format!("vk_Rw16(vk_element_address(args.vk_at_{name}, i, {}u)).at[vectors]", self.element.bytes())
            }
        };
        format!(
            "uvec4 load16_ordered_{name}(uint i) {{ {read} return bits; }}\nuvec4 load16_ordered_{name}(uint i, const uint vectors) {{ return {later}; }}"
        )
    }

    fn store16(&self) -> String {
        let write = self.write("true", 16 / self.element.bytes(), "bits");
        format!("void store16_{}(uint i, uvec4 bits) {{ {write} }}", self.name)
    }

    /// Tiles are macros, since each use has its own matrix type.
    fn tile_arguments(&self) -> String {
        format!("{}, args.vk_at_{}, {}, {}u", self.id, self.name, self.array(16), self.element.bytes())
    }

    fn load_tile(&self) -> String {
        let name = self.name;
        let own = self.tile_arguments();
        format!(
            "#define load_tile_{name}(m, tile, clamped, transposed) VK_LOAD_TILE({own}, m, tile, clamped, transposed)"
        )
    }

    fn store_tile(&self) -> String {
        let name = self.name;
        let own = self.tile_arguments();
        format!("#define store_tile_{name}(m, tile, clamped) VK_STORE_TILE({own}, m, tile, clamped)")
    }

    fn atomic(&self, form: &str, operation: &str) -> String {
        let name = self.name;
        let value = self.element.values().0;
        let allowed = self.allowed("true", "WRITE", 1);
        let array = if value == "int" { format!("vk_RwInt(args.vk_at_{name}).at") } else { self.array(4) };
        format!(
            "{value} {form}_{name}(uint i, {value} v) {{
    {value} old = {value}(0);
    if ({allowed}) old = atomic{operation}({array}[i], v);
    return old;
}}"
        )
    }
}
