//! A buffer's contract: its type, its extent, and who may write it.

use super::Context;
use crate::element::Element;
use crate::error::Result;
use crate::expr::{Expr, Symbol};
use crate::schema::{self, Axes, Covers, Owner};

const MAX_AXES: usize = 8;

pub struct Buffer {
    pub name: String,
    pub typing: Typing,
    pub access: Access,
    pub extent: Extent,
    /// `None` for a buffer that is only read.
    pub write: Option<(Owner, Covers)>,
    /// A bit for each buffer that this one may overlap.
    pub aliases: u32,
    /// Whether a dispatch may write this memory, under this name or another.
    pub contested: bool,
    pub align: Expr,
    pub block: Option<u32>,
    pub optional: bool,
    pub secret: bool,
}

#[derive(Clone, Copy)]
pub enum Typing {
    Fixed(Element),
    Variable(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Update,
    Scratch,
}

pub enum Extent {
    Dense(Expr),
    /// A size and a stride for each axis.
    Strided(Vec<(Expr, Expr)>),
}

impl Context<'_> {
    pub(super) fn buffers(&self) -> Result<Vec<Buffer>> {
        let mut buffers: Vec<Buffer> =
            self.schema.buffers.iter().map(|(name, buffer)| self.buffer(name, buffer)).collect::<Result<_>>()?;
        let aliased = buffers.iter().fold(0, |all, buffer| all | buffer.aliases);
        for (at, buffer) in buffers.iter_mut().enumerate() {
            buffer.contested |= aliased >> at & 1 == 1;
        }
        Ok(buffers)
    }

    fn buffer(&self, name: &str, buffer: &schema::Buffer) -> Result<Buffer> {
        let keys = ["buffers", name];
        let refuse = |why: &str| self.error(&keys, format!("buffer `{name}` {why}"));

        let typing = match (self.schema.types.get_index_of(&buffer.element), Element::parse(&buffer.element)) {
            (Some(variable), _) => Typing::Variable(variable),
            (None, Some(element)) if !element.is_bits() => Typing::Fixed(element),
            _ => return Err(refuse(&format!("has the unknown type `{}`", buffer.element))),
        };
        let forms = [
            (Access::Read, &buffer.read),
            (Access::Write, &buffer.write),
            (Access::Update, &buffer.update),
            (Access::Scratch, &buffer.scratch),
        ];
        let mut given = forms.into_iter().filter_map(|(access, extent)| Some((access, extent.as_ref()?)));
        let (Some((access, extent)), None) = (given.next(), given.next()) else {
            return Err(refuse("needs exactly one of \"read\", \"write\", \"update\" and \"scratch\""));
        };
        let write = match (access, buffer.owner, buffer.covers) {
            (Access::Read, None, None) if buffer.aliases.is_empty() => None,
            (Access::Read, ..) => {
                return Err(refuse("is only read, so it has no \"owner\", \"covers\" or \"aliases\""));
            }
            (_, Some(owner), Some(covers)) => Some((owner, covers)),
            _ => return Err(refuse("is written, so it needs a write contract: \"owner\" and \"covers\"")),
        };
        let integer = matches!(typing, Typing::Fixed(Element::U32 | Element::I32));
        if buffer.owner == Some(Owner::Shared) && !(integer && access == Access::Update) {
            return Err(refuse("is shared through atomics, so it must be a u32 or i32 \"update\""));
        }
        if access == Access::Scratch && buffer.optional {
            return Err(refuse("is scratch, which is always there"));
        }
        if buffer.secret && !matches!(typing, Typing::Fixed(Element::U32)) {
            return Err(refuse("is secret, so its type must be u32"));
        }
        let mut aliases = 0;
        for other in &buffer.aliases {
            let at = self.schema.buffers.get_index_of(other);
            aliases |= 1 << at.ok_or_else(|| refuse(&format!("aliases `{other}`, which is not a buffer")))?;
        }
        let extent = match (extent, buffer.block) {
            (_, Some(0)) => return Err(refuse("has blocks of no elements")),
            (schema::Extent::Dense(text), None) => Extent::Dense(self.expr(&keys, text)?),
            (schema::Extent::Dense(text), Some(block)) => {
                Extent::Dense(self.expr(&keys, &format!("({text}) * {block}"))?)
            }
            (schema::Extent::Strided { .. }, Some(_)) => return Err(refuse("has blocks, so it cannot have strides")),
            (schema::Extent::Strided { shape, strides }, None) => {
                let (shape, strides) = (self.axes(&keys, shape)?, self.axes(&keys, strides)?);
                if shape.len() != strides.len() || shape.len() > MAX_AXES {
                    return Err(refuse(&format!("needs one stride for each of at most {MAX_AXES} axes")));
                }
                Extent::Strided(shape.into_iter().zip(strides).collect())
            }
        };
        Ok(Buffer {
            name: name.to_owned(),
            typing,
            access,
            extent,
            write,
            aliases,
            contested: write.is_some(),
            align: self.expr(&keys, buffer.align.as_deref().unwrap_or("1"))?,
            block: buffer.block,
            optional: buffer.optional,
            secret: buffer.secret,
        })
    }

    fn axes(&self, keys: &[&str], axes: &Axes) -> Result<Vec<Expr>> {
        match axes {
            Axes::Each(texts) => texts.iter().map(|text| self.expr(keys, text)).collect(),
            Axes::Array(name) => match self.scope.get(name) {
                Some(&Symbol::Array { len, .. }) => {
                    (0..len).map(|i| self.expr(keys, &format!("{name}[{i}]"))).collect()
                }
                _ => Err(self.error(keys, format!("`{name}` is not an array parameter"))),
            },
        }
    }
}
