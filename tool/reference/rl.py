"""Writes the fixtures of tests/ops/rl: the papers' formulas in PyTorch, and what Gymnasium's environments do.

It needs gymnasium[box2d].
"""

import gymnasium
import numpy as np
import torch
from cases import Cases, fixture, flags, indices, normal
from gymnasium.envs.box2d.lunar_lander import heuristic
from torch import Tensor
from torch.distributions import Categorical

GAMMA, LAMBDA = 0.96875, 0.875


def gae(reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor) -> Tensor:
    """Each advantage as its own sum of discounted errors."""
    errors, goes_on = reward + GAMMA * next_value * ~terminated - value, ~(terminated | truncated)
    advantages = torch.zeros_like(reward)
    for first in range(len(reward)):
        weight = torch.ones_like(reward[0])
        for step in range(first, len(reward)):
            advantages[first] += weight * errors[step]
            weight = weight * GAMMA * LAMBDA * goes_on[step]
    return torch.stack([advantages, advantages + value])


def clip_loss(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Tensor:
    ratio = (log_prob - old_log_prob).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(0.75, 1.25) * advantage).mean()


def evaluate(logits: Tensor, actions: Tensor) -> Tensor:
    policy = Categorical(logits=logits)
    return torch.stack([policy.log_prob(actions), policy.entropy()])


def formulas(case: Cases) -> None:
    for name, shape in [("gae", (65, 67)), ("gae_of_one_step", (1, 2, 3))]:
        floats = dict.fromkeys(["reward", "value", "next_value"], normal(*shape))
        case(
            name, gae, backward=False, **floats, terminated=flags(*shape, true=0.05), truncated=flags(*shape, true=0.05)
        )
    ratios = dict.fromkeys(["log_prob", "old_log_prob"], normal(3, 67, std=0.3))
    case(
        "clip_loss", clip_loss, backward=True, **ratios, advantage=lambda: (4 * torch.randn(3, 67)).round().double() / 4
    )
    case("evaluate", evaluate, logits=normal(2, 67, 5, std=3), actions=indices(2, 67, below=5))
    step = {"reward": normal(131), "terminated": flags(131, true=0.3)}
    case("dqn", lambda r, end, q: r + GAMMA * ~end * q.amax(-1), backward=False, **step, next_q=normal(131, 6))
    case(
        "double_dqn",
        lambda r, end, q, chooser: r + GAMMA * ~end * q[torch.arange(131), chooser.argmax(-1)],
        backward=False,
        **step,
        **dict.fromkeys(["next_q", "chooser"], normal(131, 6)),
    )
    case(
        "sac",
        lambda r, end, first, second, log_prob: r + GAMMA * ~end * (torch.minimum(first, second) - 0.25 * log_prob),
        backward=False,
        **step,
        **dict.fromkeys(["first", "second", "log_prob"], normal(131)),
    )


def cart_pole(steps: int = 60, count: int = 48) -> dict[str, Tensor]:
    """Random pushes, or in every other cart mostly balancing ones. What follows an episode's end is NaN."""
    random, environment = np.random.default_rng(0), gymnasium.make("CartPole-v1")
    starts = (random.uniform(-1, 1, (count, 4)) * [2.3, 1, 0.1, 0.3]).astype(np.float32)
    actions, results = np.zeros((steps, count), np.int32), np.full((steps, count, 6), np.nan, np.float32)
    for cart, observation in enumerate(starts):
        environment.reset()
        environment.unwrapped.state = observation.astype(np.float64)
        for step in range(steps):
            balances = cart % 2 == 0 and random.random() < 0.9
            actions[step, cart] = observation[2] + 0.3 * observation[3] > 0 if balances else random.integers(2)
            observation, reward, terminated, _, _ = environment.step(actions[step, cart])
            results[step, cart] = [*observation, reward, terminated]
            if terminated:
                break
    arrays = {"starts": starts, "actions": actions, "results": results}
    return {f"cart_pole/{name}": torch.from_numpy(array) for name, array in arrays.items()}


def lander(episodes: int = 400) -> dict[str, Tensor]:
    """Means over episodes: the size of the start, what ten steps of an action change, and two pilots' returns."""
    environment = gymnasium.make("LunarLander-v3")
    environment.action_space.seed(0)
    starts, changes, returns = [], np.zeros((4, 8)), np.zeros(2)
    for seed in range(episodes):
        for action in range(4):
            starts.append(environment.reset(seed=seed)[0])
            changes[action] += [environment.step(action)[0] for _ in range(10)][-1] - starts[-1]
        for pilot in range(2):
            observation, over = environment.reset(seed=seed)[0], False
            while not over:
                action = environment.action_space.sample() if pilot else heuristic(environment, observation)
                observation, reward, terminated, truncated, _ = environment.step(action)
                returns[pilot] += reward
                over = terminated or truncated
    arrays = {"starts": np.abs(starts).mean(0), "changes": changes / episodes, "returns": returns / episodes}
    return {f"lander/{name}": torch.from_numpy(array).float() for name, array in arrays.items()}


with fixture("rl") as cases:
    formulas(cases)
    cases.tensors |= cart_pole() | lander()
