"""`python -m sagkit`, which is also how `torchrun -m` and `accelerate launch -m` start it."""

from sagkit.cli.app import main

main()
