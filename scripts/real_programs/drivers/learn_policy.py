"""Stable-Baselines3's "Getting Started", for the algorithm and the environment that are named."""

import sys

import stable_baselines3

algorithm, environment = sys.argv[1:]
getattr(stable_baselines3, algorithm)("MlpPolicy", environment, seed=0).learn(total_timesteps=10_000)
