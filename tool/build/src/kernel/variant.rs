//! The variants of a kernel: one for each tier and each choice of element types.

use std::path::Path;
use std::rc::Rc;

use super::{Buffer, Context, Typing};
use crate::element::Element;
use crate::error::Result;
use crate::expr::Expr;
use crate::schema::{Tier, TierOverrides};
use crate::source::Source;

pub struct Variant {
    pub tier: Tier,
    pub types: Vec<Element>,
    pub source: Rc<Source>,
    pub wide: Expr,
    /// A bit for each buffer that the source reaches four elements at a time.
    pub wide_buffers: u32,
    pub shared: Expr,
    pub requires: Vec<Expr>,
}

impl Variant {
    pub fn element(&self, buffer: &Buffer) -> Element {
        match buffer.typing {
            Typing::Fixed(element) => element,
            Typing::Variable(at) => self.types[at],
        }
    }

    /// Elsewhere bf16 is only a way to store an f32, and needs nothing of the device.
    pub fn needs_bfloat16(&self) -> bool {
        self.tier.has_matrices() && self.types.contains(&Element::Bf16)
    }
}

impl Context<'_> {
    /// Fastest tier first, which is the order in which a launch tries them.
    pub(super) fn variants(&self, buffers: &[Buffer], root: &Path) -> Result<Vec<Variant>> {
        let schema = self.schema;
        let baseline = TierOverrides::default();
        let mut tiers: Vec<_> = schema.tiers.iter().map(|(tier, overrides)| (*tier, overrides)).collect();
        if !schema.tiers.contains_key(&Tier::Baseline) && schema.baseline != Some(false) {
            tiers.push((Tier::Baseline, &baseline));
        }
        tiers.sort_by_key(|&(tier, _)| std::cmp::Reverse(tier));

        let mut variants = Vec::new();
        for (tier, own) in tiers {
            let path = own.source.as_ref().unwrap_or(&schema.source);
            if !root.join("shaders").join(path).is_file() {
                return Err(self.error(&[path], format!("there is no file shaders/{path}")));
            }
            let source = Rc::new(Source::load(root, schema.prelude, path)?);
            let is_wide =
                |b: &Buffer| ["load4", "store4"].iter().any(|form| source.uses(&format!("{form}_{}", b.name)));
            let wide_buffers = buffers.iter().enumerate().map(|(at, buffer)| u32::from(is_wide(buffer)) << at).sum();
            let inherited = |own: &Option<String>, general: &Option<String>| {
                let text = own.as_deref().or(general.as_deref()).unwrap_or("0");
                self.expr(&[text], text)
            };
            let requires = schema.requires.iter().chain(&own.requires).map(|text| self.expr(&[text], text));
            let requires: Vec<Expr> = requires.collect::<Result<_>>()?;
            for types in self.type_choices(own, buffers)? {
                variants.push(Variant {
                    tier,
                    types,
                    source: source.clone(),
                    wide: inherited(&own.wide, &schema.wide)?,
                    wide_buffers,
                    shared: inherited(&own.shared, &schema.shared)?,
                    requires: requires.clone(),
                });
            }
        }
        Ok(variants)
    }

    fn type_choices(&self, own: &TierOverrides, buffers: &[Buffer]) -> Result<Vec<Vec<Element>>> {
        if let Some(name) = own.types.keys().find(|name| !self.schema.types.contains_key(*name)) {
            return Err(self.error(&["tiers", name], format!("`{name}` is not in the kernel's \"types\"")));
        }
        let mut choices = vec![Vec::new()];
        for (at, (name, general)) in self.schema.types.iter().enumerate() {
            let elements = own.types.get(name).unwrap_or(general);
            if elements.is_empty() || !buffers.iter().any(|b| matches!(b.typing, Typing::Variable(v) if v == at)) {
                return Err(self.error(&["types", name], format!("type `{name}` needs elements and a buffer")));
            }
            choices = choices.iter().flat_map(|c| elements.iter().map(move |&e| [&c[..], &[e]].concat())).collect();
        }
        Ok(choices)
    }
}
