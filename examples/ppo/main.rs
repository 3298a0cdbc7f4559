//! Learns CartPole or LunarLander with PPO, without leaving the device, and prints the mean return.

mod agent;

use std::error::Error;
use std::io::Write;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use vulkern::optim::{Schedule, ScheduleOptions};
use vulkern::rl::{CartPole, Environment, LunarLander};
use vulkern::{Device, DeviceKind, Rng, Tensor};

use agent::{Agent, Settings};

/// The lines of progress in a run.
const REPORTS: usize = 20;

/// Learns a task with PPO, and prints the mean return of one new episode in each environment.
#[derive(Parser)]
struct Args {
    /// The task
    #[arg(long, default_value = "cartpole")]
    env: Task,
    /// Environments side by side [default: 4096 on a GPU, 32 on a software device]
    #[arg(long, value_name = "N")]
    envs: Option<NonZero<usize>>,
    /// Rollouts, each with its update [default: 100 for cartpole, 500 for lander]
    #[arg(long, value_name = "N")]
    iterations: Option<NonZero<u32>>,
    /// The seed of the weights, the episodes and the actions
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Task {
    /// Balance a pole: 475 counts as solved
    Cartpole,
    /// Land on the moon: 200 counts as solved
    Lander,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ppo: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let device = Device::new()?;
    let rng = Rng::new(&device, args.seed)?;
    let suited = if device.info().kind == DeviceKind::Software { 32 } else { 4096 };
    let count = args.envs.map_or(suited, NonZero::get);
    let iterations = |usual| args.iterations.map_or(usual, NonZero::get) as usize;
    let mean = match args.env {
        Task::Cartpole => learn(CartPole::new(&rng, count)?, Settings::CART_POLE, iterations(100), &rng, start)?,
        Task::Lander => learn(LunarLander::new(&rng, count)?, Settings::LANDER, iterations(500), &rng, start)?,
    };
    Ok(writeln!(std::io::stdout(), "mean return {mean:.1}")?)
}

fn learn(
    environment: impl Environment,
    settings: Settings,
    iterations: usize,
    rng: &Rng,
    start: Instant,
) -> vulkern::Result<f32> {
    let device = rng.device();
    let count = environment.count();
    let mut agent = Agent::new(environment, settings, rng)?;
    eprintln!("{}: {count} environments, {iterations} iterations of {} steps", device.info().name, settings.steps);
    let mut schedule = Schedule::new(&agent.optimizer, ScheduleOptions::default().linear(iterations, 0.1))?;
    let ended = Tensor::<f32>::zeros(device, [2])?;
    let iteration = device.capture(|| {
        ended.copy_from(&ended.add(agent.iterate()?)?)?;
        schedule.step()
    })?;
    for done in 1..=iterations {
        iteration.replay()?;
        // Only a report waits for the device.
        if done.is_multiple_of(iterations.div_ceil(REPORTS)) || done == iterations {
            let tally = ended.to_vec()?;
            let steps = done * settings.steps * count;
            ended.write(&[0.0; 2])?;
            let mean =
                if tally[1] > 0.0 { format!("return {:.1}", tally[0] / tally[1]) } else { "no episode ended".into() };
            eprintln!("{done}/{iterations} {:.2} s, {steps} steps, {mean}", start.elapsed().as_secs_f64());
        }
    }
    evaluate(&agent, device)
}

/// Only each environment's first episode counts, or short ones would count more often than long ones.
fn evaluate(agent: &Agent<impl Environment>, device: &Device) -> vulkern::Result<f32> {
    const STEPS_A_READ: usize = 50;
    let (seen, count) = (agent.environment.reset()?, agent.environment.count());
    let (returns, over) = (Tensor::<f32>::zeros(device, [count])?, Tensor::<bool>::zeros(device, [count])?);
    let step = device.capture(|| {
        let step = agent.environment.step(&agent.act(&seen)?.0)?;
        seen.copy_from(&step.observation)?;
        returns.copy_from(&over.where_cond(&returns, &step.episode_return)?)?;
        over.copy_from(&over.logical_or(&step.transition.terminated.logical_or(&step.transition.truncated)?)?)
    })?;
    while over.to_vec()?.contains(&false) {
        (0..STEPS_A_READ).try_for_each(|_| step.replay())?;
    }
    returns.mean(..)?.item()
}
