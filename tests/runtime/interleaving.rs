//! Eager ops, captures, replays, writes and reads in seeded random orders, beside a model on the host. The programs write
//! through overlapping views, which fusion, the barriers and the graphs' shared memory must all respect.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use vulkern::{Device, Graph, Mode, Result, Tensor};

use crate::common::is_brief;
use crate::open;

const STATES: usize = 3;
/// Keeps every value a small whole number, so that `f32` is exact.
const MODULUS: f32 = 61.0;

/// Operands index the values so far, which all have one length. A state has four times that.
#[derive(Debug, Clone, Copy)]
enum Instruction {
    View { state: usize, start: usize, step: usize },
    Add(usize, usize),
    Maximum(usize, usize),
    ThroughIntegers(usize),
    MinusLeast(usize),
    Flip(usize),
    Overwrite { target: usize, source: usize },
    OverwriteHalf { target: usize, source: usize },
}

struct Program {
    len: usize,
    instructions: Vec<Instruction>,
    /// The values that it returns. A capture may leave out the others, or reuse their memory.
    kept: Vec<usize>,
}

/// A value of the model.
#[derive(Clone)]
struct Aliased {
    memory: Rc<RefCell<Vec<f32>>>,
    start: usize,
    step: usize,
}

impl Aliased {
    fn new(values: impl Iterator<Item = f32>) -> Self {
        Self { memory: Rc::new(RefCell::new(values.collect())), start: 0, step: 1 }
    }

    fn read(&self, len: usize) -> Vec<f32> {
        self.memory.borrow()[self.start..].iter().step_by(self.step).take(len).copied().collect()
    }

    fn write(&self, values: &[f32]) {
        self.memory.borrow_mut()[self.start..].iter_mut().step_by(self.step).zip(values).for_each(|(x, y)| *x = *y);
    }
}

impl Program {
    fn random(rng: &mut Rng, len: usize) -> Self {
        let (mut instructions, mut values) = (Vec::new(), 0);
        for _ in 0..rng.usize(3..16) {
            let [a, b] = [(); 2].map(|()| rng.usize(..values.max(1)));
            let instruction = match if values < 2 { 0 } else { rng.u8(..11) } {
                0 => Instruction::View {
                    state: rng.usize(..STATES),
                    start: rng.usize(..5) * len / 2,
                    step: rng.usize(1..3),
                },
                1..4 => Instruction::Add(a, b),
                4 => Instruction::Maximum(a, b),
                5 => Instruction::ThroughIntegers(a),
                6 => Instruction::MinusLeast(a),
                7 => Instruction::Flip(a),
                8 => Instruction::OverwriteHalf { target: a, source: b },
                _ => Instruction::Overwrite { target: a, source: b },
            };
            values +=
                usize::from(!matches!(instruction, Instruction::Overwrite { .. } | Instruction::OverwriteHalf { .. }));
            instructions.push(instruction);
        }
        Self { len, instructions, kept: (0..values).filter(|_| rng.u8(..3) == 0).collect() }
    }

    fn run(&self, states: &[Tensor<f32>]) -> Result<Vec<Tensor<f32>>> {
        let (len, mut values) = (self.len, Vec::<Tensor<f32>>::new());
        for &instruction in &self.instructions {
            let value = match instruction {
                Instruction::View { state, start, step } => {
                    states[state].narrow(0, start, len * step)?.slice(0, .., step)?
                }
                Instruction::Add(a, b) => values[a].add(&values[b])?.remainder(MODULUS)?,
                Instruction::Maximum(a, b) => values[a].maximum(&values[b])?,
                Instruction::ThroughIntegers(a) => {
                    values[a].cast::<i32>()?.mul(7)?.remainder(MODULUS as i32)?.cast()?
                }
                Instruction::MinusLeast(a) => values[a].sub(values[a].add(1.0)?.min(0)?)?.add(1.0)?,
                Instruction::Flip(a) => values[a].flip(0)?,
                Instruction::Overwrite { target, source } => {
                    values[target].copy_from(&values[source])?;
                    continue;
                }
                Instruction::OverwriteHalf { target, source } => {
                    values[target].narrow(0, 0, len / 2)?.copy_from(&values[source].narrow(0, 1, len / 2)?)?;
                    continue;
                }
            };
            values.push(value);
        }
        Ok(self.kept.iter().map(|&at| values[at].clone()).collect())
    }

    fn model(&self, states: &[Aliased]) -> Vec<Aliased> {
        let (len, mut values) = (self.len, Vec::<Aliased>::new());
        for &instruction in &self.instructions {
            let read = |at: usize| values[at].read(len).into_iter();
            let value = match instruction {
                Instruction::View { state, start, step } => Aliased { start, step, ..states[state].clone() },
                Instruction::Add(a, b) => Aliased::new(read(a).zip(read(b)).map(|(a, b)| (a + b) % MODULUS)),
                Instruction::Maximum(a, b) => Aliased::new(read(a).zip(read(b)).map(|(a, b)| a.max(b))),
                Instruction::ThroughIntegers(a) => Aliased::new(read(a).map(|a| 7.0 * a % MODULUS)),
                Instruction::MinusLeast(a) => {
                    let least = read(a).fold(f32::INFINITY, f32::min);
                    Aliased::new(read(a).map(|a| a - least))
                }
                Instruction::Flip(a) => Aliased::new(read(a).rev()),
                Instruction::Overwrite { target, source } => {
                    values[target].write(&values[source].read(len));
                    continue;
                }
                Instruction::OverwriteHalf { target, source } => {
                    values[target].write(&values[source].read(len)[1..][..len / 2]);
                    continue;
                }
            };
            values.push(value);
        }
        self.kept.iter().map(|&at| values[at].clone()).collect()
    }
}

fn check(device: &Device, seed: u64, len: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let draw = |rng: &mut Rng| (0..4 * len).map(|_| f32::from(rng.u8(..MODULUS as u8))).collect::<Vec<_>>();
    let models = [(); STATES].map(|()| Aliased::new(draw(rng).into_iter()));
    let states = models.iter().map(|model| Tensor::from_slice(device, &model.read(4 * len), [4 * len]));
    let states: Vec<_> = states.collect::<Result<_>>()?;
    let mut graphs: Vec<(Program, Graph<Vec<Tensor<f32>>>)> = Vec::new();
    // Each is judged at the end, after all that might have spoilt it.
    let mut reads = Vec::new();
    for turn in 0..24 {
        let (state, graph) = (rng.usize(..STATES), rng.usize(..graphs.len().max(1)));
        let mut start_read = |x: &Tensor<f32>, model: &Aliased| {
            x.start_read().map(|read| reads.push((turn, read, model.read(x.numel()))))
        };
        match rng.u8(..10) {
            0 => {
                let values = draw(rng);
                models[state].write(&values);
                states[state].write(&values)?;
            }
            1 => start_read(&states[state], &models[state])?,
            2 => {
                let program = Program::random(rng, len);
                program.run(&states)?.iter().zip(program.model(&models)).try_for_each(|(x, y)| start_read(x, &y))?;
            }
            3 if graphs.len() > 1 => drop(graphs.swap_remove(graph)),
            4.. if graphs.len() > 1 => {
                let (program, graph) = &graphs[graph];
                graph.replay()?;
                graph.output().iter().zip(program.model(&models)).try_for_each(|(x, y)| start_read(x, &y))?;
            }
            _ => {
                let program = Program::random(rng, len);
                let graph = device.capture(|| program.run(&states))?;
                graphs.push((program, graph));
            }
        }
    }
    drop(graphs);
    for (turn, read, expected) in reads {
        assert!(read.wait()? == expected, "seed {seed}, turn {turn}, on {device:?}");
    }
    for (state, model) in states.iter().zip(&models) {
        assert!(state.to_vec()? == model.read(4 * len), "seed {seed}, at the end, on {device:?}");
    }
    Ok(())
}

#[test]
fn threads_interleave_all_kinds_of_work() -> Result<()> {
    // Each seed compiles its own fused programs.
    let seeds = if is_brief() { 2 } else { 6 };
    for (mode, first) in [(Mode::Fast, 0), (Mode::Audit, 10_000)] {
        let device = &open(|options| options.mode(mode).side_lanes())?;
        std::thread::scope(|scope| {
            let run = move |len: usize| {
                (first + 100 * len as u64..).take(seeds).try_for_each(|seed| check(device, seed, len))
            };
            let threads = [6, 8, 300].map(|len| scope.spawn(move || run(len)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
    Ok(())
}

#[test]
fn states_that_take_the_transfer_queue_keep_their_order() -> Result<()> {
    check(&open(|options| options.side_lanes())?, 1, 1 << 18)
}
