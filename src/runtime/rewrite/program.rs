//! Some elementwise nodes as one launch of the kernel `program`, or of a kernel that hosts it.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::elementwise::{Input, Node, case};
use crate::kernel::contract::{Kernel, Variant};
use crate::kernel::registry::PROGRAM;
use crate::runtime::command::Bound;
use crate::runtime::launch::{Launch, Site, View};
use crate::{DType, DeviceInfo, Result};

pub const STEPS: usize = PROGRAM.constant("STEPS") as usize;
const LOADED: u32 = PROGRAM.constant("LOADED");
const HOSTED: u32 = PROGRAM.constant("HOSTED");
const SCALAR: u32 = PROGRAM.constant("SCALAR");
const AXES: usize = 4;
/// A lane takes several quads, and reads the arguments once for all, from this many elements on.
const LARGE: u32 = 1 << 21;

/// A node with, for each operand that an earlier step computes, that step.
#[derive(Clone)]
pub struct Step<'a> {
    pub node: &'a Node,
    pub sources: [Option<usize>; 3],
}

/// Steps that the kernel has room for.
pub struct Program<'a> {
    steps: &'a [Step<'a>],
    /// The places in the row-major order at which an axis of any input ends, each a multiple of the one before.
    cuts: SmallVec<[u32; 8]>,
    /// By the kernel's buffers, each with its strides.
    buffers: Vec<Option<(&'a Bound, [u32; AXES])>>,
    wiring: Vec<[u32; 4]>,
}

/// The launch that a program joins.
pub struct Host<'a> {
    pub launch: &'a Launch,
    /// Its twin, which takes the program's arguments after its own.
    pub kernel: &'static Kernel,
    pub variant: &'static Variant,
    pub buffers: &'a [Option<Bound>],
    /// For a prologue, the step whose result it takes.
    pub yielded: Option<usize>,
}

impl Step<'_> {
    pub fn loaded(&self) -> impl Iterator<Item = &Input> {
        self.node
            .inputs
            .iter()
            .zip(self.sources)
            .filter_map(|(input, source)| input.as_ref().filter(|_| source.is_none()))
    }
}

fn width_name(bound: &Bound) -> &'static str {
    ["byte", "half", "word"][bound.element_bytes() as usize / 2]
}

/// The kernel's buffers whose names are `prefix` and a number.
fn slots(prefix: &str) -> impl Iterator<Item = usize> {
    let is_own = move |name: &str| name.rsplit_once('_').is_some_and(|(start, _)| start == prefix);
    (0..PROGRAM.buffers.len()).filter(move |&at| is_own(PROGRAM.buffers[at].name))
}

/// How many results of that one's width a launch can store.
pub fn room_for(result: &Bound) -> usize {
    slots(&format!("{}_result", width_name(result))).count()
}

impl<'a> Program<'a> {
    /// An epilogue gets the tensor `hosted` from its host, and does not load it.
    pub fn new(steps: &'a [Step<'a>], hosted: Option<&Bound>) -> Option<Self> {
        let count = steps.first()?.node.result.len;
        let mut cuts = SmallVec::<[u32; 8]>::from_slice(&[1, count]);
        for input in steps.iter().flat_map(Step::loaded).filter(|input| !input.is_contiguous()) {
            let mut inner = 1;
            for pair in input.axes.windows(2) {
                inner *= pair[0].0;
                cuts.extend((u64::from(pair[0].0) * u64::from(pair[0].1) != u64::from(pair[1].1)).then_some(inner));
            }
        }
        cuts.sort_unstable();
        cuts.dedup();
        // Dropout draws for the quads of the whole tensor, which are those of the rows only if no row ends in one.
        let draws = steps.iter().any(|step| step.node.draw.is_some());
        let fits = steps.len() <= STEPS
            && cuts.len() <= AXES + 1
            && cuts.windows(2).all(|pair| pair[1].is_multiple_of(pair[0]))
            && (!draws || cuts.len() <= 2 || cuts[1].is_multiple_of(4));
        let mut program =
            fits.then(|| Self { steps, cuts, buffers: vec![None; PROGRAM.buffers.len()], wiring: Vec::new() })?;
        for Step { node, sources } in steps {
            let mut wiring = [SCALAR, SCALAR, SCALAR, node.detail];
            for (operand, input) in node.inputs.iter().enumerate().filter_map(|(at, input)| Some((at, input.as_ref()?)))
            {
                wiring[operand] = match sources[operand] {
                    Some(step) => LOADED + step as u32,
                    None if hosted.is_some_and(|hosted| input.is_whole(hosted)) => HOSTED,
                    None => program.bind(width_name(&input.bound), &input.bound, program.strides(input))? as u32,
                };
            }
            if let Some(draw) = &node.draw {
                wiring[3] = (program.bind("draw", draw, [0; AXES])? - slots("draw").next()?) as u32;
            }
            program.wiring.push(wiring);
        }
        Some(program)
    }

    pub fn loaded(&self) -> impl Iterator<Item = &Bound> {
        self.buffers.iter().flatten().map(|&(bound, _)| bound)
    }

    /// The distance in memory that a step along each of the program's axes makes.
    fn strides(&self, input: &Input) -> [u32; AXES] {
        std::array::from_fn(|axis| {
            let Some(&[mut index, _]) = self.cuts.get(axis..axis + 2) else { return 0 };
            input
                .axes
                .iter()
                .map(|&(size, stride)| {
                    let place = index % size;
                    index /= size;
                    place * stride
                })
                .sum()
        })
    }

    fn bind(&mut self, prefix: &str, bound: &'a Bound, strides: [u32; AXES]) -> Option<usize> {
        let serves = |(own, its): (&Bound, _)| own.data.is(&bound.data) && its == strides;
        let at = slots(prefix).find(|&at| self.buffers[at].is_none_or(serves))?;
        self.buffers[at] = Some((bound, strides));
        Some(at)
    }

    /// The launch that stores the results of the steps `stored`, for which there is [room](room_for).
    pub fn launch(mut self, stored: &[usize], host: Option<Host>, info: &DeviceInfo) -> Result<Launch> {
        let count = self.steps[0].node.result.len;
        let mut constants = vec![0; PROGRAM.constants.len()];
        let mut set = |name: &str, bits: u32| {
            constants[PROGRAM.constants.iter().position(|own| *own == name).expect("the schema has it")] |=
                u64::from(bits);
        };
        set("YIELDED", LOADED + host.as_ref().and_then(|host| host.yielded).unwrap_or(0) as u32);
        let first_result = slots("word_result").next().expect("the schema has it");
        for &step in stored {
            let result = &self.steps[step].node.result;
            let at = self.bind(&format!("{}_result", width_name(result)), result, [0; AXES]).expect("there is room");
            set(&format!("STORED_{}", at - first_result), LOADED + step as u32);
        }
        for (at, (Step { node, .. }, [a, b, c, detail])) in self.steps.iter().zip(&self.wiring).enumerate() {
            let kind = case(&PROGRAM, "Kind", &node.dtype.to_string());
            set(&format!("STEP_{at}"), case(&PROGRAM, "Operation", node.operation) | detail << 8 | kind << 16);
            set(&format!("WIRING_{at}"), a | b << 8 | c << 16);
            let half = if *detail < 32 { "LOW" } else { "HIGH" };
            match node.operation {
                "function" | "function_slope" => set(&format!("FUNCTIONS_{half}"), 1 << (detail % 32)),
                "operator" | "left_slope" | "right_slope" => set(&format!("OPERATORS_{half}"), 1 << (detail % 32)),
                _ => {}
            }
        }
        let shape: [u32; AXES] =
            std::array::from_fn(|axis| self.cuts.get(axis + 1).map_or(1, |end| end / self.cuts[axis]));
        let mut values: Vec<u32> = [&shape[..], &[if count >= LARGE { 4 } else { 1 }, 0]].concat();
        for (at, buffer) in self.buffers[..HOSTED as usize].iter().enumerate() {
            let strides = buffer.map_or([0; AXES], |(_, strides)| strides);
            let is_strided =
                buffer.is_some() && self.cuts.windows(2).zip(strides).any(|(axis, stride)| axis[0] != stride);
            set("STRIDED", u32::from(is_strided) << at);
            values.extend(strides);
        }
        for scalar in 0..3 {
            values.extend((0..STEPS).map(|at| self.steps.get(at).map_or(0, |step| step.node.scalars[scalar])));
        }
        let passed = host.as_ref().map(|host| &host.launch.items[0]);
        let params = passed.iter().flat_map(|passed| &passed.item.params).chain(&values);
        let own_constants = passed.iter().flat_map(|passed| &passed.constants);
        let values: Vec<u64> = params.chain(own_constants).map(|&word| word.into()).chain(constants).collect();

        let scratch = |_, _, _| unreachable!("neither a program nor a host has scratch");
        let own_types = host.iter().flat_map(|host| host.launch.types.iter().copied());
        let types: Vec<_> = own_types.chain([DType::U32, DType::F16, DType::U8]).collect();
        let (kernel, variant) =
            host.as_ref().map_or((&PROGRAM, &PROGRAM.variants[0]), |host| (host.kernel, host.variant));
        let site = Site { op: self.name(host.as_ref()), kernel, variant, types: &types, info, scratch: &scratch };
        let own_buffers = host.iter().flat_map(|host| host.buffers).map(Option::as_ref);
        let buffers = own_buffers.chain(self.buffers.iter().map(|buffer| buffer.map(|(bound, _)| bound)));
        let mut launch = site.launch(1, true);
        site.check(buffers.map(|bound| bound.map(view)), &values, &mut launch.items[0])?;
        site.check_aliases(&launch.items).map(|()| launch)
    }

    /// The users' ops, each once, as in `mul+add+tanh`. Each distinct name is kept for good, as an op's must be.
    fn name(&self, host: Option<&Host>) -> &'static str {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut ops: Vec<_> = self.steps.iter().map(|step| step.node.op).collect();
        if let Some(Host { launch, yielded, .. }) = host {
            ops.insert(if yielded.is_some() { ops.len() } else { 0 }, launch.op);
        }
        let mut seen = BTreeSet::new();
        ops.retain(|op| seen.insert(*op));
        let name = ops.join("+");
        let mut names = NAMES.lock();
        let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
        names.insert(name);
        name
    }
}

fn view(bound: &Bound) -> View<'_> {
    // A host's operand may be empty.
    let element_bytes = if bound.len == 0 { 1 } else { bound.element_bytes() as usize };
    View {
        memory: &bound.data.memory,
        shadow: bound.shadow.as_ref().map(|shadow| &shadow.memory),
        element_bytes,
        offset: bound.data.bytes.start as usize / element_bytes,
        span: bound.len as usize,
        volume: bound.len as usize,
        contiguous: true,
    }
}
