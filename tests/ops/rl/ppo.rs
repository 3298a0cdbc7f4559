//! The example ppo as a command.

use crate::common::{is_software, skip};
use crate::process::{example, fails, succeeds};

#[track_caller]
fn mean_return(arguments: &str) -> f64 {
    let output = succeeds(example("ppo").args(arguments.split(' ')));
    output.lines().last().and_then(|line| line.strip_prefix("mean return ")?.parse().ok()).expect(&output)
}

#[test]
fn a_short_run_improves_on_chance_and_repeats_itself() {
    let arguments = "--env cartpole --envs 16 --iterations 8";
    let learnt = mean_return(arguments);
    assert!(learnt > 50.0, "random pushes last 22 steps, and these {learnt}");
    assert_eq!(mean_return(arguments), learnt);
}

#[test]
fn too_many_environments_are_refused_in_one_line() {
    fails(example("ppo").args(["--env", "lander", "--envs", "4000000000"]), "past the limit");
}

#[test]
fn it_solves_both_tasks() {
    if is_software() {
        return skip("the whole trainings need a GPU");
    }
    let [cart_pole, lander] = ["--env cartpole", "--env lander"].map(mean_return);
    assert!(cart_pole >= 475.0 && lander >= 200.0, "{cart_pole} and {lander}");
}
