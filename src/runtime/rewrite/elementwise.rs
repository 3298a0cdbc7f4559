//! Elementwise launches, read as the nodes of a fused program.

use smallvec::SmallVec;

use crate::DType;
use crate::kernel::contract::Kernel;
use crate::runtime::command::{Bound, Role};
use crate::runtime::launch::Launch;

/// The sizes of the axes that a launch walks, the innermost first and none of 1, each with a tensor's stride.
pub type Axes = SmallVec<[(u32, u32); 4]>;

#[derive(Clone)]
pub struct Input {
    pub bound: Bound,
    pub axes: Axes,
}

#[derive(Clone)]
pub struct Node {
    pub op: &'static str,
    /// A case of the schema's `Operation`, and the second byte of its step.
    pub operation: &'static str,
    pub detail: u32,
    /// The type of its result, or for a plain copy any.
    pub dtype: DType,
    /// Where one is absent, its scalar serves.
    pub inputs: [Option<Input>; 3],
    pub scalars: [u32; 3],
    pub draw: Option<Bound>,
    /// Contiguous.
    pub result: Bound,
}

impl Bound {
    pub(super) fn element_bytes(&self) -> u64 {
        self.data.len() / u64::from(self.len)
    }
}

impl Input {
    pub fn is_contiguous(&self) -> bool {
        self.axes.iter().try_fold(1, |inner, &(size, stride)| (stride == inner).then(|| inner * size)).is_some()
    }

    /// Whether it is all of that contiguous tensor, element for element.
    pub fn is_whole(&self, tensor: &Bound) -> bool {
        self.is_contiguous() && self.bound.data.is(&tensor.data) && self.bound.len == tensor.len
    }
}

/// The number of a case of one of a kernel's enums.
pub fn case(kernel: &Kernel, of: &str, name: &str) -> u32 {
    let cases = kernel.enums.iter().find(|(own, _)| *own == of).map_or(&[][..], |(_, cases)| cases);
    cases.iter().position(|own| *own == name).expect("the schema has the case") as u32
}

impl Node {
    /// `None` for any other launch, and for integer arithmetic, which can fault.
    pub fn of(launch: &Launch) -> Option<Self> {
        let (Role::Ordinary, true, [passed]) = (&launch.role, launch.trusted, &launch.items[..]) else { return None };
        // Tensors of several types may name the same bytes of an application's buffer.
        if passed.item.buffers.iter().flatten().any(|bound| bound.data.memory.is_shared()) {
            return None;
        }
        let kernel = launch.kernel;
        let words = |name: &'static str| {
            kernel.params.iter().zip(&passed.item.params).filter(move |(own, _)| **own == name).map(|(_, &word)| word)
        };
        let word = |name| words(name).next().unwrap_or(0);
        let constant = |name| kernel.constants.iter().position(|own| *own == name).map_or(0, |at| passed.constants[at]);
        let buffer = |name| passed.item.buffers[kernel.buffers.iter().position(|own| own.name == name)?].clone();
        let input = |name, strides| {
            let axes = words("shape").zip(words(strides)).filter(|&(size, _)| size != 1).collect();
            buffer(name).map(|bound| Input { bound, axes })
        };
        // The program has no `i8`. An `i64` reaches a launch only as words of `u32`.
        let dtype = *launch.types.last().filter(|_| !launch.types.contains(&DType::I8))?;
        let result = buffer("y").filter(|y| y.len > 0 && y.gapless)?;
        let node = |operation, detail, inputs, scalars| {
            Some(Self { op: launch.op, operation, detail, dtype, inputs, scalars, draw: None, result: result.clone() })
        };
        match kernel.name {
            "unary" if dtype.is_float() => {
                let dy = input("dy", "dy_strides");
                let operation = if dy.is_some() { "function_slope" } else { "function" };
                node(
                    operation,
                    constant("FUNCTION"),
                    [input("x", "x_strides"), dy, None],
                    [0, word("alpha"), word("beta")],
                )
            }
            "binary" if dtype.is_float() => {
                let dy = input("dy", "dy_strides");
                let slope = if constant("SIDE") == case(kernel, "Side", "left") { "left_slope" } else { "right_slope" };
                let operation = if dy.is_some() { slope } else { "operator" };
                node(
                    operation,
                    constant("OPERATOR"),
                    [input("a", "a_strides"), input("b", "b_strides"), dy],
                    [0, word("scalar"), 0],
                )
            }
            "cast" if input("y", "y_strides")?.is_contiguous() => {
                let copy = node("cast", constant("FROM"), [input("x", "x_strides"), None, None], [0; 3])?;
                // A plain copy converts from one kind to the same.
                Some(if constant("FROM") == constant("TO") { Self { operation: "fill", ..copy } } else { copy })
            }
            "select" => {
                let inputs = [input("mask", "mask_strides"), input("a", "a_strides"), input("b", "b_strides")];
                node("select", 0, inputs, [0, word("a_scalar"), word("b_scalar")])
            }
            "compare" => {
                let operation = if constant("FLOATS") != 0 { "compare_floats" } else { "compare" };
                let inputs = [input("a", "a_strides"), input("b", "b_strides"), None];
                node(operation, word("accepted"), inputs, [word("sign"), word("scalar"), word("greatest")])
            }
            "fill" => node("fill", 0, [None, None, None], [word("bits"), 0, 0]),
            "dropout" => {
                let x = buffer("x").map(|bound| Input { axes: [(bound.len, 1)][..].into(), bound });
                let draw = buffer("draw").filter(|draw| draw.data.bytes.start.is_multiple_of(16))?;
                Some(Self { draw: Some(draw), ..node("dropout", 0, [x, None, None], [0, word("p"), word("scale")])? })
            }
            _ => None,
        }
    }
}
