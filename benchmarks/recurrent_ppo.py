"""Prints the CPU seconds that a tuned RecurrentPPO trains to reach 0.95 on RepeatPreviousEasy.

It needs sb3-contrib and POPGym, but not this package, so it can run in an environment of its own.
"""

import time

import torch
from popgym.envs.repeat_previous import RepeatPreviousEasy
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

TARGET, MOST_SECONDS = 0.95, 300


def main():
    torch.set_num_threads(1)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(RepeatPreviousEasy, 16, seed=0),
        n_steps=51,
        batch_size=204,
        n_epochs=4,
        gamma=0.5,
        learning_rate=3e-3,
        policy_kwargs={"lstm_hidden_size": 64},
        seed=0,
    )
    judge, seconds, earned = make_vec_env(RepeatPreviousEasy, 32, seed=1), 0.0, -1.0
    while earned < TARGET and seconds < MOST_SECONDS:
        began = time.process_time()
        model.learn(5 * 16 * 51, reset_num_timesteps=False)
        seconds += time.process_time() - began
        earned = evaluate_policy(model, judge, 32)[0]
    print(seconds, model.num_timesteps, earned)


if __name__ == "__main__":
    main()
