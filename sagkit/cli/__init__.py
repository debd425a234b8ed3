"""The command line: one thin module a command. Heavy imports stay inside the commands."""
