"""An iteration of examples/ppo on CartPole in eager PyTorch. Like it, this never waits for the device."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from timing import Timing, on_wall
from torch import Tensor, nn

COUNT, STEPS, EPOCHS, MINIBATCHES, GAMMA, LAMBDA = 4096, 32, 2, 4, 0.99, 0.95


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)).cuda()


def pushed(state: Tensor, action: Tensor) -> Tensor:
    _, speed, angle, spin = state.unbind(1)
    sin, cos = angle.sin(), angle.cos()
    push = (20 * action - 10 + 0.05 * spin.square() * sin) / 1.1
    swing = (9.8 * sin - cos * push) / (2 / 3 - 0.05 / 1.1 * cos.square())
    return state.add(torch.stack([speed, push - 0.05 / 1.1 * swing * cos, spin, swing], 1), alpha=0.02)


class Ppo:
    def __init__(self) -> None:
        self.actor, self.critic = network(2), network(1)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(self.parameters, lr=3e-3, eps=1e-5, fused=True)
        self.state, self.age = torch.zeros(COUNT, 4, device="cuda"), torch.zeros(COUNT, device="cuda")

    def step(self) -> tuple[Tensor, ...]:
        before, log_probs = self.state, self.actor(self.state).log_softmax(1)
        action = (log_probs - torch.empty_like(log_probs).exponential_().log()).argmax(1)
        after, age = pushed(before, action), self.age + 1
        terminated = (after[:, 0].abs() > 2.4) | (after[:, 2].abs() > math.radians(12))
        ended = terminated | (age >= 500)
        self.state = torch.where(ended[:, None], torch.empty_like(after).uniform_(-0.05, 0.05), after)
        self.age = age.masked_fill(ended, 0)
        return before, action, log_probs.gather(1, action[:, None])[:, 0], after, terminated, ended

    @torch.no_grad()
    def collect(self) -> list[Tensor]:
        steps = [self.step() for _ in range(STEPS)]
        before, action, log_prob, after, terminated, ended = map(torch.stack, zip(*steps, strict=True))
        value = self.critic(before)[..., 0]
        advantage = 0.02 + GAMMA * self.critic(after)[..., 0] * ~terminated - value
        carried = GAMMA * LAMBDA * ~ended
        for step in reversed(range(STEPS - 1)):
            advantage[step].addcmul_(carried[step], advantage[step + 1])
        scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        return [x.flatten(0, 1) for x in (before, action, log_prob, scaled, advantage + value)]

    def iterate(self) -> None:
        rollout = self.collect()
        for _ in range(EPOCHS):
            for rows in torch.randperm(STEPS * COUNT, device="cuda").chunk(MINIBATCHES):
                seen, action, old_log_prob, advantage, returns = (x[rows] for x in rollout)
                ratio = (-F.cross_entropy(self.actor(seen), action, reduction="none") - old_log_prob).exp()
                gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
                self.optimizer.zero_grad()
                (F.mse_loss(self.critic(seen)[:, 0], returns) - gain).backward()
                nn.utils.clip_grad_norm_(self.parameters, 0.5)
                self.optimizer.step()


WORKLOADS: dict[str, Callable[[], Timing]] = {"ppo-cartpole": lambda: on_wall(Ppo().iterate, 20)}
