"""Reinforcement learning on C++ sources that have no answers: `python examples/grpo.py DATA [STEPS]`. It needs trl."""

import sys

from trl import GRPOConfig, GRPOTrainer

import sagkit

reward = sagkit.Reward(sagkit.load_data(sys.argv[1], language="cpp:python"))
settings = GRPOConfig(
    "runs/grpo",
    max_steps=int(sys.argv[2]) if sys.argv[2:] else 4,
    num_generations=8,
    max_completion_length=128,
    temperature=0.7,
    learning_rate=1e-5,
    bf16=False,
    logging_steps=1,
    report_to=[],
)
trainer = GRPOTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", reward, settings, reward.dataset())
trainer.train()
print("Mean rewards:", [line["reward"] for line in trainer.state.log_history if "reward" in line])
