"""Checking a translation against its source, by running both on generated inputs."""
